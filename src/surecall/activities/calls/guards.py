"""The three layers that every call passes, and the time limit on the application's code."""

import asyncio
from collections.abc import Coroutine
from datetime import timedelta
from typing import Any, TypeVar

from surecall.activities.calls.leases import Lease
from surecall.activities.runtime import Runtime, logged, stack_of
from surecall.api.context import Context
from surecall.api.errors import HandOff, Rejected
from surecall.api.messages import CardState, Principal
from surecall.journal.entries import Verdicts
from surecall.rules import standard_results
from surecall.rules.call_errors import Grounds, Refused, ToolFault, is_timeout
from surecall.store.sealed import Proposal
from surecall.tools import Arguments, Tool, deps

T = TypeVar("T")


def context_of(proposal: Proposal, key: str = "", principal: Principal | None = None) -> Context:
    """`principal` is the requester as of a later moment, such as their approval."""
    address = proposal.address
    where = (address.agent, address.conversation_id, proposal.message_id, proposal.call_id)
    return Context(principal or proposal.principal, *where, key, active_agent=proposal.tool_agent)


async def authorize(
    runtime: Runtime, tool: Tool, proposal: Proposal, verdicts: Verdicts, principal: Principal | None = None
) -> Arguments:
    verdicts["schema"] = "refused"
    arguments = tool.parse(proposal.arguments)
    verdicts.update(schema="passed", authorization="refused")
    try:
        is_allowed = await runtime.runner.authorize(
            tool, context_of(proposal, principal=principal), arguments
        )
    except HandOff:
        raise
    except Rejected as rejection:
        if deps.could_not_be_built():
            raise  # The builder knows only the principal, so it can tell of no record.
        # Its words were written before access was established, and may describe somebody else's record.
        raise Refused(
            standard_results.denied(tool.effect), CardState.DENIED, Grounds(cause=stack_of(rejection))
        ) from None
    if not is_allowed:
        raise Refused(standard_results.denied(tool.effect), CardState.DENIED)
    verdicts["authorization"] = "passed"
    return arguments


async def admit(
    runtime: Runtime, tool: Tool, proposal: Proposal, verdicts: Verdicts, principal: Principal | None = None
) -> Arguments:
    """Business rules come last, so that their errors never describe somebody else's record."""
    arguments = await authorize(runtime, tool, proposal, verdicts, principal)
    verdicts["rules"] = "refused"
    await runtime.runner.check(tool, context_of(proposal, principal=principal), arguments)
    verdicts["rules"] = "passed"
    return arguments


async def limited(
    runtime: Runtime, timeout: timedelta, work: Coroutine[Any, Any, T], slot: Lease | None = None
) -> T:
    """Run code that changes nothing, and give up on it at the timeout."""

    async def with_deps() -> T:
        async with deps.available(runtime.deps):
            return await work

    task = runtime.in_background(with_deps() if runtime.deps else work)
    if slot:
        slot.outlived_by = task
    try:
        await asyncio.wait([task], timeout=timeout.total_seconds())
    finally:
        timed_out = task.cancel()
    if timed_out:
        raise ToolFault(f"No result within {timeout}.", timed_out=True)
    try:
        return task.result()
    except (Rejected, Refused):
        raise
    except (Exception, asyncio.CancelledError) as error:
        raise ToolFault(logged(error), timed_out=is_timeout(error)) from None


def cause_of(failure: ToolFault | Rejected | Refused) -> str:
    """For the audit, where `limited` has raised and no model is told."""
    if isinstance(failure, Refused):
        return failure.result.outcome
    return failure.stack if isinstance(failure, ToolFault) else stack_of(failure)
