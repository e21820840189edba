"""What the conversation's own user sees of the journal: the public events."""

from surecall.api import events as ev
from surecall.api.messages import CardState, Message, Write
from surecall.journal.entries import (
    ApprovalChanged,
    CallAnswered,
    CardClosed,
    CardShown,
    DecisionRefused,
    JournalEntry,
    MessageReceived,
    ModelResponded,
    OlderEvents,
    ReadsPreloaded,
    Subject,
    TextShown,
    TextWithdrawn,
    Transferred,
    TurnEnded,
    WriteResolved,
    searchable,
)
from surecall.redaction.scrub import scrub_text
from surecall.rules.schedule import clipped_arguments
from surecall.workflows.payloads import MAX_CALLS_IN_RESPONSE


def count_of(entry: JournalEntry) -> int:
    """How many event IDs a new entry takes. That is stored with it, so no later release can renumber."""
    match entry:
        case ModelResponded() | ReadsPreloaded():
            return min(len(entry.calls), MAX_CALLS_IN_RESPONSE)
        case CallAnswered():
            return int(entry.position < MAX_CALLS_IN_RESPONSE)
    return len(events_of(entry))


def events_of(entry: JournalEntry) -> list[ev.Event]:
    about, id = entry.about, entry.about.message_id
    match entry:
        case MessageReceived():
            return opening_of(entry.message)
        case TextShown():
            return [ev.TextEvent(message_id=id, step=entry.step, text=entry.text)]
        case TextWithdrawn():
            return [ev.DiscardEvent(message_id=entry.message_id, step=entry.step)]
        case ModelResponded() | ReadsPreloaded():
            return [
                ev.CallEvent(
                    message_id=id,
                    call_id=searchable(call.id),
                    tool=_name(call.tool),
                    arguments=clipped_arguments(call.arguments),
                    agent=entry.agent if entry.parent_call_id else None,
                    parent_call_id=entry.parent_call_id and searchable(entry.parent_call_id),
                )
                for call in entry.calls
            ]
        case CallAnswered():
            return [result_of(about, str(entry.outcome), entry.write)]
        case Transferred():
            call_id = str(about.call_id)
            return [
                ev.TransferEvent(message_id=id, call_id=call_id, previous=entry.previous, agent=entry.agent)
            ]
        case CardShown():
            return [ev.ConfirmationEvent(message_id=id, call_id=str(about.call_id), confirmation=entry.card)]
        case CardClosed() | DecisionRefused() if about.call_id and entry.confirmation_id:
            closed = ev.ClosedEvent(
                message_id=id,
                call_id=about.call_id,
                confirmation_id=entry.confirmation_id,
                state=CardState(str(entry.outcome)),
                decision_id=entry.decision.decision_id if entry.decision else None,
            )
            return [closed]
        case WriteResolved(awaits_receipt=False):
            return [ev.ResolvedEvent(write=entry.write)]
        case ApprovalChanged():
            return [ev.ApprovalEvent(message_id=id, approval=entry.request.for_user(), change=entry.outcome)]
        case TurnEnded():
            turn = entry.turn.for_user()
            if turn.reason == "staff_reply":  # Its `message` event has the text.
                turn = turn.model_copy(update={"text": ""})
            return [ev.TurnEvent(message_id=id, turn=turn)]
        case OlderEvents():
            return entry.events
    return []


def opening_of(said: Message) -> list[ev.Event]:
    """Nothing for a message that is meant for the model or for staff."""
    if said.kind != "user" and said.kind != "reply":
        return []
    opening = ev.MessageEvent(
        message_id=said.message_id, kind=said.kind, text=said.text, author=said.author, files=list(said.files)
    )
    return [opening]


def result_of(about: Subject, outcome: str, write: Write | None) -> ev.ResultEvent:
    return ev.ResultEvent(
        message_id=about.message_id,
        call_id=str(about.call_id),
        tool=_name(about.tool or ""),
        outcome=outcome,
        write=write,
    )


def _name(tool: str) -> str:
    """The model can name a tool that does not exist."""
    return scrub_text(searchable(tool))[:64]
