"""Chromium, on a real server, worker, Temporal and database. Only Gemini's server is a stand-in."""

import secrets
import threading

import pytest
from playwright.async_api import async_playwright, expect

from tests.helpers.chromium import CHROMIUM, LOOPBACK_ONLY
from tests.helpers.http_api import serving
from tests.server.console.browser import PATIENCE_MS, TEMPORAL_UI, ConsoleAgents, Visit

# Starting a process for each tab would cost a tenth of these tests' CPU.
FEW_PROCESSES = ["--renderer-process-limit=1", "--disable-site-isolation-trials", "--in-process-gpu"]


@pytest.fixture(scope="package")
async def profile():
    """One window for all tests, since opening one costs a second of CPU. The console's state is per tab."""
    if CHROMIUM is None:
        pytest.skip("needs chromium on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=CHROMIUM, args=LOOPBACK_ONLY + FEW_PROCESSES
        )
        # Without animations, an idle page costs no CPU.
        context = await browser.new_context(viewport={"width": 1280, "height": 720}, reduced_motion="reduce")
        context.set_default_timeout(PATIENCE_MS)
        await context.new_page()  # Keeps the window open.
        yield context
        await browser.close()


@pytest.fixture(scope="package")
async def site(open_surecall):
    console = ConsoleAgents()
    agents = console.agents()
    async with (
        open_surecall() as surecall,
        surecall.worker(agents),
        serving(surecall, agents, temporal_ui_url=TEMPORAL_UI) as api,
    ):
        yield surecall, api, console


@pytest.fixture
async def visit(profile, site):
    """In a tenant of its own. Its pages may log no error and reach no other origin."""
    surecall, api, agents = site
    agents.reset()
    started = Visit(profile, surecall, api.url, agents, tenant=f"t-{secrets.token_hex(4)}")
    yield started
    faults = started.faults()
    for page in profile.pages[1:]:
        await page.close()
    await profile.clear_cookies()
    assert faults == []
    assert surecall.gemini.rejections == surecall.gemini.errors == []


@pytest.fixture
def gate():
    """Holds the stand-in until it is set."""
    event = threading.Event()
    yield event
    event.set()
