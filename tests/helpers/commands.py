"""The real `surecall` command, as a child process."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

from activities.gateway.server import Gateway
from surecall.devserver.processes import Child, free_port

SURECALL = Path(sys.executable).with_name("surecall")
WHO = ("--tenant", "acme", "--user", "u1")


def surecall(*arguments, env=None, **options):
    command = [SURECALL, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | (env or {}), capture_output=True, text=True, **options)


def until(condition, what):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline, what()
        time.sleep(0.05)
    return found


def processes():
    """Each living process's parent."""
    listed = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,stat="], text=True)
    rows = map(str.split, listed.splitlines())
    return {int(pid): int(parent) for pid, parent, state in rows if not state.startswith("Z")}


def payments(state):
    with Gateway(state / "gateway.db") as gateway:
        return gateway.payments()


class Running(Child):
    """Takes typed lines, and keeps what it prints."""

    def __init__(self, *arguments, cwd, env=None, program=(SURECALL,), **options):
        self.log = cwd / f"output-{time.monotonic_ns()}.txt"
        self._read = 0
        options = {"stdin": subprocess.PIPE, "cwd": cwd, "env": os.environ | (env or {})} | options
        super().__init__([*program, *map(str, arguments)], log=self.log, **options)

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def expect(self, *texts):
        """Wait for one of `texts`, after whatever was last expected, and say which came."""
        search = re.compile("|".join(map(re.escape, texts))).search
        until(lambda: search(self.output, self._read) or not self.running, lambda: self.output)
        found = search(self.output, self._read)
        assert found, f"{texts} is not in:\n{self.output}"
        self._read = found.end()
        return found[0]

    def type(self, line):
        self.process.stdin.write(f"{line}\n".encode())
        self.process.stdin.flush()

    def finish(self, *lines):
        """Type these and end the input. The command must then succeed."""
        self.process.communicate("".join(f"{line}\n" for line in lines).encode())
        assert self.process.returncode == 0, self.output
        return self.output

    def interrupt(self, number):
        """Signal it, see that none of its children outlives it, and give its status."""
        children = {pid for pid, parent in processes().items() if parent == self.pid}
        assert children
        self.send_signal(number)
        status = self.process.wait(120)
        until(lambda: not children & processes().keys(), lambda: f"left behind: {children}")
        assert "Traceback" not in self.output
        return status


class Dev(Running):
    """`surecall dev` in `cwd`, on free ports."""

    def __init__(self, *arguments, cwd, **options):
        self.port, self.ui_port, self.state = free_port(), free_port(), cwd / ".surecall"
        super().__init__(
            "dev",
            "--port",
            self.port,
            "--ui-port",
            self.ui_port,
            "--http-port",
            0,
            *arguments,
            cwd=cwd,
            **options,
        )
