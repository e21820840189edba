"""The real `surecall` command, as a child process or in this one."""

import asyncio
import os
import re
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import pytest

from activities.gateway.server import Gateway
from surecall.cli import main
from surecall.devserver.processes import Child, free_port
from tests.helpers.forked import Forked
from tests.helpers.waiting import wait_for

SURECALL = Path(sys.executable).with_name("surecall")
WHO = ("--tenant", "acme", "--user", "u1")


def run_command(*arguments, env=None, cwd=None, input=""):
    """As `subprocess.run`, with the output captured as text."""
    with TemporaryFile() as out, TemporaryFile() as err:
        options = {"env": os.environ | (env or {}), "cwd": cwd or Path.cwd(), "stdout": out, "stderr": err}
        with Child([SURECALL, *arguments], popen=Forked, stdin=subprocess.PIPE, **options) as child:
            child.process.communicate(input.encode())
        out.seek(0), err.seek(0)
        printed = out.read().decode(), err.read().decode()
    return subprocess.CompletedProcess(arguments, child.process.returncode, *printed)


def processes():
    """Each living process's parent."""
    listed = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,stat="], text=True)
    rows = map(str.split, listed.splitlines())
    return {int(pid): int(parent) for pid, parent, state in rows if not state.startswith("Z")}


def payments(state):
    with Gateway(state / "gateway.db") as gateway:
        return gateway.payments()


class Running(Child):
    """Takes typed lines, and keeps what it prints. A given `program` starts in a fresh interpreter."""

    def __init__(self, *arguments, cwd, env=None, program=None, **options):
        self.log = cwd / f"output-{time.monotonic_ns()}.txt"
        self._read = 0
        options = {"stdin": subprocess.PIPE, "cwd": cwd, "env": os.environ | (env or {})} | options
        if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:  # Under nohup, children would ignore it too.
            signal.signal(signal.SIGHUP, lambda *_: None)
        command = [*(program or [SURECALL]), *map(str, arguments)]
        super().__init__(command, log=self.log, popen=subprocess.Popen if program else Forked, **options)

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def expect(self, *texts):
        """Wait for one of `texts`, after whatever was last expected, and say which came."""
        search = re.compile("|".join(map(re.escape, texts))).search
        wait_for(lambda: search(self.output, self._read) or not self.running, lambda: self.output)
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
        wait_for(lambda: not children & processes().keys(), lambda: f"left behind: {children}")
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


@dataclass
class Ran:
    status: int
    out: str
    err: str


class CommandLine:
    """The `surecall` command in this process, which spares each call a second of imports."""

    def __init__(self, monkeypatch, capsys, database_url):
        self.monkeypatch, self.capsys = monkeypatch, capsys
        monkeypatch.setenv("SURECALL_DATABASE_URL", database_url)

    async def __call__(self, *arguments):
        def run():
            with pytest.raises(SystemExit) as ended:
                main()
            return ended.value.code

        self.capsys.readouterr()
        self.monkeypatch.setattr(sys, "argv", ["surecall", *map(str, arguments)])
        return Ran(await asyncio.to_thread(run), *self.capsys.readouterr())
