"""Storing in one transaction the answers of a step's reads that end together."""

import asyncio
from contextlib import suppress
from weakref import WeakValueDictionary

from temporalio import activity

from surecall.activities.calls.tool_activity import Execution
from surecall.rules.result import Result
from surecall.store.database import Tx
from surecall.store.sealed import Answer

# The step waits for its slowest read anyway. Only the event of a quick one comes this much later.
PATIENCE_SECONDS = 0.03


class _Group:
    def __init__(self, first: Execution, awaited: set[int]) -> None:
        self.is_closed = False
        self._awaited = awaited
        self._results: dict[Execution, Result] = {}
        self._is_complete = asyncio.Event()
        self.stored = first.runtime.in_background(self._store(first))

    def add(self, run: Execution, result: Result) -> None:
        self._results[run] = result
        self._awaited.discard(run.call.position)
        if not self._awaited:
            self._is_complete.set()

    async def _store(self, first: Execution) -> dict[Execution, Answer | None]:
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                await self._is_complete.wait()
        self.is_closed = True
        return await first.runtime.database.write(self._give)

    def _give(self, tx: Tx) -> dict[Execution, Answer | None]:
        # Overlapping attempts lock the calls in one order.
        runs = sorted(self._results, key=lambda run: run.call.position)
        return {run: run.answering.give(tx, self._results[run]) for run in runs}


_GROUPS: WeakValueDictionary[object, _Group] = WeakValueDictionary()


async def answer(run: Execution, result: Result) -> Answer:
    """Only local attempts are sure to run on one worker."""
    call = run.call
    step = run.runtime.fresh.calls(call.seq) if activity.info().is_local else ()
    unanswered = [it for it in step if it.answer is None]
    if len(unanswered) < 2 or any(it.proposal.effect != "read" for it in unanswered):
        return await run.answer(result)
    key = run.runtime, call.conversation, call.seq
    if (group := _GROUPS.get(key)) is None:
        group = _GROUPS[key] = _Group(run, {it.position for it in unanswered})
    elif group.is_closed:
        return await run.answer(result)
    group.add(run, result)
    await asyncio.wait([group.stored])
    # One answer that cannot be stored must not fail the others, so each is then tried alone.
    has_failed = group.stored.cancelled() or group.stored.exception()
    return (None if has_failed else group.stored.result()[run]) or await run.answer(result)
