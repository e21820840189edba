"""What approvers and requesters do with writes that await approval. The token's roles decide who may."""

from fastapi import Response

from surecall.api.approvals import ApprovalRequest
from surecall.api.page import Page
from surecall.server import inputs
from surecall.server.access import TheCaller
from surecall.server.inputs import Cursor, Id, Limit, OptionalKey
from surecall.server.openapi import problems
from surecall.server.problems import no_approval
from surecall.server.responses import WORKING, in_time
from surecall.server.routing import routes

router = routes("/v1/approvals", "approvals", responses=problems(422))
_REFUSALS = WORKING | problems(403, 404, 409)


@router.get("")
async def list_approvals(
    caller: TheCaller, cursor: Cursor = None, limit: Limit = 50
) -> Page[ApprovalRequest]:
    """The requests that wait for one of the caller's roles, and the caller's own. The oldest come first."""
    return await (await caller.service.client()).approvals.list(
        principal=caller.principal, agents=caller.service.agents, cursor=cursor, limit=limit
    )


@router.get("/{approval_id}", responses=problems(404))
async def get_approval(caller: TheCaller, approval_id: Id) -> ApprovalRequest:
    """The request as it stands now, for its requester or a role that it names. An edit changes its `id`."""
    request = await (await caller.service.client()).approvals.get(approval_id, principal=caller.principal)
    if request.agent not in caller.service.agents:
        raise no_approval()
    return request


@router.post("/{approval_id}/decision", response_model=ApprovalRequest, responses=_REFUSALS)
async def decide_approval(
    caller: TheCaller, approval_id: Id, body: inputs.TheVerdict, key: OptionalKey = None
) -> ApprovalRequest | Response:
    """Approve, approve with an `edit`, or deny. After the last approval, `write` has the commit's outcome."""
    await get_approval(caller, approval_id)
    approvals = (await caller.service.client()).approvals
    deciding = approvals.decide(approval_id, principal=caller.principal, decision_id=key, **dict(body))
    return await in_time(caller, deciding)


@router.post("/{approval_id}/withdrawal", response_model=ApprovalRequest, responses=_REFUSALS | problems(415))
async def withdraw_approval(caller: TheCaller, approval_id: Id) -> ApprovalRequest | Response:
    """Take back the caller's own request, at any time before its write starts."""
    await get_approval(caller, approval_id)
    approvals = (await caller.service.client()).approvals
    return await in_time(caller, approvals.withdraw(approval_id, principal=caller.principal))
