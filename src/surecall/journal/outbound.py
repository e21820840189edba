"""Which of the public events go to the application's `on_event`, and what the user is to be told of them."""

from surecall.api import events as ev
from surecall.rules import endings, typed_answers
from surecall.rules.sentences import Sentences


def is_outbound(event: ev.Event) -> bool:
    """All but a turn's progress and the user's own words. So a new kind of event is sent by default."""
    match event:
        case ev.TextEvent() | ev.DiscardEvent() | ev.CallEvent():
            return False
        case ev.MessageEvent(kind="user") | ev.ResultEvent(write=None):
            return False
    return True


def text_of(event: ev.Event, sentences: Sentences) -> str | None:
    """Only for what happens between turns. A turn's own reply tells of the rest."""
    match event:
        case ev.ResolvedEvent():
            return endings.note(event.write, sentences)
        case ev.ApprovalEvent(message_id=None) if event.approval.waits_for_requester:
            return typed_answers.request_written_out(event.approval, sentences)
    return None
