"""Just enough HTTP/1.1 for an SDK on loopback, on an event loop in its own thread."""

import asyncio
import contextlib
import socket
import threading
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from surecall.devserver.standin.replies import Pause
from surecall.gemini.exchange import STAND_IN_HEADER


class Response(NamedTuple):
    """With `drop`, the connection closes before the body's end is sent."""

    status: int
    chunks: Sequence[bytes | Pause]
    sse: bool = False
    drop: bool = False


# Takes the path, headers and body. None closes the connection unanswered.
Handler = Callable[[str, dict[str, str], bytes], Awaitable[Response | None]]


class Server:
    def __init__(self, handler: Handler, port: int) -> None:
        self._handler = handler
        self._socket = socket.create_server(("127.0.0.1", port), backlog=1024)
        self.port: int = self._socket.getsockname()[1]
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="gemini-stand-in", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()

    def _run(self) -> None:
        # On leaving, the runner cancels the open connections.
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._listen())

    async def _listen(self) -> None:
        server = await asyncio.start_server(self._serve, sock=self._socket, backlog=1024, limit=2**20)
        await self._stopping.wait()
        server.close()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        ended = (EOFError, OSError, ValueError, asyncio.LimitOverrunError, asyncio.CancelledError)
        with contextlib.closing(writer), contextlib.suppress(*ended):
            writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                start, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").strip().split("\r\n")
                _, path, _ = start.split(" ")
                fields = (line.partition(":") for line in lines)
                headers = {name.lower(): value.strip() for name, _, value in fields}
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                response = await self._handler(path, headers, body)
                if response is None:
                    return
                await _send(writer, response)
                if response.drop:
                    return


async def wait(until: float | threading.Event) -> None:
    if not isinstance(until, threading.Event):
        await asyncio.sleep(until)
        return
    # Polled, because a thread for each held request would cap how many can wait.
    while not until.is_set():  # noqa: ASYNC110
        await asyncio.sleep(0.005)


async def _send(writer: asyncio.StreamWriter, response: Response) -> None:
    head = (
        f"HTTP/1.1 {response.status} \r\n"
        f"content-type: {'text/event-stream' if response.sse else 'application/json'}\r\n"
        f"{STAND_IN_HEADER}: true\r\ntransfer-encoding: chunked\r\n\r\n"
    )
    ready = [head.encode()]
    for chunk in response.chunks:
        if isinstance(chunk, Pause):
            writer.write(b"".join(ready))
            ready.clear()
            await wait(chunk.until)
        elif chunk:
            ready.append(b"%x\r\n%b\r\n" % (len(chunk), chunk))
    writer.write(b"".join([*ready, b"" if response.drop else b"0\r\n\r\n"]))
    await writer.drain()
