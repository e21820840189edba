"""Confirmation cards."""

import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from surecall.api.messages import CardState, Confirmation, Decision
from surecall.journal.entries import CardClosed, CardShown, DecisionRefused
from surecall.rules import standard_results
from surecall.rules.approval import Binding
from surecall.rules.call_errors import Refused
from surecall.store import calls, journal
from surecall.store.calls import Call
from surecall.store.database import Tx
from surecall.store.sealed import StoredPlan
from surecall.store.tables import cards


@dataclass(frozen=True)
class Card:
    id: str
    binding: Binding
    seq: int
    position: int
    tool: str
    tool_version: str
    expires_at: datetime
    plan: StoredPlan
    decision: Decision | None

    @property
    def state(self) -> CardState:
        assert self.binding.state
        return self.binding.state

    @property
    def shown(self) -> Confirmation:
        return self.plan.on_card(self.id, self.tool, self.expires_at)


_c = cards.c
IN_ORDER = (_c.seq.desc(), _c.position)
_OF_CALL = (
    _c.conversation == sa.bindparam("of"),
    _c.seq == sa.bindparam("step"),
    _c.position == sa.bindparam("at"),
)
_FIND = cards.select().where(*_OF_CALL)
_CLOSE = cards.update().where(*_OF_CALL, _c.state == CardState.PENDING).returning(_c.id)


def show(tx: Tx, call: Call, plan: StoredPlan, expires_at: datetime) -> Card:
    """The call's one card: an attempt that overlaps gets the first one's."""
    proposal = call.proposal
    row = {
        "id": f"cf_{secrets.token_hex(16)}",
        "conversation": call.conversation,
        "seq": call.seq,
        "position": call.position,
        "tenant": proposal.principal.tenant,
        "user_id": proposal.principal.user,
        "tool": proposal.tool,
        "tool_version": proposal.version,
        "state": CardState.PENDING,
        "expires_at": expires_at,
        "plan": tx.seal(plan),
    }
    is_new = tx.insert_if_new(cards, row)
    card = of_call(tx, call)
    assert card
    if is_new:
        verdicts = dict.fromkeys(("schema", "authorization", "rules"), "passed")
        shown = CardShown(
            about=proposal.subject(),
            outcome=card.state,
            card=card.shown,
            version=card.tool_version,
            verdicts=verdicts,
        )
        journal.append(tx, shown)
    return card


def get(tx: Tx, conversation: str, card_id: str) -> Card | None:
    found = cards.select().where(_c.id == card_id, _c.conversation == conversation)
    return _card(tx, tx.execute(found).first())


def of_call(tx: Tx, call: Call) -> Card | None:
    return _card(tx, tx.execute(_FIND, call.place).first())


def open_in_step(tx: Tx, conversation: str, seq: int) -> list[Card]:
    """`seq` is the conversation's last step, and the cards of its delegates count as its own."""
    found = cards.select().where(
        _c.conversation == conversation, sa.or_(_c.seq == seq, _c.seq < 0), _c.state == CardState.PENDING
    )
    return [card for row in tx.execute(found.order_by(*IN_ORDER)).all() if (card := _card(tx, row))]


def close(
    tx: Tx, call: Call, state: CardState, decision: Decision | None = None, key: str | None = None
) -> bool:
    """Use up the call's token. False where it is used up already."""
    values = {"state": state, "decision": decision and tx.seal(decision)}
    card_id = tx.execute(_CLOSE, call.place | values).scalar()
    if card_id:
        refused = decision and state not in (CardState.APPROVED, CardState.DECLINED)
        kind = DecisionRefused if refused else CardClosed
        about = call.proposal.subject(key)
        journal.append(tx, kind(about=about, outcome=state, confirmation_id=card_id, decision=decision))
    return bool(card_id)


def approve_read(tx: Tx, call: Call, card: Card, decision: Decision) -> None:
    if tx.now() > card.expires_at:
        raise Refused(standard_results.CARD_CLOSED[CardState.EXPIRED], CardState.EXPIRED)
    if not calls.hold_open(tx, call):
        raise Refused(standard_results.NOT_RUN)
    close(tx, call, CardState.APPROVED, decision)


def _card(tx: Tx, row: Any) -> Card | None:
    if row is None:
        return None
    decision = tx.open_as(Decision, row.decision) if row.decision else None
    decision_id = decision.decision_id if decision else None
    binding = Binding(row.conversation, row.tenant, row.user_id, CardState(row.state), decision_id)
    plan = tx.open_as(StoredPlan, row.plan)
    return Card(
        row.id, binding, row.seq, row.position, row.tool, row.tool_version, row.expires_at, plan, decision
    )
