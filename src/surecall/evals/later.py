"""A case's `then`: staff, the user and the provider act on the writes that have outlived their turns."""

from collections.abc import Sequence

from surecall.admin.operator_ledger import WriteRecord
from surecall.api.errors import ApprovalRefused
from surecall.api.messages import Principal, Write
from surecall.client import Client
from surecall.evals.cases import Later
from surecall.rules.ledger import WAITING, State


class LaterWrites:
    """Those of one run of one case, oldest first."""

    def __init__(self, client: Client, principal: Principal) -> None:
        self.keys: list[str] = []
        self._client, self._principal = client, principal
        self._approvers = 0

    async def play(self, writes: Sequence[Write], steps: Sequence[Later]) -> list[str]:
        """Says why a step could not be taken. Those after it are left out."""
        self.keys += [it.key for it in writes if it.state in WAITING and it.key not in self.keys]
        for number, step in enumerate(steps, 1):
            if why_not := await (self._settle(step) if step.settle else self._decide(step)):
                return [f"Step {number} of `then` could not be taken. {why_not}"]
        return []

    async def states_of(self, writes: Sequence[Write]) -> list[str]:
        now = {it.key: it.state for it in await self._records()}
        return [str(now.get(it.key, it.state)) for it in writes]

    async def _records(self) -> list[WriteRecord]:
        return [await self._client.records.write(key, tenant=None) for key in self.keys]

    async def _decide(self, step: Later) -> str | None:
        waiting = (it.approval_id for it in await self._records() if it.state is State.AWAITING_APPROVAL)
        if (id := next(waiting, None)) is None:
            return "No write awaits approval."
        who = self._principal
        if role := step.approve or step.deny:
            self._approvers += 1
            who = Principal(tenant=who.tenant, user=step.by or f"staff-{self._approvers}", roles=(role,))
        approve = bool(step.approve) or step.user == "confirm"
        try:
            await self._client.approvals.decide(
                id, principal=who, approve=approve, edit=step.edit, reason=step.reason
            )
        except ApprovalRefused as refused:
            return str(refused)
        return None

    async def _settle(self, step: Later) -> str | None:
        """The oldest that is pending. Failing that, the latest that was, which can still come back."""
        accepted = [it for it in await self._records() if it.reference]
        if not accepted:
            return "No write is pending."
        write = next((it for it in accepted if it.state is State.PENDING), accepted[-1])
        succeeded = step.settle == "succeeded"
        await self._client.records.settle(
            write.key, tenant=write.tenant, succeeded=succeeded, reason=step.reason
        )
        return None
