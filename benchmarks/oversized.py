"""Time refused results and uploads under a memory cap, beside another conversation. Linux only."""

import asyncio
import logging
import resource
import statistics
import tempfile
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

import psutil

from benchmarks.files import photo
from benchmarks.report import figure, table
from surecall import Agent, File, Principal, SurecallError, anyone
from surecall.client import Chat
from surecall.devserver.temporal import TemporalServer
from surecall.testing import call
from surecall.testing.harness import Harness, harness

MEGABYTE = 10**6
HEADROOM = 150 * MEGABYTE
"""What the process may allocate beyond the result itself."""


def _rows(size: int, width: int) -> list[object]:
    return [{"id": n, "amount": Decimal(n), "note": str(n).ljust(width - 40)} for n in range(size // width)]


FORMS: dict[str, Callable[[int], object]] = {
    "One string": lambda size: "x" * size,
    "Rows of 1,000 bytes": lambda size: _rows(size, 1_000),
    "Rows of 100 bytes": lambda size: _rows(size, 100),
    "Nested": lambda size: {
        f"shop{shop}": {"days": [{"orders": _rows(size // 10_000, 200)} for _ in range(100)]}
        for shop in range(100)
    },
}

agent = Agent("exports", instructions="Help.", authorize=anyone)
held: dict[str, object] = {}


@agent.read
async def read(name: str) -> object:
    """Read a value."""
    return held.get(name)


@agent.write
async def write(name: str) -> object:
    """Write a value."""
    return held.get(name)


async def _turn(rig: Harness, tool: str, name: str) -> tuple[float, str]:
    started = time.monotonic()
    turn = await rig.chat(agent).send(f"{tool} {name}")
    return (time.monotonic() - started) * 1_000, turn.text


async def _beside_a_neighbour(
    rig: Harness, turn: Coroutine[None, None, tuple[float, str]], outcome: str
) -> tuple[float, float]:
    """The time of the oversized turn, and of the slowest ordinary turn meanwhile."""
    oversized = asyncio.create_task(turn)
    others = []
    while not oversized.done():
        others.append(await _turn(rig, "read", "nothing"))
    milliseconds, told = oversized.result()
    if (told, {text for _, text in others}) != (outcome, {"OK"}):
        raise RuntimeError(f"The outcome was {told}, and its neighbour {others}.")
    return milliseconds, max(others)[0]


def _refusal() -> str:
    started = time.thread_time()
    agent.tools["read"].shaper.shape(held["bulk"], "seed")
    return figure((time.thread_time() - started) * 1_000)


def _stored(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.glob("surecall.db*") if path.suffix != ".db-shm")


@contextmanager
def _memory_cap() -> Iterator[None]:
    limits = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + HEADROOM, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, limits)


async def _capped(rig: Harness, folder: Path) -> list[str]:
    before = _stored(folder)
    with _memory_cap():
        reading, first = await _beside_a_neighbour(rig, _turn(rig, "read", "bulk"), "RESULT_TOO_LARGE")
        writing, second = await _beside_a_neighbour(rig, _turn(rig, "write", "bulk"), "OK")
    return [
        *map(figure, (reading, writing, max(first, second))),
        f"{(_stored(folder) - before) / MEGABYTE:.1f}",
    ]


async def _upload(chat: Chat, files: list[File]) -> tuple[float, str]:
    started, outcome = time.monotonic(), "accepted"
    try:
        await chat.send("read nothing", files=files)
    except SurecallError as error:
        outcome = type(error).__name__
    return (time.monotonic() - started) * 1_000, outcome


async def _refused_uploads(rig: Harness, folder: Path) -> list[list[str]]:
    """Twelve of each kind, every one with other bytes."""
    await rig.chat(agent, "taken", principal=Principal(tenant="acme", user="u2")).send("read nothing")
    rows = []
    for kind, chat, size, error in (
        ("300 MB", rig.chat(agent), 300, "InvalidMessage"),
        ("14 MB, to another user's conversation", rig.chat(agent, "taken"), 14, "WrongUser"),
        ("14 MB, to an agent that no worker has", rig.chat("nobody"), 14, "UnknownAgent"),
    ):
        before, times = _stored(folder), []
        for _ in range(12):
            files = photo(size * MEGABYTE - 1_000)
            with _memory_cap():
                times.append(await _beside_a_neighbour(rig, _upload(chat, files), error))
        slowest = [figure(max(column)) for column in zip(*times, strict=True)]
        rows.append([kind, *slowest, f"{(_stored(folder) - before) / MEGABYTE:.1f}"])
    return rows


async def measure(address: str, folder: Path) -> None:
    rows = []
    async with harness(address, f"sqlite:///{folder / 'surecall.db'}") as rig, rig.worker(agent):
        rig.gemini.responder = lambda request: (
            request.results[0][1].get("error", {}).get("code", "OK")
            if request.results
            else call(request.user_text.split()[0], name=request.user_text.split()[1])
        )
        await asyncio.gather(*(_turn(rig, tool, "nothing") for tool in ("read", "write") * 3))
        usual = statistics.median([(await _turn(rig, "read", "nothing"))[0] for _ in range(9)])
        for form, make in FORMS.items():
            for size in (300, 500):
                held["bulk"] = make(size * MEGABYTE)
                rows.append([f"{form}, {size} MB", _refusal(), *await _capped(rig, folder)])
                held.clear()
        uploads = await _refused_uploads(rig, folder)
    print(
        table(
            [
                "Result",
                "CPU to refuse, ms",
                "Read's turn, ms",
                "Write's turn, ms",
                "Neighbour, ms",
                "Stored, MB",
            ],
            rows,
        )
    )
    print("\n" + table(["Upload", "Slowest refusal, ms", "Neighbour, ms", "Stored, MB"], uploads))
    print(f"\nAn ordinary turn alone takes {figure(usual)} ms.")


if __name__ == "__main__":
    logging.getLogger("surecall").setLevel(logging.ERROR)
    with TemporalServer() as server, tempfile.TemporaryDirectory() as directory:
        asyncio.run(measure(server.address, Path(directory)))
