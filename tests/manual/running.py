"""Running blocks as they are printed, with only placeholders and ports replaced."""

import asyncio
import inspect
import os
import re
import shlex
import subprocess
from ast import PyCF_ALLOW_TOP_LEVEL_AWAIT
from contextlib import asynccontextmanager
from pathlib import Path

from typer.testing import CliRunner

from surecall.cli import app
from surecall.devserver.processes import Child
from tests.manual.exceptions import NOT_RUN
from tests.manual.pages import block, blocks


def runs(**places_by_language):
    """Promise that a test runs these blocks. The `manual` fixture checks.

    A place is a page, for all its blocks in that language, or a page with phrases that each pick one block.
    """

    def promising(test):
        test.promised = places_by_language
        return test

    return promising


def promised_by(test):
    for language, places in getattr(test, "promised", {}).items():
        for place in places:
            if isinstance(place, str):
                yield from must_run(place, language)
            else:
                page, *phrases = place
                yield from (block(page, phrase) for phrase in phrases)


def must_run(page, language):
    excused = {block(*place) for place in NOT_RUN}
    return {it for it in blocks(page) if it.language == language} - excused


def fits(shown, actual):
    """An ellipsis stands for what varies."""
    return re.search(".*".join(map(re.escape, shown.split("…"))), actual)


class Manual:
    """As one reader's terminal: a shell block leaves its variables and its folder to the next."""

    def __init__(self, folder):
        self.ran = set()
        self.variables = {"PWD": str(folder)}
        self._state = folder / "shell-state"

    @property
    def folder(self):
        return Path(self.variables["PWD"])

    def take(self, page, phrase, replacing=None):
        """The text of the one block that holds `phrase`, which now counts as run."""
        self.ran.add(found := block(page, phrase))
        text = found.text
        for old, new in (replacing or {}).items():
            assert old in text
            text = text.replace(old, str(new))
        return text

    async def python(self, page, phrase, replacing=None, **names):
        """Gives the names that the block has defined."""
        source, names = self.take(page, phrase, replacing), {"__name__": __name__} | names
        running = eval(compile(source, page, "exec", flags=PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
        if inspect.iscoroutine(running):
            await running
        return names

    def save(self, page, name):
        """Append the block to the file that its first line names. The test goes on to run that."""
        with (self.folder / name).open("a") as file:
            file.write(f"\n\n{self.take(page, f'# {name}')}")

    async def surecall(self, page, phrase, replacing=None, *, line=None, typed=None):
        """Plain `surecall` commands, or one of them, in this process, which saves their imports."""
        commands = self.take(page, phrase, replacing).replace("\\\n", "").splitlines()
        outputs = []
        for command in commands if line is None else [commands[line]]:
            program, *arguments = shlex.split(command, comments=True)
            assert program == "surecall"
            result = await asyncio.to_thread(
                CliRunner().invoke, app, arguments, input=typed, catch_exceptions=False
            )
            assert result.exit_code == 0, result.output
            outputs.append(result.stdout)
        return "".join(outputs)

    async def sh(self, page, phrase, replacing=None):
        return await self.shell(self.take(page, phrase, replacing))

    async def shell(self, script):
        command, options = self._bash(script, "true")
        done = await asyncio.to_thread(
            subprocess.run, command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options
        )
        assert done.returncode == 0, done.stdout + done.stderr
        self._remember()
        return done.stdout

    @asynccontextmanager
    async def serving(self, page, phrase, replacing=None, *, ready):
        """A block whose last command runs until it is stopped. Yields its log, once that holds `ready`."""
        *first, last = self.take(page, phrase, replacing).splitlines()
        command, options = self._bash("\n".join(first), last)
        log = self._state.with_name(f"{page}.log")
        child = Child(command, log=log, **options)
        try:
            await asyncio.to_thread(child.wait_until, lambda: ready in log.read_text(), last)
            self._remember()
            yield log
        finally:
            await asyncio.to_thread(child.stop)

    def _bash(self, script, then):
        script = f"set -aeo pipefail\n{script}\nenv -0 > {shlex.quote(str(self._state))}\nexec {then}"
        return ["bash", "-c", script], {"cwd": self.folder, "env": os.environ | self.variables}

    def _remember(self):
        entries = (entry.split("=", 1) for entry in self._state.read_text().split("\0") if entry)
        self.variables |= {name: value for name, value in entries if os.environ.get(name) != value}
