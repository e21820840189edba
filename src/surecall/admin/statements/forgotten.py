"""Payments that a restored ledger has forgotten. Recording one uses up its key, and its share of limits."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from surecall.admin import operator_ledger
from surecall.api.context import Context
from surecall.api.errors import InvalidMessage, Rejected
from surecall.api.messages import Principal
from surecall.api.statement import Difference, Statement
from surecall.journal.entries import Subject, WriteChanged
from surecall.rules import standard_results
from surecall.rules.ledger import Event, State
from surecall.rules.limits import Share, Terms
from surecall.store import controls, journal, ledger, limits, repeats, tables
from surecall.store.database import Tx
from surecall.store.sealed import Proposal, WriteResult

if TYPE_CHECKING:
    from surecall.tools import Agent
    from surecall.tools.terms import DeclaredLimit

_TIMES = ("claimed_at", "updated_at", "lease_until")
_UNSTARTED = State.AWAITING_APPROVAL, State.NOT_APPLIED
_SUPERSEDED = "It failed after the backup: a statement has a payment under a later key of the same write."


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
        self._agents = [it.name for it in agents]
        self._limits = [it for _, tool in tools for it in tool.declared_terms.limits]
        self.uncounted: set[str] = set()
        """The names of the limits whose totals the statement cannot make whole."""

    def record(self, tx: Tx, found: Difference, reason: str) -> Difference:
        """As a write that has succeeded and has no content, like one that was erased."""
        key, now = str(found.key), tx.now()
        if not self._add(tx, key, State.SUCCEEDED, reason):
            is_own = ledger.look_again(tx, key).tenant == self._tenant
            return found.model_copy(update={"kind": "repeated"}) if is_own else found
        terms = Terms(shares=tuple(share for it in self._limits for share in self._shares(it, found)))
        limits.take(tx, key, terms, limits.weigh(tx, self._tenant, terms, now), now)
        return found.model_copy(update={"kind": "recorded"})

    def end_superseded(self, tx: Tx) -> None:
        """A key changes only after a failure. So what was open under a payment's earlier key has failed."""
        for proposal in self._open(tx):
            if repeats.place_of(tx, [proposal.intent])[1] <= proposal.generation:
                continue
            if self._add(tx, proposal.key, State.FAILED, _SUPERSEDED):
                continue
            if (entry := ledger.look_again(tx, proposal.key)).state is State.NOT_APPLIED:
                entry = ledger.change(tx, entry, state=State.UNKNOWN)  # Which an operator's word can end.
            elif entry.state is not State.AWAITING_APPROVAL:
                continue
            failure = standard_results.DISPROVED
            verdict = WriteResult(result=failure, by=self._by, by_operator=True, reason=_SUPERSEDED)
            operator_ledger.resolve(tx, entry.key, self._tenant, verdict)

    def _open(self, tx: Tx) -> Iterator[Proposal]:
        """The cards, calls and requests that could still start a write."""
        calls, conversations, writes = tables.calls.c, tables.conversations.c, tables.ledger.c
        unanswered = sa.select(calls.proposal).where(
            calls.outcome.is_(None),
            calls.conversation == conversations.id,
            conversations.tenant == self._tenant,
        )
        proposals = (tx.open_as(Proposal, it) for it in tx.execute(unanswered).scalars().all())
        yield from (it for it in proposals if it.intent)
        unstarted = sa.select(writes.key).where(writes.tenant == self._tenant, writes.state.in_(_UNSTARTED))
        for key in tx.execute(unstarted).scalars().all():
            if request := ledger.look_again(tx, key).request:
                yield request.proposal

    def _add(self, tx: Tx, key: str, state: State, reason: str) -> bool:
        """False where the ledger has the key."""
        # Its intent cannot be worked out from its key, so the key stands in for it.
        row: dict[str, Any] = {"key": key, "intent": key, "generation": 0, "arguments_digest": "", "fence": 1}
        row |= {"tenant": self._tenant, "agent": self._agent, "tool": self._tool}
        row |= {"state": state, "doubted": False}
        if not tx.insert_if_new(tables.ledger, row | dict.fromkeys(_TIMES, tx.now())):
            return False
        about = Subject(controls.address_of(self._tenant), None, tool=self._tool, key=key)
        event = Event.SUCCESS if state is State.SUCCEEDED else Event.DISPROOF
        said: dict[str, Any] = {"event": event, "by": self._by, "operator": True, "reason": reason}
        journal.append(tx, WriteChanged(about=about, outcome=state, **said))
        return True

    def _shares(self, declared: "DeclaredLimit", found: Difference) -> list[Share]:
        """A row does not say whose conversation it was either, so it counts in each agent's of that ID."""
        limit, fields = declared.limit, self._statement.amount_fields
        known = {"principal.tenant": True, "agent": True}
        known |= {"principal.user": bool(found.user), "conversation_id": bool(found.conversation_id)}
        knows_whose = declared.per_fields <= {f"ctx.{name}" for name, is_known in known.items() if is_known}
        knows_amount = limit.of is None or f"plan.{limit.of}" in fields or f"arguments.{limit.of}" in fields
        values: Any = found.provider_amount
        for name in reversed(limit.of.split(".") if limit.of else []):
            values = {name: values}
        if knows_whose and knows_amount:
            with suppress(Rejected):  # The amount is missing or negative.
                payee = Principal.model_construct(tenant=self._tenant, user=found.user or "")
                contexts = (Context(payee, it, found.conversation_id or "") for it in self._agents)
                return [declared.share(it, values) for it in contexts]
        self.uncounted.add(declared.name)
        return []
