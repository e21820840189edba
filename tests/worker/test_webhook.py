import json
from datetime import UTC, datetime

import pytest
import standardwebhooks

from surecall import App, ConfigurationError, DefinitionError, OutboundEvent, Webhook
from surecall.errors import DeliveryFailed
from surecall.events import MessageEvent
from surecall.testing import call
from surecall.worker import event_delivery
from tests.helpers.bank import Bank
from tests.helpers.receiver import SECRET, receiver
from tests.helpers.waiting import until

OTHER_SECRET = "whsec_" + "b3RoZXIg" * 5
EVENT = OutboundEvent(
    id="evt_1",
    type="message",
    timestamp=datetime(2020, 1, 1, tzinfo=UTC),
    agent="support",
    tenant="acme",
    user="u1",
    conversation_id="c1",
    data=MessageEvent(id=1, kind="reply", text="退款\r\nwebhook-id: x"),
)


async def test_a_streamed_refund_and_a_handoff_reach_a_receiver_that_fails_at_first(surecall, monkeypatch):
    monkeypatch.setattr(event_delivery, "_FIRST_PAUSE", event_delivery._FIRST_PAUSE / 100)
    agent = Bank().agent()
    surecall.gemini.script(
        call("get_order", order_id="A"), call("prepare_refund", order_id="A", amount=10), "Refunded."
    )
    with receiver(503, 307) as hooks:
        async with surecall.worker(App([agent], on_event=Webhook(hooks.url, SECRET)), stream=True):
            chat = surecall.chat(agent)
            [card] = (await chat.send("Refund it")).confirmations
            [write] = (await chat.confirm(card.id)).writes
            await chat.hand_off(author="ops1", reason="A private note")
            await chat.reply("I am here.", author="ops1")
            await until(lambda: len(hooks.requests) >= 9)

    assert {it.path for it in hooks.requests} == {"/events"}
    verified = [standardwebhooks.Webhook(SECRET).verify(it.body, it.headers) for it in hooks.requests]
    assert [it["id"] for it in verified] == [it.headers["webhook-id"] for it in hooks.requests]
    assert verified[0] == verified[1] == verified[2]
    assert "private" not in json.dumps(verified)
    events = [OutboundEvent.model_validate(it) for it in verified[2:]]
    assert [it.type for it in events] == [
        "confirmation",
        "closed",
        "result",
        "turn",
        "turn",
        "message",
        "turn",
    ]
    assert len({it.id for it in events}) == 7
    whose = {(it.agent, it.tenant, it.user, it.conversation_id) for it in events}
    assert whose == {("support", "acme", "u1", chat.address.conversation_id)}
    shown, _, paid, answered, handed_off, reply, _ = (it.data for it in events)
    assert (shown.confirmation, paid.write, answered.turn.text) == (card, write, "Refunded.")
    assert (handed_off.turn.status, reply.text) == ("handed_off", "I am here.")


async def test_each_secret_verifies_an_old_event_and_no_changed_one():
    with receiver() as hooks:
        await Webhook(hooks.url, [SECRET, f"{OTHER_SECRET}\r\n"])(EVENT)
    [sent] = hooks.requests
    for verifier in map(standardwebhooks.Webhook, (SECRET, OTHER_SECRET)):
        assert OutboundEvent.model_validate(verifier.verify(sent.body, sent.headers)) == EVENT
        with pytest.raises(standardwebhooks.WebhookVerificationError):
            verifier.verify(sent.body.replace(b"acme", b"acmf"), sent.headers)


async def test_a_failure_gives_its_cause_without_the_path():
    with receiver(302, 410) as hooks:
        webhook = Webhook(f"{hooks.url}?token=abc", SECRET)
        for cause in (r"answered 302\. Redirects are not followed", r"at 127\.0\.0\.1:\d+ answered 410\.$"):
            with pytest.raises(DeliveryFailed, match=cause):
                await webhook(EVENT)
    assert len(hooks.requests) == 2


@pytest.mark.parametrize(
    ("url", "secret", "cause"),
    [
        *((url, SECRET, "cannot be read") for url in ("", None, "hooks.test/a", "file:///a", "https://a:x/")),
        ("http://hooks.test/a", SECRET, "unencrypted"),
        *(
            ("https://hooks.test", it, "24 random bytes")
            for it in ("", None, [], "whsec_YQ==", "no secret!" * 9)
        ),
    ],
)
def test_a_wrong_url_or_secret_is_refused_at_once(url, secret, cause):
    with pytest.raises(ConfigurationError, match=cause):
        Webhook(url, secret)


@pytest.mark.parametrize("on_event", ["https://hooks.test", Webhook, lambda: None, lambda event: (yield)])
def test_an_on_event_that_could_never_deliver_is_refused(on_event):
    with pytest.raises(DefinitionError, match="takes one event"):
        App([Bank().agent()], on_event=on_event)
