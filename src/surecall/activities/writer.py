"""Taking a write through the ledger, so that it happens once however often it is asked for."""

import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from surecall.activities import leases
from surecall.activities.attempts import OnSettled, attempt, insist, reconcile
from surecall.activities.faults import Refused
from surecall.activities.guards import limited
from surecall.activities.runtime import Runtime
from surecall.core import answers
from surecall.core.errors import DatabaseUnavailable
from surecall.core.ledger import Claim, State, on_claim
from surecall.core.results import Result
from surecall.store import calls, ledger, notices
from surecall.store.database import Tx
from surecall.store.ledger import Entry
from surecall.store.locks import LEASE
from surecall.store.records import Proposal, WriteRequest
from surecall.tools import Tool


def may_retry(tool: Tool | None, entry: Entry) -> bool:
    """Only the code that made the first attempt is known to send the same request under the same key."""
    if tool is None or tool.retry_window is None or entry.request is None:
        return False
    if entry.request.undoes:  # `retry_safe` vouches for the write, not for its compensation.
        return False
    window_is_open = entry.read_at + tool.timeout < entry.claimed_at + tool.retry_window
    return window_is_open and tool.version == entry.request.proposal.version


def may_reconcile(tool: Tool | None, entry: Entry) -> bool:
    return bool(tool and tool.can_reconcile and entry.request and not entry.request.undoes)


async def pursue(runtime: Runtime, tool: Tool | None, entry: Entry, *, retry: bool) -> Entry:
    """Do what can safely be done about an `unknown` write: try it again, then ask what became of it."""
    if tool and retry and may_retry(tool, entry):
        with suppress(Refused):  # With no slot free, the write stays as unknown as it was.
            async with leases.slot(runtime, entry.agent, tool) as slot:
                claiming = runtime.database.write(_claim_again, tool, entry.key)
                entry = await attempt(runtime, tool, claiming, slot) or entry
    if tool and entry.state is State.UNKNOWN and may_reconcile(tool, entry):
        entry = await reconcile(runtime, tool, entry)
    return entry


def _claim_again(tx: Tx, tool: Tool, key: str) -> Entry | None:
    entry = ledger.look(tx, key)
    return ledger.claim_again(tx, entry) if entry and may_retry(tool, entry) else None


async def follow(
    runtime: Runtime, tool: Tool | None, entry: Entry, arguments: str, *, retry: bool
) -> Entry | None:
    """See through a write that the ledger already has. None where it provably had no effect."""
    async for _ in leases.pauses(float("inf")):  # An attempt holds its lease only until its timeout.
        claim = on_claim(
            entry.state, same_arguments=entry.arguments_digest == arguments, may_retry=may_retry(tool, entry)
        )
        if claim is not Claim.WAIT:
            break
        entry = await runtime.database.write(ledger.look_again, entry.key)
    if claim is Claim.CONFLICT:
        raise Refused(answers.CONFLICT, detail={"conflicts_with": entry.key})
    if claim in (Claim.RETRY, Claim.RECONCILE):
        return await pursue(runtime, tool, entry, retry=retry)
    return None if claim is Claim.RUN else entry


async def start(
    runtime: Runtime,
    tool: Tool,
    proposal: Proposal,
    check: Callable[[Tool], Coroutine[Any, Any, WriteRequest]],
    claim: Callable[[Tx, WriteRequest], Entry | None],
    on_settled: OnSettled,
) -> Entry | None:
    """Lock the resource, `check`, `claim`, and call. None where the ledger must be looked at again."""
    is_started, blocker = False, None

    def survey(tx: Tx) -> None:
        nonlocal is_started, blocker
        is_started, blocker = ledger.survey(tx, proposal.key, proposal.lock)

    async with (
        leases.slot(runtime, proposal.address.agent, tool) as slot,
        leases.held(runtime, proposal.lock, then=survey) as resource,
    ):
        async for _ in leases.pauses():
            refuse_if_unknown(blocker)
            if blocker is None:
                break
            await runtime.database.write(survey)
        if is_started:
            return None
        request = await limited(runtime, tool.timeout, check(tool), slot)
        claiming = _take_over(runtime, resource, lambda tx: claim(tx, request))
        return await attempt(runtime, tool, claiming, slot, on_settled)


async def _take_over(
    runtime: Runtime, resource: leases.Lease, claim: Callable[[Tx], Entry | None]
) -> Entry | None:
    """Swap the resource's lease for a ledger row, which keeps others out from then on."""
    claimed, began = None, time.monotonic()

    def swap(tx: Tx) -> None:
        nonlocal claimed
        # Had somebody else held the lease meanwhile, the checks would be stale.
        claimed = claim(tx) if resource.hand_over(tx) else None

    try:
        await runtime.database.write(swap)
        resource.given_up = True
        if time.monotonic() - began < LEASE.total_seconds() / 2:
            return claimed
    except DatabaseUnavailable:
        if claimed is None:
            raise
    # The acknowledgement was lost or late. Only this process knows that no call has been made yet.
    return await insist(runtime, lambda tx: claimed and ledger.recover(tx, claimed))


def refuse_if_unaware(tx: Tx, call: calls.Call) -> None:
    """A "try again" must not pay twice where the first write turned out well while the model was thinking."""
    for news in notices.untold(tx, call.conversation).values():
        entry = ledger.peek(tx, news.key)
        earlier = entry and entry.request and entry.request.proposal
        if (
            news.state == State.SUCCEEDED
            and earlier
            and earlier.lock == call.proposal.lock
            and earlier.message_id != call.proposal.message_id
        ):
            message = (
                f"Not run: an earlier change to the same thing has just turned out to have gone through "
                f"({news.summary}). Tell the user so, and do not try again."
            )
            raise Refused(Result.error("ALREADY_DONE", message, final=True), detail={"done_by": news.key})


def refuse_if_unknown(blocker: Entry | None) -> None:
    if blocker and blocker.state is State.UNKNOWN:
        raise Refused(answers.RESOURCE_BLOCKED, detail={"blocked_by": blocker.key})
