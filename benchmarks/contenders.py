"""Who takes part, the environment that each runs in, and how the driver talks to it."""

import hashlib
import os
import subprocess
import sys
import venv
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Protocol

from temporalio.client import Client as TemporalClient
from temporalio.client import WithStartWorkflowOperation
from temporalio.common import WorkflowIDConflictPolicy

from benchmarks import shop
from benchmarks.workers.common import AGENT, PEER_WORKFLOW, TASK_QUEUE
from surecall import Client, Principal, Turn

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "surecall" / "benchmarks"
CUSTOMER = Principal(tenant="shop", user=shop.USER, roles=("customer",))
LOCAL = "-local"
"""Ends the name of a Surecall with `local_model_calls`."""
_SHARED_PACKAGES = ("temporalio", "google-genai", "pydantic")


class Chat(Protocol):
    """Each method gives the answer, or None when a write waits for `confirm`."""

    workflow_id: str

    async def send(self, text: str) -> str | None: ...
    async def confirm(self) -> str | None: ...


class SurecallChat:
    def __init__(self, client: Client, conversation: str, agent: str = AGENT) -> None:
        self._chat = client.conversation(agent, conversation, principal=CUSTOMER)
        self.workflow_id = self._chat.workflow_id
        self._card = ""

    async def send(self, text: str) -> str | None:
        return self._answer(await self._chat.send(text))

    async def confirm(self) -> str | None:
        return self._answer(await self._chat.confirm(self._card))

    def _answer(self, turn: Turn) -> str | None:
        if turn.status == "awaiting_confirmation":
            self._card = turn.confirmations[0].id
            return None
        return turn.text if turn.status == "answered" else repr(turn)


class PeerChat:
    def __init__(self, client: TemporalClient, conversation: str) -> None:
        self.workflow_id = conversation
        self._client = client
        self._handle = client.get_workflow_handle(conversation)
        self._is_started = False

    async def send(self, text: str) -> str | None:
        asked = self._handle.execute_update("send", text) if self._is_started else self._start(text)
        self._is_started = True
        answer: str | None = await asked
        return answer

    async def _start(self, text: str) -> Any:
        start: WithStartWorkflowOperation[Any, None] = WithStartWorkflowOperation(
            PEER_WORKFLOW,
            args=[[]],  # The transcript so far.
            id=self.workflow_id,
            task_queue=TASK_QUEUE,
            id_conflict_policy=WorkflowIDConflictPolicy.FAIL,
        )
        return await self._client.execute_update_with_start_workflow(
            "send", text, start_workflow_operation=start
        )

    async def confirm(self) -> str | None:
        answer: str | None = await self._handle.execute_update("confirm")
        return answer


@dataclass(frozen=True)
class Contender:
    name: str
    worker: str
    package: str
    database: str | None = None
    """Surecall has one, and the peers have none."""
    local_model_calls: bool = False
    can_search: bool = True
    workers: str = "benchmarks.workers"
    """The package that has the module `worker`."""

    @property
    def _pins(self) -> Path:
        return ROOT / "benchmarks" / "workers" / f"{self.worker}.txt"

    def python(self) -> Path:
        """A peer's environment is made on first use, and anew when its pins change."""
        if self.database:
            return Path(sys.executable)
        stamp = hashlib.sha256(self._pins.read_bytes() + sys.version.encode()).hexdigest()[:12]
        folder = CACHE / f"{self.name}-{stamp}"
        python, complete = folder / "bin" / "python", folder / ".complete"
        if not complete.exists():
            print(f"Installing {self.package}, once, into {folder} ...", file=sys.stderr)
            venv.create(folder, clear=True, symlinks=True, with_pip=True)
            subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", self._pins], check=True)
            complete.touch()
        return python

    def versions(self) -> dict[str, str]:
        packages = (self.package, *_SHARED_PACKAGES)
        if self.database:
            return {package: version(package) for package in packages}
        pinned = dict(line.split("==") for line in self._pins.read_text().split())
        return {package: pinned[package] for package in packages}


def surecall_on(database: str, *, local_model_calls: bool = False) -> Contender:
    name = f"surecall-{database}{LOCAL if local_model_calls else ''}"
    return Contender(name, "with_surecall", "surecall", database, local_model_calls)


DATABASES = ("sqlite", "postgresql")
PEERS = {
    peer.name: peer
    for peer in (
        Contender("temporal-plugin", "with_temporal_plugin", "temporalio-google-genai", can_search=False),
        Contender("pydantic-ai", "with_pydantic_ai", "pydantic-ai-slim[temporal,google]"),
    )
}
