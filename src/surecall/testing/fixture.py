"""What the `surecall` pytest fixture gives a test."""

import asyncio
import secrets
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from surecall.api.errors import ConfigurationError
from surecall.store.database import Database
from surecall.testing.crashes import Crash, Crashes, When
from surecall.testing.harness import Harness, harness


class SurecallFixture(Harness):
    """A harness whose workers can be made to crash."""

    def __init__(self, plain: Harness) -> None:
        crashes = self._crashes = Crashes(plain.database, plain.named)
        super().__init__(plain.client, plain.gemini, plain.database, [crashes], plain.named, crashes)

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
            yield SurecallFixture(runner.run(entering))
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
