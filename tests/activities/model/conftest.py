"""Each module's `AGENTS` run on one worker with its `SETTINGS`. Only Gemini's server is a stand-in."""

from contextlib import asynccontextmanager

import pytest

from tests.activities.model.scripted_bank import bank
from tests.activities.model.scripted_conversation import ScriptedConversation


@pytest.fixture(scope="module")
def serve(open_surecall):
    @asynccontextmanager
    async def serve(agents, **settings):
        async with open_surecall(**settings) as surecall, surecall.worker(agents):
            yield surecall

    return serve


@pytest.fixture(scope="module")
async def served(request, serve):
    given = vars(request.module)
    async with serve(given.get("AGENTS") or bank.agent(), **given.get("SETTINGS", {})) as surecall:
        yield surecall


@pytest.fixture(autouse=True)
def _fresh_bank():
    bank.__init__()


@pytest.fixture
def conversation(served):
    gemini = served.gemini
    gemini.rejections, gemini.errors, gemini.issue_ids, gemini.model_version = [], [], True, None
    conversation = ScriptedConversation(served)
    yield conversation
    assert gemini.rejections == [], "Gemini would have refused a request"
    assert (gemini.errors, list(conversation.replies)) == ([], []), (
        "Gemini was asked more or less than scripted"
    )
