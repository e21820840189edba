"""The long run: `make proof`. It exits with 1 on a violation, or on a planted bug that nothing notices."""

import argparse
import gc
import multiprocessing
import os
import sys
import time
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace
from itertools import count

from tests.proof.exploration import LARGER, SCENARIOS, explore
from tests.proof.planted import BUGS
from tests.proof.simulation import CHANCES, staged

_WORLDS_IN_A_BATCH = 25
_WORLDS_FOR_A_BUG = 2_000
_ENOUGH_VIOLATIONS = 20


def _arguments():
    parser = argparse.ArgumentParser(prog="make proof ARGS=", description=__doc__)
    parser.add_argument("--only", choices=("exploration", "planted", "simulation"))
    parser.add_argument("--writes", type=int, default=100_000, help="how many writes must meet a fault")
    parser.add_argument("--seed", type=int, default=0, help="of the first world; the rest count on from it")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--replay", type=int, metavar="SEED", help="print all that happens in one world")
    parser.add_argument("--bug", type=int, choices=range(len(BUGS)), help="with --replay: plant this one")
    return parser.parse_args()


def _tune():
    gc.freeze()
    gc.set_threshold(100_000)


def _run_worlds(first):
    with staged() as stage:
        return [
            replace(stage.run(seed), trace=[], ledger=[]) for seed in range(first, first + _WORLDS_IN_A_BATCH)
        ]


def _hunt(number):
    """In ordinary worlds, with no hint of where the bug is."""
    bug, writes = BUGS[number], 0
    with bug.planted(), staged() as stage:
        explored = next((it for it in map(explore, SCENARIOS) if it.broken), None)
        for report in map(stage.run, range(_WORLDS_FOR_A_BUG)):
            writes += report.counts["writes"]
            if report.violation:
                break
    simulated = report.violation and f"{report.violation[0]} at seed {report.seed}, after {writes:,} writes"
    found = explored and f"{explored.broken.kind} in {len(explored.trace)} moves"
    kinds = {it[0] for it in (report.violation, explored and explored.broken) if it}
    line = f"{number}. {bug.name}\n   exploration: {found or 'nothing'}; simulation: {simulated or 'nothing'}"
    return bool(kinds & {*bug.breaks}), line


def _exploration(pool, _):
    results = []
    for explored in pool.imap(explore, LARGER):
        print(explored, flush=True)
        results.append(explored)
    return not any(it.broken for it in results)


def _planted(pool, _):
    results = []
    for is_caught, line in pool.imap(_hunt, range(len(BUGS))):
        print(line, flush=True)
        results.append(is_caught)
    return all(results)


def _simulation(pool, arguments):
    counts, seeds, began = Counter(), count(arguments.seed, _WORLDS_IN_A_BATCH), time.monotonic()
    running = [pool.apply_async(_run_worlds, [next(seeds)]) for _ in range(2 * arguments.processes)]
    while counts["faulted writes"] < arguments.writes and counts["violations"] < _ENOUGH_VIOLATIONS:
        for report in running.pop(0).get():
            counts.update(report.counts, worlds=1, violations=bool(report.violation))
            if report.violation:
                print(report, flush=True)
        running.append(pool.apply_async(_run_worlds, [next(seeds)]))
        if counts["worlds"] % 250 == 0:
            print(f"{counts['faulted writes']:,} faulted writes so far", file=sys.stderr)
    faults = {name: counts.pop(name, 0) for name in CHANCES}
    for group in (faults, dict(sorted(counts.items()))):
        print(", ".join(f"{name} {number:,}" for name, number in group.items()))
    seconds = time.monotonic() - began
    print(
        f"{counts['faulted writes']:,} faulted writes, {sum(faults.values()):,} faults and "
        f"{counts['violations']} violations, from seed {arguments.seed} on, in {seconds:.0f} s"
    )
    return not counts["violations"]


def _replay(seed, bug):
    with nullcontext() if bug is None else BUGS[bug].planted(), staged() as stage:
        report = stage.run(seed)
    print(report.history, report, sep="\n")
    return not report.violation


def main():
    arguments = _arguments()
    if arguments.replay is not None:
        return _replay(arguments.replay, arguments.bug)
    parts = {"exploration": _exploration, "planted": _planted, "simulation": _simulation}
    with multiprocessing.Pool(arguments.processes, _tune) as pool:
        results = [part(pool, arguments) for name, part in parts.items() if arguments.only in (None, name)]
    return all(results)
