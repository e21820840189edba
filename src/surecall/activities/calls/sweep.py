"""Settling writes whose turn, or whole workflow, has ended with their outcome unknown."""

import asyncio
import logging

from surecall.activities.calls import recover
from surecall.activities.runtime import Runtime
from surecall.api.errors import DatabaseUnavailable
from surecall.rules.ledger import State
from surecall.store import files, ledger, limits, provider_words
from surecall.tools.invocation import LANE

logger = logging.getLogger("surecall")

_AT_ONCE = 20
_IN_ONE_SWEEP = 500


async def sweep(runtime: Runtime) -> dict[str, int]:
    runtime.in_background(_tidy(runtime))
    LANE.set("recover")
    keys = await runtime.database.read(ledger.due, list(runtime.agents), _IN_ONE_SWEEP)
    room = asyncio.Semaphore(_AT_ONCE)

    async def settle(key: str) -> bool:
        async with room:
            try:
                return await _settle(runtime, key)
            except DatabaseUnavailable:
                return False  # It is still due at the next sweep.
            except Exception:
                # One unreadable row must not hold up this sweep, and with it every later one.
                logger.exception("The write %s could not be reconciled", key)
                await runtime.database.write(ledger.postpone, key)
                return False

    settled = await asyncio.gather(*map(settle, keys))
    return {"looked_at": len(keys), "settled": sum(settled)}


async def _tidy(runtime: Runtime) -> None:
    """Delete what has outlived its use. If the database is down, the next sweep does it."""
    for forget in (files.expire, limits.forget_empty, provider_words.forget_old):
        while await runtime.database.write(forget):
            pass


async def _settle(runtime: Runtime, key: str) -> bool:
    entry = await runtime.database.write(ledger.look, key)
    if entry is None or entry.request is None or entry.state is not State.UNKNOWN:
        return False
    tool = runtime.tool_of(entry.request.proposal)
    if (entry := await recover.retry(runtime, tool, entry)).state is State.UNKNOWN:
        entry = await recover.reconcile(runtime, tool, entry)
    if entry.state is State.UNKNOWN:
        await runtime.database.write(ledger.postpone, key)
    return entry.state in (State.SUCCEEDED, State.FAILED)
