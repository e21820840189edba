"""An encrypted refund in the real Temporal UI, in Chromium."""

import asyncio
import re

import pytest
from playwright.async_api import async_playwright
from temporalio.client import Client

from surecall.keyring import Keyring
from tests.helpers.chromium import CHROMIUM, LOOPBACK_ONLY
from tests.helpers.commands import Dev

STORY = [
    r"Gemini reads the message `Refund 10 for ORD_123`",
    r"surecall.read list_orders",
    r"surecall.prepare prepare_refund",
    r"Wait for `u1` to confirm `Refund \$10.00 for ORD_123",
    r"`prepare_refund` approved by `u1` · call `\w+`",
    r"Gemini reads the result `prepare_refund: OK`",
    r'"tenant": "acme"',
]
IN_THE_HISTORY_TAB = r'`prepare_refund \{"order_id":"ORD_123","amount":"10"\}` · call `\w+`'


@pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on PATH")
async def test_the_ui_tells_the_story_while_history_holds_no_plaintext(tmp_path):
    keys = {"SURECALL_ENCRYPTION_KEYS": Keyring.generate()}
    with Dev("--conversation", "c1", cwd=tmp_path, env=keys) as dev:
        dev.type("Refund 10 for ORD_123\ny")
        await asyncio.to_thread(dev.expect, "Your receipt is")
        [link] = re.findall(r"^Workflow +(\S+)", dev.output, re.M)

        async with async_playwright() as playwright:
            browser = await playwright.chromium.launch(executable_path=CHROMIUM, args=LOOPBACK_ONLY)
            page = await browser.new_page(viewport={"width": 1500, "height": 1100})
            page.set_default_timeout(120_000)
            await page.goto(link)
            for words in STORY:
                await page.get_by_text(re.compile(words)).first.wait_for(state="attached")
            await page.get_by_text("Event History").first.click()
            await page.get_by_text(re.compile(IN_THE_HISTORY_TAB)).first.wait_for(state="attached")
            await browser.close()

        keyless = await Client.connect(f"127.0.0.1:{dev.port}")
        history = await keyless.get_workflow_handle("surecall/support/acme/c1").fetch_history()
        dev.finish()

    with Dev(cwd=tmp_path) as keyless_dev:
        keyless_dev.expect("Error: Stored content is encrypted")

    recorded = b"".join(event.SerializeToString() for event in history.events)
    assert b"binary/encrypted" in recorded
    files = [
        path.read_bytes() for pattern in ("temporal.*", "surecall.db*") for path in dev.state.glob(pattern)
    ]
    for stored in (recorded, *files):
        assert re.findall(rb"ORD_123|Refund 10|headphones", stored) == []
