"""One worker process, or several under a parent that replaces any that dies and passes signals on."""

import gc
import logging
import multiprocessing
import os
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, wait

from surecall.api.errors import ConfigurationError, SurecallError
from surecall.cli.app_loader import load_app
from surecall.cli.output import report

logger = logging.getLogger("surecall")

# A fork would share the connections and lose the threads of whatever the application has imported.
_SPAWNING = multiprocessing.get_context("spawn")
_LAST_PORT = 65_535
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 1.0, 30.0
_EXIT_SECONDS = 15


class _Place:
    """One of the processes, and each that replaces it. They have the same metrics port."""

    def __init__(self, app: str, metrics_port: int | None) -> None:
        self.process: multiprocessing.process.BaseProcess | None = None
        self.starting: Connection | None = None
        """Until the process says through it that it serves, or ends."""
        self.is_serving = False
        self.has_served = False
        self.due_at = 0.0
        self._pause = _FIRST_PAUSE_SECONDS
        self._arguments = (app, metrics_port)

    def start(self) -> None:
        self.starting, theirs = _SPAWNING.Pipe(duplex=False)
        with theirs:
            self.process = _SPAWNING.Process(target=_serve, args=(*self._arguments, theirs))
            self.process.start()

    def listen(self) -> None:
        if self.starting and self.starting.poll():
            with self.starting:
                try:
                    self.starting.recv_bytes()
                except EOFError:
                    pass
                else:
                    self.is_serving, self.has_served, self._pause = True, True, _FIRST_PAUSE_SECONDS
            self.starting = None

    def vacate(self) -> None:
        assert self.process
        status = self.process.exitcode or 0
        ending = f"was killed by signal {-status}" if status < 0 else f"exited with {status}"
        logger.warning("Worker process %d %s. Another starts in %g s", self.process.pid, ending, self._pause)
        self.process.close()
        self.process, self.is_serving, self.due_at = None, False, time.monotonic() + self._pause
        self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)


def run_one(app: str, on_serving: Callable[[], object] = lambda: None) -> None:
    gc.disable()  # Imports make little garbage, and looking for it takes a fifth of the start.
    from surecall.worker import run

    def begin() -> None:
        gc.enable()
        on_serving()

    run(load_app(app), on_serving=begin)


def run_several(app: str, count: int) -> int:
    """Returns the exit status, after SIGTERM or SIGINT or once the processes cannot start."""
    from surecall.settings import Settings
    from surecall.telemetry.logs import log_to_stderr

    settings = Settings()
    port = settings.metrics_port
    if port and port + count - 1 > _LAST_PORT:
        raise ConfigurationError(
            f"{count} processes need the ports from SURECALL_METRICS_PORT={port} on. Choose a lower one."
        )
    log_to_stderr(settings.log_format)
    places = [_Place(app, port and port + number) for number in range(count)]
    with ExitStack() as stack:
        stopping, signalled = map(stack.enter_context, socket.socketpair())
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: signalled.send(b"."))
        try:
            could_start = _supervise(places, stopping)
        finally:
            # A worker drains its activities, and then its writes.
            ended_well = _stop(places, 2 * settings.drain_seconds + _EXIT_SECONDS)
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, signal.SIG_IGN)
    return 0 if could_start and ended_well else 1


def _supervise(places: list[_Place], stopping: socket.socket) -> bool:
    while True:
        # The first starts alone, so that a wrong setting is reported once.
        wanted = places if places[0].has_served else places[:1]
        for place in wanted:
            if place.process is None and place.due_at <= time.monotonic():
                place.start()
        pause = min((it.due_at - time.monotonic() for it in wanted if it.process is None), default=None)
        endings = [it.process.sentinel for it in wanted if it.process]
        if stopping in wait([stopping, *endings, *(it.starting for it in wanted if it.starting)], pause):
            return True
        for place in wanted:
            has_ended = place.process and not place.process.is_alive()
            place.listen()
            if has_ended:
                # A parent that lingers without serving would not be restarted.
                if not (place.has_served and any(it.is_serving for it in places)):
                    return False
                place.vacate()


def _stop(places: list[_Place], seconds: float) -> bool:
    running = [it.process for it in places if it.process and it.process.is_alive()]
    for process in running:
        process.terminate()
    deadline = time.monotonic() + seconds
    for process in running:
        process.join(max(deadline - time.monotonic(), 0))
        if process.is_alive():
            logger.warning("Worker process %d has not ended after %g s, and is killed", process.pid, seconds)
            process.kill()
            process.join()
    # One that was still starting has no handler for the signal, and nothing to finish.
    return all(process.exitcode in (0, -signal.SIGTERM) for process in running)


def _serve(app: str, metrics_port: int | None, started: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which passes it on.
    threading.Thread(target=_stop_when_orphaned, daemon=True).start()
    if metrics_port:
        os.environ["SURECALL_METRICS_PORT"] = str(metrics_port)

    def say_so() -> None:
        with started, suppress(BrokenPipeError):  # The parent may have died.
            started.send_bytes(b".")

    try:
        run_one(app, say_so)
    except SurecallError as error:
        raise SystemExit(report(error)) from None


def _stop_when_orphaned() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
