"""Medians of the runs, the targets that they meet or miss, and both as Markdown."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from benchmarks.contenders import PEERS
from benchmarks.workloads import WORKLOADS

Medians = dict[str, dict[str, dict[str, float]]]
"""By workload, contender and measure."""

_COLUMNS = {
    "median_ms": "Median turn, ms",
    "p95_ms": "p95 turn, ms",
    "overhead_p95_ms": "p95 overhead a model call, ms",
    "turns_per_second": "Turns/s",
    "memory_mb": "Worker peak, MB",
    "history_kb": "History a conversation, kB",
    "actions_per_turn": "Actions a turn",
}
_PROCESSES = ("worker", "temporal", "database", "stand-in", "driver")


class Target(NamedTuple):
    """`rule` is how Surecall's figure is held against `bound`, given the better peer's."""

    label: str
    workload: str
    measure: str
    rule: Literal["at most times", "at least times", "at most more"]
    bound: float


TARGETS = (
    Target("Median turn, 1 × 10, ms", "1x10", "median_ms", "at most times", 0.5),
    Target("Turns/s, 24 × 5", "24x5", "turns_per_second", "at least times", 2),
    Target("Turns/s, recorded conversations", "recorded", "turns_per_second", "at least times", 2),
    Target("Turns/s, 4 × 30", "4x30", "turns_per_second", "at least times", 3),
    Target("History after 10 turns, kB", "1x10", "history_kb", "at most times", 0.1),
    Target("Billable actions a read-only turn", "1x10", "actions_per_turn", "at most more", 1),
    Target("Worker memory, 4 × 30, MB", "4x30", "memory_mb", "at most times", 1),
)
OVERHEAD_LIMIT_MS = 250


def medians(runs: Iterable[dict[str, Any]]) -> Medians:
    grouped = defaultdict(list)
    for run in runs:
        grouped[run["workload"], run["contender"]].append(run)
    found: Medians = defaultdict(dict)
    for (workload, contender), group in grouped.items():
        measures = [name for name, value in group[0].items() if isinstance(value, int | float)]
        found[workload][contender] = {
            name: statistics.median(run[name] for run in group) for name in measures
        }
    return dict(found)


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def verdict(is_met: bool) -> str:
    return "met" if is_met else "**missed**"


def target_rows(found: Medians) -> Iterator[list[str]]:
    """One for each target and database, where Surecall and a peer both ran the workload."""
    for label, workload, measure, rule, bound in TARGETS:
        figures = {who: its[measure] for who, its in found.get(workload, {}).items()}
        peers = [(value, who) for who, value in figures.items() if who in PEERS]
        if not peers:
            continue
        best, peer = max(peers) if rule == "at least times" else min(peers)
        for who, own in figures.items():
            if who in PEERS:
                continue
            if rule == "at most more":
                more = round(own - best, 6)
                judged = [f"{more:+.1f}", f"at most +{bound:g}", verdict(more <= bound)]
            else:
                ratio = own / best
                is_met = ratio >= bound if rule == "at least times" else ratio <= bound
                judged = [f"{ratio:.3g}×", f"{rule.removesuffix(' times')} {bound:g}×", verdict(is_met)]
            yield [label, who, figure(own), f"{figure(best)} ({peer})", *judged]
    for who, its in found.get("delay", {}).items():
        if who not in PEERS:
            own = its["overhead_p95_ms"]
            judged = [f"under {OVERHEAD_LIMIT_MS}", verdict(own < OVERHEAD_LIMIT_MS)]
            yield ["p95 overhead a model call, 50 busy, ms", who, figure(own), "", "", *judged]


def _workload(name: str, contenders: dict[str, dict[str, float]]) -> str:
    main = [[who, *(figure(its[measure]) for measure in _COLUMNS)] for who, its in contenders.items()]
    cpu = [[who, *(figure(its[f"cpu_ms_{each}"]) for each in _PROCESSES)] for who, its in contenders.items()]
    work = next(iter(contenders.values()))
    return "\n\n".join(
        [
            f"## {name}",
            f"{WORKLOADS[name].description}: {work['turns']:,.0f} turns, {work['model_calls']:,.0f} model "
            f"calls and {work['tool_calls']:,.0f} tool calls in a run.",
            table(["Contender", *_COLUMNS.values()], main),
            table(["CPU a turn, ms", *_PROCESSES], cpu),
        ]
    )


def markdown(results: dict[str, Any]) -> str:
    found = medians(results["runs"])
    count = len(results["runs"]) // sum(map(len, found.values()))
    sections = [
        "# Benchmark",
        f"Runs behind each median: {count}. Gemini's server is a stand-in, so only overhead shows.",
        *results["notes"],
    ]
    if failing := [run for run in results["runs"] if run["failed_workflow_tasks"]]:
        named = sorted({f"{run['contender']} on {run['workload']}" for run in failing})
        sections += [f"Workflow tasks failed and were retried, which distorts timings: {', '.join(named)}."]
    if rows := list(target_rows(found)):
        header = ["Measure", "Contender", "Figure", "Better peer", "Against it", "Target", "Result"]
        sections += ["## Targets", table(header, rows)]
    sections += [_workload(name, contenders) for name, contenders in found.items()]
    sections += ["## Hardware and versions", table(["Part", "Version"], results["setup"].items())]
    return "\n\n".join(sections) + "\n"
