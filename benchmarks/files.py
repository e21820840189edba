"""What a file costs a turn, and a worker's memory. Run `python -m benchmarks.files` on Linux."""

import asyncio
import os
import re
import secrets
import statistics
import sys
import tempfile
import time
from collections.abc import Awaitable
from pathlib import Path

from surecall import Agent, File
from surecall.api.file_refs import MAX_FILE_BYTES
from surecall.devserver.processes import Child
from surecall.keyring import Keyring
from surecall.testing import PostgresServer, TemporalServer, delayed
from surecall.testing.harness import Harness, harness

agent = Agent("reader", instructions="Describe what you are sent.")

_REPEATS = 7
_AT_ONCE = 48


def photo(size: int) -> list[File]:
    return [File(b"\xff\xd8\xff" + secrets.token_bytes(size - 3))] if size else []


async def _milliseconds(turn: Awaitable[object]) -> float:
    began = time.perf_counter()
    await turn
    return (time.perf_counter() - began) * 1000


def _peak_megabytes(worker: Child) -> int:
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{worker.pid}/status").read_text())
    return int(kilobytes) // 1000


async def _measure(rig: Harness, worker: Child) -> None:
    rig.gemini.record, rig.gemini.responder = False, lambda _: "Seen."
    await rig.chat(agent).send("Hello")
    for size in (0, 100_000, MAX_FILE_BYTES):
        chats = [rig.chat(agent) for _ in range(_REPEATS)]
        first = [await _milliseconds(chat.send("Look", files=photo(size))) for chat in chats]
        later = [await _milliseconds(chat.send("And?")) for chat in chats]
        print(
            f"  {size:>10,} bytes: first turn {statistics.median(first):.0f} ms, "
            f"next {statistics.median(later):.0f} ms, worker's peak {_peak_megabytes(worker)} MB"
        )
    chats = [rig.chat(agent) for _ in range(_AT_ONCE)]
    for chat in chats:
        await chat.send("Look", files=photo(MAX_FILE_BYTES))
    rig.gemini.responder = lambda _: delayed(2, "Seen.")
    await asyncio.gather(*(chat.send("And?") for chat in chats))
    print(f"  {_AT_ONCE} of the largest at once: worker's peak {_peak_megabytes(worker)} MB")
    assert not rig.gemini.rejections, rig.gemini.rejections


async def main(folder: Path) -> None:
    with TemporalServer() as temporal, PostgresServer(folder / "postgres") as postgres:
        for name, url, keys in (
            ("SQLite", f"sqlite:///{folder / 'files.db'}", ""),
            ("PostgreSQL, encrypted", postgres.create_database(), Keyring.generate()),
        ):
            print(name)
            async with harness(temporal.address, url, encryption_keys=keys or None) as rig:
                settings = {
                    "SURECALL_DATABASE_URL": url,
                    "SURECALL_ENCRYPTION_KEYS": keys,
                    "SURECALL_TASK_QUEUE": rig.settings.task_queue,
                }
                environment = os.environ | temporal.environment | rig.gemini.environment | settings
                command = [sys.executable, "-m", "surecall.cli", "worker", "benchmarks.files:agent"]
                with Child(command, env=environment, log=folder / "worker.log") as worker:
                    await _measure(rig, worker)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch)))
