"""Calls that change nothing."""

from surecall.activities.calls import leases, read_groups
from surecall.activities.calls.guards import admit, context_of, limited
from surecall.activities.calls.shape import shape
from surecall.activities.calls.tool_activity import Execution, execute, find_new_call
from surecall.activities.runtime import Runtime
from surecall.api.messages import Principal
from surecall.api.pending import Pending
from surecall.rules import standard_results, transfers
from surecall.rules.call_errors import Grounds, Refused
from surecall.rules.result import Result
from surecall.store import calls, receipts
from surecall.store.sealed import Answer
from surecall.tools import READ_MORE
from surecall.tools.tool_search import Matches
from surecall.workflows.payloads import CallOutcome, CallRequest

_TOO_LARGE = Result.error(
    "RESULT_TOO_LARGE", "There is too much information to show at once. A narrower request may work."
)


async def read(runtime: Runtime, request: CallRequest) -> CallOutcome:
    call = await find_new_call(runtime, request)
    return await execute(
        runtime, call, request, "read", _turn_page if call.proposal.tool == READ_MORE else run_read
    )


async def run_read(run: Execution, approver: Principal | None = None) -> Answer:
    tool = run.runnable_tool()

    async def guarded() -> object:
        arguments = await admit(run.runtime, tool, run.proposal, run.verdicts, approver)
        return await run.runtime.runner.run(tool, context_of(run.proposal, principal=approver), arguments)

    async with leases.slot(run.runtime, run.proposal.tool_agent, tool) as slot:
        value = await limited(run.runtime, tool.timeout, guarded(), slot)
    if tool.transfers_to:
        return await run.answer(transfers.made(tool.transfers_to))
    if isinstance(value, Pending):
        cause = "A read returned Pending. Declare it as a write or an action."
        raise Refused(standard_results.failed(timed_out=False), grounds=Grounds(cause=cause))
    if isinstance(value, Matches):
        value = value.best(run.proposal.findable)
    shaped = await shape(tool.shaper, value)
    run.answering.notes["raw"] = shaped.raw
    if shaped.problem:
        answer = _TOO_LARGE if shaped.too_large else standard_results.failed(timed_out=False)
        raise Refused(answer, grounds=Grounds(cause=shaped.problem))
    run.answering.pages, run.answering.files = shaped.pages, shaped.files
    result = shaped.as_result()
    if isinstance(value, Matches):
        result = result.model_copy(update={"found": tuple(value.tools), "origin": "model"})
    return await read_groups.answer(run, result)


async def _turn_page(run: Execution) -> Answer:
    arguments = await admit(run.runtime, run.runnable_tool(), run.proposal, run.verdicts)
    database, place = run.runtime.database, (run.call.conversation, arguments.values["cursor"])
    page = await database.read(calls.page, *place) or await database.read(receipts.page, *place)
    if page is None:
        raise Refused(standard_results.UNKNOWN_CURSOR)
    return await run.answer(Result.of_page(page))
