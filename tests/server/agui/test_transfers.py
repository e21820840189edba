from surecall.api.events import TransferEvent
from surecall.server.agui.translation import Translation


def test_a_transfer_is_a_custom_event():
    translation = Translation("thread", "run", [], "/files")
    translation.caught_up(None)
    (event,) = translation.take(
        TransferEvent(id=1, message_id="m1", call_id="c1", previous="front", agent="bank")
    )
    assert (event.name, event.value) == ("surecall.transfer", {"previous": "front", "agent": "bank"})
