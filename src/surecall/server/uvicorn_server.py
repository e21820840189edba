"""Serving the app with uvicorn, on the loop that is running."""

import asyncio
import gc
import math
import signal
import socket
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from fastapi import FastAPI

from surecall.server.app import create_app
from surecall.server.problems import logger
from surecall.server.sockets import listen, url_of
from surecall.settings import Settings
from surecall.telemetry.export import exporting_spans
from surecall.telemetry.log_scrubbing import scrub_logs
from surecall.telemetry.logs import log_to_stderr

# Longer than load balancers keep an idle connection, or they would send a request into one that is closing.
_KEEP_ALIVE_SECONDS = 75
_LAST_ANSWER_SECONDS = 2


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # They are the caller's.


@asynccontextmanager
async def running(app: FastAPI, listener: socket.socket, drain_seconds: float) -> AsyncIterator[None]:
    """Serve while the block runs. Then streams end at once, and other requests get `drain_seconds`."""
    config = uvicorn.Config(
        app,
        access_log=False,  # It would show paths and queries. Each route logs a line without them.
        log_config=None,
        server_header=False,
        proxy_headers=False,
        ws="none",
        lifespan="on",
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=math.ceil(drain_seconds) + _LAST_ANSWER_SECONDS,
    )
    server = _Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        if service := getattr(app.state, "service", None):
            service.stop(drain_seconds)
        await serving


def run(agents: Sequence[str], host: str, port: int) -> None:
    """Serve until SIGTERM or SIGINT, and finish what is in flight."""

    async def serve() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with running(app, listener, settings.drain_seconds):
            url = url_of(listener)
            logger.info("Serving %s at %s, with the console at %s/console/", ", ".join(agents), url, url)
            gc.freeze()  # What is loaded by now stays, and need not be searched for garbage again.
            await stop.wait()
            logger.info("Finishing what is in flight")

    settings = Settings()
    settings.keyring()  # A mistyped key should stop the start, and not each request.
    app = create_app(agents, settings=settings)
    log_to_stderr(settings.log_format)
    scrub_logs()
    with listen(host, port) as listener, exporting_spans("surecall-api"):
        asyncio.run(serve())
