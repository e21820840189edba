"""From what a write's code returned or raised to what the ledger is told."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from surecall.activities.calls.shape import shape
from surecall.activities.runtime import Runtime, logged
from surecall.api.errors import NotApplied, Rejected
from surecall.api.pending import Pending
from surecall.journal.entries import Evidence
from surecall.redaction import known_secrets
from surecall.rules.call_errors import is_timeout
from surecall.rules.ledger import Event
from surecall.rules.result import Result
from surecall.store.ledger import Entry, Finding
from surecall.store.sealed import Acceptance, Exact, WriteRequest, WriteResult
from surecall.store.write_transactions import Attempt, Extras
from surecall.tools import Tool
from surecall.tools.declared_step import DeclaredStep
from surecall.tools.results import Shaper

_UNTYPED = Shaper(None)
_UNSTORABLE_KEPT = 256


class Concluded(Exception):
    """A write's steps say how its attempt has ended, whatever its own code returned or raised."""

    def __init__(self, finding: Finding, *, rests_on_steps: bool = False) -> None:
        self.finding = finding
        self.rests_on_steps = rests_on_steps
        """The run has halted, and nothing outside its steps is in doubt."""


def request_of(entry: Entry) -> WriteRequest:
    assert entry.request, "an unresolved write is never erased"
    return entry.request


async def of_call(
    runtime: Runtime,
    tool: Tool,
    attempt: Attempt,
    body: "asyncio.Task[object]",
    step: DeclaredStep | None = None,
) -> tuple[Finding, Extras]:
    extras = Extras()
    try:
        value = body.result()
    except Concluded as concluded:
        finding = concluded.finding
    except Rejected as rejection:
        result = of_rejection(rejection)
        finding = Finding(Event.REJECTION, Evidence(cause=str(result.reason)), result)
    except (Exception, asyncio.CancelledError) as error:
        event = Event.NO_EFFECT if isinstance(error, NotApplied) else Event.DOUBT
        finding = Finding(event, evidence_of(error))
    else:
        finding, extras = await of_success(runtime, tool, attempt.entry, value, "tool", step)
    return replace(finding, fence=attempt.entry.fence, is_retry=attempt.is_retry), extras


def of_rejection(rejection: Rejected) -> WriteResult:
    refusal = Result.of_rejection(rejection)
    return WriteResult(result=refusal, by="tool", reason=refusal.message)


def evidence_of(error: BaseException) -> Evidence:
    return Evidence(cause=logged(error), timed_out=is_timeout(error))


async def of_success(
    runtime: Runtime, tool: Tool, entry: Entry, value: object, by: str, step: DeclaredStep | None = None
) -> tuple[Finding, Extras]:
    is_undoing = request_of(entry).undoes
    evidence = Evidence() if by == "tool" else Evidence(by=by)
    if isinstance(value, Pending):
        is_polled = (step.reconcile is not None if step else tool.can_reconcile) and not is_undoing
        accepted = Acceptance(
            reference=value.reference, within=value.within, blocks=value.blocks, is_polled=is_polled
        )
        evidence["reference"] = value.reference
        return Finding(Event.ACCEPTANCE, evidence, acceptance=accepted), Extras()
    shaped = await shape(_UNTYPED if is_undoing or step else tool.shaper, value)
    if shaped.problem:  # That is the tool's bug. The write has happened all the same.
        evidence["problem"] = shaped.problem
        shaped = replace(shaped, summary="This went through, but its details cannot be shown.")
    is_wanted = (step or tool.compensate_takes_result or tool.has_on_settled) and not is_undoing
    exact = _exact(runtime, step or tool, entry.key, value) if is_wanted and not shaped.too_large else None
    if step and shaped.too_large:
        _hold(runtime, entry.key, value)
    result = WriteResult(result=shaped.as_result(), raw=shaped.raw, exact=exact, by=by)
    finding = Finding(Event.SUCCESS, evidence, result, reference=_reference_in(entry, value))
    return finding, Extras() if step else Extras(shaped.pages, shaped.files)


def _reference_in(entry: Entry, value: object) -> str | None:
    place = request_of(entry).reference_place
    with suppress(Exception):  # As in `_exact`.
        return place.read(value) if place else None
    return None


def _exact(runtime: Runtime, maker: Tool | DeclaredStep, key: str, value: object) -> Exact | None:
    with suppress(
        Exception
    ):  # Reading a result can run the application's code, and must not lose the success.
        if not known_secrets.are_in(kept := maker.result_type.keep(value)):
            return Exact(value=kept)
    _hold(runtime, key, value)
    return None


def _hold(runtime: Runtime, key: str, value: object) -> None:
    runtime.unstorable[key] = value
    if len(runtime.unstorable) > _UNSTORABLE_KEPT:
        del runtime.unstorable[next(iter(runtime.unstorable))]


def exact_result(runtime: Runtime, tool: Tool, entry: Entry) -> object:
    """What the write returned. Raises `KeyError` where only a copy for display is left."""
    if entry.result and entry.result.exact:
        return tool.result_type.restore(entry.result.exact.value)
    return runtime.unstorable[entry.key]
