"""The async client."""

from collections.abc import Sequence
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any

from temporalio.client import Client as TemporalClient

from surecall.api.files import File
from surecall.api.messages import Principal, Turn
from surecall.client.addresses import address_for
from surecall.client.chat import DEFAULT_TIMEOUT, Chat, compose_run
from surecall.client.codec import data_converter
from surecall.client.connection import connect_temporal
from surecall.settings import Settings

if TYPE_CHECKING:
    from surecall.client.approvals import Approvals
    from surecall.client.controls import Controls
    from surecall.client.records import Records


class Client:
    """Wraps a Temporal client that `connect` made, or one of your own."""

    def __init__(self, temporal: TemporalClient, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        config = temporal.config()
        config["data_converter"] = data_converter(config["data_converter"], self.settings.keyring())
        self.temporal = TemporalClient(**config)

    def conversation(self, agent: str, conversation_id: str, *, principal: Principal) -> Chat:
        """A handle. Nothing is started or read until it is used."""
        address = address_for(principal, agent, conversation_id)
        return Chat(self.temporal, self.settings, address, principal, lambda: self.records)

    async def run(
        self,
        agent: str,
        text: str = "",
        *,
        principal: Principal,
        run_id: str,
        files: Sequence[File] = (),
        untrusted: bool = False,
        timeout: timedelta = DEFAULT_TIMEOUT,
    ) -> Turn:
        """Do one job with no user present. A repeat of `run_id` returns the first answer, however late.

        The run's records are those of the conversation `run_id`. Its workflow closes when it is done.
        Pass `untrusted` where `text` is a third party's, such as a ticket.
        """
        chat = self.conversation(agent, run_id, principal=principal)
        return await chat.deliver(compose_run(principal, text, files, untrusted=untrusted), timeout, files)

    @cached_property
    def records(self) -> "Records":
        """Transcripts, ledger, audit and erasure. It needs the database."""
        from surecall.client.records import Records

        return Records(self.settings, self.temporal)

    @cached_property
    def approvals(self) -> "Approvals":
        """Writes that await approval. It needs the database."""
        from surecall.client.approvals import Approvals

        return Approvals(self.records._database, self.temporal)

    @cached_property
    def controls(self) -> "Controls":
        """Pauses and shadows. It needs the database."""
        from surecall.client.controls import Controls

        return Controls(self.records._database)

    async def aclose(self) -> None:
        """Close the database connections that `records` has opened, if any."""
        if "records" in vars(self):
            await self.records.aclose()


async def connect(settings: Settings | None = None, **options: Any) -> Client:
    """Connect as Temporal's `TEMPORAL_*` variables and profiles say. `options` go to its `Client.connect`."""
    settings = settings or Settings()
    return Client(await connect_temporal(settings, **options), settings)
