"""Reading a stream of events, and the text that a reader would have on show."""

from itertools import groupby


async def drained(stream):
    return [event async for event in stream]


def texts_on_show(events):
    """The text of each response that a reader has on the screen."""
    steps = {}
    for event in events:
        if event.type == "text":
            steps[event.step] = steps.get(event.step, "") + event.text
        elif event.type == "discard":
            del steps[event.step]
    return list(steps.values())


def on_show(events):
    return "".join(texts_on_show(events))


async def up_to(stream, text):
    """Read until the screen ends with `text`, and leave the stream open."""
    events = []
    while not on_show(events).endswith(text):
        events.append(await anext(stream))
    return events


async def through_turns(stream, count):
    events = []
    while sum(event.type == "turn" for event in events) < count:
        events.append(await anext(stream))
    return events


def outline(events):
    """The types in order. How many pieces a text comes in depends on timing."""
    groups = groupby(events, lambda event: event.type if event.type == "text" else id(event))
    return [next(group).type for _, group in groups]
