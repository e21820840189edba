"""The SDK's two transports, set up so that credentials stay private and nothing is sent twice."""

import asyncio
import logging
import os
import re
import threading
from collections import deque
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

import httpx2
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from surecall.mcp import lines
from surecall.mcp.endpoint import Endpoint
from surecall.mcp.errors import McpError
from surecall.redaction.scrub import REDACTED, scrub_text
from surecall.tools.invocation import invoke

logger = logging.getLogger("surecall.mcp")

MAX_RESPONSE_BYTES = 32_000_000
"""The most files that a result may hold take 19 MB in base64, and some servers send an image twice."""

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_SHORTEST_SECRET = 8
_LONGEST_LINE = 10_000


class Transport:
    """Opens connections to one server, and knows what may be said of their failures."""

    def __init__(self, server: Endpoint) -> None:
        self._server = server
        self._secrets: deque[set[str]] = deque(maxlen=2)  # A call can outlast the token it was sent with.
        self._last_words: deque[str] = deque(maxlen=3)
        self._status: int | None = None

    def open(self) -> AbstractAsyncContextManager[Any]:
        self._last_words.clear()
        self._status = None
        return self._http(self._server.url) if self._server.url else self._stdio()

    def redacted(self, text: str) -> str:
        """A server may quote the token that it refuses."""
        for secret in sorted(set().union(*self._secrets), key=len, reverse=True):
            text = text.replace(secret, REDACTED)
        return scrub_text(text)

    def evidence(self) -> str:
        """What the SDK's own errors leave out."""
        if self._status:
            return f" It answered HTTP {self._status}."
        return f" It last printed: {' | '.join(list(self._last_words))[-600:]}" if self._last_words else ""

    async def _credentials(self) -> dict[str, str]:
        given = self._server.credentials
        values = {}
        for name, value in (await invoke(given) if callable(given) else given).items():
            if not isinstance(value, str):
                raise McpError(f"the value of {name} is {type(value).__name__}, not text")
            values[name] = value
        # The last word is the token of "Bearer TOKEN".
        parts = {part for value in values.values() for part in (value.strip(), *value.split()[-1:])}
        if (secrets := {part for part in parts if len(part) >= _SHORTEST_SECRET}) not in self._secrets:
            self._secrets.append(secrets)
        return values

    @asynccontextmanager
    async def _http(self, url: str) -> AsyncIterator[Any]:
        async with (
            httpx2.AsyncClient(
                # A late answer to a write still settles it, so reading has no limit here.
                timeout=httpx2.Timeout(10, read=None),
                limits=httpx2.Limits(max_connections=None, keepalive_expiry=2),
                headers={"Accept-Encoding": "identity"},
                max_redirects=0,  # Following one would send a write again.
                event_hooks={"request": [self._authenticate], "response": [self._inspect]},
            ) as http,
            streamable_http_client(
                url, http_client=http, max_sse_event_size=MAX_RESPONSE_BYTES, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams

    async def _authenticate(self, request: httpx2.Request) -> None:
        # Any error but a RequestError would close the connection under the other calls.
        try:
            headers = {name: value.strip() for name, value in (await self._credentials()).items()}
        except McpError as error:
            raise Aborted(str(error)) from None
        except Exception as error:
            raise Aborted(f"the headers function raised {type(error).__name__}") from None
        for name, value in headers.items():
            # The HTTP library would quote the value in its error.
            if not (_HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
                raise Aborted("a header has a line break, or a character that HTTP does not allow")
        request.headers.update(headers)

    async def _inspect(self, response: httpx2.Response) -> None:
        # The limit counts bytes as they arrive, and would not hold for what they unpack to.
        if response.headers.get("content-encoding", "identity").lower() != "identity":
            raise Aborted("the server compressed its answer, against `Accept-Encoding: identity`")
        if response.request.method == "POST":
            self._status = None if response.is_success else response.status_code
            assert isinstance(response.stream, httpx2.AsyncByteStream)
            response.stream = _Bounded(response.stream)

    @asynccontextmanager
    async def _stdio(self) -> AsyncIterator[Any]:
        program, *arguments = self._server.command
        # Beside `env`, the SDK passes on only HOME, LOGNAME, PATH, SHELL, TERM and USER.
        child = StdioServerParameters(
            command=program,
            args=arguments,
            env=await self._credentials(),
            cwd=self._server.cwd,
            encoding=lines.encoding(MAX_RESPONSE_BYTES, self._note),
        )
        reading, writing = os.pipe()
        relay = threading.Thread(target=self._relay, args=[reading], name="surecall-mcp-stderr", daemon=True)
        relay.start()
        try:
            with os.fdopen(writing, "w") as stderr:
                async with stdio_client(child, stderr) as streams:
                    yield streams
        finally:
            await asyncio.to_thread(relay.join, 2)  # Its last words say why a child did not start.

    def _relay(self, descriptor: int) -> None:
        with os.fdopen(descriptor, errors="replace") as printed:
            while line := printed.readline(_LONGEST_LINE):
                self._note(line)

    def _note(self, line: str) -> None:
        line = self.redacted(line[:_LONGEST_LINE])
        if text := "".join(it if it.isprintable() else " " for it in line).strip():
            self._last_words.append(text)
            logger.info("%s: %s", self._server.name, text)


class Aborted(httpx2.RequestError):
    """By Surecall, whose words are fit to show."""


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > MAX_RESPONSE_BYTES:
                raise Aborted(lines.too_large(MAX_RESPONSE_BYTES))
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
