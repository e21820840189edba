"""Undoing a write whose sibling failed, in its turn or once that failure is known."""

from surecall.activities.calls import write_outcome
from surecall.activities.calls.tool_activity import Execution, find_call, outcome_of
from surecall.activities.calls.write import write_once
from surecall.activities.runtime import Runtime, logger
from surecall.rules import standard_results
from surecall.rules.call_errors import Grounds, Refused
from surecall.rules.ledger import State
from surecall.store import ledger, repeats, write_transactions
from surecall.store.calls import Call
from surecall.store.sealed import Answer, WriteRequest
from surecall.workflows.payloads import CallOutcome, CallRequest

_NO_RESULT = (
    "compensate takes `result`, and this write's exact result is not at hand. "
    "Return a type that JSON can hold, or find the write by its arguments."
)


async def compensate(runtime: Runtime, request: CallRequest) -> CallOutcome:
    call = await find_call(runtime, request)
    assert call.answer
    return outcome_of(await undo(runtime, call) if call.answer.result.ok else call.answer)


async def undo(runtime: Runtime, call: Call, *, is_late: bool = False) -> Answer:
    tries, _ = await runtime.count_try(call.conversation, f"undo {call.seq}/{call.position}")
    run, done = Execution(runtime, call, tries), call.proposal
    request = WriteRequest(
        proposal=done.undoing,
        origin=call.reference,
        summary=f"Undo {done.tool.replace('_', ' ')}",
        undoes=done.key,
        is_late=is_late or None,
    )
    try:
        await write_once(run, request, await _result_to_undo(run, is_late))
    except Refused as refused:
        run.answering.notes["cause"] = refused.grounds.get("cause", refused.result.outcome)
    return await runtime.database.write(write_transactions.record_undoing, call, run.answering.notes, is_late)


async def _result_to_undo(run: Execution, is_late: bool) -> object:
    """Refuses where the undoing would be blind, or may have been done in another way."""
    runtime, tool, done = run.runtime, run.tool, run.proposal
    entry = await runtime.database.read(ledger.peek, done.key)
    if entry is None or tool is None or entry.state is State.UNDONE:
        return None
    if is_late and await runtime.database.read(repeats.is_resource_changed_since, entry, done):
        raise Refused(
            standard_results.UNDO_FAILED, grounds=Grounds(cause="Its resource has been changed since.")
        )
    try:
        return write_outcome.exact_result(runtime, tool, entry) if tool.compensate_takes_result else None
    except KeyError:
        logger.warning("%s: %s", done.tool, _NO_RESULT)
        raise Refused(standard_results.UNDO_FAILED, grounds=Grounds(cause=_NO_RESULT)) from None
