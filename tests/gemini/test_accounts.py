"""`Agent(client=...)`: each tenant's requests go on its own key, and no key is kept anywhere."""

import asyncio
import gc
import logging
import secrets

import pytest
from google import genai
from google.genai import types

from surecall import Agent, App, DefinitionError, Principal
from surecall.activities.model.compaction import INSTRUCTIONS as SUMMARY
from surecall.devserver.standin import GeminiStandIn, faults
from surecall.gemini import accounts
from surecall.gemini.exchange import Account
from surecall.quality.judge import INSTRUCTIONS as VERDICT
from surecall.testing import call
from surecall.worker import SurecallPlugin, serving
from surecall.worker.sweeper import schedule_id
from tests.helpers.database import everything_in
from tests.helpers.histories import history_bytes
from tests.helpers.waiting import until

KEY = "plum-walnut-harbour"


def client_of(server):
    options = types.HttpOptions(base_url=server.url, async_client_args={"trust_env": False})
    return genai.Client(vertexai=False, api_key=server.api_key, http_options=options)


def account(key, choose):
    return Account(key, lambda: asyncio.to_thread(choose))


async def test_every_request_of_a_conversation_goes_on_its_tenants_account(surecall, caplog, monkeypatch):
    def respond(request):
        if request.instructions == VERDICT:
            return call("record_verdict", verdict="right", reason="It is.")
        if request.user_text == "Fail":
            return faults.http(403, f"The key {KEY} may not.")
        return (
            faults.daily_quota()
            if request.user_text == "Again" and request.model != "spare"
            else "word " * 400
        )

    caplog.set_level(logging.INFO)
    globex = Principal(tenant="globex", user="u1")
    with GeminiStandIn(respond, api_key=KEY) as acme, GeminiStandIn(respond, api_key="other") as other:
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", acme.url)  # The worker has no key of its own.
        agent = Agent(
            "shop",
            instructions="Help.",
            config={"service_tier": "flex", "seed": 1},
            client=lambda principal: KEY if principal.tenant == "acme" else client_of(other),
        )
        changes = {"judge_share": 1, "fallback_model": "spare", "compact_after_tokens": 1_000}
        settings, temporal = surecall.settings.model_copy(update=changes), surecall.client.temporal
        async with serving(agent, settings, temporal=temporal):
            chat = surecall.chat(agent)
            for text in ("One", "Two", "Three", "Again"):
                assert (await chat.send(text)).status == "answered"
            await temporal.get_schedule_handle(schedule_id(settings.task_queue)).trigger()
            await until(lambda: sum(it.instructions == VERDICT for it in acme.requests) == 4)
            refused = await chat.send("Fail")
            assert not other.requests
            await surecall.chat(agent, principal=globex).send("Hello")
            assert other.requests[0].user_text == "Hello"
    kinds = {(it.instructions, it.model == "spare", "seed" in it.generation_config) for it in acme.requests}
    assert kinds == {
        ("Help.", False, True),
        ("Help.", True, True),
        (SUMMARY, False, False),
        (VERDICT, False, False),
    }
    assert {it.body["serviceTier"] for it in acme.requests} == {"flex"}
    assert refused.reason == "permission_denied" and not acme.rejections
    kept = [repr(await history_bytes(surecall, chat)), everything_in(surecall.database), caplog.text]
    assert "may not" in kept[1] and not any("walnut" in it for it in kept)


async def test_a_summary_goes_on_the_account_of_the_message_that_needs_it(surecall):
    def chat(plan):
        principal = Principal(tenant="acme", user="u1", attributes={"plan": plan})
        return surecall.chat(agent, conversation, principal=principal)

    conversation = secrets.token_hex(6)
    with GeminiStandIn(lambda _: "word " * 800) as old, GeminiStandIn(lambda _: "Yes.") as new:
        servers = {"old": old, "new": new}
        agent = Agent(
            "shop", instructions="Help.", client=lambda it: client_of(servers[it.attributes["plan"]])
        )
        settings = surecall.settings.model_copy(update={"compact_after_tokens": 1_000})
        async with serving(agent, settings, temporal=surecall.client.temporal):
            await chat("old").send("One")
            await chat("new").send("Two")
    assert [[it.instructions for it in server.requests] for server in (old, new)] == [
        ["Help."],
        [SUMMARY, "Help."],
    ]


async def test_a_test_never_reaches_a_tenants_account(surecall):
    agent = Agent("shop", instructions="Help.", client=lambda principal: pytest.fail("It was asked."))
    surecall.gemini.script("Hello.")
    async with surecall.worker(agent):
        assert (await surecall.chat(agent).send("Hi")).text == "Hello."


@pytest.mark.parametrize("choose", [lambda: {}[KEY], lambda: "", lambda: f"{KEY}\n", lambda: {"key": KEY}])
async def test_a_failing_choice_never_falls_back_on_the_workers_key(stand_in, ask, choose):
    failed = await ask(account=account("acme", choose))
    assert (failed.code, stand_in.request_count) == ("no_client", 0) and KEY not in failed.detail


async def test_a_choice_is_kept_until_its_key_is_refused(stand_in, ask, connect):
    stand_in.responder, gemini, keys = lambda _: "Hello.", connect(), ["old", None]
    acme = account("acme", lambda: keys.pop(0))
    outcomes = [await ask(gemini=gemini, account=acme) for _ in range(3)]
    assert (outcomes[0].code, outcomes[1].text, outcomes[2].text) == ("bad_api_key", "Hello.", "Hello.")


async def test_a_client_that_leaves_the_cache_is_closed_unless_it_is_shared(
    stand_in, ask, connect, monkeypatch
):
    monkeypatch.setattr(accounts, "KEPT", 1)
    stand_in.responder, gemini, shared, pools = lambda _: "Hello.", connect(), client_of(stand_in), []

    def fresh():
        client = client_of(stand_in)
        pools.append(client._api_client._async_httpx_client)
        return client

    choices = [lambda: shared, fresh, lambda: stand_in.api_key, lambda: "wrong", lambda: None, lambda: shared]
    outcomes = [await ask(gemini=gemini, account=account(*it)) for it in enumerate(choices)]
    assert [getattr(it, "code", "OK") for it in outcomes] == ["OK", "OK", "OK", "bad_api_key", "OK", "OK"]
    gc.collect()
    await until(lambda: pools[0].is_closed)
    assert (await ask(gemini=gemini)).text == "Hello."
    await shared.aio.aclose()


def test_a_specialist_cannot_fall_back_on_the_workers_key():
    billing = Agent("billing", instructions="Help.")
    for target in (billing, "billing"):
        front = Agent("front", instructions="Help.", client=lambda principal: KEY, transfers=[target])
        with pytest.raises(DefinitionError, match="give billing a client= too"):
            SurecallPlugin(App([front, billing]))
