"""What approvers and requesters do with writes that await approval."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from datetime import timedelta
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python
from temporalio.client import Client as TemporalClient
from temporalio.service import RPCError, RPCStatusCode

from surecall.api.approvals import ApprovalDecision, ApprovalRequest
from surecall.api.errors import ApprovalRefused, InvalidMessage, StillWorking
from surecall.api.messages import Principal, Refusal
from surecall.api.page import Page
from surecall.api.validation import check_names, checked
from surecall.client.chat import DEFAULT_TIMEOUT
from surecall.client.watchdog import REPEAT, unreachable
from surecall.redaction.scrub import scrub_text
from surecall.rules.approval import refusal
from surecall.rules.ledger import State
from surecall.store import approvals, ledger, waking
from surecall.store.database import Database, Tx
from surecall.store.ledger import Entry
from surecall.store.sealed import Ruling
from surecall.workflows.payloads import write_workflow_id

_RPC_TIMEOUT = timedelta(seconds=10)


class Approvals:
    """`client.approvals`. Each principal is judged by its tenant, its user and its roles."""

    def __init__(self, database: Callable[[], Awaitable[Database]], temporal: TemporalClient) -> None:
        self._database = database
        self._temporal = temporal

    async def list(
        self,
        *,
        principal: Principal,
        agents: Collection[str] | None = None,
        cursor: str | None = None,
        limit: int = 50,
    ) -> Page[ApprovalRequest]:
        """The requests that wait for one of the principal's roles, and their own. The oldest come first."""
        return await (await self._database()).read(approvals.listing, principal, agents, cursor, limit)

    async def get(self, id: str, *, principal: Principal) -> ApprovalRequest:
        """The request as it stands now. After an edit its `id` is another."""
        check_names({"approval ID": id})
        entry = await (await self._database()).read(ledger.peek, approvals.key_of(id))
        if entry is None or not approvals.may_read(entry, principal):
            raise _error(refusal("unknown_approval"))
        return approvals.shown(entry, principal)

    async def decide(
        self,
        id: str,
        *,
        principal: Principal,
        approve: bool,
        edit: Mapping[str, Any] | None = None,
        reason: str | None = None,
        preview: bool = False,
        edited_id: str | None = None,
        decision_id: str | None = None,
        timeout: timedelta = DEFAULT_TIMEOUT,
    ) -> ApprovalRequest:
        """Approve, approve with an `edit`, or deny with a `reason`. Raises `ApprovalRefused`.

        After the last approval it waits for the commit, so `write` has the outcome unless that is held up.
        If an edit changes more of the plan than the values given, it is made without the editor's approval.
        With `preview`, an edit changes nothing and returns the request as it would be. Pass its `id` as
        `edited_id` to edit and approve at once, which is refused unless it still leads to the same plan.
        """
        try:
            changes = to_jsonable_python(edit) or None
        except (PydanticSerializationError, ValueError):
            raise InvalidMessage("The edit must map arguments to values that JSON can hold.") from None
        decision = checked(
            ApprovalDecision,
            "decision",
            principal=principal,
            approval_id=id,
            approve=approve,
            edit=changes,
            preview=preview,
            edited_id=edited_id,
            reason=scrub_text(reason) if isinstance(reason, str) else reason,
            decision_id=secrets.token_hex(8) if decision_id is None else decision_id,
        )
        database, key, deadline = (
            await self._database(),
            approvals.key_of(id),
            time.monotonic() + timeout.total_seconds(),
        )
        # What can be refused from the ledger alone needs no worker, and adds nothing to Temporal's history.
        known = await database.write(approvals.judge, key, decision)
        if isinstance(known, Ruling) and known.refusal:
            raise _error(known.refusal)
        is_sent = isinstance(known, Ruling)
        async for _ in _until(deadline):
            is_sent = is_sent or await self._signal(database, key, decision)
            entry, ruling = await database.read(_progress, key, decision)
            if ruling and (ruling.refusal or not _is_committing(entry)):
                break
        if ruling is None:
            raise StillWorking(f"No worker has judged the decision yet. Check that one is running. {REPEAT}")
        if ruling.refusal:
            raise _error(ruling.refusal)
        return ruling.preview or approvals.shown(entry, principal)

    async def withdraw(
        self, id: str, *, principal: Principal, timeout: timedelta = DEFAULT_TIMEOUT
    ) -> ApprovalRequest:
        """Take back one's own request, at any time before its write starts."""
        request = await self.get(id, principal=principal)
        if request.requested_by != principal.user:
            raise _error(refusal("not_requester"))
        if request.state == "withdrawn":
            return request
        return await self.decide(request.id, principal=principal, approve=False, timeout=timeout)

    async def _signal(self, database: Database, key: str, decision: ApprovalDecision) -> bool:
        """False where the workflow is not running. A worker then starts it, on the right task queue."""
        try:
            handle = self._temporal.get_workflow_handle(write_workflow_id(key))
            await handle.signal("decide", decision.model_dump(mode="json"), rpc_timeout=_RPC_TIMEOUT)
        except RPCError as error:
            if error.status is not RPCStatusCode.NOT_FOUND:
                raise unreachable(self._temporal, error) from None
            await database.write(waking.wake, key)
            return False
        return True


async def _until(deadline: float) -> AsyncIterator[None]:
    pause = 0.01
    yield
    while time.monotonic() < deadline:
        await asyncio.sleep(pause := min(pause * 1.1, 0.25))
        yield


def _progress(tx: Tx, key: str, decision: ApprovalDecision) -> tuple[Entry, Ruling | None]:
    """The write is read after the ruling, so that it shows the ruling's effect."""
    entry = ledger.peek(tx, key)
    assert entry
    ruling = approvals.ruling_on(tx, entry, decision)
    return (ruling and ledger.peek(tx, key)) or entry, ruling


def _is_committing(entry: Entry) -> bool:
    waiting = entry.request and entry.request.waiting
    is_next = waiting and waiting.tally.open_stage is None and not waiting.is_held
    return entry.state is State.IN_FLIGHT or (entry.state is State.AWAITING_APPROVAL and bool(is_next))


def _error(refused: Refusal) -> ApprovalRefused:
    return ApprovalRefused(refused.message, refused.reason)
