"""The last three steps of a write: claim it, call outside any transaction, and record what is known."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

from surecall.activities.calls import write_outcome
from surecall.activities.calls.claims import insist
from surecall.activities.calls.guards import context_of
from surecall.activities.calls.leases import Lease, renewing
from surecall.activities.calls.steps import Steps
from surecall.activities.runtime import Runtime
from surecall.api.errors import NotApplied
from surecall.journal.entries import Evidence
from surecall.rules.ledger import Event
from surecall.store import ledger, locks, write_steps, write_transactions
from surecall.store.call_results import Answering
from surecall.store.ledger import Entry, Finding
from surecall.store.sealed import Answer
from surecall.store.write_transactions import Attempt, Extras
from surecall.tools import Tool, deps
from surecall.tools.invocation import GATE, LANE, TOO_LATE, StartingGate

T = TypeVar("T")
Recorded = tuple[Entry, Answer | None]


async def call_and_record(
    runtime: Runtime,
    tool: Tool,
    attempt: Attempt,
    slot: Lease | None,
    answering: Answering | None = None,
    undone: object = None,
) -> Recorded:
    """`answering` answers the call together with a timely outcome. `undone` is what a compensation undoes."""
    LANE.set("other")  # Shaping a result must not wait for calls or checks that hang.
    timeout = tool.timeout.total_seconds()
    # Past its claim's first lease, others may have been told that the write will never land.
    gate = StartingGate(min(time.monotonic() + timeout, attempt.claimed + locks.LEASE.total_seconds()))
    body = runtime.in_background(_call(runtime, tool, attempt.entry, gate, undone))
    if slot:
        slot.outlived_by = body
    with renewing(runtime, ledger.renew, attempt.entry):
        await asyncio.wait([body], timeout=timeout)
        if body.done():
            return await _record(runtime, tool, attempt, body, answering)
        if gate.close():
            body.cancel()
            unstarted = Finding(
                Event.NO_EFFECT, Evidence(cause=TOO_LATE), None, attempt.entry.fence, attempt.is_retry
            )
            return await insist(runtime, write_transactions.record, attempt.entry, unstarted, Extras())
        try:
            return await insist(
                runtime, write_transactions.record_timeout, attempt, f"No result within {tool.timeout}."
            ), None
        finally:
            runtime.in_background(_listen_on(runtime, tool, attempt, body))


async def _call(runtime: Runtime, tool: Tool, claimed: Entry, gate: StartingGate, undone: object) -> object:
    GATE.set(gate)
    LANE.set("write")
    request = write_outcome.request_of(claimed)
    # The clean-up is part of the write: it may be what commits a transaction.
    async with deps.available(runtime.deps, NotApplied):
        if not request.undoes:
            return await Steps(runtime, tool, claimed).carry_out()
        context = context_of(request.proposal, claimed.key, request.principal)
        return await runtime.runner.compensate(
            tool, context, tool.restore(request.proposal.arguments), undone
        )


async def _listen_on(runtime: Runtime, tool: Tool, attempt: Attempt, body: "asyncio.Task[object]") -> None:
    """Cancelling the call would not stop a request that has left, and would lose the news of it."""
    with renewing(runtime, ledger.renew, attempt.entry):
        await asyncio.wait([body])
        if not body.cancelled():
            await asyncio.shield(
                runtime.in_background(_record_late(runtime, tool, attempt, body), must_finish=True)
            )


async def _record_late(runtime: Runtime, tool: Tool, attempt: Attempt, body: "asyncio.Task[object]") -> None:
    if isinstance(ended := body.exception(), write_outcome.Concluded) and ended.rests_on_steps:
        await insist(runtime, write_steps.note_doubt, attempt.entry, False)
    await _record(runtime, tool, attempt, body)


async def _record(
    runtime: Runtime,
    tool: Tool,
    attempt: Attempt,
    body: "asyncio.Task[object]",
    answering: Answering | None = None,
) -> Recorded:
    finding, extras = await write_outcome.of_call(runtime, tool, attempt, body)
    return await insist(runtime, write_transactions.record, attempt.entry, finding, extras, answering)


async def seen_through(runtime: Runtime, slot: Lease | None, work: Coroutine[Any, Any, T]) -> T:
    """Cancelling the caller does not stop `work`: a claim is never abandoned."""
    whole = runtime.in_background(work, must_finish=True)
    if slot:
        slot.outlived_by = whole
    return await asyncio.shield(whole)
