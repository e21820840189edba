"""What users do with their own conversations."""

from urllib.parse import quote

from fastapi import Request, Response
from pydantic import BaseModel, Field

from surecall.admin.conversation_lists import ListedConversation
from surecall.admin.timeline import CallRecord, Transcript, TurnRecord
from surecall.api.messages import TextTurn, Turn
from surecall.api.page import Page
from surecall.quality.feedback import Labels
from surecall.rules import idempotency
from surecall.server import inputs
from surecall.server.access import TheCaller, TheConversation
from surecall.server.inputs import Cursor, Id, LastEventId, Limit, OptionalKey
from surecall.server.openapi import BYTES, COMPONENTS, EVENTS, problems
from surecall.server.responses import WORKING, download, in_time
from surecall.server.routing import routes
from surecall.server.streams import EventStream, event_frame, wants_stream

own = routes("/v1", "conversations")
router = routes(
    "/v1/agents/{agent}/conversations/{conversation_id}", "conversations", responses=problems(404, 422)
)


class Me(BaseModel):
    tenant: str
    user: str
    roles: list[str]
    operator: bool
    agents: list[str]
    temporal_ui: str | None = Field(description="The namespace in the Temporal UI, for operators only.")


class Imported(BaseModel):
    messages: int


class Cancelled(BaseModel):
    turn: Turn | None = Field(description="How the turn ended, or null if it was neither running nor queued.")


@own.get("/me", **COMPONENTS)
async def get_me(caller: TheCaller) -> Me:
    """Who the caller is taken for, and which agents there are."""
    service, temporal_ui = caller.service, None
    if caller.is_operator and (url := service.settings.temporal_ui_url):
        namespace = (await service.client()).temporal.namespace
        temporal_ui = f"{url.rstrip('/')}/namespaces/{quote(namespace, safe='')}"
    return Me(
        tenant=caller.principal.tenant,
        user=caller.principal.user,
        roles=list(caller.principal.roles),
        operator=caller.is_operator,
        agents=list(service.agents),
        temporal_ui=temporal_ui,
    )


@own.get("/conversations", responses=problems(422))
async def list_conversations(
    caller: TheCaller, cursor: Cursor = None, limit: Limit = 50
) -> Page[ListedConversation]:
    """The caller's own, the latest activity first."""
    principal, service = caller.principal, caller.service
    return await (await service.records()).conversations(
        tenant=principal.tenant, user=principal.user, agents=service.agents, cursor=cursor, limit=limit
    )


@own.post("/agents/{agent}/runs/{run_id}", response_model=Turn, responses=WORKING | problems(404, 422))
async def run_job(caller: TheCaller, agent: Id, run_id: Id, body: inputs.TheRun) -> Turn | Response:
    """Do one job with no user present. A repeat of `run_id` gets the first answer.

    The run's transcript and events are those of the conversation `run_id`.
    """
    caller.check_agent(agent)
    client, files = await caller.service.client(), [it.as_file() for it in body.files]
    running = client.run(
        agent, body.text, principal=caller.principal, run_id=run_id, files=files, untrusted=body.untrusted
    )
    return _for_user(await in_time(caller, running))


@router.post("/messages", response_model=Turn, responses=EVENTS | WORKING)
async def send_message(
    request: Request,
    conversation: TheConversation,
    key: inputs.RequiredKey,
    body: inputs.TheMessage,
    after: LastEventId = None,
) -> Turn | Response:
    """Answers once the turn has ended or waits for a confirmation. The first message starts a conversation.

    With `Accept: text/event-stream`, gives the turn's events instead.
    """
    chat, files = await conversation.chat(), [it.as_file() for it in body.files]
    if wants_stream(request):
        events = chat.stream(body.text, files=files, message_id=key, after=after)
        return EventStream(conversation.caller, events, event_frame)
    return _for_user(await in_time(conversation.caller, chat.send(body.text, files=files, message_id=key)))


@router.post("/history")
async def import_history(conversation: TheConversation, body: inputs.TheHistory) -> Imported:
    """Begin a conversation with earlier messages. No model is asked, and a repeat changes nothing."""
    caller, address = conversation.caller, conversation.address
    await (await caller.service.records()).import_history(
        address.agent, address.conversation_id, body.messages, principal=caller.principal
    )
    return Imported(messages=len(body.messages))


@router.post("/texts", response_model=TextTurn, responses=WORKING)
async def receive_text(
    conversation: TheConversation, key: inputs.RequiredKey, body: inputs.TheChannelMessage
) -> Turn | Response:
    """For SMS and other channels that have only text: a yes or a no decides the card that is on show.

    The Idempotency-Key is the channel's ID of the message. Send the user the answer's `reply`.
    """
    chat, files = await conversation.chat(), [it.as_file() for it in body.files]
    receiving = chat.receive(body.text, message_id=key, sent_at=body.sent_at, files=files)
    return _for_user(await in_time(conversation.caller, receiving))


@router.post(
    "/confirmations/{confirmation_id}", response_model=Turn, responses=EVENTS | WORKING | problems(409)
)
async def decide(
    request: Request,
    conversation: TheConversation,
    confirmation_id: Id,
    body: inputs.TheDecision,
    key: OptionalKey = None,
    after: LastEventId = None,
) -> Turn | Response:
    """Approve or decline a card, and get the turn after its commit. It streams as a message does."""
    chat = await conversation.own_chat()
    # A retry that was told "already decided" would look like a failure, and the user might ask again.
    decision_id = key or idempotency.fingerprint("http", confirmation_id)
    if wants_stream(request):
        events = chat.stream_decision(
            confirmation_id, approve=body.approve, decision_id=decision_id, after=after
        )
        return EventStream(conversation.caller, events, event_frame)
    outcome = (chat.confirm if body.approve else chat.decline)(confirmation_id, decision_id=decision_id)
    return _for_user(await in_time(conversation.caller, outcome))


@router.get("")
async def get_transcript(
    conversation: TheConversation, cursor: Cursor = None, limit: Limit = 50
) -> Transcript:
    """The latest turns, oldest first, and the open cards. Pass `earlier` as `cursor` for those before."""
    caller, address = conversation.caller, conversation.address
    transcript = await (await caller.service.records()).transcript(
        address.agent, address.conversation_id, principal=caller.principal, cursor=cursor, limit=limit
    )
    return transcript.model_copy(update={"turns": list(map(_without_views, transcript.turns))})


@router.get("/events", response_class=Response, responses=EVENTS)
async def follow_events(conversation: TheConversation, after: inputs.ThePlace) -> Response:
    """Every event past the given one, and each new one as it happens."""
    events = await (await conversation.chat()).events(after)
    return EventStream(conversation.caller, events, event_frame, at_once=True)


@router.post("/messages/{message_id}/cancel", response_model=Cancelled, responses=WORKING | problems(415))
async def cancel_turn(conversation: TheConversation, message_id: Id) -> Cancelled | Response:
    """Stop this message's turn, and withdraw its cards. A write in flight is finished first."""
    turn = await in_time(conversation.caller, (await conversation.own_chat()).cancel(message_id=message_id))
    return turn if isinstance(turn, Response) else Cancelled(turn=turn and turn.for_user())


@router.post("/messages/{message_id}/feedback")
async def give_feedback(conversation: TheConversation, message_id: Id, body: inputs.TheRating) -> Labels:
    """Rate a finished turn's answer, for the measures."""
    caller, address = conversation.caller, conversation.address
    return await (await caller.service.records()).feedback(
        address.agent, address.conversation_id, message_id, principal=caller.principal, right=body.right
    )


@router.get("/files/{file_id}", response_class=Response, responses=BYTES)
async def get_file(conversation: TheConversation, file_id: Id) -> Response:
    """A file that the transcript lists."""
    caller, address = conversation.caller, conversation.address
    records = await caller.service.records()
    return download(
        await records.file(address.agent, address.conversation_id, file_id, principal=caller.principal)
    )


def _for_user(answer: Turn | Response) -> Turn | Response:
    return answer.for_user() if isinstance(answer, Turn) else answer


def _without_views(turn: TurnRecord) -> TurnRecord:
    """Tools write their results for the model and their reasons for staff, and neither for a browser."""
    entries = [
        it.model_copy(update={"view": None}) if isinstance(it, CallRecord) else it for it in turn.entries
    ]
    return turn.model_copy(update={"entries": entries})
