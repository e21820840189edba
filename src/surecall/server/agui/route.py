"""`POST /v1/agents/{agent}/ag-ui`."""

from typing import Annotated
from urllib.parse import quote

from ag_ui.core import BaseEvent, RunErrorEvent
from ag_ui.encoder import EventEncoder
from fastapi import Depends, Request, Response

from surecall.server.access import TheCaller
from surecall.server.agui.inputs import RunInput
from surecall.server.agui.run import Run
from surecall.server.bodies import MAX_SEPARATORS, JsonBody
from surecall.server.inputs import Id
from surecall.server.openapi import Responses, problems
from surecall.server.problems import Problem
from surecall.server.routing import routes
from surecall.server.streams import EventStream, encoded

# The most history that a client is left with, and one message with the most files.
MAX_BODY_BYTES = 32 * 2**20

_EVENT = {"type": "object", "properties": {"type": {"type": "string"}}, "required": ["type"]}
_DATA = {"type": "string", "contentMediaType": "application/json", "contentSchema": _EVENT}
_EVENTS: Responses = {
    200: {
        "description": "AG-UI 1.0 events, ending with RUN_FINISHED or RUN_ERROR.",
        "content": {"text/event-stream": {"schema": {"type": "object", "properties": {"data": _DATA}}}},
    }
}
_ENCODER = EventEncoder()

router = routes("/v1/agents/{agent}", "ag-ui", responses=problems(404, 422))


@router.post("/ag-ui", response_class=Response, responses=_EVENTS)
async def run_ag_ui(
    request: Request,
    caller: TheCaller,
    agent: Id,
    body: Annotated[RunInput, Depends(JsonBody(RunInput, MAX_BODY_BYTES, MAX_SEPARATORS))],
) -> Response:
    """Run the agent for an AG-UI client. The thread is the conversation, and confirmations are interrupts.

    A run with no new message and no `resume` brings the client up to date.
    """
    chat = await caller.conversation(agent, body.thread_id).chat()
    follower = await (await caller.service.records()).follower()
    agents = quote(request.scope["path"].removesuffix(f"/{agent}/ag-ui"))
    files_path = f"{agents}/{quote(agent, safe='')}/conversations/{quote(body.thread_id, safe='')}/files"
    events = Run(chat, (await caller.service.client()).approvals, follower, body, files_path).events()
    return EventStream(caller, events, _frames, error_frame=_error_frame)


def _frames(events: list[BaseEvent]) -> bytes:
    return encoded("".join(map(_ENCODER.encode, events)))


def _error_frame(problem: Problem) -> bytes:
    return _frames([RunErrorEvent(message=problem.body.detail, code=problem.body.code)])
