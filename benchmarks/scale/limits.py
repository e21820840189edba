"""How soon a request past a stated limit is refused, and in what words."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from benchmarks import driver, scripts, shop
from benchmarks.contenders import Contender
from benchmarks.report import figure, table
from benchmarks.scripts import Turn
from benchmarks.stage import Stage, Venue, staged
from benchmarks.workloads import WORKLOADS, warm_up
from surecall import Agent, anyone
from surecall.api.errors import ConversationBusy, DefinitionError, InvalidMessage, SurecallError
from surecall.api.messages import MAX_MESSAGE_CHARACTERS, MAX_WORKFLOW_ID_BYTES
from surecall.tools import arguments
from surecall.tools.agent import MAX_DECLARATIONS
from surecall.workflows.inbox import MAX_QUEUED_MESSAGES
from surecall.workflows.payloads import MAX_CALLS_IN_RESPONSE


async def refusals(venue: Venue, surecall: Contender) -> str:
    async with staged(venue, surecall, shop.USUAL_TOOLS) as stage:
        await warm_up(stage, WORKLOADS["1x10"])
        rows = [*await _of_the_caller(stage), *await _within_a_turn(stage), await _of_a_full_queue(stage)]
    return table(["Request", "Limit", "Time, ms", "Outcome"], rows)


async def _refusal(kind: type[SurecallError], request: Callable[[], Awaitable[object]]) -> list[str]:
    started = time.monotonic()
    try:
        await request()
    except SurecallError as error:
        wrong = "" if isinstance(error, kind) else f"**Should be `{kind.__name__}`.** "
        return [figure((time.monotonic() - started) * 1_000), f"{wrong}`{type(error).__name__}`: {error}"]
    raise driver.WrongWork(f"A request past a limit did not raise {kind.__name__}")


async def _of_the_caller(stage: Stage) -> list[list[str]]:
    long_text, long_id = "x" * 10 * MAX_MESSAGE_CHARACTERS, "x" * 10 * MAX_WORKFLOW_ID_BYTES

    async def define() -> None:
        agent = Agent("large", instructions=shop.INSTRUCTIONS, authorize=anyone)
        for read in shop.reads(MAX_DECLARATIONS + 2):
            agent.read(read)
        agent.verify()

    return [
        [
            f"A message of {len(long_text):,} characters",
            f"{MAX_MESSAGE_CHARACTERS:,}",
            *await _refusal(InvalidMessage, lambda: stage.chat("c").send(long_text)),
        ],
        [
            f"A conversation ID of {len(long_id):,} characters",
            "200",
            *await _refusal(InvalidMessage, lambda: stage.chat(long_id).send("Hello")),
        ],
        [
            f"Defining an agent with {MAX_DECLARATIONS + 1} tools",
            str(MAX_DECLARATIONS),
            *await _refusal(DefinitionError, define),
        ],
    ]


async def _within_a_turn(stage: Stage) -> list[list[str]]:
    """The model is told and the turn goes on, so each time is that of a whole turn."""
    rows = []
    for label, kind, limit, size in (
        ("{:,} calls in a response", "calls", MAX_CALLS_IN_RESPONSE, 10 * MAX_CALLS_IN_RESPONSE),
        ("Arguments of {:,} characters", "long", arguments.MAX_CHARACTERS, arguments.MAX_CHARACTERS + 1),
        ("Arguments {} levels deep", "deep", arguments.MAX_DEPTH, 2 * arguments.MAX_DEPTH),
    ):
        turn = Turn(kind, kind, 0, size)
        outcome = f"The model is told: {turn.rounds[0].calls[-1].evidence}"
        rows.append([label.format(size), f"{limit:,}", await _milliseconds(stage, turn), outcome])
    return rows


async def _milliseconds(stage: Stage, turn: Turn) -> str:
    (played,) = await driver.play(stage, [[turn]], at_once=1)
    driver.check_work(stage, [[turn]], may_compact=True)
    return figure(played.seconds * 1_000)


async def _of_a_full_queue(stage: Stage) -> list[str]:
    """Behind a slow model. The time runs from sending them all to the first refusal."""
    chat, turns = stage.chat("queue"), scripts.conversation("slow", "queue", 2 * MAX_QUEUED_MESSAGES)

    async def flood() -> None:
        async with asyncio.timeout(driver.TURN_TIMEOUT_SECONDS):
            await driver.each_of(turns, lambda turn: chat.send(turn.message), len(turns))

    label = f"{len(turns)} messages at once to one conversation"
    return [label, str(MAX_QUEUED_MESSAGES), *await _refusal(ConversationBusy, flood)]
