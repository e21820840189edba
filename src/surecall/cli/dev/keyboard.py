"""Reading lines from a terminal or a pipe, while the worker runs on the same event loop."""

import asyncio
import select
import sys
import termios
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from importlib import import_module
from threading import Thread
from typing import Self

from surecall.printable import inert


class Keyboard:
    def __enter__(self) -> Self:
        self._modes = termios.tcgetattr(0) if sys.stdin.isatty() else None
        self._edits = bool(self._modes) and sys.stdout.isatty()
        # Python cannot exit while a thread reads `sys.stdin` itself.
        self._piped = open(0, encoding="utf-8-sig", errors="surrogateescape", closefd=False)
        self._typed_so_far = str
        if self._edits:
            with suppress(ImportError):
                # Importing it gives `input` its arrow keys and history.
                self._typed_so_far = import_module("readline").get_line_buffer
        return self

    def __exit__(self, *_: object) -> None:
        # A prompt that was interrupted has left the terminal without echo.
        if self._modes:
            with suppress(termios.error):  # The terminal has hung up.
                termios.tcsetattr(0, termios.TCSANOW, self._modes)

    def drop_typed_ahead(self) -> bool:
        """Whether a whole line was lost. A pipe keeps its lines, since its author wrote them in order."""
        if not self._modes:
            return False
        had_line = bool(select.select([0], [], [], 0)[0])
        termios.tcflush(0, termios.TCIFLUSH)
        return had_line

    @contextmanager
    def interrupting(self, prompt: str) -> Iterator[None]:
        """Print inside this while `line` waits. The prompt comes back below, with what was typed at it."""
        print("\r\x1b[K" if self._edits else "\n", end="", flush=True)
        yield
        typed = self._typed_so_far()
        # Until the first key, libedit still holds the line before.
        print(prompt + ("" if typed.endswith("\n") else typed), end="", flush=True)

    async def line(self, prompt: str) -> str | None:
        """None at the end of input."""
        typed: Future[str | None] = Future()
        typed.set_running_or_notify_cancel()

        def read() -> None:
            try:
                typed.set_result(self._read(prompt).strip())
            except (EOFError, OSError):
                typed.set_result(None)
            except Exception as error:
                typed.set_exception(error)

        Thread(target=read, name="surecall-keyboard", daemon=True).start()
        return await asyncio.wrap_future(typed)

    def _read(self, prompt: str) -> str:
        if self._edits:
            return input(prompt)
        print(prompt, end="", flush=True)
        if not (line := self._piped.readline()):
            raise EOFError
        print(inert(line.strip()), flush=True)
        return line
