"""A conversation's events, folded as a page would fold them, must tell what its transcript tells."""

from collections import Counter
from contextlib import aclosing
from itertools import groupby

from tests.helpers.streams import texts_on_show


async def everything_of(surecall, chat):
    """The user's transcript, and the events up to it."""
    address = chat.address
    page = await surecall.client.records.transcript(
        address.agent, address.conversation_id, principal=chat.principal
    )
    async with aclosing(await chat.events()) as stream:
        return page, [await anext(stream) for _ in range(page.last_event_id)]


def assert_events_agree(page, events):
    assert [event.id for event in events] == list(range(1, len(events) + 1))
    of_turns = (event for event in events if event.type not in ("resolved", "approval"))
    told = [(id, list(own)) for id, own in groupby(of_turns, lambda event: event.message_id)]
    assert [id for id, _ in told] == [turn.message_id for turn in page.turns], "turns are mixed or missing"
    for turn, (_, own) in zip(page.turns, told, strict=True):
        assert_turn_agrees(turn, own)


def assert_turn_agrees(turn, events):
    def of(kind):
        return [event for event in events if event.type == kind]

    def entries(*kinds):
        return [entry for entry in turn.entries if entry.kind in kinds]

    assert of("turn") == events[-1:] and events[-1].turn.status == turn.status
    assert [it.text for it in of("message")] == [it.text for it in entries("user", "reply")]
    # An answer that was not streamed comes only with its turn.
    is_streamed = [event.type for event in events[-2:]] == ["text", "turn"]
    whole = [] if is_streamed or not events[-1].turn.text else [events[-1].turn.text]
    assert [*texts_on_show(events), *whole] == [it.text for it in entries("assistant")]
    assert [it.call_id for it in of("call")] == [it.call_id for it in turn.calls]

    cards = {it.id: it.state for it in entries("card")}
    assert sorted(it.confirmation.id for it in of("confirmation")) == sorted(cards)
    assert sorted((it.confirmation_id, it.state) for it in of("closed")) == sorted(cards.items())

    results = Counter((it.call_id, it.outcome) for it in of("result"))
    results.subtract((it.call_id, it.outcome) for it in turn.calls)
    # A write that was undone has had an earlier result, which said OK.
    assert {outcome for _, outcome in +results} <= {"OK"} and not -results, "a result is lost or repeated"
    assert sum(results.values()) <= sum(it.tool == "reserve" and it.outcome != "OK" for it in turn.calls)
