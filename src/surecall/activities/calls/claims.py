"""Transactions of a write whose acknowledgement must not be lost."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from surecall.activities.runtime import Runtime
from surecall.api.errors import DatabaseUnavailable
from surecall.store import write_transactions
from surecall.store.write_transactions import Attempt

T = TypeVar("T")


async def claim(
    runtime: Runtime,
    holder: str,
    key: str,
    transaction: Callable[..., Attempt | None],
    *arguments: Any,
    is_retry: bool = False,
) -> Attempt | None:
    try:
        return await runtime.database.write(transaction, holder, *arguments)
    except DatabaseUnavailable:
        # The claim may stand, and only this process knows that no call has been made under it.
        return await insist(runtime, write_transactions.resume_claim, holder, key, is_retry)


async def insist(runtime: Runtime, transaction: Callable[..., T], *arguments: Any) -> T:
    """Wait out the database. For what only this process knows, a retry by Temporal cannot stand in."""
    while True:
        with suppress(DatabaseUnavailable):
            return await runtime.database.write(transaction, *arguments)
        await asyncio.sleep(0.5)
