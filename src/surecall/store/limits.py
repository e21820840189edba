"""Each limit's running total, and the shares that make it up. A total is locked before its shares change.

The total is kept, and a share is taken off it when it leaves the window. So a write costs the same however
many came before it.
"""

from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from functools import cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from surecall.rules import limits as rules
from surecall.rules import standard_results
from surecall.rules.call_errors import Grounds, Refused
from surecall.rules.limits import Share, Terms
from surecall.store.database import Tx
from surecall.store.tables import limit_shares, limit_totals

Used = dict[str, Decimal]
"""By bucket."""

_BATCH = 500
_t, _s = limit_totals.c, limit_shares.c
_IN_BUCKET = _s.bucket == sa.bindparam("wanted")
_OUTDATED = limit_shares.delete().where(_IN_BUCKET, _s.at <= sa.bindparam("start")).returning(_s.amount)
_CHANGE = limit_totals.update().where(_t.bucket == sa.bindparam("wanted"))
_OF_WRITE = _s.key == sa.bindparam("of")


@cache
def _lock_total(is_sqlite: bool) -> Any:
    insert = sqlite.insert(limit_totals) if is_sqlite else postgresql.insert(limit_totals)
    locking = insert.on_conflict_do_update(index_elements=[_t.bucket], set_={"name": insert.excluded.name})
    return locking.returning(_t.used, _t.outdated_from)


def weigh(tx: Tx, tenant: str, terms: Terms, now: datetime) -> Used:
    """Lock the totals that the write would add to, and say where they stand."""
    used = {}
    for bucket, share in terms.amounts.items():
        new = {"bucket": bucket, "tenant": tenant, "name": share.name, "used": tx.seal("0"), "empty_at": now}
        row = tx.execute(_lock_total(tx.is_sqlite), new).one()
        used[bucket] = Decimal(tx.open(row.used))
        if share.within and row.outdated_from and row.outdated_from <= now - share.within:
            gone = tx.execute(_OUTDATED, {"wanted": bucket, "start": now - share.within}).scalars().all()
            used[bucket] = rules.less(used[bucket], (Decimal(tx.open(it)) for it in gone))
            oldest = sa.select(sa.func.min(_s.at)).where(_s.bucket == bucket).scalar_subquery()
            changes = {"wanted": bucket, "used": tx.seal(str(used[bucket]))}
            tx.execute(_CHANGE.values(outdated_from=oldest), changes)
    return used


def passed(tx: Tx, terms: Terms, used: Used) -> list[Share]:
    """The limits that somebody must allow the write to pass. Refuses where nobody can."""
    over = [share for share in terms.shares if not share.fits(used[share.bucket])]
    if refusing := [share for share in over if not share.otherwise]:
        share = min(refusing, key=lambda it: (it.of is not None, it.left(used[it.bucket])))
        times = [rules.fits_at(it, used[it.bucket], _taken(tx, it.bucket)) for it in refusing]
        fits_at = max(filter(None, times)) if all(times) else None
        left = None if share.of is None else (share.of, share.left(used[share.bucket]))
        raise Refused(standard_results.over_limit(left, fits_at), grounds=Grounds(limit=share.limit))
    return over


def _taken(tx: Tx, bucket: str) -> Iterator[tuple[datetime, Decimal]]:
    oldest_first = limit_shares.select().where(_s.bucket == bucket).order_by(_s.at, _s.key).limit(_BATCH)
    rows = tx.execute(oldest_first).all()
    while rows:
        yield from ((row.at, Decimal(tx.open(row.amount))) for row in rows)
        rows = tx.execute(oldest_first.where(sa.tuple_(_s.at, _s.key) > (rows[-1].at, rows[-1].key))).all()


_AT = sa.bindparam("at", type_=_t.outdated_from.type)
_TAKE = _CHANGE.values(outdated_from=sa.case((_t.outdated_from < _AT, _t.outdated_from), else_=_AT))


def take(tx: Tx, key: str, terms: Terms, used: Used, at: datetime) -> None:
    """`used` is what `weigh` gave in this transaction."""
    shares = terms.amounts.items()
    if not shares:
        return
    rows = [
        {"key": key, "bucket": bucket, "at": at, "amount": tx.seal(str(it.amount))} for bucket, it in shares
    ]
    tx.insert(limit_shares, rows)
    changes = [
        {
            "wanted": bucket,
            "at": at,
            "used": tx.seal(str(rules.total([used[bucket], share.amount]))),
            "last_key": key,
            "window_seconds": share.within and share.within.total_seconds(),
            "empty_at": share.within and at + share.within,
        }
        for bucket, share in shares
    ]
    tx.execute(_TAKE, changes)


def give_back(tx: Tx, key: str) -> None:
    """Those of the write's shares that are still in their windows."""
    own = _t.bucket.in_(sa.select(_s.bucket).where(_OF_WRITE))
    locked = sa.select(_t.bucket, _t.used).where(own).order_by(_t.bucket).with_for_update()
    used = {row.bucket: Decimal(tx.open(row.used)) for row in tx.execute(locked, {"of": key})}
    if not used:
        return
    for row in tx.execute(limit_shares.delete().where(_OF_WRITE).returning(limit_shares), {"of": key}).all():
        left = rules.less(used[row.bucket], [Decimal(tx.open(row.amount))])
        tx.execute(_CHANGE, {"wanted": row.bucket, "used": tx.seal(str(left))})


def forget_empty(tx: Tx) -> bool:
    """Delete some totals whose every share has left its window. False where there were none."""
    empty = sa.select(_t.bucket).where(_t.empty_at < tx.now()).limit(_BATCH).with_for_update(skip_locked=True)
    buckets = tx.execute(empty).scalars().all()
    return bool(buckets and tx.execute(limit_totals.delete().where(_t.bucket.in_(buckets))).rowcount)
