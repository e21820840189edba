"""Undoing a write whose sibling failed, in its turn or once that failure is known."""

from surecall.activities import findings
from surecall.activities.execution import Execution, find_call, outcome_of
from surecall.activities.runtime import Runtime, logger
from surecall.activities.writes import write_once
from surecall.core.faults import Refused
from surecall.core.steps import CallOutcome, CallRequest
from surecall.store import ledger, writes
from surecall.store.calls import Call
from surecall.store.records import Answer, WriteRequest
from surecall.tools.invocation import LANE

_NO_RESULT = (
    "compensate takes `result`, and this write's exact result is not at hand. "
    "Return a type that JSON can hold, or find the write by its arguments."
)


async def compensate(runtime: Runtime, request: CallRequest) -> CallOutcome:
    call = await find_call(runtime, request)
    assert call.answer
    return outcome_of(await undo(runtime, call) if call.answer.result.ok else call.answer)


async def undo(runtime: Runtime, call: Call, *, is_late: bool = False) -> Answer:
    LANE.set("write")
    tries, _ = await runtime.count_try(call.conversation, f"undo {call.seq}/{call.position}")
    run, done = Execution(runtime, call, tries), call.proposal
    request = WriteRequest(
        proposal=done.undoing,
        origin=call.reference,
        summary=f"Undo {done.tool.replace('_', ' ')}",
        undoes=done.key,
        is_late=is_late or None,
    )
    result, entry = None, await runtime.database.read(ledger.peek, done.key)
    try:
        if entry and run.tool and run.tool.compensate_takes_result:
            result = findings.exact_result(runtime, run.tool, entry)
    except KeyError:
        logger.warning("%s: %s", done.tool, _NO_RESULT)
        run.answering.detail["cause"] = _NO_RESULT
    else:
        try:
            await write_once(run, request, result)
        except Refused as refused:
            run.answering.detail["cause"] = refused.result.outcome
    return await runtime.database.write(writes.record_undoing, call, run.answering.detail, is_late)
