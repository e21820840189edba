"""An app on a real worker, Temporal server and database, with only Gemini's server stood in for."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass, field
from typing import Any

from temporalio.service import RPCError
from temporalio.worker import Interceptor

from surecall.api.messages import Principal
from surecall.client import Chat, Client, connect
from surecall.devserver.standin import GeminiStandIn
from surecall.settings import Settings
from surecall.store import schema_version
from surecall.store.database import Database
from surecall.tools import Agent
from surecall.tools.runner import ToolRunner
from surecall.worker import App, serving
from surecall.worker.sweeper import schedule_id

USER = Principal(tenant="acme", user="u1")


@dataclass
class Harness:
    """Outlives the workers started on it, so that a test can stop one and start another."""

    client: Client
    gemini: GeminiStandIn
    database: Database
    interceptors: Sequence[Interceptor] = ()
    named: set[str] = field(default_factory=set)
    """The workflows of conversations with an ID that another test may choose too."""
    runner: ToolRunner | None = None

    @property
    def settings(self) -> Settings:
        return self.client.settings

    @asynccontextmanager
    async def worker(self, app: App | Agent | Sequence[Agent], **settings: Any) -> AsyncIterator[None]:
        changed = self.settings.model_copy(update=settings)
        async with (
            self.gemini.async_client() as gemini,
            serving(
                app,
                changed,
                temporal=self.client.temporal,
                gemini=gemini,
                runner=self.runner,
                interceptors=self.interceptors,
            ),
        ):
            yield

    def chat(
        self, agent: Agent | str, conversation_id: str | None = None, *, principal: Principal = USER
    ) -> Chat:
        """Without an ID, a new conversation."""
        name = agent if isinstance(agent, str) else agent.name
        chat = self.client.conversation(name, conversation_id or secrets.token_hex(6), principal=principal)
        if conversation_id:
            self.named.add(chat.workflow_id)
        return chat


@asynccontextmanager
async def harness(
    temporal_address: str, database_url: str, *, connection: Mapping[str, Any] | None = None, **settings: Any
) -> AsyncIterator[Harness]:
    """A migrated database, a stand-in and a task queue of its own.

    `connection` goes to Temporal's `Client.connect`, and `settings` to `Settings`.
    """
    queue = f"test-{secrets.token_hex(6)}"
    chosen = Settings(**{"database_url": database_url, "task_queue": queue, "drain_seconds": 2} | settings)
    with closing(Database.from_settings(chosen)) as database, GeminiStandIn() as gemini:
        await asyncio.to_thread(schema_version.upgrade, database)
        client = await connect(chosen, target_host=temporal_address, **connection or {})
        started = Harness(client, gemini, database)
        try:
            yield started
        finally:
            # Left open, they would wait on this task queue for the next test that uses the same ID.
            for workflow_id in started.named:
                with suppress(RPCError):
                    await client.temporal.get_workflow_handle(workflow_id).terminate("The test has ended.")
            await client.aclose()
            with suppress(RPCError):  # No worker was started, or Temporal is gone.
                await client.temporal.get_schedule_handle(schedule_id(chosen.task_queue)).delete()
