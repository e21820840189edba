import pytest

from surecall.evals import suite
from surecall.evals.runner import Options, evaluate
from surecall.worker import App, Demo


@pytest.fixture
def load(tmp_path):
    def load(text, *agents, name="cases.yaml"):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return suite.load([path], agents)

    return load


@pytest.fixture
def run(load, temporal_server):
    """Runs cases through the real workflow, with `responder` playing the model through the stand-in."""

    async def run(text, agent, responder, **options):
        app = App([agent], demo=Demo(responder=responder))
        options = Options(temporal_address=temporal_server.address, **options)
        return await evaluate(load(text, agent), app, options)

    return run
