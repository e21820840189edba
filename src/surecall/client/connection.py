"""Connecting to Temporal."""

from datetime import timedelta
from typing import Any

from temporalio.client import Client as TemporalClient
from temporalio.converter import DataConverter
from temporalio.envconfig import ClientConfig
from temporalio.service import GrpcCompression

from surecall.api.errors import TemporalUnavailable
from surecall.client.codec import data_converter
from surecall.settings import Settings

DEFAULT_ADDRESS = "localhost:7233"


async def connect_temporal(settings: Settings, **options: Any) -> TemporalClient:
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
        return await TemporalClient.connect(**config)
    except RuntimeError as error:
        raise TemporalUnavailable(
            f"Cannot connect to Temporal at {config['target_host']}. Start it (`surecall dev` does), "
            f"or set TEMPORAL_ADDRESS. Temporal's client said: {str(error)[:300]}"
        ) from None
