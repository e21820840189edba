"""Surecall's events as AG-UI's messages, and as the events that build those in a client. No I/O."""

from collections import Counter
from dataclasses import dataclass

import ag_ui.core as ag
from pydantic_core import to_json

from surecall.api.approvals import ApprovalRequest
from surecall.api.events import (
    ApprovalEvent,
    CallEvent,
    ClosedEvent,
    ConfirmationEvent,
    DiscardEvent,
    Event,
    MessageEvent,
    ResolvedEvent,
    ResultEvent,
    TextEvent,
    TransferEvent,
    TurnEvent,
)
from surecall.api.messages import Confirmation, Turn, Write
from surecall.base_models import Json, JsonObject
from surecall.rules import endings
from surecall.rules.ledger import State
from surecall.rules.sentences import Sentences
from surecall.server.agui import parts
from surecall.server.agui.history import Told, new_id

Change = ag.BaseEvent | Told
"""An event, or all that there is to tell where only a snapshot can make the change."""


@dataclass
class _Call:
    id: str
    parent: str
    event: CallEvent
    is_answered: bool = False
    made_by: str | None = None
    """The run ID of the delegate that made it."""

    @property
    def delegate(self) -> str:
        """The run ID of the delegate that answers it, if one does."""
        return f"{self.id}-agent"


class Thread:
    """A conversation from the start of some turn on."""

    def __init__(self, files_path: str, sentences: Sentences) -> None:
        self.said: dict[str, MessageEvent] = {}
        """The user's messages, by ID."""
        self.cards: dict[str, tuple[Confirmation, str | None]] = {}
        """Those that are open, each with the ID of its tool call, in the order of the calls."""
        self.requests: dict[str, ApprovalRequest] = {}
        """Those whose writes await approval, by the write's key."""
        self.unfinished: str | None = None
        """The message whose turn has begun and not ended."""
        self.delegates: dict[str, ag.SubagentStartedEvent] = {}
        """Those that have made a call, by their run IDs. Each run announces those that it tells of."""
        self.last_turn: Turn | None = None
        self.draft: str | None = None
        """The message that the model is writing."""
        self._files_path, self._sentences = files_path, sentences
        self._groups: dict[str, dict[str, JsonObject]] = {}
        """Each message, followed by the results of its calls."""
        self._withdrawn = frozenset[str]()
        self._step = 0
        self._spoken: str | None = None
        """The message with that step's text, also once it has calls."""
        self._parent: str | None = None
        self._calls: list[_Call] = []
        self._resolved: set[str] = set()
        self._unnumbered = Counter[str | None]()

    @property
    def told(self) -> Told:
        return Told([it for group in self._groups.values() for it in group.values()], self._withdrawn)

    def take(self, event: Event) -> list[Change]:
        """What changed. The caller starts the model's text messages, and ends every one."""
        if not isinstance(event, CallEvent | ResolvedEvent):
            self._parent = None  # One response's calls come together.
        if isinstance(event, MessageEvent | TextEvent | CallEvent) and event.message_id != self.unfinished:
            self.unfinished, self._calls, self._parent = event.message_id, [], None
        match event:
            case MessageEvent():
                return self._message(event)
            case TextEvent():
                return self._text(event, event.step, event.text)
            case DiscardEvent():
                return self._discard() if event.step == self._step else []
            case CallEvent():
                return self._call(event)
            case ResultEvent():
                return self._result(event)
            case TransferEvent():
                value = {"previous": event.previous, "agent": event.agent}
                return [ag.CustomEvent(name="surecall.transfer", value=value)]
            case ConfirmationEvent():
                return self._card(event)
            case ClosedEvent():
                self.cards.pop(event.confirmation_id, None)
                return []
            case ApprovalEvent(approval=request):
                self.note(request)
                return [approval_event(request)]
            case ResolvedEvent():
                return self._news(event)
            case TurnEvent():
                return self._turn(event)

    def note(self, request: ApprovalRequest) -> None:
        self.requests[request.write.key] = request
        if request.write.state != State.AWAITING_APPROVAL:
            del self.requests[request.write.key]

    def _id(self, event: Event) -> str:
        if event.id:
            return new_id(event.id, event.message_id)
        self._unnumbered[event.message_id] += 1
        return new_id(0, event.message_id, self._unnumbered[event.message_id])

    def _put(self, id: str, **fields: object) -> None:
        """A message is replaced and never changed, since an earlier snapshot may hold it."""
        group = self._groups.setdefault(id, {})
        group[id] = group.get(id, {"id": id, "role": "assistant"}) | fields

    def _field(self, id: str, name: str, default: Json) -> Json:
        return self._groups.get(id, {}).get(id, {}).get(name, default)

    def _message(self, event: MessageEvent) -> list[Change]:
        if event.kind == "reply":
            return self._whole(event, event.text, {"kind": "reply", "author": event.author})
        id = str(event.message_id)
        self.said[id] = event
        self._groups.pop(id, None)  # It is taken up again if its first turn was lost before the first step.
        self._put(
            id, role="user", content=parts.content_of(sendable(event.text), event.files, self._files_path)
        )
        return [self.told]

    def _news(self, event: ResolvedEvent) -> list[Change]:
        if event.write.state != State.AWAITING_APPROVAL:
            self.requests.pop(event.write.key, None)
        # A conversation of a release without events can have it both retold and recorded.
        if (result := _outcome(None, event.write)) in self._resolved:
            return []
        self._resolved.add(result)
        text = endings.note(event.write, self._sentences)
        return self._whole(event, text, {"kind": "resolved", "result": result})

    def _whole(self, event: Event, text: str, about: JsonObject) -> list[Change]:
        id, text, metadata = self._id(event), sendable(text), {"surecall": about}
        self._put(id, content=text, metadata=metadata)
        return [
            ag.TextMessageStartEvent(message_id=id, role="assistant", metadata=metadata),
            ag.TextMessageContentEvent(message_id=id, delta=text),
        ]

    def _text(self, event: Event, step: int, text: str) -> list[Change]:
        if not text:
            return []
        if self.draft is None or step != self._step:
            self.draft = self._spoken = self._id(event)
            self._step = step
        self._put(self.draft, content=self._field(self.draft, "content", "") + sendable(text))
        return [ag.TextMessageContentEvent(message_id=self.draft, delta=sendable(text))]

    def _discard(self) -> list[Change]:
        if self._spoken is None:
            return []
        if self.draft:
            del self._groups[self.draft]
            self._withdrawn |= {self.draft}
        else:
            self._put(self._spoken, content="")  # Its calls stay.
        self.draft = self._spoken = None
        return [self.told]

    def _call(self, event: CallEvent) -> list[Change]:
        id, name = self._id(event), sendable(event.tool)
        made_by = self._delegate(event)
        if self._calls and self._calls[-1].made_by != made_by:
            self._parent = None
        parent = self._parent = self.draft or self._parent or id
        call, self.draft = _Call(f"{id}-call", parent, event, made_by=made_by), None
        self._calls.append(call)
        # Clients parse the arguments, and clipped ones are no longer JSON.
        is_clipped = event.arguments.endswith("...")
        arguments = to_json({"clipped": event.arguments}).decode() if is_clipped else event.arguments
        made = {"id": call.id, "type": "function", "function": {"name": name, "arguments": arguments}}
        self._put(parent, toolCalls=[*self._field(parent, "toolCalls", []), made], **_attributed(made_by))
        about: JsonObject = {"tool_call_id": call.id, "subagent_run_id": made_by}
        return [
            ag.ToolCallStartEvent(**about, tool_call_name=name, parent_message_id=parent),
            ag.ToolCallArgsEvent(**about, delta=arguments),
            ag.ToolCallEndEvent(**about),
        ]

    def _delegate(self, event: CallEvent) -> str | None:
        open_calls = (it for it in reversed(self._calls) if not it.is_answered)
        if (
            asker := next((it for it in open_calls if it.event.call_id == event.parent_call_id), None)
        ) is None:
            return None
        self.delegates[asker.delegate] = ag.SubagentStartedEvent(
            subagent_run_id=asker.delegate,
            name=str(event.agent),
            parent_subagent_run_id=asker.made_by,
            parent_tool_call_id=asker.id,
            parent_message_id=asker.parent,
        )
        return asker.delegate

    def _named(self, call_id: str, tool: str) -> list[_Call]:
        """Gemini chooses the IDs of calls, and nothing stops it from using one twice."""
        return [it for it in self._calls if (it.event.call_id, it.event.tool) == (call_id, tool)]

    def _running(self, call_id: str, tool: str) -> list[_Call]:
        """Those that have neither a result nor an open card."""
        waiting = {call for _, call in self.cards.values()}
        return [it for it in self._named(call_id, tool) if not it.is_answered and it.id not in waiting]

    def _card(self, event: ConfirmationEvent) -> list[Change]:
        card = event.confirmation
        self.cards[card.id] = (card, next((it.id for it in self._running(event.call_id, card.tool)), None))
        # Cards are prepared side by side, and come in any order.
        places: dict[str | None, int] = {call.id: place for place, call in enumerate(self._calls)}
        self.cards = dict(sorted(self.cards.items(), key=lambda it: places.get(it[1][1], 0)))
        return []

    def _result(self, event: ResultEvent) -> list[Change]:
        calls = self._running(event.call_id, event.tool)
        # An undone write has been answered already, and its result is replaced.
        call = next(iter(calls or self._named(event.call_id, event.tool)[::-1]), None)
        if call is None:
            return []
        call.is_answered, id, content = True, f"{call.id}-result", _outcome(event.outcome, event.write)
        message = {"id": id, "role": "tool", "toolCallId": call.id, "content": content}
        self._groups[call.parent][id] = message | _attributed(call.made_by)
        result = ag.ToolCallResultEvent(
            message_id=id, tool_call_id=call.id, content=content, role="tool", subagent_run_id=call.made_by
        )
        if call.delegate not in self.delegates:
            return [result]
        if event.outcome == "OK":
            return [ag.SubagentFinishedEvent(subagent_run_id=call.delegate), result]
        why = "It ended without an answer."
        return [ag.SubagentErrorEvent(subagent_run_id=call.delegate, message=why, code=event.outcome), result]

    def _turn(self, event: TurnEvent) -> list[Change]:
        text, shown = sendable(event.turn.text), self._field(self.draft, "content", "") if self.draft else ""
        if text.startswith(shown):
            changes = self._text(event, self._step, text[len(shown) :])
        else:
            changes = [*self._discard(), *self._text(event, self._step, text)]
        if citations := event.turn.model_dump(mode="json").get("citations"):
            value = {"messageId": self.draft, "citations": citations}
            changes.append(ag.CustomEvent(name="surecall.citations", value=value))
        self.last_turn, self.unfinished, self.draft, self._calls = event.turn, None, None, []
        self.cards.clear()
        return changes


def approval_event(request: ApprovalRequest) -> ag.BaseEvent:
    return ag.CustomEvent(name="surecall.approval", value=request.model_dump(mode="json"))


def _attributed(delegate: str | None) -> JsonObject:
    return {"subagentRunId": delegate} if delegate else {}


def sendable(text: str) -> str:
    """The client sends every message back, and a body with a NUL is refused."""
    return text.replace("\0", "\ufffd")


def _outcome(outcome: str | None, write: Write | None) -> str:
    fields = {"outcome": outcome, "write": write}
    return to_json({name: value for name, value in fields.items() if value}).decode()
