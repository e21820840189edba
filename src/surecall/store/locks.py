"""Leased locks, shared by all workers. A lease that is not renewed frees its lock."""

from datetime import timedelta

from surecall.store.database import Tx
from surecall.store.tables import locks

LEASE = timedelta(seconds=8)


def acquire(tx: Tx, name: str, slots: int, holder: str) -> bool:
    now = tx.now()
    tx.execute(locks.delete().where(locks.c.name == name, locks.c.lease_until < now))
    taken = {row.slot for row in tx.execute(locks.select().where(locks.c.name == name))}
    return any(
        tx.insert_if_new(locks, {"name": name, "slot": slot, "holder": holder, "lease_until": now + LEASE})
        for slot in range(slots)
        if slot not in taken
    )


def renew(tx: Tx, name: str, holder: str) -> None:
    held = locks.update().where(locks.c.name == name, locks.c.holder == holder)
    tx.execute(held, {"lease_until": tx.now() + LEASE})


def release(tx: Tx, name: str, holder: str) -> bool:
    """False where somebody else has had the lock meanwhile."""
    return bool(tx.execute(locks.delete().where(locks.c.name == name, locks.c.holder == holder)).rowcount)
