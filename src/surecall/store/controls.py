"""Pauses and shadows, which each claim reads, and the names of the tools that they can be put on."""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from surecall.api.controls import Control, ControlMode
from surecall.api.errors import LedgerError
from surecall.api.messages import Address
from surecall.journal.entries import ControlChanged, Subject
from surecall.rules.ledger import State
from surecall.store import journal
from surecall.store.database import Tx
from surecall.store.tables import controls, ledger, served_tools

_ALL = ""
_c = controls.c
_IN_FORCE = (
    sa.select(_c.mode)
    .where(
        _c.tenant.in_([sa.bindparam("of"), sa.literal_column("''")]),
        _c.tool.in_([sa.bindparam("name"), sa.literal_column("''")]),
    )
    .with_for_update(read=True, key_share=True)
)


def short_name(tool: str) -> str:
    """An action is known both as `refund` and as `prepare_refund`."""
    return tool.removeprefix("prepare_") or tool


def address_of(tenant: str | None) -> Address:
    """Under which a tenant's controls are in the journal. No conversation can have it."""
    return Address.model_construct(agent=_ALL, tenant=tenant or _ALL, conversation_id=_ALL)


def in_force(tx: Tx, tenant: str, tool: str) -> ControlMode | None:
    """Make this a transaction's first statement. A change then waits for it to end, and nothing else."""
    modes = tx.execute(_IN_FORCE, {"of": tenant, "name": short_name(tool)}).scalars().all()
    return "pause" if "pause" in modes else "shadow" if modes else None


def note_served(tx: Tx, tools: Collection[str]) -> None:
    for name in sorted({*map(short_name, tools)} - {*served(tx)}):
        tx.insert_if_new(served_tools, {"name": name})


def served(tx: Tx) -> list[str]:
    """Every write and action that a worker has ever served."""
    return list(tx.execute(sa.select(served_tools.c.name).order_by(served_tools.c.name)).scalars())


def listing(tx: Tx, tenant: str | None) -> list[Control]:
    """Those that bear on `tenant`, or without one all."""
    found = controls.select() if tenant is None else controls.select().where(_c.tenant.in_([tenant, _ALL]))
    return [_control(tx, row) for row in tx.execute(found.order_by(_c.since, _c.tenant, _c.tool))]


def put_on(
    tx: Tx, mode: ControlMode, tool: str | None, tenant: str | None, by: str, reason: str, undeployed: bool
) -> None:
    tool = tool and short_name(tool)
    if tool and not undeployed and tool not in (names := served(tx)):
        raise LedgerError(
            f"No worker has served a write or an action named {tool!r}, so this would stop nothing. Use one "
            f"of: {', '.join(names[:40]) or 'none yet'}. For a tool that is yet to come, pass `undeployed`."
        )
    _wait_for_claims(tx)
    row = {"tenant": tenant or _ALL, "tool": tool or _ALL, "mode": mode, "since": tx.now()}
    if tx.insert_if_new(controls, row | {"note": tx.seal({"by": by, "reason": reason})}):
        _audit(tx, mode, mode, tool, tenant, by, reason)


def lift(
    tx: Tx, mode: ControlMode | None, tool: str | None, tenant: str | None, by: str, reason: str
) -> None:
    tool = tool and short_name(tool)
    _wait_for_claims(tx)
    standing = [it for it in listing(tx, None) if mode in (None, it.mode)]
    own = [it for it in standing if (it.tool, it.tenant) == (tool, tenant)]
    if len(own) > 1:
        raise LedgerError("Both a pause and a shadow are on. Say with `mode` which of them to lift.")
    if not own:
        for other in (it for it in standing if it.tool in (None, tool) and it.tenant in (None, tenant)):
            raise LedgerError(
                f"Nothing was lifted: the {other.mode} is on {other.tool or 'all tools'} for "
                f"{other.tenant or 'all tenants'}. Lift that, and put narrower ones in its place."
            )
        return
    scope = _c.tenant == (tenant or _ALL), _c.tool == (tool or _ALL), _c.mode == own[0].mode
    tx.execute(controls.delete().where(*scope))
    _audit(tx, "resume", own[0].mode, tool, tenant, by, reason)
    c, now = ledger.c, tx.now()
    is_halted = (
        c.blocks.is_not(None),
        c.state == State.UNKNOWN,
        sa.exists().where(ledger.alias().c.parent == c.key),
    )
    is_held = c.requester.is_not(None), c.waits_for.is_(None)
    # As an expression, or SQLite reads the tenant's whole ledger in place of the few open writes.
    is_tenants = () if tenant is None else (c.tenant.concat("") == tenant,)
    for is_waiting in (is_halted, is_held):
        tx.execute(ledger.update().where(*is_waiting, *is_tenants), {"wake_at": now, "lease_until": now})


def _wait_for_claims(tx: Tx) -> None:
    """So that no claim which has missed the change commits after it. SQLite has one writer anyway.

    This mode conflicts with a claim's locking read, and not with a plain one, such as a backup's.
    """
    if not tx.is_sqlite:
        tx.connection.exec_driver_sql(f"LOCK TABLE {controls.name} IN EXCLUSIVE MODE")


def _audit(tx: Tx, did: str, mode: str, tool: str | None, tenant: str | None, by: str, reason: str) -> None:
    about = Subject(address_of(tenant), None, tool=tool)
    journal.append(tx, ControlChanged(about=about, outcome=did, mode=mode, by=by, reason=reason))


def _control(tx: Tx, row: Any) -> Control:
    scope = {"tool": row.tool or None, "tenant": row.tenant or None}
    return Control(mode=row.mode, since=row.since, **scope, **tx.open(row.note))
