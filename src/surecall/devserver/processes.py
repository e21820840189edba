"""Child processes that cannot outlive their parent, and the loopback ports they listen on."""

import os
import random
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from surecall.api.errors import ConfigurationError

LOOPBACK = "127.0.0.1"
START_SECONDS = 90

# Leads the child's process group and reads a pipe that only the parent holds. However the parent ends,
# the kernel closes the pipe, and the guard signals the group.
_GUARD = 'trap "" HUP INT QUIT TERM; read -r _; kill -s "$0" 0; sleep 5; kill -s KILL 0'


class Child:
    """A running command in a process group of its own, so that a terminal's Ctrl-C does not reach it.

    When this process ends, even by SIGKILL, the group gets `orphan_signal`, and SIGKILL five seconds later.
    Output is appended to `log`, or else inherited. Other options go to `popen`, which starts the command.
    """

    def __init__(
        self,
        command: Sequence[str | Path],
        *,
        log: Path | None = None,
        orphan_signal: signal.Signals = signal.SIGKILL,
        popen: Callable[..., subprocess.Popen[Any]] = subprocess.Popen,
        **options: Any,
    ) -> None:
        self._log = log
        # The guard starts first, so there is no moment at which the child is unguarded.
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, orphan_signal.name.removeprefix("SIG")],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        options = {"stdin": subprocess.DEVNULL, "process_group": self._guard.pid} | options
        try:
            if log is None:
                self.process = popen(command, **options)
            else:
                with log.open("ab") as output:
                    self.process = popen(command, stdout=output, stderr=output, **options)
        except BaseException:
            self._end_group()
            raise

    @property
    def pid(self) -> int:
        return self.process.pid

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def send_signal(self, number: signal.Signals) -> None:
        self.process.send_signal(number)

    def stop(self, number: signal.Signals = signal.SIGTERM, *, grace: float = 10) -> int:
        """Ask the child to end, kill what is left of its group after `grace` seconds, and give its status."""
        try:
            self.send_signal(number)
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(grace)
        finally:
            self._end_group()
        return self.process.wait()

    def kill(self) -> int:
        return self.stop(signal.SIGKILL)

    def wait_until(self, ready: Callable[[], bool], name: str) -> None:
        """Poll `ready`. If the child ends or takes too long, kill it and raise with the end of its log."""
        deadline = time.monotonic() + START_SECONDS
        try:
            while not ready():
                if not self.running:
                    raise self._failure(f"{name} exited with status {self.process.returncode} while starting")
                if time.monotonic() > deadline:
                    raise self._failure(f"{name} was not ready after {START_SECONDS} seconds")
                time.sleep(0.02)
        except BaseException:
            self.kill()
            raise

    def _failure(self, what: str) -> ConfigurationError:
        last_words = self._log.read_text(errors="replace")[-2_000:] if self._log else "(not captured)"
        return ConfigurationError(f"{what}. Its last output:\n{last_words}")

    def _end_group(self) -> None:
        # Until the guard is reaped, its ID cannot pass to another process.
        if self._guard.returncode is None:
            with suppress(ProcessLookupError, PermissionError):  # macOS says so of a group of zombies
                os.killpg(self._guard.pid, signal.SIGKILL)
            self._guard.communicate()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def is_free(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        return False
    return True


def free_port() -> int:
    """A port below those the kernel gives to outgoing connections, so it stays free across a restart."""
    ports = random.SystemRandom()  # Seeded tests in parallel must not draw the same ones.
    while not is_free(port := ports.randrange(10_000, 32_000)):
        pass
    return port


def require_free(port: int, purpose: str) -> None:
    if not 0 < port < 65_536:
        raise ConfigurationError(f"{port} cannot be the port of {purpose}. Choose one from 1024 to 65535.")
    if not is_free(port):
        raise ConfigurationError(
            f"Port {port}, wanted for {purpose}, is in use or reserved. Stop the program that holds it "
            f"(`lsof -i :{port}` names it), or choose another port."
        )
