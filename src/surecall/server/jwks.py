"""An identity provider's public keys: cached, and fetched by one request at a time."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from ipaddress import ip_address

import httpx2
import jwt
from pydantic import BaseModel

from surecall.api.errors import ConfigurationError
from surecall.base_models import JsonObject
from surecall.server.problems import logger, unavailable

FRESH_SECONDS = 300
USABLE_SECONDS = 3_600
PAUSE_SECONDS = 5
_FETCH_SECONDS = 5
_MAX_BYTES = 2**20
_MIN_RSA_BITS = 2_048
_RSA = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512")
ALGORITHMS = (*_RSA, "ES256", "ES384", "ES512", "EdDSA")

Keys = dict[tuple[str | None, str], list[jwt.PyJWK]]
"""By key ID and algorithm. Under the ID None stand all, for tokens that name no key."""


class _Document(BaseModel):
    keys: list[JsonObject]


class KeySet:
    """Not `jwt.PyJWKClient`, which in an outage refuses every token, and asks the provider for each one."""

    def __init__(self, url: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._url, self._clock = _checked(url), clock
        self._tls = httpx2.create_ssl_context()  # It reads files, so not on the loop.
        self._keys: Keys = {}
        self._fetched_at = self._tried_at = -math.inf
        self._fetching: asyncio.Task[None] | None = None

    async def keys(self, key_id: str | None, algorithm: str) -> list[jwt.PyJWK]:
        """Those that may have signed a token with this header."""
        age = self._clock() - self._fetched_at
        must_wait = age > USABLE_SECONDS or (key_id, algorithm) not in self._keys
        is_due = (must_wait or age > FRESH_SECONDS) and self._clock() - self._tried_at >= PAUSE_SECONDS
        if is_due and not self._fetching:
            self._fetching = asyncio.create_task(self._refresh())
        if must_wait and self._fetching:
            await asyncio.shield(self._fetching)
        if self._clock() - self._fetched_at > USABLE_SECONDS:
            raise unavailable("keys_unavailable")
        return self._keys.get((key_id, algorithm), [])

    async def _refresh(self) -> None:
        try:
            async with asyncio.timeout(_FETCH_SECONDS):
                self._keys = _indexed(_Document.model_validate_json(await self._download()))
            self._fetched_at = self._clock()
        except (httpx2.HTTPError, TimeoutError, ValueError) as error:
            logger.warning("Cannot get keys from SURECALL_JWKS_URL: %.300r", error)
        finally:
            self._tried_at, self._fetching = self._clock(), None

    async def _download(self) -> bytearray:
        body = bytearray()
        async with httpx2.AsyncClient(verify=self._tls) as http, http.stream("GET", self._url) as response:
            async for chunk in response.raise_for_status().aiter_bytes():
                body += chunk
                if len(body) > _MAX_BYTES:
                    raise ValueError(f"the answer is larger than {_MAX_BYTES:,} bytes")
        return body


def _indexed(document: _Document) -> Keys:
    keys: Keys = {}
    for key in (key for described in document.keys for key in _usable(described)):
        for key_id in {key.key_id, None}:
            keys.setdefault((key_id, key.algorithm_name), []).append(key)
    if not keys:
        raise ValueError(f"it has no public signing key for any of {', '.join(ALGORITHMS)}")
    return keys


def _usable(described: JsonObject) -> Iterator[jwt.PyJWK]:
    """The key, once for each algorithm that it may serve. Sets also hold keys for other purposes."""
    if (
        described.get("use", "sig") != "sig"
        or "d" in described
        or not isinstance(described.get("kid", ""), str)
    ):
        return
    is_any_rsa = described.get("kty") == "RSA" and "alg" not in described
    for algorithm in _RSA if is_any_rsa else (None,):
        with suppress(jwt.PyJWTError, KeyError, TypeError):
            key = jwt.PyJWK(described, algorithm)
            is_weak = key.algorithm_name in _RSA and key.key.key_size < _MIN_RSA_BITS
            if key.algorithm_name in ALGORITHMS and not is_weak:
                yield key


def _checked(text: str) -> httpx2.URL:
    with suppress(httpx2.InvalidURL):
        url = httpx2.URL(text.strip())
        if url.host and (url.scheme == "https" or (url.scheme == "http" and _is_private(url.host))):
            return url
    raise ConfigurationError(
        "SURECALL_JWKS_URL must be an https:// URL, since whoever can change its keys can be any user. "
        "http:// serves only for a private address."
    )


def _is_private(host: str) -> bool:
    try:
        return ip_address(host).is_private
    except ValueError:
        return "." not in host or host.endswith((".localhost", ".local", ".internal", ".svc"))
