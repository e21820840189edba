"""Medians of the runs, the targets that they meet or miss, and both as Markdown."""

import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from benchmarks.contenders import LOCAL, PEERS
from benchmarks.workloads import WORKLOADS

Medians = dict[str, dict[str, dict[str, float]]]
"""By workload, contender and measure."""

_COLUMNS = {
    "model_calls": "Model calls",
    "median_ms": "Median turn, ms",
    "p95_ms": "p95 turn, ms",
    "overhead_p95_ms": "p95 overhead a model call, ms",
    "turns_per_second": "Turns/s",
    "memory_mb": "Workers' peak, MB",
    "history_kb": "History a conversation, kB",
    "actions_per_turn": "Actions a turn",
    "sent_kb": "Sent a turn, kB",
}
_PROCESSES = ("worker", "temporal", "database", "stand-in", "driver")


class Target(NamedTuple):
    """The goals are ratios to the better peer: upper bounds, or lower ones where more is better."""

    label: str
    workload: str
    measure: str
    default: float | None = None
    local: float | None = None
    """With `local_model_calls`."""
    peer: str | None = None
    """The one to compare with, whether or not it is the better."""

    @property
    def is_more_better(self) -> bool:
        return self.measure == "turns_per_second"

    def better_peer(self, figures: dict[str, float]) -> str | None:
        peers = [who for who in figures if who in PEERS and self.peer in (None, who)]
        return (max if self.is_more_better else min)(peers, key=figures.__getitem__, default=None)

    def figures(self, found: Medians) -> dict[str, float]:
        return {who: its[self.measure] for who, its in found.get(self.workload, {}).items()}


TARGETS = (
    Target("Question to receipt, stock server, ms", "receipt", "median_ms", 0.5),
    Target("Question to receipt, kB sent", "receipt", "sent_kb", 0.5),
    Target("Median turn, stock server, ms", "1x10-stock", "median_ms", 0.65, 0.15),
    Target("Confirmed write, stock server, ms", "confirm-stock", "median_ms", 0.85, 0.3),
    Target("Turns/s, 24 × 5", "24x5", "turns_per_second", 1.5, 2),
    Target("Turns/s, recorded", "recorded", "turns_per_second", 1.5, 2),
    Target("Turns/s, 4 × 30", "4x30", "turns_per_second", 3.5, 5),
    Target("Billable actions a turn, 3 s model calls", "billing", "actions_per_turn", 1, 0.5),
    Target("kB sent a turn, recorded", "recorded", "sent_kb", 1.03),
    Target("kB sent a turn, 300 tools", "catalogue", "sent_kb", 0.2),
    Target("The same, against declaring all 300", "catalogue", "sent_kb", 0.2, peer="temporal-plugin"),
    Target("Median turn, tuned server, ms", "1x10", "median_ms"),
    Target("Confirmed write, tuned server, ms", "confirm", "median_ms"),
    Target("History after 10 turns, kB", "1x10", "history_kb", 0.1, 0.1),
    Target("Workers' memory, 4 × 30, MB", "4x30", "memory_mb", 1),
    Target("p95 overhead a model call, 50 busy, ms", "delay", "overhead_p95_ms"),
)
_CLEARLY_BEHIND = 1.25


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


def target_table(found: Medians) -> str:
    """A row for each target whose workload ran, with each Surecall's ratio beside its goal."""
    everyone = list(dict.fromkeys(who for contenders in found.values() for who in contenders))
    own = [who for who in everyone if who not in PEERS]
    rows = [
        [
            target.label,
            *(figure(figures[who]) if who in figures else "" for who in everyone),
            *(_judged(target, figures, who) for who in own),
        ]
        for target in TARGETS
        if (figures := target.figures(found))
    ]
    return table(["Measure", *everyone, *(f"Ratio, {who}" for who in own)], rows)


def _judged(target: Target, figures: dict[str, float], who: str) -> str:
    if (peer := target.better_peer(figures)) is None or who not in figures:
        return ""
    ratio, goal = figures[who] / figures[peer], target.local if who.endswith(LOCAL) else target.default
    if goal is None:
        return f"{ratio:.3g}×"
    bound, is_met = ("least", ratio >= goal) if target.is_more_better else ("most", ratio <= goal)
    return f"{ratio:.3g}× (at {bound} {goal:g}×: {verdict(is_met)})"


def is_clearly_behind(found: Medians, workload: str, who: str) -> bool:
    """Whether the other peer is so much faster that more runs of this one would change no ratio."""
    speeds = {it: its["turns_per_second"] for it, its in found.get(workload, {}).items() if it in PEERS}
    return who in speeds and speeds[who] * _CLEARLY_BEHIND < max(speeds.values())


def cpu_table(contenders: dict[str, dict[str, float]]) -> str:
    rows = ([who, *(figure(its[f"cpu_ms_{each}"]) for each in _PROCESSES)] for who, its in contenders.items())
    return table(["CPU a turn, ms", *_PROCESSES], rows)


def published(page: str, found: Medians) -> str:
    """`page`, with its tables of the targets and of the CPU time replaced."""
    for new in (target_table(found), cpu_table(found["24x5"])):
        old = re.search(rf"^{re.escape(new[: new.index('|', 1) + 1])}.*(?:\n\|.*)+", page, re.MULTILINE)
        assert old, "The page has lost a table"
        page = page[: old.start()] + new + page[old.end() :]
    return page


def _workload(name: str, contenders: dict[str, dict[str, float]], runs: int) -> str:
    main = [[who, *(figure(its[measure]) for measure in _COLUMNS)] for who, its in contenders.items()]
    work, workload = list(contenders.values())[-1], WORKLOADS[name]
    return "\n\n".join(
        [
            f"## {name}",
            f"{workload.description}. The server is {'tuned' if workload.tuned else 'stock'}. "
            f"Worker processes: {work['processes']:g}. Runs: {runs}.",
            table(["Contender", *_COLUMNS.values()], main),
            cpu_table(contenders),
        ]
    )


def markdown(results: dict[str, Any]) -> str:
    found = medians(results["runs"])
    counts = Counter((run["workload"], run["contender"]) for run in results["runs"])
    sections = [
        "# Benchmark",
        "Gemini's server is a stand-in, so only overhead shows.",
        *results["notes"],
    ]
    if failing := [run for run in results["runs"] if run["failed_workflow_tasks"]]:
        named = sorted({f"{run['contender']} on {run['workload']}" for run in failing})
        sections += [f"Workflow tasks failed and were retried, which distorts timings: {', '.join(named)}."]
    sections += ["## Targets", target_table(found)]
    sections += [_workload(name, its, max(counts[name, who] for who in its)) for name, its in found.items()]
    sections += ["## Hardware and versions", table(["Part", "Version"], results["setup"].items())]
    return "\n\n".join(sections) + "\n"
