"""The last three steps of a write: claim it, call outside any transaction, and record what is known."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from surecall.activities.calls import write_outcome
from surecall.activities.calls.guards import context_of
from surecall.activities.calls.leases import Lease, renewing
from surecall.activities.runtime import Runtime
from surecall.api.errors import DatabaseUnavailable
from surecall.journal.entries import Evidence
from surecall.rules.ledger import Event
from surecall.store import ledger, locks, write_transactions
from surecall.store.call_results import Answering
from surecall.store.ledger import Entry, Finding
from surecall.store.sealed import Answer
from surecall.store.write_transactions import Attempt, Extras
from surecall.tools import Tool
from surecall.tools.invocation import GATE, LANE, TOO_LATE, StartingGate
from surecall.tools.runner import ToolRunner

T = TypeVar("T")
Recorded = tuple[Entry, Answer | None]


async def claim(
    runtime: Runtime,
    holder: str,
    key: str,
    transaction: Callable[..., Attempt | None],
    *arguments: Any,
    is_retry: bool = False,
) -> Attempt | None:
    try:
        return await runtime.database.write(transaction, holder, *arguments)
    except DatabaseUnavailable:
        # The claim may stand, and only this process knows that no call has been made under it.
        return await insist(runtime, write_transactions.resume_claim, holder, key, is_retry)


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
    body = runtime.in_background(_call(runtime.runner, tool, attempt.entry, gate, undone))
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


async def _call(runner: ToolRunner, tool: Tool, claimed: Entry, gate: StartingGate, undone: object) -> object:
    GATE.set(gate)
    LANE.set("write")
    request = write_outcome.request_of(claimed)
    context = context_of(request.proposal, claimed.key, request.principal)
    if request.plan:
        return await runner.commit(tool, context, request.plan.stored)
    arguments = tool.restore(request.proposal.arguments)
    if request.undoes:
        return await runner.compensate(tool, context, arguments, undone)
    return await runner.run(tool, context, arguments)


async def _listen_on(runtime: Runtime, tool: Tool, attempt: Attempt, body: "asyncio.Task[object]") -> None:
    """Cancelling the call would not stop a request that has left, and would lose the news of it."""
    with renewing(runtime, ledger.renew, attempt.entry):
        await asyncio.wait([body])
        if not body.cancelled():
            await asyncio.shield(
                runtime.in_background(_record(runtime, tool, attempt, body), must_finish=True)
            )


async def _record(
    runtime: Runtime,
    tool: Tool,
    attempt: Attempt,
    body: "asyncio.Task[object]",
    answering: Answering | None = None,
) -> Recorded:
    finding, extras = await write_outcome.of_call(runtime, tool, attempt, body)
    return await insist(runtime, write_transactions.record, attempt.entry, finding, extras, answering)


async def insist(runtime: Runtime, transaction: Callable[..., T], *arguments: Any) -> T:
    """Wait out the database. For what only this process knows, a retry by Temporal cannot stand in."""
    while True:
        with suppress(DatabaseUnavailable):
            return await runtime.database.write(transaction, *arguments)
        await asyncio.sleep(0.5)


async def seen_through(runtime: Runtime, slot: Lease | None, work: Coroutine[Any, Any, T]) -> T:
    """Cancelling the caller does not stop `work`: a claim is never abandoned."""
    whole = runtime.in_background(work, must_finish=True)
    if slot:
        slot.outlived_by = whole
    return await asyncio.shield(whole)
