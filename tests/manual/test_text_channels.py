"""The page on text channels."""

import time
from types import SimpleNamespace

from surecall.testing import call
from tests.helpers.bank import Bank
from tests.manual.pages import block
from tests.manual.running import runs


@runs(python=["text-channels.md"], sh=["text-channels.md"])
async def test_an_adapter_confirms_by_text(manual, surecall, temporal_server, monkeypatch):
    bank, sent, page = Bank(), [], "text-channels.md"

    async def customer_with_phone(phone):
        return SimpleNamespace(id="u1", locale="en")

    async def send_whatsapp(phone, text):
        sent.append(text)

    names = {"customer_with_phone": customer_with_phone, "send_whatsapp": send_whatsapp}
    adapter = (await manual.python(page, "on_whatsapp_message", client=surecall.client, **names))[
        "on_whatsapp_message"
    ]
    a, b = call("prepare_refund", order_id="A", amount=15), call("prepare_refund", order_id="B", amount=20)
    for name, value in (
        temporal_server.environment | {"SURECALL_TASK_QUEUE": surecall.settings.task_queue}
    ).items():
        monkeypatch.setenv(name, value)
    surecall.gemini.script([a, b], a, "Refunded.", "Sorry for the wait.")
    async with surecall.worker(bank.agent()):
        surecall.chat("support", "sms-u1")
        assert await manual.surecall(page, "surecall receive") == block(page, "1. Refund").text.strip() + "\n"
        chat = surecall.chat("support", "whatsapp-u1")
        await adapter({"from": "1", "id": "w1", "timestamp": "1", "text": {"body": "Refund A"}})
        assert sent == [block(page, "Reply YES to").text.strip()]
        for _ in range(2):
            await adapter(
                {"from": "1", "id": "w2", "timestamp": int(time.time()) + 1, "text": {"body": "Yes"}}
            )
        await manual.python(page, "chat.present", chat=chat, phone="1", **names)
    on_event = (await manual.python(page, "on_event", phone_of=customer_with_phone, **names))["on_event"]
    for text in ("Done.", None):
        await on_event(SimpleNamespace(user="u1", text=text))
    assert sent.pop() == "Done."
    assert sent[1:] == ["Done: Refund 15 for A.\nRefunded."] * 2 + ["Sorry for the wait."]
    assert len(bank.paid) == 1
