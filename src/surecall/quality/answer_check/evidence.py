"""What may support an answer, newest first, read only as far as a question needs."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

from pydantic_core import to_json

from surecall.api.messages import Write
from surecall.base_models import Json, JsonObject
from surecall.rules import visible_files

MAX_CONTENTS = 1_000
# People often send a file first, and their question next.
_READING_TURNS = 2
_EMPHASIS = re.compile(r"\*(?<![\w*]\*)\*(?![*\s]|\d{4}(?![\d*]*\*)\b)|\*(?<=[^\s*]\*)\*(?![*\d])")


def plain(text: str) -> str:
    """Without Markdown emphasis or full-width forms. The stars of a masked number stay."""
    text = unicodedata.normalize("NFKC", text).replace("’", "'").replace("`", "").replace("\\", "")
    return _EMPHASIS.sub("", text)


def newest_first(contents: Sequence[JsonObject]) -> Iterator[JsonObject]:
    return islice(reversed(contents), MAX_CONTENTS)


def read_from_files(contents: Sequence[JsonObject]) -> tuple[list[str], bool]:
    """What the model said just after a file came, and whether this turn is still so close to one.

    The check cannot read a file, so it takes those words for what the file says. Later ones it does not.
    """
    quoted: list[str] = []
    turns_left = 0
    for content in contents[-MAX_CONTENTS:]:
        if content["role"] == "user":
            turns_left -= "text" in content["parts"][0]
            turns_left = _READING_TURNS if visible_files.brings_files(content) else turns_left
        elif turns_left > 0:
            quoted += [plain(it["text"]) for it in content["parts"] if "text" in it and not it.get("thought")]
    return quoted, turns_left > 0


def searchable(value: Json) -> str:
    text = value if isinstance(value, str) else to_json(value).decode()
    return unicodedata.normalize("NFKC", text).lower()


class Source:
    """One result, or one text that the model did not write."""

    def __init__(self, value: Json) -> None:
        self.value = value

    @cached_property
    def text(self) -> str:
        return searchable(self.value)


class Evidence:
    def __init__(self, contents: Sequence[JsonObject], writes: Sequence[Write], instructions: str) -> None:
        self._contents = contents
        self._read: list[Source] = []
        self._unread = self._sources(writes, instructions)

    def __iter__(self) -> Iterator[Source]:
        """One pass at a time. Later passes reuse what earlier ones read."""
        yield from self._read
        for source in self._unread:
            self._read.append(source)
            yield source

    def _sources(self, writes: Sequence[Write], instructions: str) -> Iterator[Source]:
        for age, content in enumerate(newest_first(self._contents)):
            if content["role"] == "user":
                for part in reversed(content["parts"]):
                    result = part.get("functionResponse")
                    yield Source(result["response"] if result else part.get("text", ""))
            if age == 0:
                yield from self._standing(writes, instructions)
        if not self._contents:
            yield from self._standing(writes, instructions)

    @staticmethod
    def _standing(writes: Sequence[Write], instructions: str) -> Iterator[Source]:
        yield Source([[write.summary, write.receipt] for write in writes])
        yield Source(instructions)

    def recent_texts(self, count: int) -> list[str]:
        """What either side said last, oldest first. It shows which amounts are in play, and proves none."""
        texts = (
            part["text"]
            for content in islice(reversed(self._contents), 8 * count)
            for part in content["parts"]
            if part.get("text") and not part.get("thought")
        )
        return list(islice(texts, count))[::-1]
