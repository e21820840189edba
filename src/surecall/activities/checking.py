"""Running the answer check: on the event loop while it is quick, on a thread once it is not."""

import asyncio
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from surecall.core.answer_check import check_answer
from surecall.core.messages import Flag, Write
from surecall.core.model import JsonObject
from surecall.core.scrub import scrub_text

logger = logging.getLogger("surecall")

INLINE_SECONDS = 0.002
_INLINE_CHARACTERS = 3_000


class _TooSlow(Exception):
    pass


class _Hurried(list[JsonObject]):
    """The check reads backwards and only as far as it must, so a long search shows here."""

    def __init__(self, contents: Sequence[JsonObject]) -> None:
        super().__init__(contents)
        self._deadline = time.perf_counter() + INLINE_SECONDS

    def __reversed__(self) -> Iterator[JsonObject]:
        for content in super().__reversed__():
            if time.perf_counter() > self._deadline:
                raise _TooSlow
            yield content


async def flags_of(
    answer: str, contents: Sequence[JsonObject], writes: Sequence[Write], instructions: str
) -> list[Flag] | None:
    """None where the check itself broke, which must cost nobody their answer."""

    def check(contents: Sequence[JsonObject]) -> list[Flag]:
        # Scrubbed first too: a flag may quote too little of a secret for it to be recognised.
        found = check_answer(scrub_text(answer), contents, writes, instructions)
        return [Flag(kind=flag.kind, text=scrub_text(flag.text)) for flag in found]

    try:
        if len(answer) <= _INLINE_CHARACTERS:
            with suppress(_TooSlow):
                return check(_Hurried(contents))
        return await asyncio.to_thread(check, contents)
    except Exception:
        logger.exception("The answer check failed, and the answer goes out unchecked")
        return None
