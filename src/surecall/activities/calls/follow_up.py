"""Passing a late outcome on: to the conversation, to `on_settled`, and to the writes that ran beside it."""

import time
from contextlib import suppress
from typing import Literal

from pydantic import ValidationError

from surecall.activities.calls import claims, compensate, leases, write_attempt, write_outcome
from surecall.activities.calls.guards import cause_of, context_of, limited
from surecall.activities.calls.leases import Lease
from surecall.activities.calls.shape import shape
from surecall.activities.runtime import Runtime
from surecall.api.errors import Rejected
from surecall.api.outcome import Outcome
from surecall.base_models import describe
from surecall.rules import idempotency, standard_results
from surecall.rules.call_errors import Refused, ToolFault
from surecall.rules.ledger import State
from surecall.rules.result import Result
from surecall.store import follow_ups, ledger, locks
from surecall.store.ledger import Entry
from surecall.store.write_transactions import Extras
from surecall.tools import Tool
from surecall.tools.invocation import GATE, LANE, StartingGate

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
    has_heard = await _tell_application(runtime, tool, entry)
    if entry.state is not State.UNDONE:
        await _undo_doomed(runtime, entry)
    if has_heard:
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


async def _tell_application(runtime: Runtime, tool: Tool | None, entry: Entry) -> bool:
    """False where the follow-up stays due."""
    request = write_outcome.request_of(entry)
    is_needed = request.told_by_hand != entry.state
    if is_needed and tool and tool.has_on_settled:
        with suppress(Refused):  # Another attempt's hook has run for a long time.
            while (heard := await _tell_next(runtime, tool, entry)) not in (None, entry.state):
                pass
            return heard is not None
        return False
    is_lost = is_needed and tool is None and request.has_on_settled
    failure = "The tool is gone, and its on_settled with it." if is_lost else None
    return await _record(runtime, entry, entry.state, failure) is not None


async def _tell_next(runtime: Runtime, tool: Tool, seen: Entry) -> State | None:
    """The state that the hook has heard. Attempts can overlap, and an older one must not speak last."""
    lease = Lease(idempotency.telling_lock(seen.key))
    async with leases.held(runtime, lease, 1, follow_ups.begin_telling, seen, lease.holder) as telling:
        if (news := telling.news) is None:
            return None

        async def tell() -> State | None:
            failure = await _run_hook(runtime, tool, news, telling.began)
            return await _record(runtime, seen, news.state, failure)

        return await write_attempt.seen_through(runtime, lease, tell())


async def _record(runtime: Runtime, seen: Entry, told: State, failure: str | None) -> State | None:
    if failure is not None:
        await runtime.database.write(follow_ups.note_failure, seen, failure)
        return None
    await runtime.database.write(follow_ups.note_heard, seen, told)
    return told


async def _run_hook(runtime: Runtime, tool: Tool, entry: Entry, began: float) -> str | None:
    """Why it failed, if it did. The lock is known to be this attempt's for one lease from `began`."""
    request = write_outcome.request_of(entry)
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
        GATE.set(StartingGate(began + locks.LEASE.total_seconds()))
        try:
            await runtime.runner.on_settled(
                tool, context, arguments, request.plan and request.plan.stored, outcome
            )
        finally:
            if time.monotonic() >= began + min(locks.LEASE, tool.timeout).total_seconds():
                check = claims.insist(runtime, follow_ups.repeat_if_overtaken, entry)
                runtime.in_background(check, must_finish=True)

    try:
        await limited(runtime, tool.timeout, tell())
    except (ToolFault, Rejected) as fault:
        return cause_of(fault)
    return None


async def _undo_doomed(runtime: Runtime, entry: Entry) -> None:
    database = runtime.database
    with suppress(Refused):  # A run that was terminated leaves calls unanswered, and the ledger then speaks.
        async for _ in leases.pauses():
            groups = await database.read(follow_ups.groups_of, entry)
            if all(call.answer for group in groups for call in group):
                break
    for group in groups:
        for call in await database.read(follow_ups.to_undo, group):
            await compensate.undo(runtime, call, is_late=True)
