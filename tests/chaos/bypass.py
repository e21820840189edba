"""For the test that the harness can fail: commits as plain Temporal activities, retried on any error."""

from surecall.activities import actions
from surecall.activities.guards import context_of
from surecall.core.confirmation import CardState
from surecall.core.results import Result


def the_ledger():
    async def carry_out(run, check, *_):
        request = await check(run.tool)
        receipt = await run.tool.commit(context_of(run.proposal, run.proposal.key), request.plan.stored)
        return await run.answer(Result(ok=True, summary="Done.", data=receipt), CardState.APPROVED)

    actions.carry_out = carry_out
