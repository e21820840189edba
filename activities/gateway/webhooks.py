"""The payment service's webhooks: what has become of each bank payout, signed as Standard Webhooks."""

import logging
from datetime import UTC, datetime
from threading import Event, Thread
from typing import Self

import httpx2
from standardwebhooks import Webhook

from activities.gateway import PaymentEvent
from activities.gateway.server import Gateway

logger = logging.getLogger(__name__)


class WebhookSender:
    """Sends in the background inside a `with` block. An event is sent again until `url` takes it."""

    def __init__(self, gateway: Gateway, url: str, secret: str, *, every: float = 0.5) -> None:
        self._gateway, self._url, self._signer, self._every = gateway, url, Webhook(secret), every
        self._stop, self._thread = Event(), Thread(target=self._run, daemon=True)

    def _run(self) -> None:
        with httpx2.Client(timeout=10, trust_env=False) as http:
            pause = self._every
            while not self._stop.wait(pause):
                taken = [self._send(http, event) for event in self._gateway.untold()]
                pause = self._every if all(taken) else min(pause * 2, 30)

    def _send(self, http: httpx2.Client, event: PaymentEvent) -> bool:
        id, now, body = f"{event.data.id}_{event.data.status}", datetime.now(UTC), event.model_dump_json()
        headers = {
            "content-type": "application/json",
            "webhook-id": id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(id, now, body),
        }
        try:
            http.post(self._url, content=body, headers=headers).raise_for_status()
        except httpx2.HTTPError as error:
            logger.warning("The webhook %s was not taken, and will be sent again: %s", id, error)
            return False
        self._gateway.mark_told(event)
        return True

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()
