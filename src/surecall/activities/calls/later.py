"""The activities of a write's own workflow: doing what is due, and committing once all have approved."""

from datetime import datetime, timedelta

from pydantic import ValidationError

from surecall.activities.calls import follow_up, recover
from surecall.activities.calls.guards import cause_of
from surecall.activities.calls.tool_activity import Execution
from surecall.activities.calls.write import write_once
from surecall.activities.runtime import Runtime, logger
from surecall.api.errors import ConfigurationError, Rejected
from surecall.journal.entries import Evidence
from surecall.rules import standard_results
from surecall.rules.call_errors import Refused, ToolFault
from surecall.rules.ledger import State
from surecall.rules.result import Result
from surecall.store import approvals, ledger, waking, write_steps
from surecall.store.calls import Call
from surecall.tools.invocation import LANE
from surecall.workflows.payloads import WriteStanding

# These pass, and must not cost a request the approvals that it has gathered.
_PASSING = {
    it.code for it in (standard_results.PAUSED, standard_results.BUSY, standard_results.RESOURCE_BLOCKED)
}
_SHORTEST_PAUSE, _LONGEST_PAUSE = timedelta(seconds=1), timedelta(hours=1)


async def advance(runtime: Runtime, key: str) -> WriteStanding:
    """Each part can be repeated, and does nothing unless it is due."""
    database = runtime.database
    LANE.set("recover")
    try:
        entry = await database.write(waking.catch_up, key)
    except (ConfigurationError, ValidationError):
        logger.exception("The write %s could not be read", key)
        return await database.write(waking.put_off, key)
    if entry and entry.request and entry.is_with_provider and entry.lease_until <= entry.read_at:
        await recover.reconcile(runtime, runtime.tool_of(entry.request.proposal), entry)
        await database.write(waking.note_polled, key)
    if (
        entry
        and entry.request
        and entry.progress
        and (ready := await database.write(write_steps.take_news, key))
    ):
        await recover.retry(runtime, runtime.tool_of(entry.request.proposal), ready)
    await follow_up.pass_on(runtime, key)
    return await database.write(waking.standing, key)


async def commit(runtime: Runtime, key: str) -> None:
    """Through the same checks as any write, so the rights, the plan, the policy and the limits hold now."""
    entry = await runtime.database.read(ledger.peek, key)
    if not (entry and entry.conversation and (request := entry.request) and (waiting := request.waiting)):
        return
    if waiting.tally.open_stage:
        return
    tries, _ = await runtime.count_try(entry.conversation, f"commit {waiting.id}")
    _, seq, position = request.origin.split("/")
    run = Execution(runtime, Call(entry.conversation, int(seq), int(position), request.proposal), tries)
    LANE.set("recheck")
    try:
        if entry.state is State.AWAITING_APPROVAL and entry.fence >= run.retry.attempts:
            raise Refused(standard_results.failed(timed_out=False))
        entry, _ = await write_once(run, request)
        if entry.state is State.AWAITING_APPROVAL:  # It never left, and may be tried again.
            pause = timedelta(seconds=runtime.runner.delay(run.retry, entry.fence))
            await runtime.database.write(waking.hold, key, pause)
    except (Rejected, Refused, ToolFault) as error:
        result = _result_of(error)
        if result is None or result.code in _PASSING:
            pause = _pause(entry.updated_at, entry.read_at)
            await runtime.database.write(waking.hold, key, pause, cause_of(error))
        else:
            evidence = Evidence(cause=f"{result.code}: {result.message}")
            await runtime.database.write(approvals.give_up, key, waiting.id, result, evidence)


def _result_of(error: Rejected | Refused | ToolFault) -> Result | None:
    if isinstance(error, Rejected):
        return Result.of_rejection(error)
    return error.result if isinstance(error, Refused) else None


def _pause(since: datetime, now: datetime) -> timedelta:
    return min(max((now - since) / 2, _SHORTEST_PAUSE), _LONGEST_PAUSE)
