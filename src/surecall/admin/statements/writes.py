"""The ledger's writes, reduced to what a statement can be held against."""

import re
from collections.abc import Collection, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

import sqlalchemy as sa

from surecall.api.statement import Statement
from surecall.base_models import Json
from surecall.rules.ledger import State
from surecall.store.database import Tx
from surecall.store.keyset import unindexed
from surecall.store.sealed import WriteRequest, WriteResult
from surecall.store.tables import ledger
from surecall.tools.stored_json import untagged

BATCH = 500

_c = ledger.c
_whole = ledger.alias("whole").c
_READ = sa.select(
    *_c["key", "state", "tool", "claimed_at", "lease_until", "request", "result", "parent"],
    sa.select(_whole.request).where(_whole.key == _c.parent).scalar_subquery().label("parent_request"),
)
_NUMBER = re.compile(r"-?[0-9]{1,30}(\.[0-9]{1,30})?([eE][-+]?[0-9]{1,2})?")


class Write(NamedTuple):
    key: str
    state: str
    tool: str
    claimed_at: str
    reference: str | None = None
    amount: str | None = None
    currency: str | None = None
    is_described: bool = False
    """Whether the statement's fields apply to it, and it still has its content."""
    is_accepted: bool = False
    """Whether `reference` is the one that the provider gave for this very write, in its `Pending`."""
    parent: str | None = None


def between(
    tx: Tx, statement: Statement, tenant: str | None, since: datetime, until: datetime, after: Write | None
) -> list[Write]:
    """The next batch of the statement's tools' writes, oldest first."""
    start = (datetime.fromisoformat(after.claimed_at), after.key) if after else (since, "")
    found = _of(tenant).where(sa.tuple_(_c.claimed_at, _c.key) > start, _c.claimed_at < until)
    found = found.where(unindexed(_c.tool).in_(statement.tools)).order_by(_c.claimed_at, _c.key)
    return _read(tx, found.limit(BATCH), statement)


def with_keys(tx: Tx, statement: Statement, tenant: str | None, keys: Collection[str]) -> list[Write]:
    return _read(tx, _of(tenant).where(_c.key.in_(keys)), statement)


def _of(tenant: str | None) -> sa.Select[*tuple[Any, ...]]:
    return _READ if tenant is None else _READ.where(unindexed(_c.tenant) == tenant)


def _read(tx: Tx, query: sa.Select[*tuple[Any, ...]], statement: Statement) -> list[Write]:
    now = tx.now()
    return [_write(tx, row, statement, now) for row in tx.execute(query).all()]


def _write(tx: Tx, row: Any, statement: Statement, now: datetime) -> Write:
    has_lapsed = row.state == State.IN_FLIGHT and row.lease_until < now
    bare = Write(
        row.key,
        State.UNKNOWN if has_lapsed else row.state,
        row.tool,
        row.claimed_at.isoformat(),
        parent=row.parent,
    )
    if row.request is None or row.tool not in statement.tools:
        return bare
    request = tx.open_as(WriteRequest, row.request)
    result = row.result and tx.open_as(WriteResult, row.result)
    sources: dict[str, Sequence[Json]] = {}
    if result:
        sources["result"] = [result.exact and result.exact.value, result.raw]
    # A step is held against its write's plan. That of a compensation says nothing of what it took back.
    if request.undoes is None:
        plan = (tx.open_as(WriteRequest, row.parent_request) if row.parent_request else request).plan
        sources["arguments"] = [request.proposal.arguments]
        # The stored plan leaves out the fields that have their defaults.
        sources["plan"] = [plan.stored, plan.shown] if plan else []
    own = {"result": sources.get("result", ())} if row.parent else sources
    amount = _first(statement.amount_fields, sources)
    currency = _first(statement.currency_fields, sources)
    return bare._replace(
        reference=request.accepted.reference if request.accepted else _first(statement.reference_fields, own),
        is_accepted=request.accepted is not None,
        amount=str(Decimal(amount)) if amount and _NUMBER.fullmatch(amount) else None,
        currency=currency and currency.upper(),
        is_described=request.undoes is None,
    )


def _first(paths: Collection[str], sources: dict[str, Sequence[Json]]) -> str | None:
    for path in paths:
        source, *names = path.split(".")
        for value in sources.get(source, ()):
            for name in names:
                value = value.get(name) if isinstance(value, dict) else None
            if type(value := untagged(value)) not in (type(None), bool, dict, list) and str(value).strip():
                return str(value).strip()
    return None
