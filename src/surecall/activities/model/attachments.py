"""Putting files' bytes into a request, for only as long as it is under way."""

import asyncio
import math
from base64 import b64decode, b64encode
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import replace

from surecall.activities.model.hooks import account_of
from surecall.activities.runtime import Runtime
from surecall.gemini import Reply, Request
from surecall.quality.feedback import Sample
from surecall.rules import frames, visible_files
from surecall.rules.visible_files import Shown
from surecall.store import files
from surecall.store.database import Database

BYTES_IN_FLIGHT = 64_000_000
_SHARE_BYTES = 125_000
# A thread's heap and a connection's buffer stay as large as their largest file, so only one of each grows.
_READER = ThreadPoolExecutor(1, "surecall-files")


@asynccontextmanager
async def inlined(runtime: Runtime, conversation: str, request: Request) -> AsyncIterator[Request]:
    """Nothing is cached, and requests queue for room, so a worker's memory does not grow with its load."""
    if not visible_files.has_files(request.contents):
        yield request
        return
    shown, encoded, held = visible_files.shown(request.contents), {}, 0
    room, turn = (
        runtime.queues.setdefault((name, size), asyncio.Semaphore(size))
        for name, size in (("file bytes", BYTES_IN_FLIGHT // _SHARE_BYTES), ("file turn", 1))
    )
    try:
        if shown:
            # One at a time: several could each hold a part of their room, and reading makes copies.
            async with turn:
                while held < math.ceil(sum(file.size for file in shown) / _SHARE_BYTES):
                    await room.acquire()
                    held += 1
                encoded = await asyncio.get_running_loop().run_in_executor(
                    _READER, _read, runtime.database, conversation, shown
                )
        yield replace(
            request, contents=visible_files.for_gemini(request.contents, shown, encoded), encoded=None
        )
    finally:
        for _ in range(held):
            room.release()


async def generate_for(runtime: Runtime, sample: Sample, request: Request) -> Reply:
    agent = runtime.agents[sample.agent]
    assert sample.principal, "an erased conversation is not judged"
    account = account_of(runtime, agent, sample.principal)
    request = replace(request, options=agent.options.for_own_requests, account=account)
    async with inlined(runtime, sample.conversation, request) as whole:
        return await runtime.gemini.generate(whole)


def _read(database: Database, conversation: str, shown: Sequence[Shown]) -> dict[str, str]:
    with database.connect() as tx:
        encoded = files.encoded(tx, conversation, {it.id for it in shown})
    for id in encoded.keys() & {it.id for it in shown if it.is_text}:
        # The model reads a text file as it reads a message, and would take a frame in it for Surecall's.
        encoded[id] = b64encode(frames.defused(b64decode(encoded[id]).decode()).encode()).decode()
    return encoded
