"""Sending outbound events as signed Standard Webhooks."""

import base64
import ssl
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from ipaddress import ip_address

import httpx2
import standardwebhooks

from surecall.api.errors import ConfigurationError, DeliveryFailed
from surecall.api.outbound_event import OutboundEvent

_TIMEOUT_SECONDS = 15
_SHORTEST_SECRET_BYTES = 24


class Webhook:
    """An `on_event` that posts each event to `url`, signed as Standard Webhooks specifies.

    Only a 2xx answer counts as delivered, and no redirect is followed. `secret` is `whsec_` and 24 or more
    bytes in base64; to change it, give a list of the new and the old one for a while. `allow_http` permits
    plain HTTP to a host other than this machine.
    """

    def __init__(self, url: str, secret: str | Sequence[str], *, allow_http: bool = False) -> None:
        self._url = _checked_url(url, allow_http)
        given = secret if isinstance(secret, list | tuple) and secret else [secret]
        self._signers = [standardwebhooks.Webhook(_key_of(it)) for it in given]

    async def __call__(self, event: OutboundEvent) -> None:
        """Raises `DeliveryFailed` unless the receiver takes it."""
        body, now = event.model_dump_json(), datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "webhook-id": event.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(it.sign(event.id, now, body) for it in self._signers),
        }
        # The rest of the URL may hold a token, so errors name only the host.
        host = self._url.netloc.decode()
        try:
            # A client for each event leaves no pool for hanging requests to fill. The answer is never read.
            async with (
                httpx2.AsyncClient(verify=_tls(), timeout=_TIMEOUT_SECONDS, follow_redirects=False) as client,
                client.stream("POST", self._url, content=body, headers=headers) as response,
            ):
                status = response.status_code
        except httpx2.HTTPError as error:
            raise DeliveryFailed(f"The webhook at {host} gave no answer: {type(error).__name__}.") from None
        if not response.is_success:
            remedy = " Redirects are not followed, so give the final URL." if response.is_redirect else ""
            raise DeliveryFailed(f"The webhook at {host} answered {status}.{remedy}")


@cache
def _tls() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


def _checked_url(text: str, allow_http: bool) -> httpx2.URL:
    url = httpx2.URL()
    with suppress(httpx2.InvalidURL):
        url = httpx2.URL(text.strip() if isinstance(text, str) else "")
    if url.scheme not in ("http", "https") or not url.host or not 0 < (url.port or 1) < 65_536:
        raise ConfigurationError(
            "The webhook's URL cannot be read. Write it like https://example.com/events."
        )
    if url.scheme == "http" and not (allow_http or _is_this_machine(url.host)):
        raise ConfigurationError(
            f"The webhook at {url.host} would get conversations unencrypted. "
            "Use https, or pass allow_http=True on a network that you trust."
        )
    return url


def _is_this_machine(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def _key_of(secret: object) -> bytes:
    key = b""
    if isinstance(secret, str):
        encoded = secret.strip().removeprefix("whsec_").rstrip("=")
        with suppress(ValueError):
            key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    if len(key) < _SHORTEST_SECRET_BYTES:
        raise ConfigurationError(
            f"A webhook's secret is whsec_ and at least {_SHORTEST_SECRET_BYTES} random bytes in base64. "
            "Make one with: echo whsec_$(openssl rand -base64 32)"
        )
    return key
