"""Payments that a restored ledger has forgotten. Recording one uses up its key, and its share of limits."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from surecall.api.context import Context
from surecall.api.errors import InvalidMessage, Rejected
from surecall.api.messages import Principal
from surecall.api.statement import Difference, Statement
from surecall.journal.entries import Subject, WriteChanged
from surecall.rules.ledger import Event, State
from surecall.rules.limits import Share, Terms
from surecall.store import controls, journal, ledger, limits, tables
from surecall.store.database import Tx

if TYPE_CHECKING:
    from surecall.tools import Agent
    from surecall.tools.terms import DeclaredLimit

_TIMES = ("claimed_at", "updated_at", "lease_until")


class Forgotten:
    """A row does not say which of the statement's tools paid it, so it counts towards the limits of each."""

    def __init__(
        self, agents: Sequence["Agent"], statement: Statement, tenant: str | None, by: str | None
    ) -> None:
        if not (tenant and by and statement.key_column):
            raise InvalidMessage(
                "To record forgotten payments, give --tenant, --key-column, and --settle with --by."
            )
        tools = [(it.name, it.tools[name]) for name in statement.tools for it in agents if name in it.tools]
        if missing := set(statement.tools) - {tool.name for _, tool in tools}:
            raise InvalidMessage(f"The app has no tool {min(missing)!r}. An action is named prepare_NAME.")
        self._statement, self._tenant, self._by = statement, tenant, by
        self._agent, self._tool = tools[0][0], " or ".join(statement.tools)
        self._limits = [it for _, tool in tools for it in tool.declared_terms.limits]
        self.uncounted: set[str] = set()
        """The names of the limits whose totals the statement cannot make whole."""

    def record(self, tx: Tx, found: Difference, reason: str) -> Difference:
        """As a write that has succeeded and has no content, like one that was erased."""
        key, now = str(found.key), tx.now()
        # Its intent cannot be worked out from its key, so the key stands in for it.
        row: dict[str, Any] = {"key": key, "intent": key, "generation": 0, "arguments_digest": "", "fence": 1}
        row |= {"tenant": self._tenant, "agent": self._agent, "tool": self._tool}
        row |= {"state": State.SUCCEEDED, "doubted": False}
        if not tx.insert_if_new(tables.ledger, row | dict.fromkeys(_TIMES, now)):
            is_own = ledger.look_again(tx, key).tenant == self._tenant
            return found.model_copy(update={"kind": "repeated"}) if is_own else found
        terms = Terms(shares=tuple(filter(None, (self._share(it, found) for it in self._limits))))
        limits.take(tx, key, terms, limits.weigh(tx, self._tenant, terms, now), now)
        about = Subject(controls.address_of(self._tenant), None, tool=self._tool, key=key)
        said: dict[str, Any] = {"event": Event.SUCCESS, "by": self._by, "operator": True, "reason": reason}
        journal.append(tx, WriteChanged(about=about, outcome=State.SUCCEEDED, **said))
        return found.model_copy(update={"kind": "recorded"})

    def _share(self, declared: "DeclaredLimit", found: Difference) -> Share | None:
        limit, fields = declared.limit, self._statement.amount_fields
        knows_whose = limit.per == "tenant" or (limit.per == "user" and found.user)
        knows_amount = limit.of is None or f"plan.{limit.of}" in fields or f"arguments.{limit.of}" in fields
        values: Any = found.provider_amount
        for name in reversed(limit.of.split(".") if limit.of else []):
            values = {name: values}
        if knows_whose and knows_amount:
            with suppress(Rejected):  # The amount is missing or negative.
                payee = Principal.model_construct(tenant=self._tenant, user=found.user or "")
                return declared.share(Context(payee), values)
        self.uncounted.add(declared.name)
        return None
