"""One conversation, as a backend uses it."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakValueDictionary

from pydantic import BaseModel
from temporalio.api.errordetails.v1 import WorkflowNotReadyFailure
from temporalio.client import Client as TemporalClient
from temporalio.client import (
    WithStartWorkflowOperation,
    WorkflowQueryFailedError,
    WorkflowQueryRejectedError,
    WorkflowUpdateFailedError,
    WorkflowUpdateRPCTimeoutOrCancelledError,
)
from temporalio.common import QueryRejectCondition, WorkflowIDConflictPolicy
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode

from surecall.api.errors import (
    REQUEST_ERRORS,
    ConfigurationError,
    ConfirmationRefused,
    ConversationBusy,
    Interrupted,
    InvalidMessage,
    MessageConflict,
    StillWorking,
    Unavailable,
    UnknownAgent,
    UnknownConversation,
    WrongUser,
)
from surecall.api.events import Event
from surecall.api.files import File, references
from surecall.api.messages import (
    RUN_MESSAGE_ID,
    Address,
    Cancel,
    Decision,
    Message,
    Principal,
    Snapshot,
    TextTurn,
    Turn,
    Verdict,
)
from surecall.api.mode import Mode
from surecall.api.validation import checked
from surecall.base_models import JsonObject
from surecall.client.codec import ENCODING
from surecall.client.watchdog import REPEAT, Watch, unreachable
from surecall.redaction.scrub import scrub_text
from surecall.rules import idempotency
from surecall.rules.ledger import State
from surecall.settings import Settings
from surecall.telemetry import spans
from surecall.workflows.payloads import CONVERSATION, Reading, ReadTextRequest, TextReply, WriteTextRequest

if TYPE_CHECKING:
    from surecall.client.records import Records

M = TypeVar("M", bound=BaseModel)

DEFAULT_TIMEOUT = timedelta(minutes=10)
CARRY_ON = "Carry on."
# Temporal refuses a workflow's eleventh update in flight, and its SDK then backs off for seconds. The
# workflow keeps at most six senders waiting, so the other places are soon free again.
_SENT_AT_ONCE = 9
_SENDING: WeakValueDictionary[object, asyncio.Semaphore] = WeakValueDictionary()
# Lets `early_verdict` reach Temporal before its signal. Only the speed depends on that.
_HEAD_START_SECONDS = 0.001
# Temporal gives the second where a busy worker has lost an update between two workflow tasks.
_ASK_AGAIN = (StillWorking.code, "UnprocessedUpdate")
# After any other error the message may still be waiting for its turn.
_REFUSALS = (ConversationBusy, InvalidMessage, MessageConflict, UnknownAgent, UnknownConversation, WrongUser)
_PASSING = (
    RPCStatusCode.UNAVAILABLE,
    RPCStatusCode.DEADLINE_EXCEEDED,
    RPCStatusCode.CANCELLED,
    RPCStatusCode.ABORTED,
    RPCStatusCode.RESOURCE_EXHAUSTED,
    RPCStatusCode.UNKNOWN,
)


class Chat:
    """Every method acts as `principal`. A request that timed out or failed can be repeated with its ID."""

    def __init__(
        self,
        temporal: TemporalClient,
        settings: Settings,
        address: Address,
        principal: Principal,
        records: Callable[[], "Records"],
    ) -> None:
        self.address = address
        self.principal = principal
        self.workflow_id = address.workflow_id
        self._temporal = temporal
        self._records = records
        self._task_queue = settings.task_queue
        self._handle = temporal.get_workflow_handle(self.workflow_id)

    async def send(
        self,
        text: str = "",
        *,
        files: Sequence[File] = (),
        message_id: str | None = None,
        mode: Mode | None = None,
        timeout: timedelta = DEFAULT_TIMEOUT,
    ) -> Turn:
        """Send the user's message, and return once it is answered or waits for a confirmation."""
        return await self._say(text, message_id, timeout, files, mode=mode)

    async def receive(
        self,
        text: str = "",
        *,
        message_id: str,
        sent_at: datetime | None = None,
        files: Sequence[File] = (),
        timeout: timedelta = DEFAULT_TIMEOUT,
    ) -> TextTurn:
        """Take a message from a channel that has only text, such as SMS. Send the user the result's `reply`.

        A message that is just a yes or a no decides the card that was on show at `sent_at`, the channel's
        time for it. Any other is sent as by `send`. One `message_id` has one effect, however often it comes.
        """
        if message_id is None:
            raise InvalidMessage("message_id is None. Pass the channel's own ID of the message.")
        began, message = datetime.now(UTC), compose(self.principal, text, message_id, files)
        incoming = checked(
            ReadTextRequest, "message", message=message, sent_at=began if sent_at is None else sent_at
        )

        def left() -> timedelta:
            return timeout - (datetime.now(UTC) - began)

        reading = await self._ask(Reading, lambda: self._update("read_text", incoming), timeout)
        turn = Turn(message_id=message.message_id, status="needs_clarification", reason=reading.miss)
        taken_as, card = "nothing", reading.confirmation_id
        if card:
            try:
                turn = await self._decide(self._decision(card, bool(reading.approve), message_id), left())
                taken_as = "approval" if reading.approve else "decline"
            except ConfirmationRefused as refused:
                turn = refused.turn or turn.model_copy(update={"reason": refused.reason})
        elif reading.decided_write:
            turn = Turn(message_id=message.message_id, status="answered")
            taken_as = "approval" if reading.approve else "decline"
        elif not reading.miss:
            turn, taken_as = await self.deliver(message, left(), files), "message"
        about = {"answered": card, "was_refused": taken_as == "nothing", "miss": reading.miss}
        reply = await self._write_text(turn, left(), decided_write=reading.decided_write, **about)
        if (reading.miss or reading.decided_write) and reply.confirmations:
            waiting = {"status": "awaiting_confirmation", "confirmations": reply.confirmations}
            turn = turn.model_copy(update=waiting)
        return TextTurn.model_validate({**dict(turn), "reply": reply.text, "taken_as": taken_as})

    async def present(self, turn: Turn, *, timeout: timedelta = DEFAULT_TIMEOUT) -> str:
        """The text to send for a turn that `receive` did not return. Its cards are on show from now on."""
        return (await self._write_text(turn, timeout)).text

    async def _write_text(self, turn: Turn, timeout: timedelta, **about: Any) -> TextReply:
        outgoing = WriteTextRequest(
            principal=self.principal,
            turn_id=turn.message_id,
            text=turn.text,
            notices=tuple(turn.notices),
            confirmation_ids=tuple(card.id for card in turn.confirmations),
            awaiting=tuple(it.key for it in turn.writes if it.state == State.AWAITING_APPROVAL),
            **about,
        )
        return await self._ask(TextReply, lambda: self._update("write_text", outgoing), timeout)

    async def notify(
        self,
        text: str = "",
        *,
        files: Sequence[File] = (),
        message_id: str | None = None,
        mode: Mode | None = None,
        untrusted: bool = False,
        timeout: timedelta = DEFAULT_TIMEOUT,
    ) -> Turn:
        """As `send`, for what your application has to say. It waits behind an open card.

        Pass `untrusted` where `text` quotes a third party, such as a courier's remark.
        """
        origin = "untrusted" if untrusted else None
        return await self._say(text, message_id, timeout, files, mode=mode, kind="notice", origin=origin)

    async def confirm(
        self, confirmation_id: str, *, decision_id: str | None = None, timeout: timedelta = DEFAULT_TIMEOUT
    ) -> Turn:
        """Approve a card, and return after its commit. Raises `ConfirmationRefused` if this did not count."""
        return await self._decide(self._decision(confirmation_id, True, decision_id), timeout)

    async def decline(
        self, confirmation_id: str, *, decision_id: str | None = None, timeout: timedelta = DEFAULT_TIMEOUT
    ) -> Turn:
        """Decline a card, and return the turn as it then stands."""
        return await self._decide(self._decision(confirmation_id, False, decision_id), timeout)

    def stream(
        self,
        text: str = "",
        *,
        files: Sequence[File] = (),
        message_id: str | None = None,
        mode: Mode | None = None,
        after: int | None = None,
        timeout: timedelta = DEFAULT_TIMEOUT,
    ) -> AsyncGenerator[Event, None]:
        """As `send`, event by event. The last is a `turn`. To resume, repeat it with the last ID seen."""
        message = compose(self.principal, text, message_id, files, mode=mode, stream=True)
        return self._streamed(message, lambda: self.deliver(message, timeout, files), after)

    def stream_decision(
        self,
        confirmation_id: str,
        *,
        approve: bool,
        decision_id: str | None = None,
        after: int | None = None,
        timeout: timedelta = DEFAULT_TIMEOUT,
    ) -> AsyncGenerator[Event, None]:
        """As `confirm` or `decline`, event by event."""
        decision = self._decision(confirmation_id, approve, decision_id)
        return self._streamed(decision, lambda: self._decide(decision, timeout), after)

    async def events(self, after: int | None = None) -> AsyncGenerator[Event, None]:
        """Every event past `after`, and each new one for as long as you read."""
        from surecall.client import streams

        follower = await self._records().follower()
        return await streams.everything(follower, self.address, self.principal.user, after)

    async def _streamed(
        self, request: Message | Decision, make: Callable[[], Awaitable[Turn]], after: int | None
    ) -> AsyncGenerator[Event, None]:
        from surecall.client import streams  # A backend that only sends need not load the SQL libraries.

        follower = await self._records().follower()
        async with aclosing(streams.of_request(follower, self.address, request, make, after)) as events:
            async for event in events:
                yield event

    async def cancel(
        self, *, message_id: str | None = None, timeout: timedelta = DEFAULT_TIMEOUT
    ) -> Turn | None:
        """Stop the running turn, if any, and return how it ended. A write in flight is finished first.

        With `message_id` it stops that message's turn, running or queued, and a repeat stops no other.
        """
        cancel = checked(Cancel, principal=self.principal, message_id=message_id)
        update_id = self._new_update_id("cancel")  # Kept, so that a lost answer cannot stop a second turn.

        async def stop() -> JsonObject:
            nonlocal cancel
            if cancel.message_id is None:
                # Asking first which turn runs would give that turn time to begin a write.
                answer = await self._update_running("cancel", cancel, update_id)
                if answer is not None and answer.get("status") != "working":
                    return answer
                running = answer["message_id"] if answer else (await self.state()).message_id
                if running is None:
                    return {}
                cancel = cancel.model_copy(update={"message_id": running})
            return await self._update("cancel", cancel)

        return (await self._ask(Verdict, stop, timeout)).turn

    async def hand_off(self, reason: str, *, author: str, message_id: str | None = None) -> Turn:
        """Give the conversation to a person. Until `hand_back`, the model answers nothing."""
        return await self._say(reason, message_id, DEFAULT_TIMEOUT, kind="hand_off", author=author)

    async def reply(self, text: str, *, author: str, message_id: str | None = None) -> Turn:
        """Record what the person who has the conversation says to the user."""
        return await self._say(text, message_id, DEFAULT_TIMEOUT, kind="reply", author=author)

    async def hand_back(self, note: str = CARRY_ON, *, author: str, message_id: str | None = None) -> Turn:
        """Return the conversation to the model, which will read `note` and all that was said meanwhile.

        If the user has written since staff last replied, the model answers in the turn that this returns.
        """
        return await self._say(note, message_id, DEFAULT_TIMEOUT, kind="hand_back", author=author)

    async def state(self, *, live: bool = False) -> Snapshot:
        """What the workflow is doing, with its open cards.

        A terminated one reports where it stood or, with `live`, that it is idle.
        """
        refused = QueryRejectCondition.NOT_OPEN if live else None

        async def query() -> JsonObject:
            try:
                snapshot: JsonObject = await self._handle.query("state", reject_condition=refused)
            except WorkflowQueryRejectedError:
                return {"status": "idle"}
            except RPCError as error:
                if error.status is not RPCStatusCode.NOT_FOUND:
                    raise
                return {"status": "idle"}
            return snapshot

        snapshot = await self._ask(Snapshot, query, DEFAULT_TIMEOUT)
        if snapshot.user not in (None, self.principal.user):
            raise WrongUser("This conversation belongs to another user.")
        return snapshot

    async def _say(
        self, text: str, message_id: str | None, timeout: timedelta, files: Sequence[File] = (), **more: Any
    ) -> Turn:
        return await self.deliver(compose(self.principal, text, message_id, files, **more), timeout, files)

    async def deliver(
        self, message: Message, timeout: timedelta = DEFAULT_TIMEOUT, files: Sequence[File] = ()
    ) -> Turn:
        """Send a message that `compose` has made. `files` are those that it refers to."""
        with spans.message(self.address, message.message_id) as span:
            if files:
                await self._records().upload(self.address, message, files)
            traced = _traced(message)
            try:
                turn = await self._ask(Turn, lambda: self._send(traced), timeout)
            except _REFUSALS:
                if files:
                    with suppress(Unavailable):  # The sweep then deletes them.
                        await self._records().upload(self.address, message, ())
                raise
            span.set_attribute("surecall.turn.status", turn.status)
        return turn

    def _decision(self, confirmation_id: str, approve: bool, decision_id: str | None) -> Decision:
        return checked(
            Decision,
            principal=self.principal,
            confirmation_id=confirmation_id,
            approve=approve,
            decision_id=secrets.token_hex(8) if decision_id is None else decision_id,
        )

    async def _decide(self, decision: Decision, timeout: timedelta) -> Turn:
        async def signal_and_ask() -> JsonObject:
            update_id = self._new_update_id("verdict")
            early = asyncio.create_task(self._update_running("early_verdict", decision, update_id))
            try:
                await asyncio.sleep(_HEAD_START_SECONDS)
                # With a start, so that a late decision is judged and audited even after the workflow's end.
                await self._temporal.start_workflow(
                    CONVERSATION,
                    **self._start(),
                    start_signal="decide",
                    start_signal_args=[_traced(decision)],
                )
                with suppress(WorkflowUpdateFailedError):
                    if (answer := await early) and answer.get("status") != "working":
                        return answer
            finally:
                early.cancel()
                await asyncio.gather(early, return_exceptions=True)
            return await self._update("verdict", decision)

        with spans.decision(self.address, decision.approve) as span:
            verdict = await self._ask(Verdict, signal_and_ask, timeout)
            if verdict.refusal:
                raise ConfirmationRefused(verdict.refusal.message, verdict.refusal.reason, verdict.turn)
            assert verdict.turn
            span.set_attribute("surecall.turn.status", verdict.turn.status)
        return verdict.turn

    def _start(self) -> dict[str, Any]:
        return {"arg": self.address, "id": self.workflow_id, "task_queue": self._task_queue}

    def _new_update_id(self, name: str) -> str:
        # Temporal answers a repeated update ID with the first result, whoever sends it and however stale.
        # So each is new, and it is the workflow that recognises a repeated message.
        sender = idempotency.fingerprint(self.principal.tenant, self.principal.user)[:8]
        return f"{name}-{sender}-{secrets.token_hex(6)}"

    async def _update_running(self, name: str, argument: BaseModel, update_id: str) -> JsonObject | None:
        """None where no run is open."""
        try:
            answer: JsonObject = await self._handle.execute_update(name, argument, id=update_id)
        except RPCError as error:
            if error.status is not RPCStatusCode.NOT_FOUND:
                raise
            return None
        return answer

    async def _send(self, message: Message) -> JsonObject:
        key = asyncio.get_running_loop(), self._temporal, self.workflow_id
        async with _SENDING.setdefault(key, asyncio.Semaphore(_SENT_AT_ONCE)):
            return await self._update("send", message)

    async def _update(self, name: str, argument: BaseModel) -> JsonObject:
        start: WithStartWorkflowOperation[Any, None] = WithStartWorkflowOperation(
            CONVERSATION, **self._start(), id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING
        )
        try:
            answer: JsonObject = await self._temporal.execute_update_with_start_workflow(
                name, argument, start_workflow_operation=start, id=self._new_update_id(name)
            )
        except Exception:
            # The SDK keeps a second copy of the error here, and asyncio would log it as never retrieved.
            with suppress(Exception, asyncio.CancelledError):
                async with asyncio.timeout(0):
                    await start.workflow_handle()
            raise
        return answer

    async def _ask(
        self, model: type[M], request: Callable[[], Awaitable[JsonObject]], timeout: timedelta
    ) -> M:
        watch = Watch(self._temporal, self._task_queue, self.workflow_id)

        async def until_answered() -> JsonObject:
            try:
                return await self._until_finished(request, model)
            except Interrupted:
                if not watch.has_ended_a_run:
                    raise
                return await self._until_finished(request, model)

        return model.model_validate(await watch.wait(until_answered(), timeout.total_seconds()))

    async def _until_finished(
        self, request: Callable[[], Awaitable[JsonObject]], model: type[BaseModel]
    ) -> JsonObject:
        pause = 0.02
        while True:
            try:
                answer = await request()
                if model is Snapshot or answer.get("status") != "working":
                    return answer
            except WorkflowUpdateFailedError as error:
                if getattr(error.cause, "type", None) not in _ASK_AGAIN:
                    raise _error_of(error.cause) from None
            except WorkflowQueryFailedError as error:
                raise Unavailable(f"The worker cannot read this conversation: {error}") from None
            except KeyError as error:
                if ENCODING.decode() not in str(error):
                    raise
                raise ConfigurationError(
                    "The answer is encrypted. Set SURECALL_ENCRYPTION_KEYS as the workers have it."
                ) from None
            except WorkflowUpdateRPCTimeoutOrCancelledError:
                if (task := asyncio.current_task()) and task.cancelling():
                    raise asyncio.CancelledError from None
            except RPCError as error:
                if error.status is RPCStatusCode.NOT_FOUND and "amespace" not in error.message:
                    raise _error_of(error) from None
                if error.status not in _PASSING and not _is_jammed(error):
                    raise unreachable(self._temporal, error) from None
            await asyncio.sleep(pause)
            pause = min(pause * 2, 2)


def compose(
    principal: Principal, text: str, message_id: str | None, files: Sequence[File], **more: Any
) -> Message:
    """Checked and scrubbed, as `Chat.deliver` takes it."""
    message_id = secrets.token_hex(8) if message_id is None else message_id
    more["files"] = references(files or ())
    message = checked(Message, principal=principal, message_id=message_id, text=text, **more)
    return message.model_copy(update={"text": scrub_text(text)})


def compose_run(
    principal: Principal, text: str, files: Sequence[File] = (), *, untrusted: bool = False
) -> Message:
    return compose(
        principal, text, RUN_MESSAGE_ID, files, is_run=True, origin="untrusted" if untrusted else None
    )


def _is_jammed(error: RPCError) -> bool:
    """Temporal takes no update while the workflow's task keeps failing. The watchdog finds out why."""
    # The detail is nested in the status of an update-with-start.
    return WorkflowNotReadyFailure.DESCRIPTOR.full_name.encode() in error.raw_grpc_status


def _traced(request: M) -> M:
    traceparent = spans.current_traceparent()
    return request.model_copy(update={"traceparent": traceparent}) if traceparent else request


def _error_of(cause: BaseException) -> Exception:
    if isinstance(cause, ApplicationError) and cause.type in REQUEST_ERRORS:
        return REQUEST_ERRORS[cause.type](cause.message)
    return Interrupted(f"The workflow ended before it answered ({cause}). {REPEAT}")
