"""Where each limit stands. It locks nothing and changes nothing."""

import base64
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any

import sqlalchemy as sa
from pydantic import StringConstraints, TypeAdapter

from surecall.api.controls import LimitUsage
from surecall.api.errors import InvalidMessage
from surecall.api.page import Page
from surecall.redaction.scrub import scrub_text
from surecall.rules import idempotency, limits
from surecall.store import keyset
from surecall.store.database import Tx
from surecall.store.sealed import WriteRequest
from surecall.store.tables import ledger, limit_shares, limit_totals

_t, _s = limit_totals.c, limit_shares.c
_OF_LATEST = ledger.c.key == _t.last_key
_Part = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$")]
_PLACE = TypeAdapter(tuple[_Part, _Part, _Part])


def listing(
    tx: Tx,
    tenant: str | None,
    name: str | None,
    subject: str | None,
    agents: Collection[str] | None,
    cursor: str | None,
    limit: int,
) -> Page[LimitUsage]:
    """By tenant and name. A total is the agent's whose write last added to it."""
    keyset.check_limit(limit)
    order = _t.tenant, _t.name, _t.bucket
    request = sa.select(ledger.c.request).where(_OF_LATEST).scalar_subquery().label("request")
    found = sa.select(limit_totals, request)
    if subject is None:
        found = found.where(*_within(tenant, agents), sa.true() if name is None else _t.name == name)
    else:
        # A bucket stands for its tenant and name. Stating them too would have their whole index walked.
        found = found.where(*_within(None, agents), _t.bucket.in_(_buckets_of(tx, tenant, name, subject)))
    if cursor is not None:
        # A column that is fixed must stay out of the comparison, or the index is walked from its start.
        fixed = 0 if tenant is None else 1 if name is None else 2
        found = found.where(sa.tuple_(*order[fixed:]) > _place_of(cursor)[fixed:])
    rows, now = tx.execute(found.order_by(*order).limit(limit + 1)).all(), tx.now()
    last = rows[limit - 1] if len(rows) > limit else None
    items = [_usage(tx, row, now) for row in rows[:limit]]
    # Finding an erased total by its subject would tell whose it was.
    shown = [it for it in items if subject is None or it.subject is not None]
    return Page(items=shown, next=last and _cursor_of(last))


def names(tx: Tx, tenant: str, agents: Collection[str] | None) -> list[str]:
    """It steps through the index from one name to the next, where DISTINCT would read every total."""
    found, name = [], ""
    following = sa.select(_t.name).where(*_within(tenant, agents), _t.name > sa.bindparam("after"))
    while name := tx.execute(following.order_by(_t.name).limit(1), {"after": name}).scalar():
        found.append(name)
    return found


def _buckets_of(tx: Tx, tenant: str | None, name: str | None, subject: str) -> list[str]:
    if tenant is None:
        raise InvalidMessage("A subject's totals are kept for each tenant. Give the tenant too.")
    wanted = names(tx, tenant, None) if name is None else [name]
    return [idempotency.limit_bucket(tenant, it, [subject]) for it in wanted]


def _within(tenant: str | None, agents: Collection[str] | None) -> Iterator[sa.ColumnElement[bool]]:
    yield _t.last_key.is_not(None)
    if tenant is not None:
        yield _t.tenant == tenant
    if agents is not None:
        yield sa.select(ledger.c.agent).where(_OF_LATEST).scalar_subquery().in_(agents)


def _usage(tx: Tx, row: Any, now: datetime) -> LimitUsage:
    usage = LimitUsage(
        tenant=row.tenant, name=row.name, window_seconds=row.window_seconds, used=_used(tx, row, now)
    )
    terms = row.request and tx.open_as(WriteRequest, row.request).terms
    if not (shares := [it for it in terms.shares if it.bucket == row.bucket] if terms else []):
        return usage
    declared = {
        "subject": scrub_text(shares[0].subject),
        "of": shares[0].of,
        "maximum": min(it.maximum for it in shares),
        "refuses_past": min((it.maximum for it in shares if not it.otherwise), default=None),
    }
    return usage.model_copy(update=declared)


def _used(tx: Tx, row: Any, now: datetime) -> Decimal:
    """Only a write takes outdated shares off the stored total, so a reader has to subtract them."""
    start = row.window_seconds and now - timedelta(seconds=row.window_seconds)
    if not (start and row.outdated_from and row.outdated_from <= start):
        return Decimal(tx.open(row.used))
    if row.empty_at <= now:
        return Decimal(0)
    # In one statement, so that a write in between cannot have a share subtracted twice.
    both = limit_totals.outerjoin(limit_shares, sa.and_(_s.bucket == _t.bucket, _s.at <= start))
    found = tx.execute(sa.select(_t.used, _s.amount).select_from(both).where(_t.bucket == row.bucket)).all()
    outdated = (Decimal(tx.open(it.amount)) for it in found if it.amount)
    return limits.less(Decimal(tx.open(found[0].used)), outdated) if found else Decimal(0)


def _cursor_of(row: Any) -> str:
    return base64.urlsafe_b64encode(_PLACE.dump_json((row.tenant, row.name, row.bucket))).decode()


def _place_of(cursor: str) -> tuple[str, str, str]:
    try:
        return _PLACE.validate_json(base64.urlsafe_b64decode(cursor))
    except ValueError:
        raise keyset.bad_cursor() from None
