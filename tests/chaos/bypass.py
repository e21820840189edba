"""To show that the harness can fail: workers with a safeguard taken out."""

from temporalio import workflow

from surecall.activities.calls import decide, recover, write_attempt
from surecall.activities.calls.guards import context_of
from surecall.api.messages import CardState
from surecall.rules import idempotency
from surecall.rules.limits import Share
from surecall.rules.quorum import Tally
from surecall.rules.result import Result
from surecall.store import controls, outbox, provider_words
from surecall.tools import Tool
from surecall.tools.invocation import StartingGate
from surecall.workflows import Conversation


def the_ledger_and_the_workflow():
    """Commits run as plain Temporal activities, retried on any error. Histories get an extra timer."""

    async def sleep(*_):
        await workflow.sleep(0.001)

    async def carry_out(run, plan, *_):
        receipt = await run.tool.commit(context_of(run.proposal, run.proposal.key), plan.stored)
        return await run.answer(Result(ok=True, summary="Done.", data=receipt), CardState.APPROVED)

    decide.carry_out, Conversation.after_turn = carry_out, sleep


def the_later_safeguards():
    """The ledger stays, without what guards a claimed write, a policy, an outcome or an event."""

    async def nothing(*_):
        pass

    write_attempt.StartingGate = _OpenGate
    idempotency.running_lock = lambda key: f"unseen {key}"
    recover._readmit = nothing
    Tool.on_settled = nothing
    Tally.after_edit_by = Tally.with_vote_of
    Share.fits = lambda *_: True
    provider_words.take_early = lambda tx, entry: entry
    controls.in_force = lambda *_: None
    outbox.postpone = lambda tx, held, *_: outbox.finish(tx, held, held.last_event, None)


class _OpenGate(StartingGate):
    def pass_through(self):
        pass

    def close(self):
        return False
