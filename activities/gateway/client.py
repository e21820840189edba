"""Calling the payment service, and telling Surecall what each kind of failure proves."""

import os
from decimal import Decimal
from functools import cache
from http import HTTPStatus

import httpx2

from activities.gateway import DEFAULT_PORT, Payment, PaymentRequest, Payments
from surecall import NotApplied, Rejected


def pay(key: str, tenant: str, order_id: str, amount: Decimal, account: str | None = None) -> Payment:
    """Pay once for `key`, however often this is called."""
    request = PaymentRequest(reference=key, tenant=tenant, order_id=order_id, amount=amount, account=account)
    try:
        response = _http().post(
            _url(), json=request.model_dump(mode="json"), headers={"Idempotency-Key": key}
        )
    except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
        # The request never left, so trying again is safe.
        raise NotApplied("Cannot reach the payment gateway. Start it, or set SHOP_GATEWAY_URL.") from error
    if response.status_code == HTTPStatus.PAYMENT_REQUIRED:
        raise Rejected("PAYMENT_REFUSED", response.json()["error"])
    # After any other failure the money may have gone. Let it propagate: Surecall records the outcome as
    # unknown, and holds other writes to the order until it is known.
    return Payment.model_validate_json(response.raise_for_status().content)


def find(key: str) -> Payment | None:
    return next(iter(_payments(reference=key)), None)


def paid_back(tenant: str, order_id: str) -> Decimal:
    """With what is on its way, and without what has come back."""
    payments = (it for it in _payments(order_id=order_id) if it.tenant == tenant and it.status != "returned")
    return sum((it.amount for it in payments), Decimal(0))


def _payments(**wanted: str) -> list[Payment]:
    response = _http().get(_url(), params=wanted)
    return Payments.model_validate_json(response.raise_for_status().content).payments


def _url() -> str:
    base = os.environ.get("SHOP_GATEWAY_URL") or f"http://127.0.0.1:{DEFAULT_PORT}"
    return f"{base.rstrip('/')}/payments"


@cache
def _http() -> httpx2.Client:
    return httpx2.Client(timeout=10, trust_env=False)  # The gateway is ours: no proxy.
