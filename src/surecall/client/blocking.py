"""The client for code that blocks, such as a Django or Flask view."""

import asyncio
import threading
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

from surecall.api.messages import Address, Principal
from surecall.client import bridge
from surecall.client.addresses import address_for
from surecall.client.bridge import Bridge, Twin, blocking, iterating
from surecall.client.chat import Chat
from surecall.client.client import Client, connect
from surecall.settings import Settings

if TYPE_CHECKING:
    from surecall.client.blocking_records import BlockingApprovals, BlockingControls, BlockingRecords


class BlockingChat(Twin[Chat]):
    """`Chat`, with methods that block and plain iterators."""

    def __init__(self, client: "BlockingClient", address: Address, principal: Principal) -> None:
        async def find() -> Chat:
            connected = await client._connected()
            return connected.conversation(address.agent, address.conversation_id, principal=principal)

        super().__init__(find)
        self.address = address
        self.principal = principal
        self.workflow_id = address.workflow_id

    send = blocking(Chat.send)
    receive = blocking(Chat.receive)
    present = blocking(Chat.present)
    notify = blocking(Chat.notify)
    confirm = blocking(Chat.confirm)
    decline = blocking(Chat.decline)
    cancel = blocking(Chat.cancel)
    hand_off = blocking(Chat.hand_off)
    reply = blocking(Chat.reply)
    hand_back = blocking(Chat.hand_back)
    state = blocking(Chat.state)
    stream = iterating(Chat.stream)
    stream_decision = iterating(Chat.stream_decision)
    events = iterating(Chat.events)


class BlockingClient(Twin[Client]):
    """`Client`, for any number of threads. Each process connects when it first makes a request."""

    def __init__(self, settings: Settings | None = None, **options: Any) -> None:
        super().__init__(self._connected)
        self.settings = settings or Settings()
        self._options = options
        # A parent's entry stays, for the reason that its bridge does.
        self._clients: dict[Bridge, asyncio.Task[Client]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def conversation(self, agent: str, conversation_id: str, *, principal: Principal) -> BlockingChat:
        """A handle. Nothing is started or read until it is used."""
        return BlockingChat(self, address_for(principal, agent, conversation_id), principal)

    run = blocking(Client.run)

    @cached_property
    def records(self) -> "BlockingRecords":
        """Transcripts, ledger, audit and erasure. It needs the database."""
        from surecall.client.blocking_records import BlockingRecords

        return BlockingRecords(partial(self._part, "records"))

    @cached_property
    def approvals(self) -> "BlockingApprovals":
        """Writes that await approval. It needs the database."""
        from surecall.client.blocking_records import BlockingApprovals

        return BlockingApprovals(partial(self._part, "approvals"))

    @cached_property
    def controls(self) -> "BlockingControls":
        """Pauses and shadows. It needs the database."""
        from surecall.client.blocking_records import BlockingControls

        return BlockingControls(partial(self._part, "controls"))

    async def _part(self, name: str) -> Any:
        return getattr(await self._connected(), name)

    def close(self) -> None:
        """Close this process's database connections, if any. A process may also just exit."""

        async def aclose() -> None:
            if bridge.current() in self._clients:
                await (await self._connected()).aclose()

        # In an `atexit` handler Python runs no more work on thread pools, and the exit closes everything.
        if self._clients and threading.main_thread().is_alive():
            bridge.current().run(aclose())

    async def _connected(self) -> Client:
        """Callers that come together share one attempt, and one that fails is not remembered."""
        here = bridge.current()

        async def attempt() -> Client:
            try:
                return await connect(self.settings, **{"runtime": here.runtime} | self._options)
            except BaseException:
                del self._clients[here]
                raise

        if here not in self._clients:
            self._clients[here] = asyncio.create_task(attempt())
        return await asyncio.shield(self._clients[here])


def connect_blocking(settings: Settings | None = None, **options: Any) -> BlockingClient:
    """As `connect`, but it starts nothing yet, so it is safe at import time and before a fork."""
    return BlockingClient(settings, **options)
