"""Connecting to Temporal."""

from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError
from temporalio.client import Client as TemporalClient
from temporalio.converter import DataConverter
from temporalio.envconfig import ClientConfig
from temporalio.service import GrpcCompression

from surecall.api.errors import InvalidMessage, TemporalUnavailable
from surecall.api.messages import Address, Principal
from surecall.base import describe
from surecall.client.chat import Chat
from surecall.client.codec import data_converter
from surecall.settings import Settings

if TYPE_CHECKING:
    from surecall.client.records import Records

DEFAULT_ADDRESS = "localhost:7233"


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

    @cached_property
    def records(self) -> "Records":
        """Transcripts, ledger, audit and erasure. Only this and events need the database."""
        from surecall.client.records import Records

        return Records(self.settings, self.temporal)

    async def aclose(self) -> None:
        """Close the database connections that `records` has opened, if any."""
        if "records" in vars(self):
            await self.records.aclose()


def address_for(principal: Principal, agent: str, conversation_id: str) -> Address:
    if not isinstance(principal, Principal):
        raise InvalidMessage("`principal` must be a Principal(tenant=..., user=...).")
    return checked_address(agent, principal.tenant, conversation_id)


def checked_address(agent: str, tenant: str, conversation_id: str) -> Address:
    try:
        return Address(agent=agent, tenant=tenant, conversation_id=conversation_id)
    except ValidationError as error:
        raise InvalidMessage(f"Invalid conversation: {describe(error)}.") from None


async def connect(settings: Settings | None = None, **options: Any) -> Client:
    """Connect as Temporal's `TEMPORAL_*` variables and profiles say. `options` go to its `Client.connect`."""
    settings = settings or Settings()
    config: dict[str, Any] = {
        "target_host": DEFAULT_ADDRESS,
        "connect_timeout": timedelta(seconds=5),
        # Payloads are a few hundred bytes, and compressing them costs more than it saves.
        "grpc_compression": GrpcCompression.NONE,
        **ClientConfig.load_client_connect_config(),
        **options,
    }
    config["data_converter"] = data_converter(
        config.get("data_converter", DataConverter.default), settings.keyring()
    )
    try:
        return Client(await TemporalClient.connect(**config), settings)
    except RuntimeError as error:
        raise TemporalUnavailable(
            f"Cannot connect to Temporal at {config['target_host']}. Start it (`surecall dev` does), "
            f"or set TEMPORAL_ADDRESS. Temporal's client said: {str(error)[:300]}"
        ) from None
