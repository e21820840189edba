import os
import subprocess
import sys
from collections import Counter

import pytest

from tests.proof.planted import BUGS
from tests.proof.simulation import CHANCES, staged


@pytest.fixture(scope="module")
def stage():
    with staged() as stage:
        yield stage


def test_faulted_writes_keep_every_promise(stage):
    reports = [stage.run(seed) for seed in range(12)]
    assert not [str(it) for it in reports if it.violation]
    counts = sum((it.counts for it in reports), Counter())
    assert counts["faulted writes"] > 100 and counts["effects"] > 50
    assert len(counts.keys() & CHANCES) > 20


@pytest.mark.parametrize("bug", [it for it in BUGS if it.tool], ids=lambda it: it.name)
def test_a_planted_bug_is_caught(stage, bug):
    with bug.planted():
        reports = (stage.run(seed, bug.tool, bug.faults) for seed in range(100))
        caught = next(it for it in reports if it.violation)
    assert caught.violation[0] in bug.breaks, caught


def test_a_failure_replays_from_its_seed_in_another_process(stage, pytestconfig):
    number = next(at for at, it in enumerate(BUGS) if it.name.startswith("a retry's rejection"))
    with BUGS[number].planted():
        failed = next(it for it in map(stage.run, range(200)) if it.violation)
        assert stage.run(failed.seed).digest == failed.digest != stage.run(failed.seed + 1).digest
    replayed = subprocess.run(
        [sys.executable, "-m", "tests.proof", "--replay", str(failed.seed), "--bug", str(number)],
        cwd=pytestconfig.rootpath,
        env=os.environ | {"PYTHONHASHSEED": "1"},
        capture_output=True,
        text=True,
    )
    assert replayed.returncode == 1
    assert replayed.stdout == f"{failed.history}\n{failed}\n"
