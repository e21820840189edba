"""Playing conversations against a contender, and checking that it did all the work and no more."""

import asyncio
import re
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from benchmarks.contenders import Chat
from benchmarks.model import SUMMARY_TAG
from benchmarks.scripts import Turn
from benchmarks.stage import Stage

T = TypeVar("T")
R = TypeVar("R")

_OWN_LINES = re.compile(r"(?:\n(?:Not done|Done): .*)+\Z")
TURN_TIMEOUT_SECONDS = 120


class WrongWork(Exception):
    """A contender gave a wrong answer, or made other calls than the script has."""


class Played(NamedTuple):
    turn: Turn
    sent: float
    answered: float

    @property
    def seconds(self) -> float:
        return self.answered - self.sent


def check_answer(turn: Turn, answer: str | None) -> None:
    # Some recorded writes are refused, and Surecall adds its own lines about those.
    said = answer and (_OWN_LINES.sub("", answer) if turn.kind == "recorded" else answer)
    if said is None or said.strip() != turn.answer.strip():
        raise WrongWork(f"{turn.tag} was answered with {answer!r}")


async def open_card(chat: Chat, turn: Turn) -> None:
    if (answer := await chat.send(turn.message)) is not None:
        raise WrongWork(f"{turn.tag} asked for no confirmation, and was answered with {answer!r}")


async def play_turn(chat: Chat, turn: Turn) -> Played:
    sent = time.monotonic()
    async with asyncio.timeout(TURN_TIMEOUT_SECONDS):
        if turn.has_card:
            await open_card(chat, turn)
            answer = await chat.confirm()
        else:
            answer = await chat.send(turn.message)
    played = Played(turn, sent, time.monotonic())
    check_answer(turn, answer)
    return played


async def each_of(items: Iterable[T], work: Callable[[T], Awaitable[R]], at_once: int) -> list[R]:
    """The first failure ends the rest."""
    slots = asyncio.Semaphore(at_once)

    async def limited(item: T) -> R:
        async with slots:
            return await work(item)

    tasks = [asyncio.create_task(limited(item)) for item in items]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def play(stage: Stage, conversations: Sequence[Sequence[Turn]], at_once: int) -> list[Played]:
    """A turn follows the last one's answer at once. With a slow model, starts are spread over one delay."""

    async def converse(place: int) -> list[Played]:
        turns = conversations[place]
        await asyncio.sleep(turns[0].delay * place / len(conversations))
        chat = stage.chat(turns[0].conversation)
        return [await play_turn(chat, turn) for turn in turns]

    return [turn for turns in await each_of(range(len(conversations)), converse, at_once) for turn in turns]


class Asked(NamedTuple):
    arrivals: dict[str, list[float]]
    """The times at which the model was asked, by turn."""
    size: int


def check_work(stage: Stage, conversations: Sequence[Sequence[Turn]], *, may_compact: bool = False) -> Asked:
    """Compare the call logs with the script."""
    requests = stage.venue.model_requests.take()
    arrivals = defaultdict(list)
    for tag, _, _, arrived, _ in requests:
        arrivals[tag].append(arrived)
    tools: Counter[object] = Counter()
    model: Counter[object] = Counter()
    for turns in conversations:
        contents = 5 if turns[0].preloaded else 1  # Preloaded results are an exchange of four contents.
        for turn in turns:
            tools.update(call.log_entry for call in turn.preloaded)
            for number, (_, calls) in enumerate(turn.rounds):
                model[turn.tag, number, None if may_compact else contents] += 1
                tools.update(call.log_entry for call in calls if call.log_entry)
                contents += 2
    asked: Counter[object] = Counter(
        (tag, number, None if may_compact else contents)
        for tag, number, contents, *_ in requests
        if not (may_compact and tag == SUMMARY_TAG)
    )
    _require_same("model calls (turn, round, messages sent)", model, asked)
    _require_same("tool calls", tools, Counter(map(tuple, stage.tool_calls.take())))
    return Asked(arrivals, sum(size for *_, size in requests))


def _require_same(what: str, expected: Counter[object], made: Counter[object]) -> None:
    if made != expected:
        missing, extra = expected - made, made - expected
        raise WrongWork(
            f"Of {expected.total()} {what}, {missing.total()} are missing, such as {list(missing)[:3]}, "
            f"and {extra.total()} are extra, such as {list(extra)[:3]}"
        )


def overheads(played: Played, arrivals: Sequence[float]) -> list[float]:
    """For each model call, the time since the message or the last response.

    The last call also bears the time from its response to the answer, so nothing of the turn is left out.
    """
    responses = [arrived + played.turn.delay for arrived in arrivals]
    gaps = [arrived - since for arrived, since in zip(arrivals, [played.sent, *responses], strict=False)]
    gaps[-1] += played.answered - responses[-1]
    return gaps
