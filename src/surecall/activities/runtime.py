"""What the activities of one worker share."""

import asyncio
import logging
import traceback
from collections.abc import Collection, Coroutine, Mapping
from datetime import timedelta
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from surecall.activities.caches import FreshCalls, Transcripts, attempt
from surecall.api.errors import DefinitionError
from surecall.api.messages import Address
from surecall.base_models import Json
from surecall.gemini.model import Model
from surecall.redaction.scrub import scrub_text
from surecall.rules.sentences import STANDARD, Sentences
from surecall.settings import Settings
from surecall.store import try_counts
from surecall.store.database import Database
from surecall.store.sealed import Proposal
from surecall.tools import READ_MORE, Agent, Tool
from surecall.tools.deps import Builder
from surecall.tools.runner import ToolRunner
from surecall.tools.same_name_tools import Likeness, likeness
from surecall.tools.team import effects_in, team_of

T = TypeVar("T")

# A crash is not the tool's failure, so it is allowed beyond the retry policy; but not for ever,
# since the call itself may be what kills the worker.
CRASHES_ALLOWED = 3
_TRACEBACK_CHARACTERS = 20_000

logger = logging.getLogger("surecall")


class Runtime:
    def __init__(
        self,
        agents: Mapping[str, Agent],
        settings: Settings,
        database: Database,
        gemini: Model,
        runner: ToolRunner,
        addressable: Collection[str] | None = None,
        deps: Builder | None = None,
    ) -> None:
        self.agents = agents
        self.addressable = list(agents if addressable is None else addressable)
        """The agents with which a conversation can begin."""
        self.teams = {name: team_of(agent, agents) for name, agent in agents.items()}
        involved = {name: team_of(agent, agents, with_delegates=True) for name, agent in agents.items()}
        self.asking_tools = {
            name: {it for each in team for it in each.delegates} for name, team in involved.items()
        }
        """As `effects`: the tools that a delegate answers."""
        self.effects = {name: effects_in(team) for name, team in involved.items()}
        """By the agent in a conversation's address: what each tool does that its transcript can name."""
        self.settings = settings
        self.database = database
        self.gemini = gemini
        self.runner = runner
        self.deps = deps
        self.transcripts = Transcripts()
        self.unstorable: dict[str, object] = {}
        """The latest results that JSON cannot hold, by their keys, for a compensation on this worker."""
        self.fresh = FreshCalls()
        self.handed_over: dict[str, tuple[asyncio.Task[Any], asyncio.Task[None]]] = {}
        """By its lease: work that has outlasted its local attempt, and what keeps it until it is taken."""
        self.serves_labelled_types = True
        self.last_seconds: dict[str, float] = {}
        """How long each tool's latest read or `prepare` took on this worker."""
        self.has_due_writes = asyncio.Event()
        """Set to have a write's own workflow started now, and not at the next look."""
        self.queues: WeakValueDictionary[tuple[str, int], asyncio.Semaphore] = WeakValueDictionary()
        self._background: dict[asyncio.Task[Any], bool] = {}
        _note_namesakes(agents)

    def agent_of(self, address: Address, active: str | None) -> Agent | None:
        """A conversation returns to the agent in its address if a deploy has removed the active one."""
        return self.agents.get(active or address.agent) or self.agents.get(address.agent)

    def reads_in(self, address: Address) -> list[str]:
        """A delegate's answer is no read, since it may tell of writes."""
        effects, asking = self.effects.get(address.agent, {}), self.asking_tools.get(address.agent, ())
        return [name for name, effect in effects.items() if effect == "read" and name not in asking]

    def tool_of(self, proposal: Proposal) -> Tool | None:
        """None once a deploy has removed the tool or its agent, or changed what kind of tool it is."""
        agent = self.agents.get(proposal.tool_agent)
        tool = agent and (agent.read_more if proposal.tool == READ_MORE else agent.tools.get(proposal.tool))
        return tool if tool and tool.effect == proposal.effect else None

    def sentences_for(self, proposal: Proposal) -> Sentences:
        agent = self.agents.get(proposal.tool_agent)
        return (agent.sentences if agent else STANDARD).of(proposal.principal)

    async def count_try(self, conversation: str, work: str) -> tuple[int, Json]:
        if attempt() == 1:
            return 1, None
        return await self.database.write(try_counts.count_try, conversation, work)

    def in_background(self, work: Coroutine[Any, Any, T], *, must_finish: bool = False) -> "asyncio.Task[T]":
        """Run `work` beyond the activity that starts it. Shutting down waits for what `must_finish`."""
        task = asyncio.create_task(work)
        self._background[task] = must_finish
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: "asyncio.Task[Any]") -> None:
        del self._background[task]
        if not task.cancelled():
            task.exception()  # Whoever cares has awaited it; this keeps asyncio from logging it.

    async def drain(self) -> None:
        if essential := [task for task, must_finish in self._background.items() if must_finish]:
            await asyncio.wait(essential, timeout=self.settings.drain_seconds)
        if rest := list(self._background):
            for task in (await asyncio.wait(rest, timeout=1))[1]:
                task.cancel()


def _note_namesakes(agents: Mapping[str, Agent]) -> None:
    """A business key belongs to a tool, and two agents may each have their own under one name."""
    for agent in agents.values():
        for name, tool in agent.tools.items():
            tool.namesakes = {}
            for other in (it for it in agents.values() if name in it.tools):
                found = likeness(agent.origin_of(name), other.origin_of(name))
                is_described_apart = found is Likeness.UNCLEAR and tool.version != other.tools[name].version
                tool.namesakes[other.name] = Likeness.DIFFERENT if is_described_apart else found


def try_again(code: str, seconds: float) -> ApplicationError:
    """Hand the retry to Temporal. History gets the code; the exception's own text is for the audit trail."""
    return ApplicationError(
        f"{code}; trying again. The audit trail has the details.",
        type=code,
        category=ApplicationErrorCategory.BENIGN,  # Or Temporal logs a traceback of Surecall's own frames.
        next_retry_delay=timedelta(seconds=max(seconds, 0.001)),
    )


def logged(error: BaseException) -> str:
    """Log that the application's code failed. The text and stack, returned, are for the audit trail alone."""
    # Surecall's own errors quote no data, and say what to change.
    what = str(error) if isinstance(error, DefinitionError) else type(error).__name__
    logger.warning("A tool or hook failed: %s. `surecall audit export` has the details.", what)
    return stack_of(error)


def stack_of(error: BaseException) -> str:
    text = scrub_text("".join(traceback.format_exception(error)))[-_TRACEBACK_CHARACTERS:]
    return text.encode(errors="replace").decode()
