"""Medians of the runs, as Markdown tables."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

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


def _workload(name: str, contenders: dict[str, dict[str, float]]) -> str:
    main = [[who, *(figure(its[measure]) for measure in _COLUMNS)] for who, its in contenders.items()]
    cpu = [[who, *(figure(its[f"cpu_ms_{each}"]) for each in _PROCESSES)] for who, its in contenders.items()]
    return "\n\n".join(
        [
            f"## {name}",
            f"{WORKLOADS[name].description}.",
            table(["Contender", *_COLUMNS.values()], main),
            table(["CPU a turn, ms", *_PROCESSES], cpu),
        ]
    )


def markdown(results: dict[str, Any]) -> str:
    return "\n\n".join(_workload(name, each) for name, each in medians(results["runs"]).items())
