"""What the `surecall` pytest fixture gives a test."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any
from unittest.mock import patch

import sqlalchemy as sa

from surecall.admin import operator_ledger
from surecall.api.approvals import ApprovalRequest
from surecall.api.errors import ConfigurationError, LedgerError
from surecall.api.messages import Principal, Write
from surecall.api.validation import require_duration
from surecall.base_models import Json
from surecall.store import ledger, waking
from surecall.store.database import Database, Tx
from surecall.store.ledger import Entry
from surecall.testing.crashes import Crash, Crashes, When
from surecall.testing.harness import Harness, harness
from surecall.tools import Agent
from surecall.worker import App

_PATIENCE_SECONDS = 60


class SurecallFixture(Harness):
    """A harness whose workers can be made to crash, and which plays staff, the provider and the clock."""

    def __init__(self, plain: Harness) -> None:
        crashes = self._crashes = Crashes(plain.database, plain.named)
        super().__init__(plain.client, plain.gemini, plain.database, [crashes], plain.named, crashes)
        self.skipped = timedelta(0)
        """How far `advance` has moved the ledger's clock."""
        self._workers = self._approvers = 0

    @asynccontextmanager
    async def worker(self, app: App | Agent | Sequence[Agent], **settings: Any) -> AsyncIterator[None]:
        async with super().worker(app, **settings):
            self._workers += 1
            try:
                yield
            finally:
                self._workers -= 1

    async def approve(
        self,
        write: Write,
        *,
        role: str | None,
        user: str | None = None,
        edit: Mapping[str, Any] | None = None,
    ) -> ApprovalRequest:
        """As a holder of `role`, by default a new person each time. `role=None` is the user who asked."""
        return await self._decide(write, role, user, approve=True, edit=edit)

    async def deny(
        self, write: Write, *, role: str | None, user: str | None = None, reason: str = "Denied in a test."
    ) -> ApprovalRequest:
        """With `role=None`, the user who asked withdraws it."""
        return await self._decide(write, role, user, approve=False, reason=reason)

    async def settle(
        self, write: Write, *, succeeded: bool, result: Json = None, reason: str | None = None
    ) -> Write:
        """Give the provider's word on a pending write, and wait until `on_settled` has heard of it."""
        tenant = (await self._entry(write)).tenant
        await self.client.records.settle(
            write.key, tenant=tenant, succeeded=succeeded, result=result, reason=reason
        )
        await self._until(lambda tx: operator_ledger.is_passed_on(tx, write.key))
        return await self.write(write)

    async def write(self, write: Write) -> Write:
        """As the ledger has it now."""
        return (await self._entry(write)).write

    async def advance(self, span: timedelta) -> None:
        """Move the ledger's clock on, and wait for the expiries, escalations and deadlines that come due."""
        require_duration("span", span)
        self.skipped += span
        await self.database.write(waking.wake_all)
        await self._until(waking.has_caught_up)

    async def _decide(self, write: Write, role: str | None, user: str | None, **said: Any) -> ApprovalRequest:
        entry = await self._entry(write)
        if not (entry.request and entry.request.waiting):
            raise LedgerError(f"This write is {entry.state}, and has never awaited approval.")
        who = entry.request.principal
        if role:
            self._approvers += 1
            who = Principal(tenant=entry.tenant, user=user or f"staff-{self._approvers}", roles=(role,))
        return await self.client.approvals.decide(entry.request.waiting.id, principal=who, **said)

    async def _entry(self, write: Write) -> Entry:
        if not isinstance(write, Write):
            raise TypeError(f"Give one of `turn.writes`, not a {type(write).__name__}.")
        if (entry := await self.database.read(ledger.peek, write.key)) is None:
            raise LedgerError(f"This test's ledger has no write {write.key}.")
        return entry

    async def _until(self, is_done: Callable[[Tx], object]) -> None:
        """Without a worker there is nothing to wait for. The next one catches up."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._workers and not await self.database.read(is_done):
            if time.monotonic() > deadline:
                raise TimeoutError("The worker has not caught up. Check that it serves the write's agent.")
            await asyncio.sleep(0.02)

    def crash(self, tool: str, *, when: When = "after_commit", step: str | None = None) -> None:
        """Let the worker die in the next run of this write, or of this action's commit.

        The claim is in the ledger by then, and the outcome never gets there. Call it twice for two crashes.
        With `step`, it dies in the step of that name. The undo of "hold" has the name "Undo hold".
        """
        self._crashes.due.append(Crash(tool, when, step))

    def problems(self) -> list[str]:
        """Whatever would let a test pass without having tested what it says."""
        return [
            *(
                f"surecall.crash({crash.tool!r}) never happened: no write or commit of that name ran"
                f"{f' the step {crash.step!r}' if crash.step else ''}. "
                "Check the name, and that the test confirms the card."
                for crash in self._crashes.due
            ),
            *(
                f"The scripted model had no reply ({error!r}). Add one to surecall.gemini.script(...)."
                for error in self.gemini.errors
            ),
            *(f"Gemini would have refused a request: {why}" for why in self.gemini.rejections),
        ]


@contextmanager
def opened(database_url: str, address: str, connection: Mapping[str, Any]) -> Iterator[SurecallFixture]:
    """On a loop of its own, so that it works under any async test runner and any loop scope."""
    stack = AsyncExitStack()
    entering = stack.enter_async_context(harness(address, database_url, connection=connection))
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        try:
            fixture, real_now = SurecallFixture(runner.run(entering)), Tx.now
            # Workers and clients open the database for themselves, and all must read one clock.
            with patch.object(Tx, "now", lambda tx: real_now(tx) + fixture.skipped):
                yield fixture
        finally:
            runner.run(stack.aclose())


@contextmanager
def fresh_database(server_url: str, folder: Path) -> Iterator[str]:
    """A SQLite file in `folder` or, given a PostgreSQL URL, a schema there that is dropped afterwards."""
    if not server_url:
        yield f"sqlite:///{folder / 'surecall.db'}"
        return
    if not server_url.strip().startswith("postgres"):
        raise ConfigurationError(
            "surecall_database_url must be postgresql://user:password@host/name. Leave it out to use SQLite."
        )
    schema = f"surecall_test_{secrets.token_hex(6)}"
    with closing(Database(server_url)) as database:
        with database.connect() as tx:
            tx.execute(sa.schema.CreateSchema(schema))
        try:
            url = sa.make_url(server_url.strip())
            options = " ".join([*url.normalized_query.get("options", ()), f"-csearch_path={schema}"])
            confined = url.update_query_dict({"options": options}).render_as_string(hide_password=False)
            _require_schema(confined, schema)
            yield confined
        finally:
            with database.connect() as tx:
                tx.execute(sa.schema.DropSchema(schema, cascade=True))


def _require_schema(url: str, schema: str) -> None:
    """A pooler may drop the URL's options, and a test would then write to the database's own tables."""
    with closing(Database(url)) as database, database.connect() as tx:
        if tx.execute(sa.select(sa.func.current_schema())).scalar() != schema:
            raise ConfigurationError(
                "surecall_database_url cannot keep a test in a schema of its own. "
                "Give PostgreSQL's own address, not a pooler's."
            )
