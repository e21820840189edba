"""Passing a late outcome on: to the conversation, to `on_settled`, and to the writes that ran beside it."""

from contextlib import suppress
from dataclasses import replace
from typing import Literal

from pydantic import ValidationError

from surecall.activities.calls import compensate, leases, write_outcome
from surecall.activities.calls.guards import cause_of, context_of, limited
from surecall.activities.calls.shape import shape
from surecall.activities.runtime import Runtime
from surecall.api.errors import Rejected
from surecall.api.outcome import Outcome
from surecall.base_models import describe
from surecall.rules import standard_results
from surecall.rules.call_errors import Refused, ToolFault
from surecall.rules.ledger import State
from surecall.rules.result import Result
from surecall.store import follow_ups, ledger
from surecall.store.ledger import Entry
from surecall.store.write_transactions import Extras
from surecall.tools import Tool
from surecall.tools.invocation import LANE

_STATES: dict[State, Literal["succeeded", "failed", "undone", "reversed"]] = {
    State.SUCCEEDED: "succeeded",
    State.FAILED: "failed",
    State.NOT_APPLIED: "failed",
    State.UNDONE: "undone",
    State.REVERSED: "reversed",
}


async def pass_on(runtime: Runtime, key: str) -> None:
    """Each step can be repeated, and the follow-up stays due until all are over."""
    database = runtime.database
    LANE.set("recover")
    entry = await database.read(ledger.peek, key)
    if not (entry and entry.request and entry.follow_up_at) or entry.follow_up_at > entry.read_at:
        return
    tool = runtime.tool_of(entry.request.proposal)
    if entry.result and entry.result.awaits_view:
        entry = await _show_receipt(runtime, tool, entry)
    failure = None
    if entry.result and entry.result.unheard and entry.request and entry.request.told_by_hand != entry.state:
        failure = await _tell_application(
            runtime, tool, replace(entry, state=State.SUCCEEDED, result=entry.result.unheard)
        )
    failure = failure or await _tell_application(runtime, tool, entry)
    if failure is None:
        await database.write(follow_ups.note_heard, entry)
    else:
        await database.write(follow_ups.note_failure, entry, failure)
    if entry.state is not State.UNDONE:
        await _undo_doomed(runtime, key)
    if failure is None:
        await database.write(follow_ups.finish, entry)


async def _show_receipt(runtime: Runtime, tool: Tool | None, entry: Entry) -> Entry:
    assert entry.result and entry.result.exact
    source = standard_results.BY_OPERATOR if entry.result.by_operator else None
    shown, extras = Result(ok=True, summary=source), Extras()
    try:
        if tool is None:
            raise ValueError("The tool is gone, and with it what says which fields may be shown.")
        shaped = await shape(tool.shaper, tool.result_type.parse(entry.result.exact.value))
        if (problem := shaped.problem) is None:
            summary = " ".join(filter(None, [source, shaped.summary])) or None
            shown, extras = shaped.as_result().model_copy(update={"summary": summary}), Extras(shaped.pages)
        fits = True
    except ValueError as error:
        problem, fits = describe(error) if isinstance(error, ValidationError) else str(error), False
    return await runtime.database.write(follow_ups.show_receipt, entry.key, shown, extras, problem, fits)


async def _tell_application(runtime: Runtime, tool: Tool | None, entry: Entry) -> str | None:
    """Why that failed, if it did."""
    request = write_outcome.request_of(entry)
    if request.told_by_hand == entry.state:
        return None
    if tool is None:
        return "The tool is gone, and its on_settled with it." if request.has_on_settled else None
    if not tool.has_on_settled:
        return None
    word = entry.result
    if entry.state is State.UNDONE:
        undoing = await runtime.database.read(ledger.peek, request.proposal.undoing.key)
        word = undoing.result if undoing else None

    async def tell() -> None:
        result = None
        with suppress(KeyError):
            result = (
                write_outcome.exact_result(runtime, tool, entry) if entry.state is State.SUCCEEDED else None
            )
        reason, by = (word.reason, word.by) if word else (None, None)
        outcome = Outcome(_STATES[entry.state], result, reason, by or "tool")
        context = context_of(request.proposal, entry.key, request.principal)
        arguments = tool.restore(request.proposal.arguments)
        await runtime.runner.on_settled(
            tool, context, arguments, request.plan and request.plan.stored, outcome
        )

    try:
        await limited(runtime, tool.timeout, tell())
    except (ToolFault, Rejected) as fault:
        return cause_of(fault)
    return None


async def _undo_doomed(runtime: Runtime, key: str) -> None:
    database = runtime.database
    with suppress(Refused):  # A run that was terminated leaves calls unanswered, and the ledger then speaks.
        async for _ in leases.pauses():
            groups = await database.read(follow_ups.groups_of, key)
            if all(call.answer for group in groups for call in group):
                break
    for group in groups:
        for call in await database.read(follow_ups.to_undo, group):
            await compensate.undo(runtime, call, is_late=True)
