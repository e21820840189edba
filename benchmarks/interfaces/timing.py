"""Timing the interfaces against each other on one worker, turn by turn so that drift hits all alike."""

import asyncio
import random
import secrets
import statistics
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
from datetime import timedelta

import httpx2

from benchmarks import driver, scripts
from benchmarks.contenders import CUSTOMER
from benchmarks.interfaces.ways import STREAMED, WAYS, Blocking, Clients, Way
from benchmarks.report import figure, table
from benchmarks.scripts import Turn
from benchmarks.stage import Stage
from benchmarks.workers.common import AGENT
from benchmarks.workloads import p95
from surecall import Principal, Settings, connect_blocking
from surecall.server.tokens import sign

TURNS = 10


@asynccontextmanager
async def clients_of(stage: Stage, agents: Sequence[str] = (AGENT,)) -> AsyncIterator[Clients]:
    secret = secrets.token_hex(32)
    settings = Settings(jwt_secret=secret)

    def bearer(principal: Principal) -> str:
        return f"Bearer {sign(settings, principal, timedelta(hours=2))}"

    with (
        stage.serving_http(secret, agents) as url,
        closing(connect_blocking(stage.surecall.settings, target_host=stage.server.address)) as blocking,
    ):
        headers = {"Authorization": bearer(CUSTOMER)}
        async with httpx2.AsyncClient(base_url=url, headers=headers, timeout=120, trust_env=False) as http:
            yield Clients(stage.surecall, blocking, http, bearer)


def _script(kind: str, turns: int, size: int = 0) -> list[Turn]:
    return scripts.conversation(kind, secrets.token_hex(4), turns, size)


async def turn_seconds(
    stage: Stage, clients: Clients, kind: str, conversations: int, turns: int = TURNS
) -> dict[type[Way], list[float]]:
    seconds, order = defaultdict(list), random.Random(0)
    for _ in range(conversations):
        scripted = {way: _script(kind, turns) for way in WAYS}
        chats = {way: way(clients, script[0].conversation) for way, script in scripted.items()}
        for number in range(turns):
            for way in order.sample(list(WAYS), len(WAYS)):
                seconds[way].append((await driver.play_turn(chats[way], scripted[way][number])).seconds)
        driver.check_work(stage, list(scripted.values()))
    return seconds


async def turns_per_second(stage: Stage, clients: Clients, way: type[Way], at_once: int) -> float:
    async def converse(script: Sequence[Turn]) -> None:
        chat = way(clients, script[0].conversation)
        for turn in script:
            await driver.play_turn(chat, turn)

    scripted = [_script("lookup", 5) for _ in range(at_once)]
    began = time.monotonic()
    await driver.each_of(scripted, converse, at_once)
    seconds = time.monotonic() - began
    driver.check_work(stage, scripted)
    return 5 * at_once / seconds


async def first_token_seconds(
    stage: Stage, clients: Clients, way: type[Way], size: int, at_once: int, turns: int
) -> list[float]:
    """From the earliest moment at which the stand-in can have sent it, so never too short."""
    scripted, seen = [_script("spoken", turns, size) for _ in range(at_once)], {}

    async def converse(place: int) -> None:
        chat = way(clients, scripted[place][0].conversation)
        await asyncio.sleep(2 * place / at_once)
        for turn in scripted[place]:
            await driver.play_turn(chat, turn)
            seen[turn] = chat.text_arrivals[0]

    await driver.each_of(range(at_once), converse, at_once)
    asked = driver.check_work(stage, scripted).arrivals
    return [at - asked[turn.tag][0] - turn.delay for turn, at in seen.items()]


async def measure(stage: Stage, conversations: int) -> str:
    async with clients_of(stage) as clients:
        await turn_seconds(stage, clients, "refund", 1, 2)  # To warm up.
        timed = [await turn_seconds(stage, clients, kind, conversations) for kind in ("lookup", "refund")]
        rates = defaultdict(list)
        for _ in range(3):
            for way in WAYS:
                if way is not Blocking:  # Its threads would measure the driver's pool.
                    rates[way].append(await turns_per_second(stage, clients, way, 24))
        tokens = []
        for size, at_once, turns in ((400, 1, 50), (50_000, 1, 3), (2_000, 20, 3)):
            for way in STREAMED:
                waits = await first_token_seconds(stage, clients, way, size, at_once, turns)
                figures = (figure(1_000 * of(waits)) for of in (statistics.median, p95, max))
                tokens.append([way.label, f"{size:,}", str(at_once), str(len(waits)), *figures])

    def row(way: type[Way]) -> list[str]:
        cells = [way.label, WAYS[way].label]
        for seconds in timed:
            own, base = (statistics.median(seconds[it]) for it in (way, WAYS[way]))
            cells += [figure(own * 1_000), f"{own / base - 1:+.1%}"]
        return [*cells, figure(statistics.median(rates[way])) if rates[way] else ""]

    turn_heads = ["Interface", "Against", "Reads, ms", "", "Confirmed write, ms", "", "Turns/s, 24 × 5"]
    token_heads = ["First token", "Characters", "At once", "Answers", "Median, ms", "p95", "Slowest"]
    return f"{table(turn_heads, map(row, WAYS))}\n\n{table(token_heads, tokens)}"
