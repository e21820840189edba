"""The pages on Gemini's options, on `deps` and on imported histories."""

from contextlib import asynccontextmanager
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import AsyncMock

from surecall import Agent, File
from surecall.testing import call
from surecall.testing.harness import USER
from tests.helpers.requests import said
from tests.helpers.sample_files import wav
from tests.manual.running import runs


@runs(python=["gemini-options.md"])
async def test_options_search_and_tenants(manual, surecall, capsys):
    page = "gemini-options.md"
    surecall.gemini.script("Hello.")
    async with surecall.worker((await manual.python(page, "SafetySetting"))["agent"]):
        await surecall.chat("support").send("Hi")
    assert surecall.gemini.requests[0].body["serviceTier"] == "flex"

    await manual.python(page, "import searched", surecall=surecall)
    async with surecall.worker((await manual.python(page, "news of carriers"))["agent"]):
        await manual.python(page, "turn.citations", chat=surecall.chat("support"))
    assert capsys.readouterr().out == "The strike is over news.example https://news.example/strike\n"

    accounts = AsyncMock(**{"of.return_value": SimpleNamespace(project=None, api_key="acme's")})
    assert (
        await (await manual.python(page, "gemini_for", accounts=accounts))["agent"].client(USER) == "acme's"
    )


@runs(python=["deps.md"])
async def test_a_tool_gets_the_users_token(manual, surecall):
    world, closed = AsyncMock(**{"token_of.return_value": "t-1", "open_invoices.return_value": ["I-7"]}), []

    @asynccontextmanager
    async def connection():
        yield {"access_token": "t-2"}
        closed.append(True)

    app = (await manual.python("deps.md", "list_invoices", billing=world, vault=world))["app"]
    names = await manual.python("deps.md", "pool.connection", pool=SimpleNamespace(connection=connection))
    surecall.gemini.responder = lambda request: "One." if request.results else call("list_invoices")
    for served in (app, replace(app, deps=names["deps_for"])):
        async with surecall.worker(served):
            await surecall.chat("support").send("My invoices?")
    assert [it.kwargs["token"] for it in world.open_invoices.mock_calls] == ["t-1", "t-2"] and closed


@runs(python=[("results.md", "voicemail.wav")])
async def test_a_recording_and_a_table_are_sent(manual, surecall):
    (manual.folder / "voicemail.wav").write_bytes(wav())
    (manual.folder / "orders.csv").write_text("A-1;£40", encoding="cp1252")
    surecall.gemini.script("Thank you.")
    async with surecall.worker(Agent("support", instructions="Help.")):
        await manual.python("results.md", "voicemail.wav", chat=surecall.chat("support"), File=File)
    assert [it.data for it in surecall.gemini.requests[0].files] == [wav(), "A-1;£40".encode()]


@runs(python=["import.md"])
async def test_a_conversation_goes_on_from_its_history(manual, deployed):
    deployed.gemini.script("Thank you.")
    async with deployed.worker(Agent("support", instructions="Help.")):
        await manual.python("import.md", "import_history", client=deployed.client, principal=USER)
    (request,) = deployed.gemini.requests
    assert said(request)[-2:] == ["My lamp arrived broken.", "It was ORD_123."]
