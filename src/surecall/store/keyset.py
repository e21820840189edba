"""Keyset paging: a page costs the same however deep it lies."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

import sqlalchemy as sa

from surecall.api.errors import InvalidMessage
from surecall.api.page import MAX_PAGE, Page
from surecall.store.database import Tx

T = TypeVar("T")

_EPOCH = datetime.fromtimestamp(0, UTC)
_TICK = timedelta(microseconds=1)


def check_limit(limit: int) -> None:
    if not 1 <= limit <= MAX_PAGE:
        raise InvalidMessage(f"The limit is {limit}. Give 1 to {MAX_PAGE}, and use the cursor for more.")


def bad_cursor() -> InvalidMessage:
    return InvalidMessage("The cursor is not one that this listing gave. Pass it unchanged, or leave it out.")


def unindexed(column: sa.Column[str]) -> sa.ColumnElement[str]:
    """For a filter whose index SQLite would prefer to the order's, and then sort for every page."""
    return column.concat("")


def newest_first(
    tx: Tx,
    query: sa.Select[*tuple[Any, ...]],
    order: tuple[sa.Column[datetime], sa.Column[str]],
    cursor: str | None,
    limit: int,
    item_of: Callable[[Any], T],
) -> Page[T]:
    """`order` is a time and a unique column that breaks its ties."""
    check_limit(limit)
    time, tie = order
    if cursor is not None:
        query = query.where(sa.tuple_(time, tie) < place_of(cursor))
    rows: Sequence[Any] = tx.execute(query.order_by(time.desc(), tie.desc()).limit(limit + 1)).all()
    last = rows[limit - 1]._mapping if len(rows) > limit else None
    following = last and cursor_of(last[time], last[tie])
    return Page(items=[item_of(row) for row in rows[:limit]], next=following)


def cursor_of(time: datetime, tie: str | int) -> str:
    return f"{(time - _EPOCH) // _TICK}-{tie}"


def place_of(cursor: str, tie: str = r"\w{1,64}") -> tuple[datetime, str]:
    if not (place := re.fullmatch(rf"(\d{{1,17}})-({tie})", cursor)):
        raise bad_cursor()
    return _EPOCH + int(place[1]) * _TICK, place[2]
