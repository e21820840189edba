"""The clients that `Agent(client=...)` chooses, kept for a while so that their connections are used again."""

import asyncio
import weakref
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from typing import NamedTuple

from cachetools import LRUCache, TTLCache
from google import genai
from google.genai.client import AsyncClient

from surecall.gemini.exchange import Account
from surecall.gemini.failures import failure
from surecall.redaction import known_secrets

KEPT = 256
KEPT_SECONDS = 300


class SoleClient(genai.Client):
    """Takes every request, whatever an agent's `client` would choose. So a test never reaches Google."""


class Link(NamedTuple):
    client: genai.Client
    is_ours: bool
    """Whether it sends through Surecall's own pool of connections."""


class Accounts:
    def __init__(self, client_for_key: Callable[[str], Awaitable[genai.Client]]) -> None:
        self._client_for_key = client_for_key
        self._chosen: TTLCache[Hashable, str | genai.Client | None] = TTLCache(KEPT, KEPT_SECONDS)
        self._by_key: LRUCache[str, genai.Client] = LRUCache(KEPT)
        self._watched: weakref.WeakSet[genai.Client] = weakref.WeakSet()
        self._closing: set[asyncio.Task[None]] = set()

    async def link(self, account: Account) -> Link | None:
        """None for the worker's own credentials."""
        try:
            chosen = self._chosen[account.key]
        except KeyError:
            chosen = self._chosen[account.key] = await self._choose(account)
        if not isinstance(chosen, str):
            return None if chosen is None else Link(chosen, is_ours=False)
        known_secrets.note(chosen)
        if (client := self._by_key.get(chosen)) is None:
            client = self._by_key[chosen] = await self._client_for_key(chosen)
        return Link(client, is_ours=True)

    def forget(self, account: Account) -> None:
        self._chosen.pop(account.key, None)

    async def aclose(self) -> None:
        self._chosen.clear()
        self._by_key.clear()
        await asyncio.sleep(0)  # For the closings that this has just set off.
        await asyncio.gather(*self._closing)

    async def _choose(self, account: Account) -> str | genai.Client | None:
        try:
            chosen = await account.choose()
        except Exception:  # Its text could hold a key that nobody here would recognise.
            raise failure("no_client", "it raised an error, or took too long") from None
        if isinstance(chosen, genai.Client):
            if chosen not in self._watched:
                self._watched.add(chosen)
                weakref.finalize(chosen, self._dropped, asyncio.get_running_loop(), chosen.aio).atexit = False
            return chosen
        if chosen is None or (
            isinstance(chosen, str) and chosen and chosen.isascii() and chosen.isprintable()
        ):
            return chosen
        raise failure("no_client", f"it returned a {type(chosen).__name__} that is no key and no client")

    def _dropped(self, loop: asyncio.AbstractEventLoop, aio: AsyncClient) -> None:
        """The application may share a client, so its connections are closed only once nobody has it."""

        def close() -> None:
            self._closing.add(task := loop.create_task(aio.aclose()))
            task.add_done_callback(self._closing.discard)

        with suppress(RuntimeError):  # The loop has ended.
            loop.call_soon_threadsafe(close)
