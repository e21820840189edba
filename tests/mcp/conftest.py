import asyncio
import json
import socket
import threading
from contextlib import contextmanager

import pytest
import uvicorn
from starlette.middleware.gzip import GZipMiddleware

from tests.helpers.waiting import wait_for
from tests.mcp.billing import Billing


class Web(Billing):
    """The same server over streamable HTTP on loopback. With `sessions`, it speaks the protocol of 2025."""

    def __init__(self, folder):
        super().__init__(folder)
        self.token = None
        self.sessions = False
        self.json_response = False
        self.redirects_calls = False
        self.compresses = False
        self.posts = []
        # Bound without listening, the port refuses connections and stays this test's.
        self._reserved = self._bound(0)
        self.port = self._reserved.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/mcp"

    def _bound(self, port):
        bound = socket.socket()
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        bound.bind(("127.0.0.1", port))
        return bound

    def start(self):
        inner = self.server().streamable_http_app(json_response=self.json_response)

        async def app(scope, receive, send):
            headers = {name.decode(): value.decode() for name, value in scope.get("headers", ())}
            status, extra = None, []
            if scope.get("method") == "POST":
                self.posts.append(headers)
                if self.token and headers.get("authorization") != f"Bearer {self.token}":
                    status = 401
                elif self.sessions and headers.get("mcp-method") == "server/discover":
                    status = 404
                elif self.redirects_calls and headers.get("mcp-method") == "tools/call":
                    status, extra = 307, [(b"location", b"/mcp")]
            if self.compresses and scope["type"] == "http":
                unasked = [(b"accept-encoding", b"gzip"), *scope["headers"]]
                await GZipMiddleware(inner, minimum_size=10_000)(scope | {"headers": unasked}, receive, send)
                return
            if status is None:
                await inner(scope, receive, send)
                return
            error = {"code": -32600, "message": f"Refused {headers.get('authorization')}"}
            extra.append((b"content-type", b"application/json"))
            await send({"type": "http.response.start", "status": status, "headers": extra})
            body = json.dumps({"jsonrpc": "2.0", "id": None, "error": error}).encode()
            await send({"type": "http.response.body", "body": body})

        self._server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", interface="asgi3"))

        async def serve():
            self._loop = asyncio.get_running_loop()
            await self._server.serve([self._bound(self.port)])

        self._thread = threading.Thread(target=asyncio.run, args=[serve()], daemon=True)
        self._thread.start()
        wait_for(lambda: self._server.started, lambda: "the server did not start")

    def stop(self):
        """As a crash would: connections break, and sessions are forgotten."""

        def crash():
            for listener in self._server.servers:
                listener.close()
            for connection in list(self._server.server_state.connections):
                connection.transport.abort()
            self._server.should_exit = self._server.force_exit = True

        if getattr(self, "_thread", None) and self._thread.is_alive():
            self._loop.call_soon_threadsafe(crash)
            self._thread.join()

    @contextmanager
    def down(self):
        self.stop()
        yield
        self.start()


@pytest.fixture
def billing(tmp_path):
    return Billing(tmp_path)


@pytest.fixture
def web(tmp_path):
    """Not yet started."""
    server = Web(tmp_path)
    yield server
    server.stop()
    server._reserved.close()
