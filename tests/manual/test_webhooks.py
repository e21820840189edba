"""The page on outbound events."""

from types import SimpleNamespace

from tests.helpers.receiver import SECRET, receiver
from tests.helpers.waiting import until
from tests.manual.running import runs

PAGE = "webhooks.md"


@runs(python=[PAGE], sh=[PAGE])
async def test_a_handoff_opens_a_ticket_and_a_failing_webhook_is_listed(manual, deployed, agent, monkeypatch):
    opened = []

    async def open_ticket(*whose, key):
        opened.append(whose)

    async def failures():
        listed = await manual.surecall(PAGE, "events list")
        return "failure" in listed and listed

    names = await manual.python(PAGE, "tickets.open", agent=agent, tickets=SimpleNamespace(open=open_ticket))
    deployed.gemini.script("Hello.")
    async with deployed.worker(names["app"]):
        chat = deployed.chat(agent, "ticket-42")
        await chat.send("Hello")
        await chat.hand_off(author="ops1", reason="Asked for a person")
        assert await until(lambda: opened) == [("acme", "u1", "ticket-42")]

    with receiver(*[503] * 100) as hooks:
        monkeypatch.setenv("WEBHOOK_URL", hooks.url)
        monkeypatch.setenv("WEBHOOK_SECRET", SECRET)
        async with deployed.worker((await manual.python(PAGE, "WEBHOOK_URL", agent=agent))["app"]):
            await chat.reply("I am here.", author="ops1")
            listed = await until(failures)
    assert listed.startswith("support  acme  ticket-42  2 events since ")
    assert listed.endswith("answered 503.\n")
    sent = hooks.requests[0]
    names = await manual.python(PAGE, ".verify(", secret=SECRET, body=sent.body, headers=sent.headers)
    assert names["event"]["data"]["text"] == "I am here."
    assert (await manual.surecall(PAGE, "unsubscribe")).startswith("Dropped 2 undelivered events.")
