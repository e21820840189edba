"""One attempt at a claimed write: call outside any transaction, then record what is known."""

import asyncio
from collections.abc import Callable, Coroutine, Sized
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from surecall.activities.faults import ToolFault
from surecall.activities.guards import context_of, limited
from surecall.activities.leases import Lease, renewing
from surecall.activities.runtime import Runtime, logged, stack_of
from surecall.activities.shaping import shape
from surecall.core.errors import DatabaseUnavailable, NotApplied, Rejected
from surecall.core.ledger import Event, State
from surecall.core.model import JsonObject
from surecall.core.results import Result
from surecall.store import audit, calls, files, ledger
from surecall.store.database import Tx
from surecall.store.ledger import Entry
from surecall.store.records import WriteRequest, WriteResult
from surecall.tools import Tool
from surecall.tools.shaping import Shaped, Shaper

T = TypeVar("T")
OnSettled = Callable[[Tx, Entry], object]

# A write that has timed out may still land. Listening on is what lets the ledger learn that it did.
_LISTEN_ON_SECONDS = 300
_RECORD_FOR_SECONDS = 300
_UNTYPED = Shaper(None)


@dataclass(frozen=True)
class _Finding:
    event: Event
    detail: JsonObject
    result: WriteResult | None = None
    shaped: Shaped | None = None


async def attempt(
    runtime: Runtime,
    tool: Tool,
    claiming: Coroutine[Any, Any, Entry | None],
    slot: Lease | None,
    on_settled: OnSettled | None = None,
) -> Entry | None:
    """Claim, call and record. Cancelling the caller stops none of it: a claim is never abandoned.

    `on_settled` runs in the transaction that records a timely success or rejection.
    """

    async def see_through() -> Entry | None:
        claimed = await claiming
        if claimed is None:
            return None
        body = runtime.in_background(_call(runtime, tool, claimed))
        if slot:
            slot.outlived_by = body
        return await _watch(runtime, tool, claimed, body, on_settled)

    whole = runtime.in_background(see_through(), must_finish=True)
    if slot:
        slot.outlived_by = whole
    return await asyncio.shield(whole)


async def insist(runtime: Runtime, work: Callable[[Tx], T]) -> T:
    """Wait out the database. For what only this process knows, a retry by Temporal cannot stand in."""
    for _ in range(_RECORD_FOR_SECONDS * 2):
        with suppress(DatabaseUnavailable):
            return await runtime.database.write(work)
        await asyncio.sleep(0.5)
    return await runtime.database.write(work)


async def _call(runtime: Runtime, tool: Tool, claimed: Entry) -> object:
    request = _request(claimed)
    context = context_of(request.proposal, claimed.key)
    if request.plan:
        return await tool.commit(context, request.plan.stored)
    arguments = tool.parse(request.proposal.arguments)
    if request.undoes:
        try:
            done = await runtime.database.read(ledger.peek, request.undoes)
        except DatabaseUnavailable as error:
            raise NotApplied from error
        return await tool.compensate(context, arguments, done.result.raw if done and done.result else None)
    return await tool.run(context, arguments)


async def _watch(
    runtime: Runtime, tool: Tool, claimed: Entry, body: "asyncio.Task[object]", on_settled: OnSettled | None
) -> Entry:
    with renewing(runtime, ledger.renew, claimed):
        await asyncio.wait([body], timeout=tool.timeout.total_seconds())
        if body.done():
            return await _record(runtime, claimed, await _finding_of(tool, claimed, body), on_settled)
        runtime.in_background(_listen_on(runtime, tool, claimed, body))
        return await _record(
            runtime, claimed, _Finding(Event.DOUBT, {"cause": f"No result within {tool.timeout}."})
        )


async def _listen_on(runtime: Runtime, tool: Tool, claimed: Entry, body: "asyncio.Task[object]") -> None:
    async def record() -> None:
        await _record(runtime, claimed, await _finding_of(tool, claimed, body))

    await asyncio.wait([body], timeout=_LISTEN_ON_SECONDS)
    if not body.cancel():
        await runtime.in_background(record(), must_finish=True)


async def _finding_of(tool: Tool, claimed: Entry, body: "asyncio.Task[object]") -> _Finding:
    try:
        value = body.result()
    except Rejected as rejection:
        refusal = WriteResult(result=Result.of_rejection(rejection))
        return _Finding(Event.REJECTION, {"cause": refusal.result.message}, refusal)
    except (Exception, asyncio.CancelledError) as error:
        event = Event.NO_EFFECT if isinstance(error, NotApplied) else Event.DOUBT
        return _Finding(event, {"cause": logged(error)})
    return await _success(tool, claimed, value, {})


async def _success(tool: Tool, entry: Entry, value: object, detail: JsonObject) -> _Finding:
    shaper = _UNTYPED if _request(entry).undoes else tool.shaper
    shaped = await shape(shaper, value)
    if shaped.problem:  # That is the tool's bug. The write has happened all the same.
        shaped = replace(shaped, summary="Done, but its details cannot be shown.")
        detail = detail | {"problem": shaped.problem}
    return _Finding(Event.SUCCESS, detail, WriteResult(result=shaped.as_result(), raw=shaped.raw), shaped)


async def _record(
    runtime: Runtime, entry: Entry, found: _Finding, on_settled: OnSettled | None = None
) -> Entry:
    def save(tx: Tx) -> Entry:
        saved = ledger.report(
            tx, entry.key, found.event, found.detail, fence=entry.fence, result=found.result
        )
        if found.shaped and saved.conversation and saved.result is found.result:
            calls.add_pages(tx, saved.conversation, found.shaped.pages)
            files.add(tx, saved.conversation, found.shaped.files)
        if on_settled and saved.state in (State.SUCCEEDED, State.FAILED):
            on_settled(tx, saved)
        return saved

    return await insist(runtime, save)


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
        proof = {"by": "reconciler", "cause": stack_of(found)}
        return await _record(runtime, entry, _Finding(Event.DISPROOF, proof))
    if found is None or (isinstance(found, Sized) and not len(found)):  # An empty search is no receipt.
        return entry
    return await _record(runtime, entry, await _success(tool, entry, found, {"by": "reconciler"}))


def _request(entry: Entry) -> WriteRequest:
    assert entry.request, "an unresolved write is never erased"
    return entry.request
