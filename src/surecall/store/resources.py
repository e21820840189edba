"""The resources of a write that names several. Its ledger row holds one of them, and a table the rest."""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from surecall.store.database import Tx
from surecall.store.ledger_entry import Entry
from surecall.store.tables import ledger, ledger_resources

_r = ledger_resources.c


def writes_where(of_resource: Callable[[Any], sa.ColumnElement[bool]], *more: Any) -> sa.CompoundSelect[Any]:
    """Ledger rows, by the `resource_lock`, `claimed_at` or `blocks` of any of their resources.

    A union, since with OR neither database would use its indexes.
    """
    return sa.union_all(ledger.select().where(of_resource(ledger.c), *more), further(of_resource(_r), *more))


def further(*conditions: Any) -> sa.Select[*tuple[Any, ...]]:
    return ledger.select().join(ledger_resources, _r.key == ledger.c.key).where(*conditions)


def note(tx: Tx, entry: Entry) -> None:
    """A write blocks all of its resources, or none."""
    if not (entry.request and entry.request.proposal.more_resources):
        return
    *others, own = entry.request.proposal.locks_to_take
    tx.execute(ledger_resources.delete().where(_r.key == entry.key))
    same = {"key": entry.key, "claimed_at": entry.claimed_at}
    rows = [same | {"resource_lock": it, "blocks": it if entry.blocks == own else None} for it in others]
    tx.insert(ledger_resources, rows)
