"""The client's copy of a thread. It is never believed, only corrected and given back.

A snapshot is AG-UI's one way to change or remove a message, and the client deletes whatever a snapshot
leaves out. So each holds the client's other messages too.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from pydantic_core import to_json

from surecall.base_models import JsonObject
from surecall.rules import idempotency
from surecall.server.agui import parts

# Together these fit the 10 MiB that the official client takes in one event.
MAX_INLINE_BYTES = 6_000_000
MAX_TEXT_BYTES = 3_000_000
# Each is decoded, hashed and scrubbed while all other requests wait.
MAX_NEW_LINKS = 200
# A body may have only so many commas and brackets, so each counts as this much text.
_BYTES_OF_A_SEPARATOR = 30
# Cutting to the limit itself would take a snapshot in every later run.
_BYTES_AFTER_A_CUT = MAX_TEXT_BYTES * 3 // 4

_OUR_ID = re.compile(r"surecall-([0-9]{1,9})-")


def new_id(event_number: int, *about: object) -> str:
    """The same in every run. The number tells a later run how far the client has got."""
    return f"surecall-{event_number}-{idempotency.fingerprint(*about)[:8]}"


def last_seen(messages: Sequence[JsonObject]) -> int:
    """The number of an event in the latest turn that the client has something of, or 0."""
    ours = (_OUR_ID.match(it["id"]) for it in reversed(messages) if it["role"] != "user")
    return next((int(found[1]) for found in ours if found), 0)


@dataclass(frozen=True)
class Told:
    """The latest turns as Surecall has them."""

    messages: Sequence[JsonObject]
    withdrawn: frozenset[str] = frozenset()
    """The IDs of text that was streamed and does not count."""


class Copy:
    def __init__(self, messages: Sequence[JsonObject], files_path: str) -> None:
        self._sent, self._files_path = messages, files_path
        self._held = {it["id"]: it for it in self._slimmed(messages)}

    def merged(self, told: Told, waiting: str | None = None) -> list[JsonObject]:
        """`told` and then `waiting`, with the client's other messages after those that they followed."""
        ids = {it["id"] for it in told.messages} | ({waiting} if waiting else set())
        others: dict[str | None, list[JsonObject]] = {None: []}
        place = others[None]
        for id, message in self._held.items():
            if id in ids:
                place = others[id] = []
            elif id not in told.withdrawn:
                place.append(message)
        merged = others[None]
        for message in (*told.messages, *([self._held[waiting]] if waiting else ())):
            merged += [self._preferred(message), *others.get(message["id"], ())]
        return _newest_that_fit(merged)

    def corrections(self, told: Told, waiting: str | None) -> list[list[JsonObject]]:
        """The snapshots that turn the copy, as it was sent, into `merged`."""
        wanted = self.merged(told, waiting)
        if wanted == self._sent:
            return []
        if waiting and self._held[waiting] not in self._sent:
            return []  # A snapshot has no room for its files, and they are stored nowhere yet.
        # The client keeps its own order and appends what is new. To move a message, remove it first.
        held, wanted_ids = [it["id"] for it in self._sent], {it["id"] for it in wanted}
        kept = [id for id in held if id in wanted_ids]
        if kept == [it["id"] for it in wanted[: len(kept)]]:
            return [wanted]
        remaining = iter(kept)
        return [list(takewhile(lambda it: it["id"] in remaining, wanted)), wanted]

    def _preferred(self, message: JsonObject) -> JsonObject:
        """The client's own, where it may have added to it, or holds what the user really typed."""
        held = self._held.get(message["id"], {})
        is_right = held.get("role") == message["role"] == "user" or message.items() <= held.items()
        return held if is_right else message

    def _slimmed(self, messages: Sequence[JsonObject]) -> list[JsonObject]:
        """The newest files that fit keep their bytes."""
        room, links, slimmed = MAX_INLINE_BYTES, 0, list(messages)
        for index, message in reversed(list(enumerate(messages))):
            if isinstance(message.get("content"), list):
                content = []
                for part in message["content"]:
                    if (size := parts.inline_size(part)) <= room:
                        room -= size
                        content.append(part)
                    else:
                        links += 1
                        is_linked = links <= MAX_NEW_LINKS
                        content.append(parts.linked(part, self._files_path) if is_linked else parts.LEFT_OUT)
                slimmed[index] = message | {"content": content}
        return slimmed


def _newest_that_fit(messages: list[JsonObject]) -> list[JsonObject]:
    if _weight(messages) <= MAX_TEXT_BYTES:
        return messages
    start, weight = len(messages) - 1, 0
    for index in reversed(range(len(messages))):
        if (weight := weight + _weight(messages[index : index + 1])) > _BYTES_AFTER_A_CUT:
            break
        if messages[index]["role"] != "tool":  # A result stays with its call.
            start = index
    return [*(it for it in messages[:start] if it["role"] in ("system", "developer")), *messages[start:]]


def _weight(messages: Sequence[JsonObject]) -> int:
    lists = (content for it in messages if isinstance(content := it.get("content"), list))
    text = to_json(messages)
    size = len(text) - sum(parts.inline_size(part) for content in lists for part in content)
    return max(size, _BYTES_OF_A_SEPARATOR * sum(map(text.count, (b",", b"[", b"{"))))
