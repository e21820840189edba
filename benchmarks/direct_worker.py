"""Surecall's own activities and database, run in this thread in the workflow's order, without Temporal."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, Self
from unittest.mock import patch

from temporalio import activity

from surecall import Agent, File, Principal
from surecall.activities.calls import decide, prepare, read, unasked
from surecall.activities.model import compaction, step
from surecall.activities.runtime import Runtime
from surecall.api.messages import Confirmation, Decision, Message, Turn
from surecall.base_models import Json
from surecall.evals.obedience import reply_with
from surecall.gemini import Reply, Request
from surecall.gemini.exchange import ProposedCall
from surecall.settings import Settings
from surecall.store import files, schema_version
from surecall.store.database import Database
from surecall.tools.runner import DirectRunner
from surecall.workflows.payloads import CallRequest, ModelRequest, Start, Step

Said = str | Sequence[tuple[str, Json]]
"""A text, or calls."""
USER = Principal(tenant="acme", user="u1")
_ACTIVITIES = {"read": read.read, "write": unasked.write, "action": prepare.prepare}


class _InPlace(Database):
    async def read(self, work: Any, *args: Any, **kwargs: Any) -> Any:
        with self._own_connection() as tx:
            return work(tx, *args, **kwargs)

    async def write(self, work: Any, *args: Any, **kwargs: Any) -> Any:
        with self._own_transaction() as tx:
            tx.audited, tx.unwritten, tx.before_commit = [], [], []
            result = work(tx, *args, **kwargs)
            tx.finish()
            return result


@dataclass
class _Model:
    respond: Callable[[Request], Said]
    is_vertex: bool = False

    async def generate(self, request: Request, on_text: object = None) -> Reply:
        said = self.respond(request)
        return reply_with(said if isinstance(said, str) else [ProposedCall(None, *it) for it in said])


class DirectWorker:
    def __init__(self, url: str, **settings: Any) -> None:
        self.settings = Settings(database_url=url, **settings)
        self.database = _InPlace(url, self.settings.keyring())
        self.info = SimpleNamespace(attempt=1, workflow_id="", workflow_run_id="direct", is_local=False)
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self._stack.callback(self.database.close)
        schema_version.upgrade(self.database)
        if self.database.is_sqlite:
            with self.database._own_connection() as tx:
                tx.connection.exec_driver_sql("PRAGMA synchronous=OFF")
        self._stack.enter_context(patch.object(activity, "info", lambda: self.info))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()


@dataclass
class DirectChat:
    worker: DirectWorker
    agent: Agent
    name: str
    respond: Callable[[Request], Said]
    approves: Callable[[Confirmation], bool]
    principal: Principal = USER
    turns: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        self._start = Start(agent=self.agent.name, tenant=self.principal.tenant, conversation_id=self.name)
        self.change_worker()

    def change_worker(self) -> None:
        """To one that has not seen the conversation."""
        agents, worker = {self.agent.name: self.agent}, self.worker
        self._runtime = Runtime(
            agents, worker.settings, worker.database, _Model(self.respond), DirectRunner()
        )

    async def send(self, text: str, attached: Sequence[File] = (), **more: Any) -> Turn:
        self.worker.info.workflow_id, self.turns = self._start.workflow_id, self.turns + 1
        refs = [it.ref for it in attached]
        message = Message(
            principal=self.principal, message_id=f"m{self.turns}", text=text, files=refs, **more
        )
        if attached:
            await self.worker.database.write(files.upload, self._start, message, attached, 1_000)
        request = ModelRequest(message_id=message.message_id, round=0, start=self._start, message=message)
        while (made := await step.advance(self._runtime, request)).turn is None:
            for position, call in enumerate(made.calls):
                if not call.outcome and call.twin_of is None:
                    await self._run(made, position)
            request = ModelRequest(message_id=message.message_id, round=made.round + 1)
        return made.turn

    async def compact(self) -> None:
        await compaction.compact(self._runtime, ModelRequest(message_id=f"m{self.turns}", round=0))

    async def _run(self, made: Step, position: int) -> None:
        call = made.calls[position]
        request = CallRequest(
            conversation=made.conversation,
            seq=made.seq,
            position=position,
            tool=call.tool,
            call_id=call.call_id,
        )
        outcome = await _ACTIVITIES[call.effect](self._runtime, request)
        if outcome.needs_no_card:
            outcome = await unasked.write(self._runtime, request)
        if card := outcome.card:
            decision = Decision(
                principal=self.principal, confirmation_id=card.id, approve=self.approves(card)
            )
            await decide.decide(self._runtime, request.model_copy(update={"decision": decision}))
