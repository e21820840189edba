"""Searching, listing and exporting the ledger, within an operator's own tenant."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Depends, Query, Response
from fastapi.responses import StreamingResponse

from surecall.admin import ledger_export
from surecall.admin.operator_ledger import WriteRecord
from surecall.admin.search import MAX_MATCHES, Found
from surecall.api.messages import MAX_WORKFLOW_ID_BYTES
from surecall.api.page import MAX_PAGE, Page
from surecall.rules.ledger import State
from surecall.server.access import TheCaller, require_operator
from surecall.server.inputs import Cursor, Filter, Limit, Moment
from surecall.server.openapi import Responses, problems
from surecall.server.routing import routes

router = routes(
    "/v1/operator", "operators", dependencies=[Depends(require_operator)], responses=problems(403, 422)
)
_CSV: Responses = {200: {"content": {"text/csv": {"schema": {"type": "string"}}}}}

Pages = Callable[[str | None, int], Awaitable[Page[WriteRecord]]]


async def _pages(
    caller: TheCaller,
    state: Annotated[list[State], Query(default_factory=list)],
    tool: Filter = None,
    incidents: Annotated[bool, Query(description="Only those with an incident that stands.")] = False,
    since: Moment = None,
    until: Moment = None,
) -> Pages:
    async def page(cursor: str | None, limit: int) -> Page[WriteRecord]:
        return await (await caller.service.records()).writes(
            tenant=caller.principal.tenant,
            agents=caller.service.agents,
            states=state or list(State),
            tool=tool,
            incidents=incidents,
            since=since,
            until=until,
            cursor=cursor,
            limit=limit,
        )

    return page


ThePages = Annotated[Pages, Depends(_pages)]


@router.get("/ledger")
async def list_ledger(pages: ThePages, cursor: Cursor = None, limit: Limit = 50) -> Page[WriteRecord]:
    """All writes, newest first. `since` and `until` select by `claimed_at`, and `until` is left out."""
    return await pages(cursor, limit)


@router.get("/ledger.csv", response_class=Response, responses=_CSV)
async def export_ledger(pages: ThePages) -> Response:
    """The same writes as CSV, streamed. A failure on the way breaks the connection off."""
    return StreamingResponse(
        ledger_export.encoded(await pages(None, MAX_PAGE), lambda cursor: pages(cursor, MAX_PAGE)),
        headers={"Content-Disposition": 'attachment; filename="ledger.csv"'},
        media_type="text/csv",
    )


@router.get("/ledger/tools")
async def list_ledger_tools(caller: TheCaller) -> list[str]:
    """The tools that the tenant's ledger has writes of, in order."""
    records = await caller.service.records()
    return await records.written_tools(tenant=caller.principal.tenant, agents=caller.service.agents)


@router.get("/search")
async def search(
    caller: TheCaller,
    text: Annotated[str, Query(min_length=1, max_length=MAX_WORKFLOW_ID_BYTES)],
    limit: Limit = MAX_MATCHES,
) -> Found:
    """The writes and turns that have an ID or a value, such as an order number, in any letter case."""
    return await (await caller.service.records()).search(
        text, tenant=caller.principal.tenant, agents=caller.service.agents, limit=limit
    )
