import pytest

from surecall.devserver.standin import GeminiStandIn
from surecall.gemini import Gemini, ModelFailure, Request
from surecall.rules.wire import user_text
from surecall.settings import Settings


@pytest.fixture
def stand_in(monkeypatch):
    with GeminiStandIn() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
async def connect(stand_in):
    """Makes clients that reach the stand-in through the environment, and closes them."""
    made = []

    def connect(client=None, **settings):
        made.append((Gemini(Settings().model_copy(update=settings), client), client))
        return made[-1][0]

    yield connect
    for gemini, client in made:
        await gemini.aclose()
        if client:
            await client.aio.aclose()


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param


@pytest.fixture
def ask(connect):
    """Sends one request and returns its reply or its failure."""

    async def ask(*contents, gemini=None, stream=False, on_text=None, **fields):
        request = Request("gemini-4-hydrogen", "Be brief.", list(contents) or [user_text("Hello")], **fields)
        try:
            return await (gemini or connect(stream=stream)).generate(request, on_text)
        except ModelFailure as failure:
            return failure

    return ask
