"""Conversations that last: one with many turns, and many that wait for a person."""

import sys
import time

from benchmarks import driver, history, scripts, shop
from benchmarks.contenders import Contender
from benchmarks.model import SUMMARY_TAG
from benchmarks.report import figure, table, verdict
from benchmarks.scripts import Turn
from benchmarks.stage import Venue, staged
from benchmarks.workloads import WORKLOADS, p95, warm_up
from surecall.workflows import payloads

_HEADER = ("Measure", "Figure", "Target", "Result")
_MAX_SLOWING = 1.25
_MAX_RUN_MB = 4
_MAX_WORKER_MB = 500
_OPENING_AT_ONCE = 24


async def long_conversation(venue: Venue, surecall: Contender, count: int) -> str:
    turns = scripts.conversation("lookup", "long", count)
    async with staged(venue, surecall, shop.USUAL_TOOLS) as stage:
        await warm_up(stage, WORKLOADS["1x10"])
        with stage.watching_memory() as memory:
            played = await driver.play(stage, [turns], at_once=1)
        summaries = len(driver.check_work(stage, [turns], may_compact=True).arrivals[SUMMARY_TAG])
        runs = await history.runs_of(stage.temporal, stage.chat("long").workflow_id)
    half = count // 2
    first, second = (sum(each.seconds for each in part) for part in (played[:half], played[-half:]))
    slowing, largest = second / first, max(run.size for run in runs) / 1e6
    compactions = sum(run.activities.count(payloads.COMPACT) for run in runs)
    return table(
        _HEADER,
        [
            [f"First {half:,} turns, s", figure(first), "", ""],
            [f"Last {half:,} turns, s", figure(second), "", ""],
            [
                "Last against first",
                f"{slowing:.2f}×",
                f"at most {_MAX_SLOWING}×",
                verdict(slowing <= _MAX_SLOWING),
            ],
            ["Slowest turn, ms", figure(max(each.seconds for each in played) * 1_000), "", ""],
            [
                "Largest run's history, MB",
                f"{largest:.2f}",
                f"at most {_MAX_RUN_MB}",
                verdict(largest <= _MAX_RUN_MB),
            ],
            ["Workflow runs", str(len(runs)), "", ""],
            ["Compactions", str(compactions), "", ""],
            ["Compactions with a summary", str(summaries), "", ""],
            ["Worker peak, MB", figure(max(memory) / 1e6), "", ""],
        ],
    )


async def many_waiting(venue: Venue, surecall: Contender, count: int, at_once: int) -> str:
    turns = [Turn("refund", f"c{place}", 0) for place in range(count)]
    async with staged(venue, surecall, shop.USUAL_TOOLS) as stage:
        chats = {turn: stage.chat(turn.conversation) for turn in turns}

        async def approve(turn: Turn) -> float:
            sent = time.monotonic()
            driver.check_answer(turn, await chats[turn].confirm())
            return time.monotonic() - sent

        with stage.watching_memory() as waiting:
            await driver.each_of(turns, lambda turn: driver.open_card(chats[turn], turn), _OPENING_AT_ONCE)
        print(f"{count:,} cards are open, and the worker holds {waiting[-1] / 1e6:.0f} MB.", file=sys.stderr)
        stage.end_workers()
        stage.start_workers()
        started = time.monotonic()
        with stage.watching_memory() as waking:
            latencies = await driver.each_of(turns, approve, at_once)
        seconds = time.monotonic() - started
        payments = [entry for entry in stage.tool_calls.read() if entry[0] == "refund"]
        driver.check_work(stage, [[turn] for turn in turns])

    def memory(label: str, samples: list[int]) -> list[str]:
        peak = max(samples) / 1e6
        return [label, figure(peak), f"under {_MAX_WORKER_MB}", verdict(peak < _MAX_WORKER_MB)]

    return table(
        _HEADER,
        [
            ["Worker at the start, MB", figure(waiting[0] / 1e6), "", ""],
            memory(f"Worker peak with {count:,} waiting, MB", waiting),
            memory(
                f"Worker peak after a kill and restart, approving {min(at_once, count):,} at once, MB", waking
            ),
            ["All approved in, s", figure(seconds), "", ""],
            ["p95 approval, s", figure(p95(latencies)), "", ""],
            [
                "Payments, each for another order",
                f"{len(payments):,}",
                f"{count:,}",
                verdict(len(payments) == count),
            ],
        ],
    )
