"""Leased locks, shared by all workers. A lease that is not renewed frees its lock."""

from datetime import timedelta

import sqlalchemy as sa

from surecall.store.database import Tx
from surecall.store.tables import locks

LEASE = timedelta(seconds=8)


_HELD = locks.c.name == sa.bindparam("lock"), locks.c.holder == sa.bindparam("by")
_RENEW = locks.update().where(*_HELD)
_RELEASE = locks.delete().where(*_HELD)


def acquire(tx: Tx, name: str, slots: int, holder: str) -> bool:
    now = tx.now()

    def take(slot: int) -> bool:
        row = {"name": name, "slot": slot, "holder": holder, "lease_until": now + LEASE}
        return tx.insert_if_new(locks, row)

    if take(0):
        return True
    tx.execute(locks.delete().where(locks.c.name == name, locks.c.lease_until < now))
    taken = {row.slot for row in tx.execute(locks.select().where(locks.c.name == name))}
    return any(take(slot) for slot in range(slots) if slot not in taken)


def renew(tx: Tx, name: str, holder: str) -> None:
    tx.execute(_RENEW, {"lock": name, "by": holder, "lease_until": tx.now() + LEASE})


def release(tx: Tx, name: str, holder: str) -> bool:
    """False where somebody else has had the lock meanwhile."""
    return bool(tx.execute(_RELEASE, {"lock": name, "by": holder}).rowcount)


def hold(tx: Tx, name: str, slot: int, holder: str) -> None:
    """Take or renew a slot that nobody else can want."""
    row = {"name": name, "slot": slot, "holder": holder, "lease_until": tx.now() + LEASE}
    if not tx.insert_if_new(locks, row):
        renew(tx, name, holder)


def is_held(tx: Tx, name: str) -> bool:
    live = sa.exists().where(locks.c.name == name, locks.c.lease_until >= tx.now())
    return bool(tx.execute(sa.select(live)).scalar())


def forget(tx: Tx, name: str) -> None:
    tx.execute(locks.delete().where(locks.c.name == name))
