"""Reading and changing the shop's records. Every query names its tenant, and every change can be repeated."""

from datetime import UTC, datetime

from sqlalchemy import Update
from sqlmodel import col, select, update

from activities.database import insert_once, transaction
from activities.gateway import Payment
from activities.tables import BankAccount, Note, Order, Payout, Ticket


def order(tenant: str, order_id: str) -> Order:
    with transaction() as session:
        return session.get_one(Order, {"tenant": tenant, "id": order_id})


def owner(tenant: str, order_id: str) -> str | None:
    with transaction() as session:
        return session.exec(select(Order.customer).filter_by(tenant=tenant, id=order_id)).first()


def orders(tenant: str, customer: str, *, matching: str = "", skip: int = 0, limit: int) -> list[Order]:
    """Newest first, keeping those whose item holds every word of `matching`."""
    query = (
        select(Order)
        .filter_by(tenant=tenant, customer=customer)
        .where(*(col(Order.item).icontains(word, autoescape=True) for word in matching.split()))
        .order_by(col(Order.placed_at).desc(), Order.id)
    )
    with transaction() as session:
        return list(session.exec(query.offset(skip).limit(limit)))


def bank_account(tenant: str, customer: str, kind: str) -> BankAccount | None:
    with transaction() as session:
        return session.get(BankAccount, {"tenant": tenant, "customer": customer, "kind": kind})


def notes(tenant: str, order_id: str, *, limit: int) -> list[str]:
    """Newest first."""
    query = (
        select(Note.text).filter_by(tenant=tenant, order_id=order_id).order_by(col(Note.written_at).desc())
    )
    with transaction() as session:
        return list(session.exec(query.limit(limit)))


def add_note(key: str, tenant: str, order_id: str, text: str) -> None:
    with transaction() as session:
        insert_once(session, _note(key, tenant, order_id, text))


def change_address(key: str, tenant: str, order_id: str, address: str) -> bool:
    """False if the order is no longer pending. A late repeat never undoes a newer change."""
    with transaction() as session:
        if insert_once(session, _note(key, tenant, order_id, f"Address changed to {address}")):
            change = _update(tenant, order_id).filter_by(status="pending").values(address=address)
            if session.exec(change).rowcount == 0:
                session.rollback()
                return False
        return True


def record_payout(payment: Payment) -> None:
    """Take a payment off its order's balance, once. Put it back, once, if it has been returned."""
    tenant, order_id, cents = payment.tenant, payment.order_id, int(payment.amount * 100)
    changes = {payment.reference: cents}
    if payment.status == "returned":
        changes[f"{payment.reference}/returned"] = -cents
    with transaction() as session:
        for key, change in changes.items():
            payout = Payout(tenant=tenant, key=key, order_id=order_id, cents=change, payment_id=payment.id)
            if insert_once(session, payout):
                session.exec(_update(tenant, order_id).values(refunded_cents=Order.refunded_cents + change))


def mark_cancelled(tenant: str, order_id: str) -> None:
    with transaction() as session:
        session.exec(_update(tenant, order_id).values(status="cancelled"))


def open_ticket(key: str, tenant: str, conversation_id: str, reason: str) -> None:
    with transaction() as session:
        insert_once(session, Ticket(tenant=tenant, key=key, conversation_id=conversation_id, reason=reason))


def _note(key: str, tenant: str, order_id: str, text: str) -> Note:
    return Note(tenant=tenant, key=key, order_id=order_id, text=text, written_at=datetime.now(UTC))


def _update(tenant: str, order_id: str) -> Update:
    return update(Order).filter_by(tenant=tenant, id=order_id)
