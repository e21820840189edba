"""The messages and decisions that a conversation has accepted, in the order of their arrival."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from temporalio.exceptions import ApplicationError

from surecall.api.errors import ConversationBusy, InvalidMessage, MessageConflict, SurecallError, WrongUser
from surecall.api.messages import Decision, Message, Principal, Refusal, Turn
from surecall.base_models import describe
from surecall.rules.approval import may_decide
from surecall.workflows.payloads import Carried, Halt, Queued, Received

Model = TypeVar("Model", bound=BaseModel)

MAX_QUEUED_MESSAGES = 50
# Both queues travel in one payload at continue-as-new, and Temporal allows it 2 MB.
MAX_QUEUED_BYTES = 600_000
_REMEMBERED = 64


def refuse(error: type[SurecallError], message: str) -> ApplicationError:
    return ApplicationError(message, type=error.code, non_retryable=True)


def parse(model: type[Model], arguments: Sequence[Any]) -> Model:
    """Handlers take raw JSON, since the SDK would drop or jam on what does not fit a declared type."""
    if len(arguments) != 1:
        raise refuse(InvalidMessage, f"Send one JSON object, not {len(arguments)} arguments.")
    try:
        return model.model_validate(arguments[0])
    except ValidationError as error:
        raise refuse(InvalidMessage, f"Invalid {model.__name__.lower()}: {describe(error)}.") from None


@dataclass(eq=False)
class Pending:
    """A message on its way to an answer."""

    message: Message
    arrival: int
    round: int = 0
    halt: Halt | None = None
    task: int | None = None
    """The workflow task that brought it, if it was one of this run's."""
    turn: Turn | None = None
    """What its sender can be told now: the final turn, or the open cards."""
    error: ApplicationError | None = None
    size: int = field(init=False)

    def __post_init__(self) -> None:
        self.size = len(self.message.model_dump_json().encode())


@dataclass(frozen=True)
class Ruling:
    """How a decision was judged, and the turn whose progress its sender waits for."""

    refusal: Refusal | None = None
    pending: Pending | None = None
    turn: Turn | None = None


class Inbox:
    def __init__(self, tenant: str = "") -> None:
        self.tenant = tenant
        self.owner: str | None = None
        """Known only once SQL has confirmed it: anybody's request can have started this run."""
        self.arrivals = 0
        self.messages: list[Pending] = []
        self.decisions: list[Received] = []
        self.shown: dict[str, int] = {}
        """For each open card, how many arrivals there had been when it appeared."""
        self.last_turn: Turn | None = None
        self._finished: dict[str, Pending] = {}
        self._rulings: dict[tuple[object, ...], Ruling] = {}

    def restore(self, carried: Carried) -> None:
        self.owner, self.arrivals, self.shown = carried.owner, carried.arrivals, dict(carried.shown)
        self.messages = [Pending(it.message, it.arrival, it.round, it.halt) for it in carried.messages]
        self.decisions = list(carried.decisions)

    def carried(self, idle_seconds: float) -> Carried:
        return Carried(
            owner=self.owner,
            arrivals=self.arrivals,
            messages=[
                Queued(message=it.message, arrival=it.arrival, round=it.round, halt=it.halt)
                for it in self.messages
            ],
            decisions=self.decisions,
            shown=self.shown,
            idle_seconds=idle_seconds,
        )

    @property
    def has_work(self) -> bool:
        return bool(self.messages or self.decisions)

    def is_for_open_card(self, decision: Decision) -> bool:
        return decision.confirmation_id in self.shown and may_decide(
            decision.principal, self.tenant, self.owner
        )

    def check_sender(self, principal: Principal) -> None:
        if principal.tenant != self.tenant or self.owner not in (None, principal.user):
            raise refuse(WrongUser, "This conversation belongs to another user. Use another conversation ID.")

    def check(self, message: Message) -> Pending | None:
        """Raises where `message` cannot be accepted. Returns its first copy where it is a repeat."""
        self.check_sender(message.principal)
        if known := self.find(message):
            if known.message.is_run != message.is_run:
                raise refuse(MessageConflict, "A run and a conversation cannot share an ID. Use another.")
            if (known.message.text, known.message.kind) != (message.text, message.kind):
                raise refuse(
                    MessageConflict,
                    f"This {message.id_name} was already used for another text. Give each its own.",
                )
            if known.message.files != message.files:
                raise refuse(
                    MessageConflict,
                    f"This {message.id_name} was already used with other files. Give each its own.",
                )
            return known
        if (
            len(self.messages) >= MAX_QUEUED_MESSAGES
            or sum(it.size for it in self.messages) > MAX_QUEUED_BYTES
        ):
            raise refuse(
                ConversationBusy, f"{len(self.messages)} messages are waiting already. Send this one later."
            )
        return None

    def find(self, message: Message) -> Pending | None:
        for pending in (*self.messages, self._finished.get(message.message_id)):
            known = pending and pending.message
            if known and (known.message_id, known.principal.user) == (
                message.message_id,
                message.principal.user,
            ):
                return pending
        return None

    def accept(self, message: Message, task: int) -> Pending:
        if known := self.check(message):
            return known
        self.arrivals += 1
        self.messages.append(Pending(message, self.arrivals, task=task))
        return self.messages[-1]

    def resume(self, message: Message) -> Pending:
        """Take up again a turn that an earlier run left unfinished."""
        if known := self.find(message):
            return known
        self.messages.insert(0, Pending(message, 0))
        return self.messages[0]

    def finish(self, pending: Pending, turn: Turn) -> None:
        pending.turn = self.last_turn = turn
        self.messages.remove(pending)
        _remember(self._finished, pending.message.message_id, pending)

    def fail(self, pending: Pending, error: ApplicationError) -> None:
        pending.turn, pending.error = None, error
        self.messages.remove(pending)

    def receive(self, decision: Decision | None, task: int, problem: str | None = None) -> bool:
        """False where a flood of signals has filled the queue. A decision on an open card still gets in."""
        if decision and self.has_received(decision):
            return True
        queued = sum(len(it.model_dump_json().encode()) for it in self.decisions)
        on_open_card = decision and self.is_for_open_card(decision)
        if queued > MAX_QUEUED_BYTES // (2 if on_open_card else 4):
            return False
        arrival = self._arrive_first(task)
        traceparent = decision.traceparent if decision else None
        if decision and traceparent:  # It is the same decision, whichever request repeats it.
            decision = decision.model_copy(update={"traceparent": None})
        self.decisions.append(
            Received(arrival=arrival, decision=decision, problem=problem, traceparent=traceparent)
        )
        return True

    def _arrive_first(self, task: int) -> int:
        """The arrival number that is ahead of all the messages of `task`."""
        overtaken = [it for it in self.messages if it.task == task]
        for pending in overtaken:
            pending.arrival += 1
        self.arrivals += 1
        return self.arrivals - len(overtaken)

    def has_received(self, decision: Decision) -> bool:
        return self.ruling(decision) is not None or self.is_waiting(decision)

    def is_waiting(self, decision: Decision) -> bool:
        return any(it.decision and _identity(it.decision) == _identity(decision) for it in self.decisions)

    def rule(self, received: Received, ruling: Ruling) -> None:
        self.decisions.remove(received)
        if received.decision:
            _remember(self._rulings, _identity(received.decision), ruling)

    def ruling(self, decision: Decision) -> Ruling | None:
        return self._rulings.get(_identity(decision))

    def decision_is_next(self) -> bool:
        """In a run that has seen no turn, a later message would withdraw the card that a decision is for."""
        first, message = next(iter(self.decisions), None), self.messages[0]
        return bool(first and self.owner is None and first.arrival < message.arrival and not first.resumed)

    def next_for_cards(self) -> Received | Pending | None:
        """The earliest decision, message from staff, or message typed in sight of an open card."""
        since = min(self.shown.values(), default=self.arrivals)
        typed = (
            it
            for it in self.messages[1:]
            if it.message.from_staff or (it.message.kind == "user" and it.arrival > since)
        )
        events: list[Received | Pending] = [*self.decisions[:1], *typed]
        return min(events, key=lambda event: event.arrival, default=None)


def _identity(decision: Decision) -> tuple[object, ...]:
    principal = decision.principal
    return principal.tenant, principal.user, decision.confirmation_id, decision.approve, decision.decision_id


def _remember(recent: dict[Any, Any], key: object, value: object) -> None:
    recent[key] = value
    if len(recent) > _REMEMBERED:
        del recent[next(iter(recent))]
