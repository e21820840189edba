"""Any legal sequence of Surecall's events, cut into runs anywhere, as the official client takes it."""

import json
import secrets
from datetime import UTC, datetime

from hypothesis import given, settings
from hypothesis import strategies as st

from surecall.api import events as ev
from surecall.api.messages import Confirmation, Turn, Write
from surecall.server.agui import history
from surecall.server.agui.history import Copy, Told, last_seen
from surecall.server.agui.route import _frames
from surecall.server.agui.translation import Translation
from tests.helpers.sample_files import png
from tests.server.agui.pages import file_part, outline, user

WORDS = ["Yes. ", "é😀", "a\n\nb", "data: x", " "]
OWN = {"id": "own", "role": "system", "content": "The page's own."}


class Story:
    """A conversation's events, and what a page must show of it. `shown` is built without the translation."""

    def __init__(self, random):
        self.random, self.events, self.shown, self.cards, self.step = random, [], [], [], 0
        turns = random.randint(1, 3)
        for number in range(turns):
            self.id = f"m{number}"
            self.turn(may_wait=number == turns - 1)

    def add(self, kind, /, **fields):
        about = None if kind is ev.ResolvedEvent else self.id
        self.events.append(kind(id=len(self.events) + 1, message_id=about, **fields))

    def chance(self, probability):
        return self.random.random() < probability

    def turn(self, may_wait):
        kind = self.random.choice(["user", "user", "user", "reply", "notice"])
        if kind != "notice":
            self.add(ev.MessageEvent, kind=kind, text=f"From {self.id}", author="s1")
            self.shown.append([f"From {self.id}"])
        text = ""
        if kind != "reply":
            for _ in range(self.random.randint(0, 2)):
                if self.calls(may_wait):
                    return
            place = self.speech()
            text = self.random.choice([place[0], place[0] + "Added.", "Replaced.", ""])
            if not (place[0] and text.startswith(place[0])):
                place[0], place = "", self.place()
            place[0] = text
        self.add(ev.TurnEvent, turn=Turn(message_id=self.id, status="answered", text=text))
        self.maybe_news()

    def place(self):
        self.shown.append([""])
        return self.shown[-1]

    def speech(self):
        self.step, place = self.step + 1, [""]
        for _ in range(self.random.randint(0, 4)):
            if place[0] and self.chance(0.3):
                self.add(ev.DiscardEvent, step=self.step)
                place[0] = ""
            else:
                place = place if place[0] else self.place()
                self.add(ev.TextEvent, step=self.step, text=(word := self.random.choice(WORDS)))
                place[0] += word
            self.maybe_news()
        return place

    def maybe_news(self):
        if self.chance(0.1):
            name = f"w{len(self.events)}"
            self.add(ev.ResolvedEvent, write=Write(tool="pay", key=name, state="succeeded", summary=name))
            self.shown.append([f"Done: {name}."])

    def calls(self, may_wait):
        """True if the story ends at open cards. Each response uses the same call IDs."""
        place = self.speech()
        place = place if place[0] else self.place()
        calls = [{"call_id": f"c{it}", "tool": "pay"} for it in range(self.random.randint(1, 3))]
        for call in calls:
            self.add(ev.CallEvent, **call, arguments=self.random.choice(["{}", '{"a":"...']))
            place.append("pay()")
        cards = {it["call_id"]: f"cf_{self.step}{it['call_id']}" for it in calls if self.chance(0.4)}
        for call_id, id in self.random.sample(list(cards.items()), len(cards)):
            card = Confirmation(
                id=id, tool="pay", summary="Pay?", plan={}, expires_at=datetime.max.replace(tzinfo=UTC)
            )
            self.add(ev.ConfirmationEvent, call_id=call_id, confirmation=card)
        self.random.shuffle(calls)
        while calls:
            if cards and may_wait and self.chance(0.3):
                self.cards = list(cards.values())
                return True
            call = calls.pop()
            if id := cards.pop(call["call_id"], None):
                self.add(ev.ClosedEvent, call_id=call["call_id"], confirmation_id=id, state="approved")
            for outcome in ["OK", "UNDONE"][: self.random.randint(1, 2)]:
                self.add(ev.ResultEvent, **call, outcome=outcome)
                self.maybe_news()
            place.append(outcome)
        if place[0] and self.chance(0.3):
            self.add(ev.DiscardEvent, step=self.step)
            place[0] = ""
        return False

    def start_of_turn(self, number):
        ids = [it.message_id for it in self.events[:number] if it.message_id]
        return next(it.id for it in self.events if it.message_id == ids[-1]) - 1 if ids else 0


def run_over(story, messages, begins, ends, waiting=None):
    """The events of a run that begins after the event `begins`, and lasts until the event `ends`."""
    after = story.start_of_turn(last_seen(messages))
    translation = Translation("t", "r", messages, "/files")
    assert not [shown for event in story.events[after:begins] for shown in translation.take(event)]
    events = translation.caught_up(waiting)
    events += [shown for event in story.events[begins:ends] for shown in translation.take(event)]
    return events + translation.finish()


@settings(max_examples=100)
@given(st.randoms(use_true_random=True))
def test_the_client_accepts_every_run_and_ends_with_the_whole_story(driver, random):
    story, page, messages, add = Story(random), secrets.token_hex(6), [], [OWN]
    last = len(story.events)
    marks = sorted(random.randint(0, last) for _ in range(2 * random.randint(0, 2) + 1))
    for begins, ends in zip(marks[::2], [*marks[1::2], last], strict=True):
        said = [it for it in story.events[begins:ends] if it.type == "message" and it.kind == "user"]
        typed = said and story.chance(0.7) and random.choice(said)
        add += [user(typed.text, typed.message_id)] if typed else []
        events = run_over(story, messages + add, begins, ends, typed.message_id if typed else None)
        if ends < last and not typed and story.chance(0.5):  # The stream is cut.
            events = events[: random.randint(1, len(events))]
        command = {"page": page, "url": "", "threadId": "t", "add": add, "canned": _frames(events).decode()}
        done = driver.run(command)
        assert done["error"] is None
        messages, add = done["messages"], []

    assert outline(messages) == [OWN["content"], *(it for place in story.shown for it in place if it)]
    assert [it["id"] for it in done["interrupts"]] == story.cards
    calls = [call for it in messages for call in it.get("toolCalls", ())]
    ids = [it["id"] for it in messages + calls]
    assert len(set(ids)) == len(ids) and all(it["toolCallId"] in ids for it in done["interrupts"])
    assert all(isinstance(json.loads(it["function"]["arguments"]), dict) for it in calls)
    assert [it.type for it in run_over(story, messages, last, last)] == ["RUN_STARTED", "RUN_FINISHED"]


def test_a_file_that_is_not_stored_yet_is_never_taken_from_the_client(monkeypatch):
    monkeypatch.setattr(history, "MAX_INLINE_BYTES", 10)
    refused, waiting = user([file_part(b"not a picture")]), user([file_part(png())])
    copy = Copy([refused, waiting], "/files")
    assert copy.corrections(Told([]), waiting["id"]) == []
    ((first, second),) = copy.corrections(Told([waiting]), None)
    assert first["content"][0]["type"] == "text"
    assert second["content"][0]["source"]["value"].startswith("/files/file_")
