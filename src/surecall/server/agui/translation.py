"""One run's AG-UI events, as a state machine without I/O.

A run is silent while it reads what has happened already, and while the user's new message waits for its
turn. It then corrects the client's copy, if that is wrong, and passes each event on as it comes.
"""

from typing import Literal
from uuid import uuid4

import ag_ui.core as ag

from surecall.api.approvals import ApprovalRequest
from surecall.api.events import Event
from surecall.api.messages import Confirmation
from surecall.base_models import JsonObject
from surecall.rules.sentences import ENGLISH, Sentences
from surecall.server.agui.history import Copy, Told
from surecall.server.agui.inputs import RESPONSE_SCHEMA
from surecall.server.agui.messages import Change, Thread, approval_event, sendable


class Snapshot(ag.BaseEvent):
    """Unlike the SDK's class, it gives the client's messages back exactly as they came."""

    type: Literal[ag.EventType.MESSAGES_SNAPSHOT] = ag.EventType.MESSAGES_SNAPSHOT
    messages: list[JsonObject]


class Translation:
    def __init__(
        self,
        thread_id: str,
        run_id: str,
        messages: list[JsonObject],
        files_path: str,
        sentences: Sentences = ENGLISH,
    ) -> None:
        self.thread = Thread(files_path, sentences)
        self.has_started = False
        self._thread_id, self._run_id, self._copy = thread_id, run_id, Copy(messages, files_path)
        self._waiting: str | None = None
        self._is_live = False
        self._open: str | None = None
        """The text message that this run has started and not ended."""
        self._delegates: list[str] = []
        """Those that this run has announced and not ended."""
        self._turn_before = self.thread.last_turn

    def caught_up(self, waiting: str | None) -> list[ag.BaseEvent]:
        """All that happened before the run has been taken. `waiting` is the ID of the user's new message."""
        self._waiting, self._turn_before = waiting, self.thread.last_turn
        return [] if waiting else self._go_live()

    def take(self, event: Event) -> list[ag.BaseEvent]:
        changes = self.thread.take(event)
        if self._is_live:
            shown = [
                event for change in changes for event in (*self._announced(change), *self._shown(change))
            ]
            return shown if self._open == self.thread.draft else [*shown, *self._end_text()]
        if self._waiting not in self.thread.said:
            return []
        self._waiting = None
        return self._go_live()

    def start(self) -> list[ag.BaseEvent]:
        """Until this, an error can still be an HTTP status."""
        if self.has_started:
            return []
        self.has_started = True
        ids = {"thread_id": self._thread_id, "run_id": self._run_id}
        return [ag.RunStartedEvent(**ids, protocol_version=ag.PROTOCOL_VERSION)]

    def warn(self, code: str, detail: str, **about: str) -> list[ag.BaseEvent]:
        warning = ag.CustomEvent(name="surecall.warning", value={"code": code, "detail": detail, **about})
        return [*self.start(), warning]

    def refuse(self, code: str, detail: str) -> list[ag.BaseEvent]:
        """Answer the client's last message, which it would otherwise send again with every run."""
        before = self.wind_up() if self.has_started else self.start()
        id, metadata = f"surecall-refused-{uuid4().hex}", {"surecall": {"kind": "refused", "code": code}}
        return [
            *before,
            ag.TextMessageStartEvent(message_id=id, role="assistant", metadata=metadata),
            ag.TextMessageContentEvent(message_id=id, delta=sendable(f"Not sent. {detail}")),
            ag.TextMessageEndEvent(message_id=id),
        ]

    def wind_up(self) -> list[ag.BaseEvent]:
        """Before the last event, whether that is `RUN_FINISHED` or `RUN_ERROR`."""
        waiting = ag.SubagentFinishedSuspendedOutcome()
        suspended = [
            ag.SubagentFinishedEvent(subagent_run_id=it, outcome=waiting) for it in self._delegates[::-1]
        ]
        self._delegates = []
        return [*suspended, *(self._end_text() if self._is_live else self._go_live())]

    def finish(self) -> list[ag.BaseEvent]:
        thread, outcome = self.thread, ag.RunFinishedSuccessOutcome()
        ending = ag.RunFinishedEvent(thread_id=self._thread_id, run_id=self._run_id, outcome=outcome)
        interrupts = [_interrupt(*card) for card in thread.cards.values()]
        interrupts += [_request_interrupt(it) for it in thread.requests.values() if it.waits_for_requester]
        if interrupts:
            ending.outcome = ag.RunFinishedInterruptOutcome(interrupts=interrupts)
        elif (turn := thread.last_turn) and not thread.unfinished:
            if turn.reason == "cancelled" and turn is not self._turn_before:
                ending.outcome = ag.RunFinishedCancelledOutcome()
            else:
                ending.result = turn.for_user().model_dump(mode="json")
        return [*self.wind_up(), ending]

    def _go_live(self) -> list[ag.BaseEvent]:
        self._is_live = True
        snapshots = self._copy.corrections(self.thread.told, self._waiting)
        return [
            *self.start(),
            *(Snapshot(messages=it) for it in snapshots),
            *map(approval_event, self.thread.requests.values()),
        ]

    def _announced(self, change: Change) -> list[ag.BaseEvent]:
        """The delegate that `change` is about, and those above it, unless this run has announced them."""
        starts: list[ag.SubagentStartedEvent] = []
        delegate = getattr(change, "subagent_run_id", None)
        while delegate and delegate not in self._delegates:
            starts.insert(0, self.thread.delegates[delegate])
            delegate = starts[0].parent_subagent_run_id
        self._delegates += [it.subagent_run_id for it in starts]
        return [*starts]

    def _shown(self, change: Change) -> list[ag.BaseEvent]:
        match change:
            case ag.SubagentFinishedEvent() | ag.SubagentErrorEvent():
                self._delegates.remove(change.subagent_run_id)
            case Told():
                return [*self._end_text(), Snapshot(messages=self._copy.merged(change))]
            case ag.TextMessageContentEvent(message_id=id) if id != self._open:
                # For a message that a snapshot has brought, the client appends to its text.
                ended, self._open = self._end_text(), id
                return [*ended, ag.TextMessageStartEvent(message_id=id, role="assistant"), change]
            case ag.TextMessageStartEvent(message_id=id):
                ended, self._open = self._end_text(), id
                return [*ended, change]
            case ag.ToolCallStartEvent():
                return [*self._end_text(), change]
        return [change]

    def _end_text(self) -> list[ag.BaseEvent]:
        id, self._open = self._open, None
        return [ag.TextMessageEndEvent(message_id=id)] if id else []


def _request_interrupt(request: ApprovalRequest) -> ag.Interrupt:
    """To a client it is a card like any other. Its call was answered long ago."""
    return _interrupt(Confirmation.model_validate(dict(request)), None)


def _interrupt(card: Confirmation, tool_call_id: str | None) -> ag.Interrupt:
    shown = card.model_dump(mode="json")
    origins = {"origins": card.origins} if card.origins else {}
    return ag.Interrupt(
        id=card.id,
        reason="tool_call" if tool_call_id else "confirmation",
        message="\n".join([card.summary, *card.warnings]),  # A client may show nothing else.
        tool_call_id=tool_call_id,
        response_schema=RESPONSE_SCHEMA,
        expires_at=shown["expires_at"],
        metadata={
            "surecall": {"tool": card.tool, "plan": shown["plan"], "warnings": card.warnings} | origins
        },
    )
