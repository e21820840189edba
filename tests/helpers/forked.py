"""A `surecall` command in a real process of its own, forked from one that has its libraries loaded."""

import atexit
import json
import os
import select
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

from surecall.devserver.processes import Child

# As it was before any test changed it.
_ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}


@cache
def _fork_server():
    requests, theirs = socket.socketpair()
    with theirs:
        program = [sys.executable, "-P", Path(__file__).with_name("fork_server.py"), str(theirs.fileno())]
        server = Child(program, pass_fds=[theirs.fileno()], env=_ENVIRONMENT, stdout=subprocess.DEVNULL)

    @atexit.register
    def stop():
        requests.close()
        with suppress(subprocess.TimeoutExpired):
            server.process.wait(2)
        server.kill()

    return requests


class Forked:
    """What the tests need of `subprocess.Popen`. `stdin` is also a descriptor, and the outputs are files."""

    def __init__(self, command, *, stdin, stdout, stderr, env, cwd, process_group):
        self.args, self.returncode, self.stdin = list(map(str, command)), None, None
        self._reading = threading.Lock()
        if is_piped := stdin == subprocess.PIPE:
            stdin, keys = os.pipe()
            self.stdin = os.fdopen(keys, "wb")
        self._line, theirs = socket.socketpair()
        with theirs:
            descriptors = [theirs.fileno(), stdin, stdout.fileno(), stderr.fileno()]
            socket.send_fds(_fork_server(), [b"."], descriptors)
        if is_piped:
            os.close(stdin)
        request = {"command": self.args, "env": env, "cwd": cwd, "group": process_group}
        self._line.sendall(json.dumps(request, default=os.fspath).encode())
        self._line.shutdown(socket.SHUT_WR)
        self.pid = self._receive()
        assert self.pid > 0, f"The command ended with status {self.pid} before it began."

    def _receive(self):
        number = self._line.recv(4, socket.MSG_WAITALL)
        assert number, "The fork server has ended."
        return int.from_bytes(number, signed=True)

    def poll(self):
        with self._reading:
            if self.returncode is None and self._has_news(0):
                self.returncode = self._receive()
        return self.returncode

    def _has_news(self, seconds):
        # The end of the line counts too, so a second waiter wakes when the first has read the status.
        watch = select.poll()
        watch.register(self._line, select.POLLIN)
        return watch.poll(None if seconds is None else seconds * 1_000)

    def wait(self, timeout=None):
        if not self._has_news(timeout):
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def communicate(self, typed):
        with suppress(BrokenPipeError), self.stdin:
            self.stdin.write(typed)
        self.wait()

    def __del__(self):
        self._line.close()
