"""What can safely be done about an `unknown` write: try it again, or ask what became of it."""

from collections.abc import Sized
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from surecall.activities.calls import claims, leases, write_attempt, write_outcome
from surecall.activities.calls.guards import admit, authorize, cause_of, context_of, limited
from surecall.activities.calls.leases import Lease
from surecall.activities.calls.steps import Replay
from surecall.activities.runtime import Runtime, stack_of
from surecall.api.errors import NotApplied, Rejected
from surecall.api.messages import Principal
from surecall.api.pending import Pending
from surecall.journal.entries import AttemptFailed, Evidence, Subject, Verdicts
from surecall.rules import standard_results
from surecall.rules.call_errors import Proven, Refused, ToolFault
from surecall.rules.ledger import Event, State
from surecall.store import journal, ledger, write_steps, write_transactions
from surecall.store.ledger import Entry, Finding
from surecall.store.sealed import WriteRequest, WriteResult
from surecall.store.write_transactions import Extras
from surecall.tools import Tool
from surecall.tools.declared_step import DeclaredStep
from surecall.tools.invocation import LANE


def _last_moment(tool: Tool | None, entry: Entry) -> datetime | None:
    """Until when a retry may begin, so that it ends while the provider still holds the key."""
    if tool is None or tool.retry_window is None or entry.request is None:
        return None
    # `retry_safe` vouches for the write and not its compensation, and only for the code that first sent it.
    if entry.request.undoes or not _is_unchanged(tool, entry):
        return None
    if entry.reference:  # The provider has it, and only the provider's word is lacking.
        return None
    return entry.claimed_at + tool.retry_window - tool.timeout


def _is_unchanged(tool: Tool | None, entry: Entry) -> bool:
    proposal = entry.request and entry.request.proposal
    return bool(tool and proposal and tool.is_as(proposal.version, proposal.contract))


def _rests_on_steps(entry: Entry) -> bool:
    """Whether its steps' rows say all that there is to know of it."""
    progress = entry.progress
    return bool(progress and (progress.failure or not (progress.is_in_doubt or entry.reference)))


def may_retry(tool: Tool | None, entry: Entry) -> bool:
    if entry.progress and _rests_on_steps(entry):
        return _is_unchanged(tool, entry) and not entry.progress.is_stuck
    until = _last_moment(tool, entry)
    return until is not None and entry.read_at < until


def may_reconcile(tool: Tool | None, entry: Entry) -> bool:
    if entry.step:
        return entry.step.can_reconcile and _is_unchanged(tool, entry)
    return bool(tool and tool.can_reconcile and entry.request) and not (
        entry.is_undo or _rests_on_steps(entry)
    )


async def retry(runtime: Runtime, tool: Tool | None, entry: Entry, asker: Principal | None = None) -> Entry:
    """Under the same key, if the guards still let the requester, and whoever asks now, make the write."""
    if entry.progress and entry.progress.failure and not _is_unchanged(tool, entry):
        cause = "Its tool has changed or is gone, and with it the undos of its steps."
        return await runtime.database.write(write_steps.give_up, entry, cause)
    if tool is None or not may_retry(tool, entry):
        return entry
    request, verdicts = write_outcome.request_of(entry), Verdicts()
    with suppress(Refused):  # With no slot free, the write stays as unknown as it was.
        async with leases.slot(runtime, entry.tool_agent, tool) as slot:
            try:
                await limited(runtime, tool.timeout, _readmit(runtime, tool, request, asker, verdicts), slot)
            except (Refused, Rejected, ToolFault) as refusal:
                # A rule may refuse just because the first attempt did land, so this settles nothing.
                failed = AttemptFailed(
                    about=_subject(entry), outcome="RETRY_REFUSED", cause=cause_of(refusal), verdicts=verdicts
                )
                await runtime.database.write(journal.append, failed)
                return entry
            return await write_attempt.seen_through(
                runtime, slot, _attempt(runtime, tool, entry, verdicts, slot)
            )
    return entry


async def _readmit(
    runtime: Runtime, tool: Tool, request: WriteRequest, asker: Principal | None, verdicts: Verdicts
) -> None:
    if request.progress and request.progress.failure:
        return  # As for any compensation, nobody's rights are asked.
    # A business rule may refuse just because of the steps that have been made.
    guards = authorize if request.progress else admit
    await guards(runtime, tool, request.proposal, verdicts, request.principal)
    if asker not in (None, request.principal):
        await guards(runtime, tool, request.proposal, verdicts, asker)


async def _attempt(
    runtime: Runtime, tool: Tool, entry: Entry, verdicts: Verdicts, slot: Lease | None
) -> Entry:
    claim, limit = (
        (write_steps.claim_resume, tool.timeout)
        if entry.progress
        else (write_transactions.claim_retry, _last_moment(tool, entry))
    )
    claimed = await claims.claim(
        runtime, leases.new_holder(), entry.key, claim, entry, limit, verdicts, is_retry=True
    )
    if claimed is None:
        return await runtime.database.write(ledger.look_again, entry.key)
    return (await write_attempt.call_and_record(runtime, tool, claimed, slot))[0]


async def reconcile(runtime: Runtime, tool: Tool | None, entry: Entry) -> Entry:
    """Ask the tool what became of the write. "Not found" proves nothing: it may yet land."""
    if tool and entry.state is State.UNKNOWN and _rests_on_steps(entry):
        return await _reconcile_step(runtime, tool, entry)
    if tool is None or not may_reconcile(tool, entry):
        return entry
    was_running = await runtime.database.read(ledger.is_running, entry.key)
    try:
        found, step = await limited(runtime, tool.timeout, _ask(runtime, tool, entry))
    except (ToolFault, Rejected) as fault:
        failed = AttemptFailed(about=_subject(entry), outcome="RECONCILE_FAILED", cause=cause_of(fault))
        await runtime.database.write(journal.append, failed)
        return entry
    if isinstance(found, Proven):
        found = found.result
    elif found is None or (isinstance(found, Sized) and not len(found)):  # An empty search is no receipt.
        return entry
    if isinstance(found, Pending) and entry.reference:
        return entry
    if isinstance(found, NotApplied):
        result = WriteResult(result=standard_results.DISPROVED, by="reconciler")
        finding, extras = (
            Finding(Event.DISPROOF, Evidence(by="reconciler", cause=stack_of(found)), result),
            Extras(),
        )
    else:
        finding, extras = await write_outcome.of_success(runtime, tool, entry, found, "reconciler", step)
    finding = replace(finding, fence=entry.fence)
    return await claims.insist(
        runtime, write_transactions.record_reconciled, entry.key, finding, extras, was_running
    )


async def _reconcile_step(runtime: Runtime, tool: Tool, parent: Entry) -> Entry:
    """Ask about the step that halts the write, and go on with the rest if that settles it."""
    step = await runtime.database.write(write_steps.look_at_open_step, parent)
    if step is None or step.state is not State.UNKNOWN:
        return parent
    if (await reconcile(runtime, tool, step)).state is State.UNKNOWN:
        return parent
    parent = await runtime.database.write(ledger.look_again, parent.key)
    return await retry(runtime, tool, parent) if parent.state is State.UNKNOWN else parent


async def _ask(runtime: Runtime, tool: Tool, entry: Entry) -> tuple[object, DeclaredStep | None]:
    LANE.set("recover")
    request, step = write_outcome.request_of(entry), None
    try:
        if request.step is None:
            context = context_of(request.proposal, entry.key, request.principal)
            arguments, plan = tool.restore(request.proposal.arguments), request.plan and request.plan.stored
            return await runtime.runner.reconcile(tool, context, arguments, plan), None
        replay = Replay(runtime, tool, await runtime.database.write(ledger.look_again, request.step.parent))
        await replay.replay()
        step = replay.declared.get(request.step.name)
        found = step and step.reconcile and await step.reconcile(replay.context_for(entry.key), replay.plan)
        return None if found is False else found, step
    except NotApplied as proof:
        return proof, step


def _subject(entry: Entry) -> Subject:
    return write_outcome.request_of(entry).proposal.subject(entry.key)
