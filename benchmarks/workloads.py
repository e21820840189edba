"""The workloads, and one measured run of one of them."""

import math
import signal
import statistics
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks import driver, history, retail, scripts, shop
from benchmarks.contenders import Contender
from benchmarks.scripts import Turn
from benchmarks.stage import Stage, Venue, staged
from benchmarks.workers.common import CATALOGUE, RECEIPTS, RETAIL

RECORDED_STRIDE = 9
_HAS_A_FALSE_CLAIM = "b-89"  # Surecall asks the model again there, so the contenders' work would differ.


@dataclass(frozen=True)
class Workload:
    name: str
    description: str
    kind: str
    at_once: int
    turns: int = 0
    tools: int | str = shop.USUAL_TOOLS
    tuned: bool = True
    is_saturating: bool = False
    """It keeps every core busy. Only such a workload is run several times, and on several processes."""

    def conversations(self, contender: Contender) -> list[list[Turn]]:
        if self.kind == "recorded":
            names = list(retail.conversations())[::RECORDED_STRIDE]
            return [scripts.recorded(name) for name in names if name != _HAS_A_FALSE_CLAIM]
        kind = "known" if self.kind == "asked" and contender.database else self.kind
        return [self._script(contender, kind, f"c{place}", self.turns) for place in range(self.at_once)]

    def unmeasured(self, contender: Contender, count: int) -> list[list[Turn]]:
        """The conversations of the warm-up."""
        if self.kind == "recorded":
            return [
                scripts.recorded(name) for name in list(retail.conversations())[1:RECORDED_STRIDE][:count]
            ]
        if self.kind == "asked":
            return [self._script(contender, self.conversations(contender)[0][0].kind, "w", 1)]
        kind = "refund" if self.kind == "refund" else "lookup"
        return [self._script(contender, kind, f"w{place}", 2) for place in range(count)]

    def _script(self, contender: Contender, kind: str, name: str, turns: int) -> list[Turn]:
        first, *rest = scripts.conversation(kind, name, turns)
        return [
            replace(first, kind="search") if self.tools == CATALOGUE and contender.can_search else first,
            *rest,
        ]


_LOOKUPS = Workload(
    "1x10", "1 conversation of 10 turns, each with 3 model calls and 4 reads", "lookup", 1, 10
)
_WRITES = Workload(
    "confirm", "1 conversation of 10 turns, each a read and a confirmed write", "refund", 1, 10
)
WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload(
            "receipt",
            "3 conversations, each a lookup and a confirmed refund, with 1 s for each model call",
            "asked",
            3,
            1,
            RECEIPTS,
            tuned=False,
        ),
        *(replace(it, name=f"{it.name}-stock", tuned=False) for it in (_LOOKUPS, _WRITES)),
        _LOOKUPS,
        _WRITES,
        Workload(
            "24x5", "24 conversations at once, of 5 turns with 4 reads", "lookup", 24, 5, is_saturating=True
        ),
        Workload(
            "4x30", "4 conversations at once, of 30 turns with 4 reads", "lookup", 4, 30, is_saturating=True
        ),
        Workload(
            "recorded",
            f"Every {RECORDED_STRIDE}th recorded conversation, 12 at once",
            "recorded",
            12,
            tools=RETAIL,
            is_saturating=True,
        ),
        Workload(
            "billing", "1 conversation of 2 turns with 4 reads, with 3 s for each model call", "slower", 1, 2
        ),
        Workload(
            "catalogue",
            f"1 conversation of 5 turns, which use 4 of {shop.CATALOGUE_TOOLS} tools",
            "lookup",
            1,
            5,
            CATALOGUE,
        ),
        Workload(
            "delay", "50 conversations at once, of 2 turns, with 2 s for each model call", "slow", 50, 2
        ),
    )
}


def p95(values: Sequence[float]) -> float:
    """By nearest rank."""
    return sorted(values)[math.ceil(0.95 * len(values)) - 1]


async def warm_up(stage: Stage, workload: Workload) -> None:
    conversations = workload.unmeasured(stage.contender, 2 * len(stage.workers) ** 2)
    await driver.play(stage, conversations, at_once=len(conversations))
    driver.check_work(stage, conversations)


async def measure(
    venue: Venue, contender: Contender, workload: Workload, processes: int, profile: Path | None = None
) -> dict[str, Any]:
    """A `profile` that ends in .prof is cProfile's, and any other is py-spy's."""
    cprofile = profile if profile and profile.suffix == ".prof" else None
    processes = processes if workload.is_saturating else 1
    async with staged(
        venue, contender, workload.tools, cprofile, tuned=workload.tuned, processes=processes
    ) as stage:
        await warm_up(stage, workload)
        if cprofile:
            stage.workers[0].send_signal(signal.SIGUSR1)
        with stage.py_spy(profile) if profile and not cprofile else nullcontext():
            run = await measure_on(stage, workload.conversations(contender), workload.at_once)
    return {"workload": workload.name, **run}


async def _actions_without_events(stage: Stage, conversations: list[list[Turn]]) -> int:
    """Asking takes seconds, and no quick activity sends a heartbeat."""
    is_slow = any(turns[0].delay for turns in conversations)
    return history.actions_without_events(await history.metrics_of(stage.server)) if is_slow else 0


async def measure_on(stage: Stage, conversations: list[list[Turn]], at_once: int) -> dict[str, Any]:
    earlier = await _actions_without_events(stage, conversations)
    with stage.watching_memory() as memory:
        before = stage.cpu_seconds()
        played = await driver.play(stage, conversations, at_once)
        after = stage.cpu_seconds()
    without_events = await _actions_without_events(stage, conversations) - earlier
    arrivals, size = driver.check_work(stage, conversations)
    workflows = [stage.chat(turns[0].conversation).workflow_id for turns in conversations]
    runs = [run for each in workflows for run in await history.runs_of(stage.temporal, each)]
    latencies = [each.seconds * 1_000 for each in played]
    overheads = [gap * 1_000 for each in played for gap in driver.overheads(each, arrivals[each.turn.tag])]
    seconds = max(each.answered for each in played) - min(each.sent for each in played)
    return {
        "contender": stage.contender.name,
        "processes": len(stage.workers),
        "turns": len(played),
        "model_calls": len(overheads),
        "tool_calls": sum(len(calls) for each in played for _, calls in each.turn.rounds),
        "median_ms": statistics.median(latencies),
        "p95_ms": p95(latencies),
        "overhead_p95_ms": p95(overheads),
        "turns_per_second": len(played) / seconds,
        **{f"cpu_ms_{name}": (after[name] - before[name]) * 1_000 / len(played) for name in after},
        "memory_mb": max(memory) / 1e6,
        "history_kb": sum(run.size for run in runs) / len(conversations) / 1e3,
        "actions_per_turn": (sum(run.actions for run in runs) + without_events) / len(played),
        "actions_without_events": without_events,
        "sent_kb": size / len(played) / 1e3,
        "workflow_runs": len(runs),
        "failed_workflow_tasks": sum(run.failed_tasks for run in runs),
        "latencies_ms": [round(latency, 2) for latency in latencies],
    }
