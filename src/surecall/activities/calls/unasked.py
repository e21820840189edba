"""Calls that change something without a card: writes, and actions whose policy does not ask the user."""

from temporalio import activity
from temporalio.service import RPCError

from surecall.activities.calls.prepare import awaiting, plan_and_ask
from surecall.activities.calls.tool_activity import Execution, execute, find_new_call
from surecall.activities.calls.write import carry_out, look
from surecall.activities.runtime import Runtime, try_again
from surecall.rules import standard_results
from surecall.rules.call_errors import NeedsCard
from surecall.store import confirmations
from surecall.store.calls import Call
from surecall.store.sealed import Answer
from surecall.workflows.payloads import CallOutcome, CallRequest


async def write(runtime: Runtime, request: CallRequest) -> CallOutcome:
    call = await find_new_call(runtime, request)
    body = _commit if call.proposal.effect == "action" else carry_out
    if request.workflow_id and not request.skip and await _is_stopping(request.workflow_id, call):
        body = _forgo
    return await execute(runtime, call, request, "write", body)


async def _is_stopping(workflow_id: str, call: Call) -> bool:
    """A delegate may have scheduled this write before the conversation's cancellation reached it."""
    conversation = activity.client().get_workflow_handle(workflow_id)
    try:
        return bool(await conversation.query("is_stopping", call.proposal.message_id))
    except RPCError:
        raise try_again("CONVERSATION_UNREACHABLE", 0.5) from None


async def _forgo(run: Execution) -> Answer:
    """A write that an earlier attempt has started is still seen through."""
    entry = await look(run, run.proposal, run.proposal.principal)
    return await (run.answer_from_ledger(entry.key) if entry else run.answer(standard_results.NOT_RUN))


async def _commit(run: Execution) -> Answer | CallOutcome:
    """The plan is made under the resource's lock. If things have changed, it may need a card after all."""
    if card := await run.runtime.database.read(confirmations.of_call, run.call):
        return awaiting(card)
    try:
        return await carry_out(run)
    except NeedsCard:
        return await plan_and_ask(run, run.runnable_tool(), must_ask=True)
