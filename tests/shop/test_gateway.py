import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import httpx2
import pytest

from activities.gateway import client
from activities.gateway.server import DropReply
from surecall import NotApplied, Rejected
from surecall.devserver.processes import Child, free_port


def pay(key="k1", amount="10.00"):
    return client.pay(key, "acme", "ORD_123", Decimal(amount))


def test_racing_requests_under_one_key_pay_once(gateway):
    with ThreadPoolExecutor(8) as pool:
        [payment] = set(pool.map(lambda _: pay(), range(16)))
    pay("k2")
    assert client.find("k1") == payment
    assert client.find("k3") is None
    with httpx2.Client(base_url=gateway.url, trust_env=False) as http:
        assert http.get("/payments").json()["count"] == 2
        assert http.get("/payments?key=k1").json()["payments"] == [payment.model_dump(mode="json")]


def test_the_same_key_with_another_body_is_a_conflict_and_no_proof_of_failure(gateway):
    assert pay(amount="10") == pay(amount="10.00")
    with pytest.raises(httpx2.HTTPStatusError, match="409"):
        pay(amount="11")
    assert len(gateway.payments()) == 1


def test_without_keys_every_request_pays_and_can_be_found(gateway):
    gateway.honour_keys = False
    first, second = pay(), pay()
    assert gateway.payments() == [first, second]
    assert client.find("k1") == first


def test_a_dropped_reply_is_neither_a_refusal_nor_proof(gateway):
    def drop(payment):
        raise DropReply

    gateway.after_payment = drop
    with pytest.raises(httpx2.RemoteProtocolError):
        pay()
    assert gateway.payments() == [pay()]


def test_a_refusal_is_rejected(gateway):
    with pytest.raises(Rejected, match="PAYMENT_REFUSED"):
        pay(amount="10000.01")
    assert gateway.payments() == []


@pytest.mark.parametrize(
    ("amount", "key"), [("0", "k"), ("-1", "k"), ("1.001", "k"), ("NaN", "k"), ("1", "")]
)
def test_a_bad_request_pays_nothing(gateway, amount, key):
    body = {"reference": "r", "tenant": "acme", "order_id": "ORD_1", "amount": amount}
    response = httpx2.post(
        f"{gateway.url}/payments", json=body, headers={"Idempotency-Key": key}, trust_env=False
    )
    assert response.status_code == 400
    assert gateway.payments() == []


def test_the_command_keeps_its_payments_through_a_kill(tmp_path, monkeypatch, pytestconfig):
    port = free_port()
    monkeypatch.setenv("SHOP_GATEWAY_URL", f"http://127.0.0.1:{port}/")

    def start():
        command = [sys.executable, "-m", "activities.gateway", f"--port={port}", f"--file={tmp_path}/g.db"]
        child = Child(command, cwd=pytestconfig.rootpath, stdout=subprocess.PIPE)
        with child.process.stdout as output:
            assert str(port).encode() in output.readline()
        return child

    with start() as first:
        payment = pay()
        first.kill()
    with pytest.raises(NotApplied):
        pay()
    with start() as second:
        assert pay() == payment
        assert second.stop() == 0
