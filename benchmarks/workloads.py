"""The workloads, and one measured run of one of them."""

import math
import signal
import statistics
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import driver, history, retail, scripts, shop
from benchmarks.contenders import Contender
from benchmarks.scripts import Turn
from benchmarks.stage import Stage, Venue, staged

RECORDED_STRIDE = 9
_HAS_A_FALSE_CLAIM = "b-89"  # Surecall asks the model again there, so the contenders' work would differ.


@dataclass(frozen=True)
class Workload:
    name: str
    description: str
    kind: str
    at_once: int
    turns: int = 0

    def conversations(self) -> list[list[Turn]]:
        if self.kind == "recorded":
            names = list(retail.conversations())[::RECORDED_STRIDE]
            return [scripts.recorded(name) for name in names if name != _HAS_A_FALSE_CLAIM]
        return [scripts.conversation(self.kind, f"c{place}", self.turns) for place in range(self.at_once)]

    def unmeasured(self) -> list[list[Turn]]:
        """The two conversations of the warm-up, with no model delay."""
        if self.kind == "recorded":
            return [scripts.recorded(name) for name in list(retail.conversations())[1:3]]
        kind = "lookup" if self.kind == "slow" else self.kind
        return [scripts.conversation(kind, f"w{place}", 2) for place in range(2)]


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("1x10", "1 conversation of 10 turns, each with 3 model calls and 4 reads", "lookup", 1, 10),
        Workload("24x5", "24 conversations at once, of 5 such turns", "lookup", 24, 5),
        Workload("4x30", "4 conversations at once, of 30 such turns", "lookup", 4, 30),
        Workload("confirm", "1 conversation of 10 turns, each a read and a confirmed write", "refund", 1, 10),
        Workload("recorded", f"Every {RECORDED_STRIDE}th recorded conversation, 12 at once", "recorded", 12),
        Workload(
            "delay", "50 conversations at once, of 2 turns, with 2 s for each model call", "slow", 50, 2
        ),
    )
}


def p95(values: Sequence[float]) -> float:
    """By nearest rank."""
    return sorted(values)[math.ceil(0.95 * len(values)) - 1]


async def warm_up(stage: Stage, workload: Workload) -> None:
    await driver.play(stage, workload.unmeasured(), at_once=2)
    driver.check_work(stage, workload.unmeasured())


async def measure(
    venue: Venue, contender: Contender, workload: Workload, profile: Path | None = None
) -> dict[str, Any]:
    """A `profile` that ends in .prof is cProfile's, and any other is py-spy's."""
    cprofile = profile if profile and profile.suffix == ".prof" else None
    tools = "retail" if workload.kind == "recorded" else shop.USUAL_TOOLS
    async with staged(venue, contender, tools, cprofile) as stage:
        await warm_up(stage, workload)
        if cprofile:
            stage.worker.send_signal(signal.SIGUSR1)
        with stage.py_spy(profile) if profile and not cprofile else nullcontext():
            run = await measure_on(stage, workload.conversations(), workload.at_once)
    return {"workload": workload.name, **run}


async def measure_on(stage: Stage, conversations: list[list[Turn]], at_once: int) -> dict[str, Any]:
    with stage.watching_memory() as memory:
        before = stage.cpu_seconds()
        played = await driver.play(stage, conversations, at_once)
        after = stage.cpu_seconds()
    arrivals = driver.check_work(stage, conversations)
    workflows = [stage.chat(turns[0].conversation).workflow_id for turns in conversations]
    runs = [run for each in workflows for run in await history.runs_of(stage.temporal, each)]
    latencies = [each.seconds * 1_000 for each in played]
    overheads = [gap * 1_000 for each in played for gap in driver.overheads(each, arrivals[each.turn.tag])]
    seconds = max(each.answered for each in played) - min(each.sent for each in played)
    return {
        "contender": stage.contender.name,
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
        "actions_per_turn": sum(run.actions for run in runs) / len(played),
        "workflow_runs": len(runs),
        "failed_workflow_tasks": sum(run.failed_tasks for run in runs),
        "latencies_ms": [round(latency, 2) for latency in latencies],
    }
