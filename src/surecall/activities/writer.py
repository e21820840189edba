"""Taking a write through the ledger, so that it happens once however often it is asked for."""

from collections.abc import Callable, Coroutine
from typing import Any

from surecall.activities import leases
from surecall.activities.attempts import attempt, reconcile
from surecall.activities.faults import Refused
from surecall.activities.guards import limited
from surecall.activities.runtime import Runtime
from surecall.core import answers
from surecall.core.ledger import Claim, State, on_claim
from surecall.store import ledger
from surecall.store.database import Tx
from surecall.store.ledger import Entry
from surecall.store.records import Proposal, WriteRequest
from surecall.tools import Tool


def may_retry(tool: Tool | None, entry: Entry) -> bool:
    """Only the code that made the first attempt is known to send the same request under the same key."""
    if tool is None or tool.retry_window is None or entry.request is None:
        return False
    window_is_open = entry.read_at + tool.timeout < entry.claimed_at + tool.retry_window
    return window_is_open and tool.version == entry.request.proposal.version


def may_reconcile(tool: Tool | None, entry: Entry) -> bool:
    return bool(tool and tool.can_reconcile and entry.request and not entry.request.undoes)


async def pursue(runtime: Runtime, tool: Tool | None, entry: Entry, *, retry: bool) -> Entry:
    """Do what can safely be done about an `unknown` write: try it again, then ask what became of it."""
    if tool and retry and may_retry(tool, entry):
        async with leases.slot(runtime, entry.agent, tool) as slot:
            claimed = await runtime.database.write(_claim_again, tool, entry.key)
            if claimed:
                entry = await attempt(runtime, tool, claimed, slot)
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
) -> Entry | None:
    """Lock the resource, `check`, `claim`, and call. None where the ledger must be looked at again."""

    def take_over(tx: Tx, request: WriteRequest) -> Entry | None:
        # From here the ledger's row keeps others out. Had the lease lapsed, the checks would be stale.
        return claim(tx, request) if resource.hand_over(tx) else None

    async with (
        leases.slot(runtime, proposal.address.agent, tool) as slot,
        leases.held(runtime, proposal.lock) as resource,
    ):
        if not await _is_clear(runtime, proposal.key, proposal.lock):
            return None
        claimed = await runtime.database.write(take_over, await limited(runtime, tool.timeout, check(tool)))
        resource.given_up = True
        return claimed and await attempt(runtime, tool, claimed, slot)


async def _is_clear(runtime: Runtime, key: str, lock: str) -> bool:
    """Wait out other writes to the resource. False where this very write has been started meanwhile."""

    def survey(tx: Tx) -> tuple[Entry | None, Entry | None]:
        return ledger.look(tx, key), ledger.blocker(tx, lock)

    async for _ in leases.pauses():
        own, other = await runtime.database.write(survey)
        if own and own.state is not State.NOT_APPLIED:
            return False
        refuse_if_unknown(other)
        if other is None:
            break
    return True


def refuse_if_unknown(blocker: Entry | None) -> None:
    if blocker and blocker.state is State.UNKNOWN:
        raise Refused(answers.RESOURCE_BLOCKED, detail={"blocked_by": blocker.key})
