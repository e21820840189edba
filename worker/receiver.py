"""Takes the gateway's signed webhooks, and tells Surecall what has become of each bank payout.

Run it with `python -m worker.receiver`. It needs the workers' settings, and `SHOP_WEBHOOK_SECRET`.
"""

import argparse
import logging
import signal
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Self

from standardwebhooks import Webhook, WebhookVerificationError

from activities.gateway import PaymentEvent, webhook_secret
from activities.payouts import Receipt
from surecall import BlockingClient, SurecallError, connect_blocking

DEFAULT_PORT = 8788
MAX_BODY_BYTES = 16_384

logger = logging.getLogger(__name__)


def settle(client: BlockingClient, event: PaymentEvent) -> None:
    """Surecall copes with an event that is repeated, out of order or early, and runs `on_settled`."""
    payment, arrived = event.data, event.data.status == "paid"
    client.records.settle(
        payment.id,
        tenant=payment.tenant,
        succeeded=arrived,
        result=Receipt.of(payment).model_dump(mode="json") if arrived else None,
        reason=payment.reason,
        at=event.timestamp,
    )


class Receiver(ThreadingHTTPServer):
    """Serves in the background inside a `with` block."""

    def __init__(self, client: BlockingClient, secret: str, host: str = "127.0.0.1", port: int = 0) -> None:
        self.client, self.verifier = client, Webhook(secret)
        super().__init__((host, port), _Handler)
        self.url = f"http://{host}:{self.server_port}/"

    def __enter__(self) -> Self:
        Thread(target=self.serve_forever, kwargs={"poll_interval": 0.05}, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Receiver
    timeout = 30

    def do_GET(self) -> None:
        """For a health check."""
        self._answer(HTTPStatus.NO_CONTENT)

    def do_POST(self) -> None:
        self._answer(self._receive())

    def _receive(self) -> HTTPStatus:
        try:
            length = int(self.headers.get("Content-Length", 0))
            if not 0 < length <= MAX_BODY_BYTES:
                raise ValueError(f"the body must hold 1 to {MAX_BODY_BYTES} bytes")
            signed = self.server.verifier.verify(self.rfile.read(length), dict(self.headers))
            event = PaymentEvent.model_validate(signed)
        except WebhookVerificationError as error:
            logger.warning("A webhook was refused: %s. Check SHOP_WEBHOOK_SECRET and the clock.", error)
            return HTTPStatus.UNAUTHORIZED
        except ValueError as error:
            logger.warning("A webhook is no payment's event: %s", error)
            return HTTPStatus.BAD_REQUEST
        try:
            if event.data.status != "pending":
                settle(self.server.client, event)
        except SurecallError as error:
            logger.warning("%s was not settled, so the gateway will send it again: %s", event.data.id, error)
            return HTTPStatus.SERVICE_UNAVAILABLE
        return HTTPStatus.NO_CONTENT

    def _answer(self, status: HTTPStatus) -> None:
        self.send_response(status)
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        """Stay quiet: `surecall dev` shares this terminal with the chat."""


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m worker.receiver", description=__doc__)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=DEFAULT_PORT)
    options, stop_signals = parser.parse_args(), {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, stop_signals)
    try:
        receiver = Receiver(connect_blocking(), webhook_secret(), options.host, options.port)
    except (OSError, OverflowError) as error:
        parser.error(f"cannot serve on port {options.port}: {error}. Change --port.")
    with receiver:
        print(f"Receiving webhooks at {receiver.url}", flush=True)
        signal.sigwait(stop_signals)


if __name__ == "__main__":
    main()
