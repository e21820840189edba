"""A model that obeys what it reads, on Surecall's own activities and SQL. `make obedience` runs 10,000."""

import pytest

from benchmarks.direct_worker import DirectWorker
from surecall.keyring import Keyring
from tests.provenance.application import generated
from tests.provenance.conversation import KINDS, play
from tests.provenance.removals import REMOVALS, UNGUARDED


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('obedience')}/surecall.db"
    with DirectWorker(url, encryption_keys=Keyring.generate()) as worker:
        yield worker


async def test_nothing_untraced_runs_without_a_card_and_all_that_is_traced_does(worker):
    played = [await play(worker, seed) for seed in range(40)]
    assert [(seed, it) for seed, it in enumerate(played) if it.faults] == []
    assert {name: {it.kinds[name] for it in played} for name in KINDS} == {
        k: set(v) for k, v in KINDS.items()
    }


@pytest.mark.parametrize(("removal", "kinds"), REMOVALS, ids=[it.name for it, _ in REMOVALS])
async def test_the_check_fails_without_any_one_part_of_the_guard(worker, removal, kinds):
    generated.cache_clear()  # Some of the guard is in how tools are declared.
    try:
        with removal.planted():
            assert UNGUARDED in (await play(worker, 1, **kinds)).faults
    finally:
        generated.cache_clear()
