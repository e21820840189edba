"""Calls that change something without a card: writes, and actions whose policy does not ask the user."""

from surecall.activities.calls.prepare import awaiting, plan_and_ask
from surecall.activities.calls.tool_activity import Execution, execute, find_new_call
from surecall.activities.calls.write import carry_out
from surecall.activities.runtime import Runtime
from surecall.rules.call_errors import NeedsCard
from surecall.store import confirmations
from surecall.store.sealed import Answer
from surecall.workflows.payloads import CallOutcome, CallRequest


async def write(runtime: Runtime, request: CallRequest) -> CallOutcome:
    call = await find_new_call(runtime, request)
    return await execute(
        runtime, call, request, "write", _commit if call.proposal.effect == "action" else carry_out
    )


async def _commit(run: Execution) -> Answer | CallOutcome:
    """The plan is made under the resource's lock. If things have changed, it may need a card after all."""
    if card := await run.runtime.database.read(confirmations.of_call, run.call):
        return awaiting(card)
    try:
        return await carry_out(run)
    except NeedsCard:
        return await plan_and_ask(run, run.runnable_tool(), must_ask=True)
