"""What operators do, within their own tenant."""

from contextlib import suppress
from typing import Annotated

from fastapi import Depends, Query, Response

from surecall.admin.conversation_lists import HandoffRecord, ListedConversation
from surecall.admin.operator_ledger import WriteHistory, WriteRecord
from surecall.admin.timeline import Transcript
from surecall.api.errors import LedgerError
from surecall.api.messages import Turn
from surecall.api.page import Page
from surecall.client.chat import CARRY_ON
from surecall.journal.audit import AuditRecord, EventName, Selection
from surecall.quality.feedback import Labels
from surecall.quality.figures import Report
from surecall.rules.ledger import State
from surecall.server import inputs
from surecall.server.access import TheCaller, TheConversation, require_operator
from surecall.server.inputs import Cursor, Filter, Id, Limit, Moment, OptionalKey, TheText
from surecall.server.openapi import BYTES, EVENTS, problems
from surecall.server.problems import Problem, invalid
from surecall.server.responses import KEPT, WORKING, WordKept, download, in_time
from surecall.server.routing import routes
from surecall.server.streams import EventStream, event_frame

router = routes(
    "/v1/operator", "operators", dependencies=[Depends(require_operator)], responses=problems(403, 422)
)
_ONE = "/agents/{agent}/conversations/{conversation_id}"
_MISSING = problems(404)


@router.get("/conversations")
async def list_all_conversations(
    caller: TheCaller, handed_off: bool = False, user: Filter = None, cursor: Cursor = None, limit: Limit = 50
) -> Page[ListedConversation]:
    """The tenant's, the latest activity first. With `handed_off`, only those that a person has."""
    return await (await caller.service.records()).conversations(
        tenant=caller.principal.tenant,
        user=user,
        agents=caller.service.agents,
        handed_off=handed_off,
        cursor=cursor,
        limit=limit,
    )


@router.get("/handoffs")
async def list_handoffs(caller: TheCaller, cursor: Cursor = None, limit: Limit = 50) -> Page[HandoffRecord]:
    """The queue: those whose user awaits an answer and then the rest, longest waiting first."""
    return await (await caller.service.records()).handoffs(
        tenant=caller.principal.tenant, agents=caller.service.agents, cursor=cursor, limit=limit
    )


@router.get(_ONE, responses=_MISSING)
async def get_staff_transcript(
    conversation: TheConversation, cursor: Cursor = None, limit: Limit = 50
) -> Transcript:
    """The transcript with raw results, verdicts, flags and the staff's notes."""
    address = conversation.address
    return await (await conversation.caller.service.records()).transcript(
        address.agent, address.conversation_id, tenant=address.tenant, cursor=cursor, limit=limit
    )


@router.get(f"{_ONE}/events", response_class=Response, responses=EVENTS | _MISSING)
async def follow_staff_events(conversation: TheConversation, after: inputs.ThePlace) -> Response:
    """The events that the conversation's user sees."""
    events = await (await conversation.owners_chat()).events(after)
    return EventStream(conversation.caller, events, event_frame, at_once=True)


@router.get(f"{_ONE}/files/{{file_id}}", response_class=Response, responses=BYTES | _MISSING)
async def get_staff_file(conversation: TheConversation, file_id: Id) -> Response:
    """A file that the staff's transcript lists."""
    address, records = conversation.address, await conversation.caller.service.records()
    return download(
        await records.file(address.agent, address.conversation_id, file_id, tenant=address.tenant)
    )


@router.post(f"{_ONE}/handoff", response_model=Turn, responses=WORKING | _MISSING)
async def hand_off(conversation: TheConversation, body: TheText, key: OptionalKey = None) -> Turn | Response:
    """Take the conversation from the model. `text` is the reason, which the model will read later."""
    chat, author = await conversation.owners_chat(), conversation.caller.principal.user
    return await in_time(conversation.caller, chat.hand_off(body.text, author=author, message_id=key))


@router.post(f"{_ONE}/replies", response_model=Turn, responses=WORKING | _MISSING)
async def reply(conversation: TheConversation, body: TheText, key: OptionalKey = None) -> Turn | Response:
    """Speak to the user of a conversation that is handed off."""
    chat, author = await conversation.owners_chat(), conversation.caller.principal.user
    return await in_time(conversation.caller, chat.reply(body.text, author=author, message_id=key))


@router.post(f"{_ONE}/handback", response_model=Turn, responses=WORKING | _MISSING)
async def hand_back(
    conversation: TheConversation, body: inputs.TheNote, key: OptionalKey = None
) -> Turn | Response:
    """Return the conversation to the model. `text` is an optional note for it.

    If the user has written since staff last replied, the model answers in this turn.
    """
    chat, author = await conversation.owners_chat(), conversation.caller.principal.user
    note = body.text.strip() or CARRY_ON
    return await in_time(conversation.caller, chat.hand_back(note, author=author, message_id=key))


@router.post(f"{_ONE}/messages/{{message_id}}/feedback", responses=_MISSING)
async def give_staff_feedback(
    conversation: TheConversation, message_id: Id, body: inputs.TheFeedback
) -> Labels:
    """Label a finished turn, and get all of its labels."""
    caller, address = conversation.caller, conversation.address
    return await (await caller.service.records()).feedback(
        address.agent,
        address.conversation_id,
        message_id,
        tenant=address.tenant,
        by=caller.principal.user,
        **dict(body),
    )


@router.get(f"{_ONE}/labels", responses=_MISSING)
async def get_labels(conversation: TheConversation) -> dict[str, Labels]:
    """The labels of each turn that has any, by message ID. No event tells of a new one."""
    address, records = conversation.address, await conversation.caller.service.records()
    return await records.labels(address.agent, address.conversation_id, tenant=address.tenant)


@router.get("/writes")
async def list_writes(
    caller: TheCaller,
    state: Annotated[list[State], Query(default_factory=list)],
    since: Moment = None,
    until: Moment = None,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> Page[WriteRecord]:
    """The ledger, newest first. Without `state`, the writes that need an operator.

    `since` and `until` select by `claimed_at`, and `until` is itself left out.
    """
    return await (await caller.service.records()).writes(
        tenant=caller.principal.tenant,
        agents=caller.service.agents,
        states=state,
        since=since,
        until=until,
        cursor=cursor,
        limit=limit,
    )


@router.get("/writes/{key}", responses=_MISSING)
async def get_write(caller: TheCaller, key: Id) -> WriteHistory:
    """One write, with its audit events."""
    with suppress(LedgerError):
        write = await (await caller.service.records()).write(key, tenant=caller.principal.tenant)
        if write.agent in caller.service.agents:
            return write
    raise Problem(404, "unknown_write", "The ledger has no such write.")


@router.post("/writes/{key}/resolution", responses=problems(404, 409))
async def resolve_write(caller: TheCaller, key: Id, body: inputs.TheResolution) -> WriteRecord:
    """Say what became of an `unknown` write. This frees its resource and tells its conversation."""
    if body.receipt is not None and not body.succeeded:
        raise invalid("A write that failed has no receipt. Leave the receipt out.")
    await get_write(caller, key)
    operator = caller.principal
    try:
        records = await caller.service.records()
        return await records.resolve(key, tenant=operator.tenant, by=operator.user, **dict(body))
    except LedgerError:
        write = await get_write(caller, key)
        if not write.was_resolved(by=operator.user, **dict(body)):
            raise
        return write


@router.post("/writes/{key}/acknowledgement", responses=problems(404, 409))
async def acknowledge_incident(caller: TheCaller, key: Id, body: inputs.TheAcknowledgement) -> WriteRecord:
    """Say that a write's `incidents` have been dealt with. This takes it off the list."""
    write, operator = await get_write(caller, key), caller.principal
    if write.was_acknowledged(by=operator.user, reason=body.reason):
        return write
    records = await caller.service.records()
    return await records.acknowledge(key, tenant=operator.tenant, by=operator.user, reason=body.reason)


@router.post("/settlements", response_model=WriteRecord, responses=KEPT | problems(409))
async def settle_write(caller: TheCaller, body: inputs.TheSettlement) -> WriteRecord | Response:
    """Pass on a provider's word about a pending write. It may be repeated, out of order, or early."""
    if body.result is not None and not body.succeeded:
        raise invalid("A write that failed has no result. Leave the result out.")
    operator, records = caller.principal, await caller.service.records()
    write = await records.settle(
        tenant=operator.tenant, by=operator.user, agents=caller.service.agents, **dict(body)
    )
    return write or Response(WordKept(status="kept").model_dump_json(), 202, media_type="application/json")


@router.get("/audit", responses=_MISSING)
async def list_audit(
    caller: TheCaller,
    event: Annotated[list[EventName], Query(default_factory=list)],
    since: Moment = None,
    until: Moment = None,
    agent: Filter = None,
    conversation_id: Filter = None,
    user: Filter = None,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> Page[AuditRecord]:
    """The tenant's audit events from `since` up to but not including `until`, oldest first."""
    if agent:
        caller.check_agent(agent)
    tenant, agents = caller.principal.tenant, caller.service.agents
    selection = Selection(tenant, since, until, agent, conversation_id, user, tuple(event), agents)
    return await (await caller.service.records()).audit_page(selection, cursor=cursor, limit=limit)


@router.get("/metrics", responses=_MISSING)
async def get_metrics(
    caller: TheCaller, agent: Filter = None, since: Moment = None, until: Moment = None
) -> Report:
    """The four stages, for the turns that ended in a period. By default that is the last seven days."""
    if agent:
        caller.check_agent(agent)
    records = await caller.service.records()
    report = await records.report(tenant=caller.principal.tenant, agent=agent, since=since, until=until)
    served = [figures for figures in report.agents if figures.agent in caller.service.agents]
    return report.model_copy(update={"agents": served})
