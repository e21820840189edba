import socket

import httpx2
import pytest
from temporalio.client import Client

from surecall import ConfigurationError
from surecall.testing import TemporalServer


async def test_what_was_acknowledged_survives_a_kill(tmp_path):
    with TemporalServer(tmp_path / "state", ui=True, codec_endpoint="http://127.0.0.1:1/codec") as server:
        client = await Client.connect(server.environment["TEMPORAL_ADDRESS"])
        handle = await client.start_workflow("Anything", id="kept", task_queue="nobody")
        await handle.signal("hello")
        first_pid = server.pid

        server.kill()
        server.restart()

        assert server.pid != first_pid
        events = (await handle.fetch_history()).events
        assert events[-1].workflow_execution_signaled_event_attributes.signal_name == "hello"
        async with httpx2.AsyncClient(trust_env=False) as browser:
            settings = (await browser.get(f"{server.ui_url}/api/v1/settings")).json()
        assert settings["Codec"]["Endpoint"] == "http://127.0.0.1:1/codec"
        server.kill()


@pytest.mark.parametrize("option", ["port", "ui_port"])
def test_a_busy_port_is_named_with_the_remedy(option):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        with pytest.raises(ConfigurationError, match=f"Port {port}.*choose another port"):
            TemporalServer(**{option: port}).start()
