"""A worker's connection to one server, which is replaced when it breaks."""

import asyncio
import contextvars
import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from importlib.metadata import version
from typing import Any, cast

from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp.types import CallToolResult, Implementation
from pydantic import ValidationError

from surecall.base_models import JsonObject
from surecall.mcp import results
from surecall.mcp.endpoint import Declarations, Endpoint
from surecall.mcp.errors import Changed, McpError, NotSent, Reported
from surecall.mcp.transports import Aborted, Transport

logger = logging.getLogger("surecall.mcp")

START_TIMEOUT = timedelta(seconds=60)
MAX_TOOLS = 10_000
MAX_PAGES = 1_000
_CLOSING_SECONDS = 8
# A write is always preceded by a listing. Any other call may rely on one this old.
_LISTING_SECONDS = 5
# Hints decide nothing, but one that changes shows that the tool has.
_DECLARED = {"description", "input_schema", "output_schema", "annotations"}


class _Connection:
    """Lives in a task of its own, since the SDK must be entered and left in the same one."""

    def __init__(self, transport: Transport) -> None:
        self.client: Client | None = None
        self.failure: Exception | None = None
        self.listing: Declarations = {}
        self.listed_at: float | None = None
        self.started = asyncio.Event()
        self.closing = asyncio.Event()
        self.is_retired = False
        self._users = 0
        # With an empty context, so that it carries no conversation's IDs into the logs of the next.
        self.task = asyncio.create_task(self._hold(transport), context=contextvars.Context())

    async def _hold(self, transport: Transport) -> None:
        # With no callbacks the SDK offers no sampling, elicitation or roots, and refuses requests for them.
        client = Client(
            transport.open(),
            client_info=Implementation(name="surecall", version=version("surecall")),
            cache=None,
            validate_tool_results=False,  # A write that has happened must not fail over its receipt.
        )
        try:
            async with asyncio.timeout(START_TIMEOUT.total_seconds()) as limit, client:
                limit.reschedule(None)
                self.client = client
                self.started.set()
                await self.closing.wait()
        except Exception as error:
            self.failure = error
        finally:
            self.is_retired = True
            self.started.set()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """A retired connection takes no new calls, and closes after the last that it has."""
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            if self.is_retired and not self._users:
                self.closing.set()

    async def refresh(self, deadline: float) -> None:
        async with asyncio.timeout_at(deadline):
            await self.started.wait()
        if self.client is None:
            raise self.failure or McpError("the worker is stopping")
        asked_at = time.monotonic()
        try:
            async with asyncio.timeout_at(deadline):
                self.listing = await _listing(self.client)
        except Exception:
            self.is_retired = True
            raise
        self.listed_at = asked_at


async def _listing(client: Client) -> Declarations:
    found: Declarations = {}
    cursor = None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            found[tool.name] = tool.model_dump(
                mode="json", by_alias=True, exclude_none=True, include=_DECLARED
            )
        if len(found) > MAX_TOOLS:
            break
        if not (cursor := page.next_cursor):
            return found
    raise McpError(f"its list of tools goes on past {MAX_TOOLS:,} tools or {MAX_PAGES:,} pages")


class Link:
    def __init__(self, server: Endpoint) -> None:
        self._server = server
        self._transport = Transport(server)
        self._current: _Connection | None = None
        self._connections: set[_Connection] = set()
        self._warming: asyncio.Task[None] | None = None
        self._is_closed = False

    def warm_up(self) -> None:
        """Connect before any user waits for it. A failure is logged, and the first call tries again."""

        async def try_listing() -> None:
            with suppress(NotSent):
                await self.declarations()

        self._warming = self._warming or asyncio.create_task(try_listing())

    def _connect(self) -> _Connection:
        """The connection for new calls, which may still be starting."""
        if self._is_closed:
            raise NotSent(f"The MCP server {self._server.name} was not called: the worker is stopping.")
        if self._current is None or self._current.is_retired:
            new = self._current = _Connection(self._transport)
            self._connections.add(new)
            new.task.add_done_callback(lambda _: self._connections.remove(new))
        return self._current

    async def aclose(self) -> None:
        self._is_closed = True
        if self._warming:
            self._warming.cancel()
        for connection in self._connections:
            connection.closing.set()
            if not connection.started.is_set():
                connection.task.cancel()
        if tasks := [connection.task for connection in self._connections]:
            for task in (await asyncio.wait(tasks, timeout=_CLOSING_SECONDS))[1]:
                task.cancel()

    async def declarations(self, patience: timedelta = START_TIMEOUT) -> Declarations:
        return (await self._live(patience, list_again=True)).listing

    def has_seen_change(self, tool: str, declared: JsonObject) -> bool:
        return bool(self._current and self._current.listed_at and self._current.listing.get(tool) != declared)

    def require_same(self, tool: str, declared: JsonObject, listing: Declarations) -> None:
        if listing.get(tool) != declared:
            remedy = "run `surecall check APP --record`, and " if self._server.pin else ""
            message = (
                f"The MCP server {self._server.name} has {'changed' if tool in listing else 'removed'} "
                f"{tool}, so calls to it are refused. Review the change, then {remedy}restart the workers."
            )
            logger.warning(message)
            raise Changed(message)

    async def call(
        self,
        tool: str,
        arguments: JsonObject,
        *,
        patience: timedelta,
        list_again: bool = False,
        declared: JsonObject | None = None,
        meta: JsonObject | None = None,
    ) -> Any:
        """Send one request, at most, over a connection that has just listed its tools."""
        connection = await self._live(patience, list_again=list_again)
        assert connection.client
        if declared is not None:
            self.require_same(tool, declared, connection.listing)
        try:
            with connection.in_use():
                # Not `Client.call_tool`, which sends again after a header mismatch or a request for input.
                result = await connection.client.session.call_tool(
                    tool, arguments, meta=cast(Any, meta), allow_input_required=True
                )
        except asyncio.CancelledError:
            connection.listed_at = None
            raise
        except Exception as error:
            connection.listed_at = None  # So that the next call finds out whether it still works.
            # Not even a refused connection shows that nothing was sent: it may be that of a resumption.
            raise McpError(
                f"The MCP server {self._server.name} gave no result for {tool}: {self._cause(error)}"
            ) from None
        if not isinstance(result, CallToolResult):
            raise McpError(
                f"The MCP server {self._server.name} asked for input to {tool}. "
                "Sampling, elicitation and roots are refused, so use a tool that needs none."
            )
        if result.is_error:
            raise Reported(self._server.name, self._transport.redacted(results.error_text(result)))
        return results.value_of(result)

    async def _live(self, patience: timedelta, *, list_again: bool) -> _Connection:
        """Listing finds a dead child or a lost session before a call does, while that is still harmless."""
        deadline = asyncio.get_running_loop().time() + patience.total_seconds()
        connection = self._connect()
        if not list_again and time.monotonic() - (connection.listed_at or -math.inf) < _LISTING_SECONDS:
            return connection
        may_be_stale = connection.started.is_set()
        while True:
            try:
                with connection.in_use():
                    await connection.refresh(deadline)
                if not connection.closing.is_set():
                    return connection
            except Exception as error:
                if isinstance(error, TimeoutError) or not may_be_stale:
                    raise self._unreachable(error) from None
            connection, may_be_stale = self._connect(), False

    def _unreachable(self, error: Exception) -> NotSent:
        remedy = "that it is up, and its url and headers" if self._server.url else "its command, env and cwd"
        message = f"The MCP server {self._server.name} cannot be used: {self._cause(error)} Check {remedy}."
        logger.warning(message)
        return NotSent(message)

    def _cause(self, error: BaseException) -> str:
        """Without the text of the HTTP library's errors, which may quote a request."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, ConnectionClosedError) and error.__cause__:
            error = error.__cause__
        if isinstance(error, TimeoutError):
            cause = "it did not answer in time"
        elif isinstance(error, ValidationError):
            cause = f"its answer is no valid {error.title[:100]}"
        elif isinstance(error, MCPError | McpError | Aborted | OSError):
            cause = self._transport.redacted(str(error))[:500].rstrip(".")
        else:
            cause = type(error).__name__
        return f"{cause}.{self._transport.evidence()}"
