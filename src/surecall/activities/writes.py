"""Calls that change something: plain writes, the commits of actions, and compensations."""

from collections.abc import Callable, Coroutine
from datetime import datetime
from typing import Any

from surecall.activities import writer
from surecall.activities.answering import record
from surecall.activities.attempts import OnSettled
from surecall.activities.execution import Execution, execute, find_call, find_new_call, outcome_of
from surecall.activities.faults import Refused
from surecall.activities.guards import admit, authorize, limited
from surecall.activities.runtime import Runtime
from surecall.core import answers, keys
from surecall.core.confirmation import CardState
from surecall.core.ledger import State
from surecall.core.steps import CallOutcome, CallRequest
from surecall.store import calls, ledger
from surecall.store.calls import Call
from surecall.store.database import Tx
from surecall.store.ledger import Entry
from surecall.store.records import Answer, Proposal, WriteRequest
from surecall.tools import Tool

Check = Callable[[Tool], Coroutine[Any, Any, WriteRequest]]


def request_of(run: Execution) -> WriteRequest:
    summary = run.proposal.tool.replace("_", " ").capitalize()
    return WriteRequest(proposal=run.proposal, origin=run.call.reference, summary=summary)


async def write(runtime: Runtime, request: CallRequest) -> CallOutcome:
    async def body(run: Execution) -> Answer:
        async def check(tool: Tool) -> WriteRequest:
            await admit(tool, run.proposal, run.verdicts)
            return request_of(run)

        return await carry_out(run, check)

    return await execute(runtime, await find_new_call(runtime, request), request, "write", body)


async def carry_out(
    run: Execution, check: Check, use_token: Callable[[Tx, datetime], None] | None = None
) -> Answer:
    proposal, key = run.proposal, run.proposal.key

    def claim(tx: Tx, request: WriteRequest) -> Entry | None:
        def hold_call(now: datetime) -> None:
            if not calls.hold_open(tx, run.call, key):
                raise Refused(answers.NOT_RUN)
            if proposal.generation and ledger.generation_for(tx, proposal.intent) < proposal.generation:
                # The write that this one replaces was declared failed, and has landed since.
                raise Refused(answers.CARD_CLOSED[CardState.STALE], CardState.STALE)
            writer.refuse_if_unaware(tx, run.call)
            if use_token:
                use_token(tx, now)

        return ledger.claim(tx, run.call.conversation, request, run.verdicts, hold_call)

    await _once(run, proposal, check, claim, run.offer)
    return await run.answer_from_ledger(key)


async def already_written(run: Execution, proposal: Proposal) -> Entry | None:
    """The ledger comes before any check, so that what has been paid is never reported as refused."""
    entry = await run.runtime.database.read(ledger.peek, proposal.key)
    if entry is None:
        return None
    if entry.request is None or entry.request.proposal.principal.user != proposal.principal.user:
        # Somebody else's business key: even that it exists is only for those who may make the call.
        tool = run.runnable_tool()
        await limited(run.runtime, tool.timeout, authorize(tool, proposal, run.verdicts))
    entry = await writer.follow(run.runtime, run.tool, entry, proposal.digest, retry=run.may_run)
    if entry:
        _retry_if_worthwhile(run, entry)
    return entry


async def _once(
    run: Execution,
    proposal: Proposal,
    check: Check,
    claim: Callable[[Tx, WriteRequest], Entry | None],
    on_settled: OnSettled,
) -> None:
    while not await already_written(run, proposal):
        tool = run.runnable_tool()
        if entry := await writer.start(run.runtime, tool, proposal, check, claim, on_settled):
            _retry_if_worthwhile(run, entry)
            if entry.state is State.UNKNOWN:
                await writer.pursue(run.runtime, tool, entry, retry=False)
            return


def _retry_if_worthwhile(run: Execution, entry: Entry) -> None:
    if entry.state is State.IN_FLIGHT:
        raise run.again("WRITE_IN_FLIGHT")
    if not run.has_tries_left:
        return
    if entry.state is State.NOT_APPLIED:
        raise run.again("NOT_APPLIED")
    if entry.state is State.UNKNOWN and (
        writer.may_retry(run.tool, entry) or writer.may_reconcile(run.tool, entry)
    ):
        raise run.again("OUTCOME_UNKNOWN")


async def compensate(runtime: Runtime, request: CallRequest) -> CallOutcome:
    """Undo a write whose sibling failed. The undoing is a write too, under a key of its own."""
    call = await find_call(runtime, request)
    assert call.answer
    if not call.answer.result.ok:
        return outcome_of(call.answer)
    done = call.proposal.key
    undo = call.proposal.model_copy(update={"intent": keys.undo_intent(done), "generation": 0})
    tries, _ = await runtime.count_try(call.conversation, f"undo {call.seq}/{call.position}")
    run = Execution(runtime, call, request, tries)

    async def check(_: Tool) -> WriteRequest:
        summary = f"Undo {undo.tool.replace('_', ' ')}"
        return WriteRequest(proposal=undo, origin=call.reference, summary=summary, undoes=done)

    def claim(tx: Tx, undoing: WriteRequest) -> Entry | None:
        return ledger.claim(tx, call.conversation, undoing, {})

    try:
        await _once(run, undo, check, claim, lambda tx, _: _answer_undone(tx, call, run.answering.detail))
    except Refused as refused:
        run.answering.detail["cause"] = refused.result.outcome
    return outcome_of(await runtime.database.write(_answer_undone, call, run.answering.detail))


def _answer_undone(tx: Tx, call: Call, detail: dict[str, object]) -> Answer:
    entry = ledger.look_again(tx, call.proposal.key)
    assert call.answer
    result = answers.UNDONE if entry.state is State.UNDONE else answers.UNDO_FAILED
    answer = Answer(result=result, write=entry.write, seconds=call.answer.seconds)
    if calls.replace_success(tx, call, answer):
        record(tx, call, answer, detail)
    return answer
