"""Which events belong to whom, and to which request."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing

from surecall.api.errors import InvalidMessage, WrongUser
from surecall.api.events import ClosedEvent, Event, MessageEvent, TurnEvent
from surecall.api.messages import Address, Decision, Message, Turn
from surecall.client.event_poller import Follower
from surecall.store import event_stream
from surecall.store.event_stream import Position
from surecall.store.lookup import unknown


async def everything(
    follower: Follower, address: Address, user: str, after: int | None
) -> AsyncGenerator[Event, None]:
    position = await follower.position(address.workflow_id)
    if position is None:
        raise unknown(address)
    if position.user != user:
        raise WrongUser("This conversation belongs to another user.")
    return follower.events(address.workflow_id, position, _checked(after, position))


async def of_request(
    follower: Follower,
    address: Address,
    request: Message | Decision,
    make: Callable[[], Awaitable[Turn]],
    after: int | None,
) -> AsyncGenerator[Event, None]:
    """Make the request, and yield its events until it has its outcome."""
    position = await follower.position(address.workflow_id)
    # Somebody else's conversation has no events for this caller, and the request will be refused.
    after = _checked(after, position if position and position.user == request.principal.user else None)
    async with follower.requesting(address.workflow_id, position, make()) as (outcome, position):
        ending = None
        if position and position.user == request.principal.user:
            async with aclosing(_own(follower, address, position, request, outcome)) as events:
                async for event in events:
                    if isinstance(event, TurnEvent):
                        ending = event
                    elif (event.id or 0) > after:
                        yield event
        turn = await outcome
        if ending is None:
            yield TurnEvent(message_id=turn.message_id, turn=turn.for_user())
        elif (ending.id or 0) > after:
            yield ending


async def _own(
    follower: Follower,
    address: Address,
    position: Position,
    request: Message | Decision,
    outcome: "asyncio.Future[Turn]",
) -> AsyncGenerator[Event, None]:
    if isinstance(request, Message):
        message_id: str | None = request.message_id
    else:
        message_id = await follower.read(
            event_stream.message_of_card, position.conversation, request.confirmation_id
        )
    if message_id is None:
        return
    start, has_begun = (
        await follower.read(event_stream.before_message, position.conversation, message_id),
        False,
    )
    async with aclosing(follower.events(address.workflow_id, position, start, outcome)) as events:
        async for event in events:
            if event.message_id != message_id:
                continue
            if has_begun := has_begun or _begins(request, event):
                yield event
            if isinstance(event, TurnEvent):
                return


def _begins(request: Message | Decision, event: Event) -> bool:
    """A request that reuses an ID, or comes second to a card, must not be shown the first one's events."""
    if isinstance(request, Message):
        said = (request.kind, request.text, list(request.files))
        return isinstance(event, MessageEvent) and (event.kind, event.text, event.files) == said
    decided = (request.confirmation_id, request.decision_id, "approved" if request.approve else "declined")
    return (
        isinstance(event, ClosedEvent) and (event.confirmation_id, event.decision_id, event.state) == decided
    )


def _checked(after: int | None, position: Position | None) -> int:
    last = position.last if position else 0
    if after is not None and not (type(after) is int and 0 <= after <= last):
        raise InvalidMessage(
            "This conversation has no event with that ID. Give the last ID that it sent you, or none."
        )
    return after or 0
