"""One run: catch up with the conversation, make the client's requests, and follow it while they last."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Sequence
from contextlib import aclosing, suppress
from functools import partial
from typing import NamedTuple

from ag_ui.core import BaseEvent

from surecall.admin import stream_position
from surecall.api.approvals import ID_PREFIX
from surecall.api.errors import (
    ApprovalRefused,
    ConfirmationRefused,
    InvalidMessage,
    MessageConflict,
    WrongUser,
)
from surecall.api.files import File, references
from surecall.api.messages import MAX_MESSAGE_CHARACTERS, Message, Turn
from surecall.base_models import JsonObject
from surecall.client import Chat
from surecall.client.approvals import Approvals
from surecall.client.chat import compose
from surecall.client.event_poller import Follower, Position
from surecall.redaction.scrub import scrub_text
from surecall.rules.approval import refusal
from surecall.rules.sentences import STANDARD
from surecall.server.agui import parts
from surecall.server.agui.history import last_seen
from surecall.server.agui.inputs import Answer, RunInput
from surecall.server.agui.messages import sendable
from surecall.server.agui.translation import Translation

Batch = list[BaseEvent]
Request = Callable[[], Awaitable[Turn | None]]

# A decision is known by its card, its answer and this. So a repeated resume is one, whatever its run's ID.
_DECISION_ID = "ag-ui"
_HELD = "Answer the open interrupts first. This message is sent with the run that does."
_PASSED_OVER = "Only the last message of a run is sent."


class _New(NamedTuple):
    message: Message
    files: Sequence[File]


class Run:
    def __init__(
        self, chat: Chat, approvals: Approvals, follower: Follower, body: RunInput, files_path: str
    ) -> None:
        self._chat, self._approvals, self._follower, self._body = chat, approvals, follower, body
        sentences = STANDARD.of(chat.principal)
        self._translation = Translation(body.thread_id, body.run_id, body.messages, files_path, sentences)
        self._position: Position | None = None
        self._after = 0
        self._outcome: Turn | None = None
        """Of the latest request."""
        self._refused: ApprovalRefused | ConfirmationRefused | None = None

    async def events(self) -> AsyncGenerator[Batch, None]:
        await self._catch_up()
        try:
            for step in self._steps():
                if callable(step):
                    async with aclosing(self._during(step)) as batches:
                        async for batch in batches:
                            yield batch
                elif step:
                    yield step
        except (InvalidMessage, MessageConflict) as refused:
            yield self._translation.refuse(refused.code, str(refused))
            raise
        except Exception:
            if self._translation.has_started:  # The user must see a payment that came before the error.
                yield self._translation.wind_up()
            raise
        yield self._translation.finish()

    def _steps(self) -> Iterator[Batch | Request]:
        """Events to send, and requests to make. Each request has its outcome before this goes on."""
        translation, thread, typed = self._translation, self._translation.thread, self._body.typed
        new = self._new(typed[0]) if typed else None
        answered = {it.interrupt_id for it in self._body.answers}
        # A message withdraws every open card, but an interrupt that is left out is not abandoned.
        withdraws = new and thread.cards.keys() <= answered
        yield translation.caught_up(new.message.message_id if new else None)
        for answer in self._body.answers:
            # Declining a card that the message will withdraw would have the model answer twice.
            asked = {*thread.cards, *(it.id for it in thread.requests.values() if it.waits_for_requester)}
            is_request = answer.interrupt_id.startswith(ID_PREFIX)
            # A request outlasts messages, and a client cancels its interrupts only in order to send one.
            is_passed_over = new if is_request else withdraws
            if answer.status == "resolved" or (answer.interrupt_id in asked and not is_passed_over):
                yield translation.start()
                yield partial(self._decide_request if is_request else self._decide, answer)
                # After RUN_ERROR the client would keep this interrupt, and miss a card in its place.
                if refused := self._refused:
                    yield translation.warn(refused.reason, str(refused), interruptId=answer.interrupt_id)
        # Before the new message too, which could otherwise wait behind a card that nobody is shown.
        if thread.unfinished not in (None, self._outcome and self._outcome.message_id):
            yield self._rejoin
        if new and thread.cards.keys() <= answered:
            yield partial(self._chat.deliver, new.message, files=new.files)
        elif new:
            yield translation.warn("interrupts_open", _HELD, messageId=new.message.message_id)
        for message in typed[1:]:
            if message["id"] not in thread.said:
                yield translation.warn("not_sent", _PASSED_OVER, messageId=message["id"])

    def _new(self, typed: JsonObject) -> _New | None:
        """None for a message that the conversation has taken up already."""
        text, said = parts.text_of(typed), self._translation.thread.said.get(typed["id"])
        if said is None:
            files = parts.files_of(typed)
            return _New(compose(self._chat.principal, text, typed["id"], files, stream=True), files)
        has_same_files = parts.is_linked(typed) or list(references(parts.files_of(typed))) == said.files
        stored = sendable(said.text)
        has_same_text = text == stored or (len(text) <= MAX_MESSAGE_CHARACTERS and scrub_text(text) == stored)
        if not (has_same_files and has_same_text):
            raise MessageConflict("This message's ID was used for other content. Give each message its own.")
        return None

    async def _decide(self, answer: Answer) -> Turn | None:
        self._refused, decide = None, self._chat.confirm if answer.approves else self._chat.decline
        if self._position is None:  # Deciding would start a workflow for a thread that does not exist.
            unknown = refusal("unknown_confirmation")
            self._refused = ConfirmationRefused(unknown.message, unknown.reason, None)
            return None
        try:
            return await decide(answer.interrupt_id, decision_id=_DECISION_ID)
        except ConfirmationRefused as refused:
            self._refused = refused
            return refused.turn

    async def _decide_request(self, answer: Answer) -> Turn | None:
        self._refused, chat, id = None, self._chat, answer.interrupt_id
        thread = self._translation.thread
        if answer.approves and any(
            it.id == id and not it.waits_for_requester for it in thread.requests.values()
        ):
            return self._outcome  # A repeat. Or it is too early, and its refusal would be kept for later.
        try:
            request = await self._approvals.get(id, principal=chat.principal)
            # A thread that has asked for the same thing again shows the request, but gets no events of it.
            made_in = request.agent, request.conversation_id, request.requested_by
            is_own = made_in == (chat.address.agent, chat.address.conversation_id, chat.principal.user)
            if not (is_own or request.write.key in thread.requests):
                raise ApprovalRefused("This thread has no such request.", "unknown_approval")
            request = await self._approvals.decide(
                id, principal=chat.principal, approve=answer.approves, decision_id=_DECISION_ID
            )
            if not is_own:
                thread.note(request)
        except ApprovalRefused as refused:
            self._refused = refused
        return self._outcome

    async def _rejoin(self) -> Turn | None:
        """Sending its message again waits for a turn, and resumes one whose workflow was ended."""
        thread, position = self._translation.thread, self._position
        assert position and thread.unfinished
        id = thread.unfinished
        # A page that only loads, or a user who has moved on, must not set an abandoned turn going again.
        if self._body.last_said != id and (await self._chat.state(live=True)).message_id != id:
            return None
        message = await self._follower.read(stream_position.stored_message, position.conversation, id)
        if message is None and (said := thread.said.get(id)):
            principal, files = self._chat.principal, tuple(said.files)
            message = Message(principal=principal, message_id=id, text=said.text, files=files, stream=True)
        # Its files have been swept away, or its sender did not scrub it. Neither must stop the thread.
        with suppress(InvalidMessage, MessageConflict):
            return await self._chat.deliver(message) if message else None
        return None

    async def _catch_up(self) -> None:
        follower, start = self._follower, stream_position.Past()
        if position := self._own(await follower.position(self._chat.workflow_id)):
            seen = last_seen(self._body.messages)
            start = await follower.read(stream_position.find, self._chat.address, position, seen)
        self._after = start.after
        for event in start.earlier:
            self._translation.take(event)
        while position and self._after < position.last:
            if not (batch := await follower.since(position, self._after)):
                break  # It has just been erased.
            for event in batch:
                self._translation.take(event)
            self._after += len(batch)
        self._translation.thread.requests = {it.write.key: it for it in start.requests}

    async def _during(self, request: Request) -> AsyncGenerator[Batch, None]:
        """All of the conversation's events, the request's own or not, until it has its outcome."""
        follower, workflow_id = self._follower, self._chat.workflow_id
        async with follower.requesting(workflow_id, self._position, request()) as (outcome, found):
            if position := self._own(found):
                async with aclosing(follower.events(workflow_id, position, self._after, outcome)) as events:
                    async for event in events:
                        self._after += 1
                        if batch := self._translation.take(event):
                            yield batch
            self._outcome = await outcome

    def _own(self, position: Position | None) -> Position | None:
        if position and position.user != self._chat.principal.user:
            raise WrongUser("This conversation belongs to another user.")
        self._position = position
        return position
