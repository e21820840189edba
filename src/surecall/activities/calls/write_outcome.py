"""From what a write's code returned or raised to what the ledger is told."""

import asyncio
from dataclasses import replace

from surecall.activities.calls.shape import shape
from surecall.activities.runtime import Runtime, logged
from surecall.api.errors import NotApplied, Rejected
from surecall.api.pending import Pending
from surecall.journal.entries import Evidence
from surecall.rules.call_errors import is_timeout
from surecall.rules.ledger import Event
from surecall.rules.result import Result
from surecall.store.ledger import Entry, Finding
from surecall.store.sealed import Acceptance, Exact, WriteRequest, WriteResult
from surecall.store.write_transactions import Attempt, Extras
from surecall.tools import Tool
from surecall.tools.results import Shaper

_UNTYPED = Shaper(None)
_UNSTORABLE_KEPT = 256


def request_of(entry: Entry) -> WriteRequest:
    assert entry.request, "an unresolved write is never erased"
    return entry.request


async def of_call(
    runtime: Runtime, tool: Tool, attempt: Attempt, body: "asyncio.Task[object]"
) -> tuple[Finding, Extras]:
    extras = Extras()
    try:
        value = body.result()
    except Rejected as rejection:
        refusal = Result.of_rejection(rejection)
        result = WriteResult(result=refusal, by="tool", reason=refusal.message)
        finding = Finding(Event.REJECTION, Evidence(cause=str(refusal.message)), result)
    except (Exception, asyncio.CancelledError) as error:
        event = Event.NO_EFFECT if isinstance(error, NotApplied) else Event.DOUBT
        finding = Finding(event, Evidence(cause=logged(error), timed_out=is_timeout(error)))
    else:
        finding, extras = await of_success(runtime, tool, attempt.entry, value, "tool")
    return replace(finding, fence=attempt.entry.fence, is_retry=attempt.is_retry), extras


async def of_success(
    runtime: Runtime, tool: Tool, entry: Entry, value: object, by: str
) -> tuple[Finding, Extras]:
    is_undoing = request_of(entry).undoes
    evidence = Evidence() if by == "tool" else Evidence(by=by)
    if isinstance(value, Pending):
        is_polled = tool.can_reconcile and not is_undoing
        accepted = Acceptance(
            reference=value.reference, within=value.within, blocks=value.blocks, is_polled=is_polled
        )
        evidence["reference"] = value.reference
        return Finding(Event.ACCEPTANCE, evidence, acceptance=accepted), Extras()
    shaped = await shape(_UNTYPED if is_undoing else tool.shaper, value)
    if shaped.problem:  # That is the tool's bug. The write has happened all the same.
        evidence["problem"] = shaped.problem
        shaped = replace(shaped, summary="This went through, but its details cannot be shown.")
    is_wanted = (tool.compensate_takes_result or tool.has_on_settled) and not is_undoing
    exact = _exact(runtime, tool, entry.key, value) if is_wanted and not shaped.too_large else None
    result = WriteResult(result=shaped.as_result(), raw=shaped.raw, exact=exact, by=by)
    return Finding(Event.SUCCESS, evidence, result), Extras(shaped.pages, shaped.files)


def _exact(runtime: Runtime, tool: Tool, key: str, value: object) -> Exact | None:
    try:
        return Exact(value=tool.result_type.keep(value))
    except Exception:  # Reading a result can run the application's code, and must not lose the success.
        runtime.unstorable[key] = value
        if len(runtime.unstorable) > _UNSTORABLE_KEPT:
            del runtime.unstorable[next(iter(runtime.unstorable))]
        return None


def exact_result(runtime: Runtime, tool: Tool, entry: Entry) -> object:
    """What the write returned. Raises `KeyError` where only a copy for display is left."""
    if entry.result and entry.result.exact:
        return tool.result_type.restore(entry.result.exact.value)
    return runtime.unstorable[entry.key]
