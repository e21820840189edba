"""Passing the model's text to readers while it is generated. It goes through SQL, never through Temporal."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from surecall.api.errors import DatabaseUnavailable
from surecall.redaction.unfinished_text import showable
from surecall.store import provisional_text
from surecall.store.database import Database
from surecall.store.provisional_text import TextAttempt

logger = logging.getLogger("surecall")

_PAUSE_SECONDS = 0.04
# All of the text is scrubbed for each piece, so a long one is passed on in longer pieces.
_CHARACTERS_PER_SECOND_OF_PAUSE = 400_000


@asynccontextmanager
async def streaming(database: Database, attempt: TextAttempt) -> AsyncIterator[Callable[[str], None]]:
    """Yields what takes each piece of text. The end of the text is shown when its step is stored."""
    pieces: list[str] = []
    has_news, is_over = asyncio.Event(), asyncio.Event()

    def take(piece: str) -> None:
        pieces.append(piece)
        has_news.set()

    async def pass_on() -> None:
        text = ""  # At once, to acknowledge the message and withdraw an earlier attempt's text.
        while await database.write(provisional_text.show, attempt, text):
            attempt.shown = text
            if text:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_PAUSE_SECONDS + len(text) / _CHARACTERS_PER_SECOND_OF_PAUSE):
                        await is_over.wait()
            while attempt.shown.startswith(text):
                await has_news.wait()
                if is_over.is_set():
                    return
                has_news.clear()
                text = showable("".join(pieces))

    passing = asyncio.create_task(pass_on())
    try:
        yield take
    finally:
        is_over.set()
        has_news.set()
        try:
            await passing
        except DatabaseUnavailable:
            logger.warning("Text was not streamed while the database was away. It will arrive whole.")
