"""One attempt at a claimed write: call outside any transaction, then record what is known."""

import asyncio
import secrets
from contextlib import suppress
from typing import Any

from surecall.activities.faults import ToolFault
from surecall.activities.guards import context_of, limited
from surecall.activities.leases import Lease, renewing
from surecall.activities.runtime import Runtime, stack_of
from surecall.core.errors import DatabaseUnavailable, NotApplied, Rejected
from surecall.core.ledger import Event
from surecall.core.model import Json, JsonObject
from surecall.core.results import Result
from surecall.store import audit, calls, ledger
from surecall.store.database import Tx
from surecall.store.ledger import Entry
from surecall.store.records import WriteRequest, WriteResult
from surecall.tools import Tool
from surecall.tools.shaping import Shaper

# A write that has timed out may still land. Listening on is what lets the ledger learn that it did.
_LISTEN_ON_SECONDS = 300
_RECORD_FOR_SECONDS = 300
_UNTYPED = Shaper(None)


async def attempt(runtime: Runtime, tool: Tool, claimed: Entry, slot: Lease | None) -> Entry:
    """Cancelling the caller does not stop this: a write in flight is never abandoned."""
    body = runtime.in_background(_call(runtime, tool, claimed))
    if slot:
        slot.outlived_by = body
    return await asyncio.shield(runtime.in_background(_watch(runtime, tool, claimed, body), must_finish=True))


async def _call(runtime: Runtime, tool: Tool, claimed: Entry) -> object:
    request = _request(claimed)
    context = context_of(request.proposal, claimed.key)
    if request.plan:
        return await tool.commit(context, request.plan.stored)
    arguments = tool.parse(request.proposal.arguments)
    if request.undoes:
        done = await runtime.database.write(ledger.look, request.undoes)
        return await tool.compensate(context, arguments, done.result.raw if done and done.result else None)
    return await tool.run(context, arguments)


async def _watch(runtime: Runtime, tool: Tool, claimed: Entry, body: "asyncio.Task[object]") -> Entry:
    with renewing(runtime, ledger.renew, claimed):
        await asyncio.wait([body], timeout=tool.timeout.total_seconds())
        if body.done():
            return await _record_end(runtime, tool, claimed, body)
        runtime.in_background(_listen_on(runtime, tool, claimed, body))
        return await _record(runtime, claimed, Event.DOUBT, {"cause": f"No result within {tool.timeout}."})


async def _listen_on(runtime: Runtime, tool: Tool, claimed: Entry, body: "asyncio.Task[object]") -> None:
    await asyncio.wait([body], timeout=_LISTEN_ON_SECONDS)
    if not body.cancel():
        await runtime.in_background(_record_end(runtime, tool, claimed, body), must_finish=True)


async def _record_end(runtime: Runtime, tool: Tool, claimed: Entry, body: "asyncio.Task[object]") -> Entry:
    try:
        value = body.result()
    except Rejected as rejection:
        refusal = WriteResult(result=Result.of_rejection(rejection))
        return await _record(runtime, claimed, Event.REJECTION, {"cause": refusal.result.message}, refusal)
    except (Exception, asyncio.CancelledError) as error:
        event = Event.NO_EFFECT if isinstance(error, NotApplied) else Event.DOUBT
        return await _record(runtime, claimed, event, {"cause": stack_of(error)})
    return await _record_success(runtime, tool, claimed, value, {})


async def _record_success(
    runtime: Runtime, tool: Tool, entry: Entry, value: object, detail: JsonObject
) -> Entry:
    shaped = (_UNTYPED if _request(entry).undoes else tool.shaper).shape(value, secrets.token_hex(16))
    # A result that does not fit its type is the tool's bug. The write has happened all the same.
    summary = "Done, but its details cannot be shown." if shaped.problem else shaped.summary
    result = Result(ok=True, summary=summary, data=shaped.data, paged=bool(shaped.pages) or None)
    detail = detail | {"problem": shaped.problem} if shaped.problem else detail
    written = WriteResult(result=result, raw=shaped.raw)
    return await _record(runtime, entry, Event.SUCCESS, detail, written, shaped.pages)


async def _record(
    runtime: Runtime,
    entry: Entry,
    event: Event,
    detail: JsonObject,
    result: WriteResult | None = None,
    pages: dict[str, Json] | None = None,
) -> Entry:
    def save(tx: Tx) -> Entry:
        saved = ledger.report(tx, entry.key, event, detail, fence=entry.fence, result=result)
        if pages and saved.conversation:
            calls.add_pages(tx, saved.conversation, pages)
        return saved

    # Only this process knows the outcome, so a retry by Temporal could not stand in for this loop.
    for _ in range(_RECORD_FOR_SECONDS * 2):
        with suppress(DatabaseUnavailable):
            return await runtime.database.write(save)
        await asyncio.sleep(0.5)
    return await runtime.database.write(save)


async def reconcile(runtime: Runtime, tool: Tool, entry: Entry) -> Entry:
    """Ask the tool what became of an `unknown` write. "Not found" proves nothing: it may yet land."""
    request = _request(entry)

    async def ask() -> Any:
        context, arguments = context_of(request.proposal, entry.key), tool.parse(request.proposal.arguments)
        try:
            return await tool.reconcile(context, arguments, request.plan and request.plan.stored)
        except NotApplied as proof:
            return proof

    try:
        found = await limited(runtime, tool.timeout, ask())
    except (ToolFault, Rejected) as fault:
        detail = {"cause": fault.stack if isinstance(fault, ToolFault) else stack_of(fault)}
        failed = audit.about(request.proposal, "attempt_failed", "RECONCILE_FAILED", detail, entry.key)
        await runtime.database.write(audit.append, failed)
        return entry
    if isinstance(found, NotApplied):
        return await _record(runtime, entry, Event.DISPROOF, {"by": "reconciler", "cause": stack_of(found)})
    return (
        entry if found is None else await _record_success(runtime, tool, entry, found, {"by": "reconciler"})
    )


def _request(entry: Entry) -> WriteRequest:
    assert entry.request, "an unresolved write is never erased"
    return entry.request
