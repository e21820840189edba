"""The payment service. It knows nothing of orders or balances: it pays what it is asked to, and remembers.

POST /payments                       pay, once for each Idempotency-Key header
GET  /payments                       list and count, by ?key=, ?reference= or ?order_id=

A payment to a bank account is `pending` at first, and `paid` some seconds later.
"""

import json
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import UTC, datetime
from decimal import Decimal
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Lock, Thread
from typing import Self
from urllib.parse import parse_qsl, urlsplit
from uuid import uuid4

from activities.gateway import CLOSED_ACCOUNT, Payment, PaymentEvent, PaymentRequest, Payments

MAX_AMOUNT = Decimal(10_000)
MAX_BODY_BYTES = 16_384

_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS payments (
    key TEXT NOT NULL, reference TEXT NOT NULL, order_id TEXT NOT NULL, payment TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS by_key ON payments (key);
CREATE INDEX IF NOT EXISTS by_reference ON payments (reference);
CREATE INDEX IF NOT EXISTS by_order ON payments (order_id);
CREATE TABLE IF NOT EXISTS bank_changes (
    payment TEXT NOT NULL, at REAL NOT NULL, status TEXT NOT NULL, reason TEXT,
    is_told NOT NULL, key TEXT NOT NULL, PRIMARY KEY (payment, status)
);
CREATE INDEX IF NOT EXISTS untold ON bank_changes (at) WHERE NOT is_told;
"""


class DropReply(Exception):
    """Raised by `after_payment` to hang up on the payer, who then cannot tell that the money has gone."""


class Refusal(Exception):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class Gateway(ThreadingHTTPServer):
    """Serves in the background inside a `with` block. Payments are kept in the SQLite file at `path`.

    A bank takes `bank_seconds` to pay, and as long again to return a payment.

    For fault tests, `honour_keys=False` pays every request, and `after_payment` runs between storing a new
    payment and replying. It may block, or raise `DropReply`.
    """

    request_queue_size = 256

    def __init__(
        self,
        path: Path,
        *,
        host: str = "127.0.0.1",
        port: int = 0,
        bank_seconds: float = 3,
        honour_keys: bool = True,
        after_payment: Callable[[Payment], object] | None = None,
    ) -> None:
        self.path = path
        self.bank_seconds = bank_seconds
        self.honour_keys = honour_keys
        self.after_payment = after_payment
        self._paying = Lock()
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        with self._database() as database:
            database.executescript(_SCHEMA)
        super().__init__((host, port), _Handler)
        self.url = f"http://{host}:{self.server_port}"

    def pay(self, key: str, request: PaymentRequest) -> Payment:
        with self._paying, self._database() as database:
            if self.honour_keys and (earlier := self.payments(key=key)):
                if earlier[0].model_dump(include=set(PaymentRequest.model_fields)) != request.model_dump():
                    raise Refusal(HTTPStatus.CONFLICT, "This key was used for a different payment.")
                return earlier[0]
            if request.amount > MAX_AMOUNT:
                raise Refusal(HTTPStatus.PAYMENT_REQUIRED, f"One payment may be at most {MAX_AMOUNT}.")
            payment = Payment(id=f"pay_{uuid4().hex[:12]}", key=key, **request.model_dump())
            if payment.account:
                payment = payment.model_copy(update={"status": "pending"})
                self._plan_bank_changes(database, payment)
            row = (key, payment.reference, payment.order_id, payment.model_dump_json())
            database.execute("INSERT INTO payments VALUES (?, ?, ?, ?)", row)
        if self.after_payment:
            self.after_payment(payment)
        return payment

    def _plan_bank_changes(self, database: sqlite3.Connection, payment: Payment) -> None:
        """Stored ahead of their time, so that they outlive a restart."""
        changes: list[tuple[str, str | None]] = [("paid", None)]
        if payment.account == CLOSED_ACCOUNT:
            changes.append(("returned", "The account is closed."))
        for number, (status, reason) in enumerate(changes, 1):
            row = (payment.id, time.time() + number * self.bank_seconds, status, reason, payment.key)
            database.execute("INSERT INTO bank_changes VALUES (?, ?, ?, ?, FALSE, ?)", row)

    def untold(self) -> list[PaymentEvent]:
        """Each payment's latest change that no webhook has delivered."""
        with self._database() as database:
            due = (
                "SELECT payment, key, status, at FROM bank_changes WHERE NOT is_told AND at <= ? ORDER BY at"
            )
            return [
                PaymentEvent(timestamp=datetime.fromtimestamp(at, UTC), data=payment)
                for id, key, status, at in database.execute(due, [time.time()]).fetchall()
                for payment in self.payments(key=key)
                if (payment.id, payment.status) == (id, status)
            ]

    def mark_told(self, event: PaymentEvent) -> None:
        """A return makes the news of the arrival needless too."""
        with self._database() as database:
            told = "UPDATE bank_changes SET is_told = TRUE WHERE payment = ? AND status IN ('paid', ?)"
            database.execute(told, [event.data.id, event.data.status])

    def payments(
        self, *, key: str | None = None, reference: str | None = None, order_id: str | None = None
    ) -> list[Payment]:
        """Oldest first."""
        wanted = {"key": key, "reference": reference, "order_id": order_id}
        where = " AND ".join(f"{name} = :{name}" for name in wanted if wanted[name] is not None) or "TRUE"
        with self._database() as database:
            rows = database.execute(f"SELECT payment FROM payments WHERE {where} ORDER BY rowid", wanted)
            return [_as_it_stands(database, Payment.model_validate_json(it)) for (it,) in rows.fetchall()]

    def _database(self) -> closing[sqlite3.Connection]:
        return closing(sqlite3.connect(self.path, timeout=30, isolation_level=None))

    def __enter__(self) -> Self:
        Thread(target=self.serve_forever, kwargs={"poll_interval": 0.05}, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


def _as_it_stands(database: sqlite3.Connection, payment: Payment) -> Payment:
    latest = (
        "SELECT status, reason FROM bank_changes WHERE payment = ? AND at <= ? ORDER BY at DESC, rowid DESC"
    )
    change = payment.account and database.execute(latest, [payment.id, time.time()]).fetchone()
    return payment.model_copy(update={"status": change[0], "reason": change[1]}) if change else payment


class _Handler(BaseHTTPRequestHandler):
    server: Gateway
    timeout = 30

    def do_GET(self) -> None:
        self._answer(self._list)

    def do_POST(self) -> None:
        self._answer(self._pay)

    def _list(self) -> Payments:
        query = dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True))
        found = self.server.payments(**{name: query.get(name) for name in ("key", "reference", "order_id")})
        return Payments(count=len(found), payments=found)

    def _pay(self) -> Payment:
        try:
            length = int(self.headers.get("Content-Length", 0))
            if not 0 < length <= MAX_BODY_BYTES:
                raise ValueError(f"the body must hold 1 to {MAX_BODY_BYTES} bytes")
            request = PaymentRequest.model_validate_json(self.rfile.read(length))
        except ValueError as error:
            raise Refusal(HTTPStatus.BAD_REQUEST, f"Not a payment: {error}") from None
        if not (key := self.headers.get("Idempotency-Key")):
            raise Refusal(HTTPStatus.BAD_REQUEST, "Send an Idempotency-Key header.")
        return self.server.pay(key, request)

    def _answer(self, route: Callable[[], Payment | Payments]) -> None:
        with suppress(DropReply, ConnectionError):
            try:
                if urlsplit(self.path).path != "/payments":
                    raise Refusal(HTTPStatus.NOT_FOUND, "The only path is /payments.")
                status, body = HTTPStatus.OK, route().model_dump_json().encode()
            except Refusal as refusal:
                status, body = refusal.status, json.dumps({"error": str(refusal)}).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Stay quiet: `surecall dev` shares this terminal with the chat."""
