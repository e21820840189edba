"""An operator's pauses and shadows, and where the limits stand, within their own tenant."""

from typing import Annotated

from fastapi import Depends, Query
from pydantic import BaseModel, Field

from surecall.api.controls import Control, LimitUsage
from surecall.api.page import Page
from surecall.server import inputs
from surecall.server.access import TheCaller, require_operator
from surecall.server.inputs import Filter, Limit
from surecall.server.openapi import problems
from surecall.server.routing import routes

router = routes(
    "/v1/operator", "operators", dependencies=[Depends(require_operator)], responses=problems(403, 422)
)


class ControlsInForce(BaseModel):
    items: list[Control] = Field(description="The tenant's own, and those on all tenants.")
    tools: list[str] = Field(description="The writes and actions that a control can be put on.")


@router.get("/controls")
async def list_controls(caller: TheCaller) -> ControlsInForce:
    """The pauses and shadows that bear on the tenant."""
    controls = (await caller.service.client()).controls
    active = await controls.active(tenant=caller.principal.tenant)
    return ControlsInForce(items=active, tools=await controls.tools())


@router.post("/controls/pause", responses=problems(409))
async def pause_writes(caller: TheCaller, body: inputs.TheControl) -> ControlsInForce:
    """Once this has answered, no such write of the tenant's starts on any worker."""
    controls, operator = (await caller.service.client()).controls, caller.principal
    await controls.pause(tenant=operator.tenant, by=operator.user, **dict(body))
    return await list_controls(caller)


@router.post("/controls/shadow", responses=problems(409))
async def shadow_writes(caller: TheCaller, body: inputs.TheControl) -> ControlsInForce:
    """Run everything but the effect, and record such writes as `simulated`."""
    controls, operator = (await caller.service.client()).controls, caller.principal
    await controls.shadow(tenant=operator.tenant, by=operator.user, **dict(body))
    return await list_controls(caller)


@router.post("/controls/resume", responses=problems(409))
async def resume_writes(caller: TheCaller, body: inputs.TheResumption) -> ControlsInForce:
    """Lift one of the tenant's own controls. One on all tenants cannot be lifted here."""
    controls, operator = (await caller.service.client()).controls, caller.principal
    await controls.resume(tenant=operator.tenant, by=operator.user, **dict(body))
    return await list_controls(caller)


@router.get("/limits")
async def list_limits(
    caller: TheCaller,
    name: Filter = None,
    subject: Filter = None,
    cursor: Annotated[str | None, Query(max_length=5_000, description="From the page before.")] = None,
    limit: Limit = 50,
) -> Page[LimitUsage]:
    """Each limit's running totals, by the limit's name."""
    return await (await caller.service.client()).controls.limits(
        tenant=caller.principal.tenant,
        name=name,
        subject=subject,
        agents=caller.service.agents,
        cursor=cursor,
        limit=limit,
    )


@router.get("/limits/names")
async def list_limit_names(caller: TheCaller) -> list[str]:
    """The limits that the tenant has totals of, in order."""
    controls = (await caller.service.client()).controls
    return await controls.limit_names(tenant=caller.principal.tenant, agents=caller.service.agents)
