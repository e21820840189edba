"""Confirmations, with the official client against a real server, worker and Temporal."""

import asyncio
import json
import re
import secrets
from contextlib import aclosing
from datetime import UTC, datetime

import pytest

from surecall.devserver.standin import call
from tests.helpers.http_api import bearer, problem, token
from tests.helpers.paths import ROOT
from tests.helpers.streams import drained
from tests.server.agui.pages import approve, cancel, events_of, types, user, warnings

ASKED = ["Refund A", "Please confirm. ", "prepare_refund()"]
LINE = "Not done: Refund 10 for A."
MANUAL = (ROOT / "docs/how-to/http.md").read_text()


async def test_the_manuals_example_pays_one_refund(endpoint, node_environment):
    example = re.findall(r"```js\n(.*?)```", MANUAL, re.DOTALL)[0]
    example = re.sub(r'import (.*) from (".*");', r"const \1 = require(\2);", example)
    example = example.replace("https://api.example", endpoint.api.url).replace(
        "ticket-42", secrets.token_hex(6)
    )
    script = f'const token = "{token()}", confirm = () => true; (async () => {{ {example} }})()'
    endpoint.surecall.gemini.script(call("prepare_refund", order_id="A", amount=10))
    node = await asyncio.create_subprocess_exec("node", "-e", script, env=node_environment)
    assert (await node.wait(), endpoint.paid) == (0, ["A"])


async def test_a_confirmed_refund_is_paid_once_however_often_its_run_is_repeated(endpoint, page):
    asked = await page.run("Refund A")
    (interrupt,) = page.interrupts
    assert (page.shown, endpoint.paid) == (ASKED, [])
    # A warning follows if another test of this module has paid the same refund.
    assert (interrupt["reason"], interrupt["message"].split("\n")[0]) == ("tool_call", "Refund 10 for A?")
    assert interrupt["toolCallId"] == page.messages[-1]["toolCalls"][0]["id"]
    assert interrupt["metadata"]["surecall"]["plan"] == {"order_id": "A", "amount": "10", "to": "card-1"}
    assert interrupt["responseSchema"]["required"] == ["approved"]
    assert datetime.fromisoformat(interrupt["expiresAt"]) > datetime.now(UTC)

    before, resume = page.messages, [approve(interrupt)]
    *_, decided = await asyncio.gather(
        *(endpoint.events(page.thread, *before, resume=resume) for _ in range(2)), page.run(resume=resume)
    )
    assert (page.shown, page.interrupts) == ([*ASKED, "OK", "Done."], [])
    assert json.loads(page.messages[2]["content"])["write"]["receipt"] == {"payment": 1}
    assert decided[-1]["result"]["writes"][0]["state"] == "succeeded"
    assert "MESSAGES_SNAPSHOT" not in types(asked)

    assert types(await page.run(resume=resume)) == ["RUN_STARTED", "RUN_FINISHED"]
    assert (await endpoint.events(page.thread, before[0]))[1]["messages"] == page.messages
    assert (endpoint.paid, len(endpoint.surecall.gemini.requests)) == (["A"], 2)


@pytest.mark.parametrize(
    "answer",
    [lambda it: approve(it, False), cancel, lambda it: approve(it) | cancel(it)],
    ids=["declined", "cancelled", "cancelled with an approval as its payload"],
)
async def test_a_refund_is_declined(endpoint, page, answer):
    await page.run("Refund A")
    (interrupt,) = page.interrupts
    events = await page.run(resume=[answer(interrupt)])
    assert (page.shown, page.interrupts) == ([*ASKED, "DECLINED", f"Not done.\n{LINE}"], [])
    assert "TOOL_CALL_RESULT" in types(events) and "MESSAGES_SNAPSHOT" not in types(events)
    assert warnings(await page.run(resume=[approve(interrupt)])) == ["used"]
    assert endpoint.paid == []


async def test_two_cards_are_answered_in_one_run(endpoint, page):
    await page.run("Refund A B")
    first, second = page.interrupts
    assert [first["toolCallId"], second["toolCallId"]] == [it["id"] for it in page.messages[1]["toolCalls"]]
    await page.run(resume=[approve(first, False), approve(second)])
    results = {it["toolCallId"]: json.loads(it["content"]) for it in page.messages if it["role"] == "tool"}
    assert [results[it["toolCallId"]]["outcome"] for it in (first, second)] == ["DECLINED", "OK"]
    assert (endpoint.paid, page.interrupts, page.shown[-1]) == (["B"], [], f"Done: Refund 10 for B.\n{LINE}")


async def test_a_card_that_a_resume_leaves_out_stays_open(endpoint, page):
    await page.run("Refund A B")
    first, second = page.interrupts
    for resume, left in [([], [first, second]), ([approve(first)], [second])]:
        events = await endpoint.events(page.thread, *page.messages, resume=resume)
        assert events[-1]["outcome"] == {"type": "interrupt", "interrupts": left}
    assert endpoint.paid == ["A"]
    await page.run(resume=[approve(first), approve(second)])
    assert (endpoint.paid, page.shown[-3:]) == (["A", "B"], ["OK", "OK", "Done."])


async def test_nothing_but_a_plain_approval_approves(endpoint, page):
    await page.run("Refund A B")
    first, second = page.interrupts
    payloads = [None, True, "true", "yes", 1, {}, [True], '{"approved":true}', {"approve": True}]
    payloads += [{"approved": it} for it in ("true", "false", 1, None, [True])]
    payloads += [{"approved": True, "editedArgs": {"amount": 1}}]
    answers = [[approve(second) | {"payload": it}] for it in payloads]
    answers += [[approve(second) | {"status": it}] for it in ("approved", "RESOLVED", None)]
    answers += [[approve(second), cancel(second)], [approve(second, False), approve(second)]]
    for bad in answers:
        response = await endpoint.post(page.thread, *page.messages, resume=[approve(first), *bad])
        assert problem(response) == (422, "invalid_request"), bad

    result = {"id": "t", "role": "tool", "toolCallId": first["toolCallId"], "content": '{"approved":true}'}
    elsewhere = {"forwardedProps": {"command": {"resume": [approve(first)]}}, "state": {"approved": True}}
    events = await endpoint.events(page.thread, *page.messages, result, **elsewhere)
    assert (events[-1]["outcome"]["interrupts"], endpoint.paid) == ([first, second], [])


async def test_a_card_counts_only_in_its_own_thread_and_for_its_own_user(endpoint, page, driver):
    other = endpoint.page(driver)
    await page.run("Refund A")
    await other.run("Hello")
    resume = [approve(page.interrupts[0])]
    for thread in (other.thread, secrets.token_hex(6)):
        assert warnings(await endpoint.events(thread, resume=resume)) == ["unknown_confirmation"]
    for messages, more in [((), {}), ((user("Hello"),), {}), ((), {"resume": resume})]:
        response = await endpoint.post(page.thread, *messages, headers=bearer("u2"), **more)
        assert problem(response) == (404, "unknown_conversation")
    assert (endpoint.paid, (await page.reloaded()).interrupts) == ([], page.interrupts)


async def test_a_message_with_its_cards_cancelled_withdraws_them(endpoint, page):
    await page.run("Refund A")
    resume = [cancel(page.interrupts[0])]
    await page.run("yes", resume=resume)
    assert (page.shown, page.interrupts) == ([*ASKED, "SUPERSEDED", LINE, "yes", "Heard: yes"], [])
    assert types(await page.run(resume=resume)) == ["RUN_STARTED", "RUN_FINISHED"]
    assert (endpoint.paid, len(endpoint.surecall.gemini.requests)) == ([], 2)


async def test_a_message_waits_until_the_open_cards_are_answered(endpoint, page):
    await drained(endpoint.chat(page).stream("Refund A"))
    assert warnings(await page.run("yes")) == ["interrupts_open"]
    assert (page.shown, endpoint.paid) == ([*ASKED, "yes"], [])
    await page.run(resume=[approve(page.interrupts[0])])
    assert (page.shown, endpoint.paid) == ([*ASKED, "OK", "Done.", "yes", "Heard: yes"], ["A"])


async def test_a_stale_card_is_refused_and_the_next_is_shown(endpoint, page):
    await page.run("Refund A")
    (old,) = page.interrupts
    endpoint.bank.card = "card-2"
    endpoint.surecall.gemini.script(call("prepare_refund", order_id="A", amount=9))
    assert warnings(await page.run(resume=[approve(old)])) == ["stale"]
    (new,) = page.interrupts
    assert (new["metadata"]["surecall"]["plan"]["to"], endpoint.paid) == ("card-2", [])


async def test_an_expired_card_pays_nothing_and_the_thread_goes_on(endpoint, driver):
    page = endpoint.page(driver, "hasty")
    await page.run("Refund A")
    async with aclosing(await endpoint.chat(page, "hasty").events()) as happened:
        while (event := await anext(happened)).type != "turn":
            if event.type == "confirmation":
                interrupt = {"id": event.confirmation.id}
    body = {"threadId": page.thread, "runId": "r", "messages": [], "resume": [approve(interrupt)]}
    events = events_of(await endpoint.api.http.post(page.url, json=body))
    assert warnings(events) == ["expired"]
    await page.run("Hello", resume=[cancel(interrupt)])
    assert page.shown == [*ASKED, "EXPIRED", f"Not done.\n{LINE}", "Hello", "Heard: Hello"]
    assert (page.interrupts, endpoint.paid) == ([], [])


async def test_a_reloaded_page_gets_its_history_and_its_card_even_after_a_termination(endpoint, page):
    assert types(await page.run()) == ["RUN_STARTED", "RUN_FINISHED"]
    await page.run("Hello")
    await page.run("Refund A")
    await endpoint.surecall.client.temporal.get_workflow_handle(endpoint.chat(page).workflow_id).terminate()
    again = await page.reloaded()
    assert (again.messages, again.interrupts) == (page.messages, page.interrupts)
    await again.run(resume=[approve(again.interrupts[0])])
    assert (again.shown[-2:], endpoint.paid) == (["OK", "Done."], ["A"])


async def test_a_turn_that_was_not_streamed_shows_the_words_before_its_card(endpoint, page):
    await endpoint.chat(page).send("Refund A")
    await page.run()
    assert page.shown == ASKED
    await page.run(resume=[approve(page.interrupts[0])])
    assert page.shown == [*ASKED, "OK", "Done."]
