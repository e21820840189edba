"""Which of the public events go to the application's `on_event`."""

from surecall.api import events as ev


def is_outbound(event: ev.Event) -> bool:
    """All but a turn's progress and the user's own words. So a new kind of event is sent by default."""
    match event:
        case ev.TextEvent() | ev.DiscardEvent() | ev.CallEvent():
            return False
        case ev.MessageEvent(kind="user") | ev.ResultEvent(write=None):
            return False
    return True
