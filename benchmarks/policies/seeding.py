"""Large ledgers, made by copying the row of one write that a worker has really made."""

from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa

from benchmarks.contenders import CUSTOMER
from benchmarks.driver import WrongWork
from benchmarks.scripts import Turn
from benchmarks.stage import Stage
from surecall.store.database import Database
from surecall.store.tables import ledger

_BATCH = 1_000
_PRIME = 2**32 + 15
_DISTINCT = ("key", "intent", "arguments_digest", "resource_lock", "blocks", "conversation")


async def original(stage: Stage, agent: str, state: str) -> str:
    """The key of a confirmed refund that has reached this state."""
    chat = stage.surecall.conversation(agent, "original", principal=CUSTOMER)
    (card,) = (await chat.send(Turn("refund", f"original-{agent}", 0).message)).confirmations
    (write,) = (await chat.confirm(card.id)).writes
    if write.state != state:
        raise WrongWork(f"The refund is {write.state}, not {state}")
    return write.key


def copy(database: Database, key: str, count: int, over: timedelta) -> None:
    """With keys in no order, and times spread `over` the past. No copy has a workflow."""
    now = datetime.now(UTC)
    for start in range(0, count, _BATCH):
        numbers = sa.select(sa.cast(start, sa.BigInteger).label("n")).cte(recursive=True, nesting=True)
        following = numbers.c.n + 1
        numbers = numbers.union_all(sa.select(following).where(following < min(start + _BATCH, count)))
        name = sa.cast(numbers.c.n * 2_654_435_761 % _PRIME, sa.String)
        at = sa.literal(now - over * (1 - start / count), ledger.c.claimed_at.type)
        values: dict[str, Any] = {it.name: it for it in ledger.c if it.name != "wake_at"}
        values |= {it: name + values[it] for it in _DISTINCT} | {"claimed_at": at, "updated_at": at}
        values["key"] = "sc_" + name + key[-22:]
        copies = sa.select(*values.values()).select_from(ledger.join(numbers, ledger.c.key == key))
        with database.transaction() as tx:
            tx.execute(ledger.insert().from_select(list(values), copies))


def analyze(database: Database) -> None:
    """PostgreSQL would soon do this by itself. SQLite never does."""
    with database.connect() as tx:
        if not tx.is_sqlite:
            tx.connection.exec_driver_sql("VACUUM ANALYZE")
            tx.connection.exec_driver_sql("CHECKPOINT")
