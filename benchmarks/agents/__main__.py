"""Time typed runs and a delegated turn beside Pydantic AI on Temporal, and print Markdown tables."""

import argparse
import asyncio
import statistics
import time
from collections import Counter, defaultdict
from dataclasses import replace

from benchmarks import machine, report
from benchmarks.agents import tasks
from benchmarks.contenders import CUSTOMER, DATABASES, PEERS, surecall_on
from benchmarks.stage import Stage, Venue, staged, use_default_settings
from benchmarks.workers.common import PEER_WORKFLOW, TASK_QUEUE

_PROCESSES = ("worker", "temporal", "database", "driver", "stand-in")
_WARM_UPS = 10
_CALLS_IN_A_DELEGATED_TURN = 4
_LISTING_SECONDS = 20
Figures = tuple[float, ...]


async def _ask(stage: Stage, agent: str, subject: str) -> None:
    """One job or turn, with its answer checked."""
    text, is_job = f"It is about {subject}", agent == "triage"
    if not stage.contender.database:
        answer = await stage.temporal.execute_workflow(
            PEER_WORKFLOW, args=[agent, text], id=subject, task_queue=TASK_QUEUE
        )
    elif is_job:
        answer = (await stage.surecall.run(agent, text, principal=CUSTOMER, run_id=subject)).output
    else:
        answer = (await stage.surecall.conversation(agent, subject, principal=CUSTOMER).send(text)).text
    if answer != (tasks.verdict_on(subject) if is_job else tasks.answer_about(subject)):
        raise AssertionError(f"{stage.contender.name} answered {subject} with {answer!r}")


async def _measure(stage: Stage, agent: str, label: str, count: int, at_once: int) -> Figures:
    """The seconds in all, the median milliseconds of one, and those of CPU for each, by process."""
    room, subjects = asyncio.Semaphore(at_once), [f"{agent}-{label}-{it}" for it in range(count)]

    async def timed(subject: str) -> float:
        async with room:
            began = time.monotonic()
            await _ask(stage, agent, subject)
            return time.monotonic() - began

    before, began = stage.cpu_seconds(), time.monotonic()
    each = await asyncio.gather(*map(timed, subjects))
    seconds, after = time.monotonic() - began, stage.cpu_seconds()
    cpu = [(after[it] - before[it]) / count * 1000 for it in _PROCESSES]
    calls = Counter(subject for (subject,) in stage.venue.model_requests.take())
    if calls != dict.fromkeys(subjects, 1 if agent == "triage" else _CALLS_IN_A_DELEGATED_TURN):
        raise AssertionError(
            f"{stage.contender.name} made {calls.total()} model calls for {count} of {agent}"
        )
    return seconds, statistics.median(each) * 1000, sum(cpu), *cpu


async def _require_all_closed(stage: Stage, expected: int) -> None:
    """Temporal's list lags, so wait until it has them all."""
    query = "WorkflowType != 'SurecallSweep' AND ExecutionStatus = 'Completed'"
    deadline = time.monotonic() + _LISTING_SECONDS
    while (closed := (await stage.temporal.count_workflows(query)).count) != expected:
        if time.monotonic() > deadline:
            raise AssertionError(f"{stage.contender.name} has closed {closed} workflows of {expected}")
        await asyncio.sleep(0.2)


async def _typed_runs(stage: Stage, options: argparse.Namespace) -> list[Figures]:
    await _measure(stage, "triage", "warm", _WARM_UPS, options.at_once)
    found = [
        await _measure(stage, "triage", str(it), options.runs, options.at_once)
        for it in range(options.repeats)
    ]
    await _require_all_closed(stage, _WARM_UPS + options.repeats * options.runs)
    return found


def _table(title: str, found: dict[str, list[Figures]]) -> str:
    rows = []
    for name, repeats in found.items():
        seconds, *milliseconds = zip(*repeats, strict=True)
        whole = f"{statistics.median(seconds):.2f} ({min(seconds):.2f}-{max(seconds):.2f})"
        rows.append([name, whole, *(f"{statistics.median(it):.1f}" for it in milliseconds)])
    header = ["Contender", "In all, s (range)", "Median of one, ms", "CPU for each, ms", *_PROCESSES]
    return f"\n## {title}\n\n{report.table(header, rows)}"


async def run_all(options: argparse.Namespace) -> None:
    local = surecall_on(options.databases[0], local_model_calls=True)
    everyone = [
        *map(surecall_on, options.databases),
        local,
        *([] if options.alone else [PEERS["pydantic-ai"]]),
    ]
    contenders = [replace(it, workers="benchmarks.agents") for it in everyone]
    print(report.table(["Part", "Version"], machine.describe(contenders).items()), flush=True)
    runs: dict[str, list[Figures]] = {}
    turns: dict[str, list[Figures]] = defaultdict(list)
    with Venue("benchmarks.agents.model") as venue:
        for contender in contenders:
            name = contender.name
            async with staged(venue, contender, 0, tuned=not options.stock) as stage:
                if not contender.local_model_calls:  # A run's are local anyway.
                    runs[name] = await _typed_runs(stage, options)
                fronts = {"front": name} | (
                    {} if contender.database else {"front-inline": f"{name}, no child"}
                )
                for agent, row in fronts.items():
                    await _measure(stage, agent, "warm", 2, 1)
                    for repeat in range(options.repeats):
                        turns[row].append(await _measure(stage, agent, str(repeat), options.turns, 1))
    print(_table(f"{options.runs} typed runs, {options.at_once} at a time", runs))
    print("\nEach took one model call, and every workflow has closed.")
    print(_table(f"{options.turns} delegated turns, one at a time", turns))
    print(f"\nEach figure is the median of {options.repeats} repeats.")


def _count(text: str) -> int:
    if not 1 <= (count := int(text)) <= 100_000:
        raise argparse.ArgumentTypeError("give a whole number from 1 to 100,000")
    return count


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.agents", description=__doc__)
    parser.add_argument("--databases", nargs="+", choices=DATABASES, default=DATABASES, help="default: both")
    parser.add_argument("--alone", action="store_true", help="leave the peer out")
    parser.add_argument("--stock", action="store_true", help="leave Temporal's server untuned")
    for option, default, meaning in (
        ("--runs", 200, "typed runs"),
        ("--at-once", 20, "typed runs under way at a time"),
        ("--turns", 15, "delegated turns"),
        ("--repeats", 3, "of each measurement"),
    ):
        parser.add_argument(option, type=_count, default=default, help=f"{meaning} (default: {default})")
    return parser.parse_args()


if __name__ == "__main__":
    chosen = parse_arguments()
    use_default_settings()
    asyncio.run(run_all(chosen))
