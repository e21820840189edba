"""The main story in a stock Firefox, which Playwright cannot drive. `make firefox` runs it."""

import asyncio
import shutil

import pytest
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException, TimeoutException
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from surecall import Role, User
from surecall.devserver.standin import pause
from surecall.testing import call
from tests.server.console.browser import PATIENCE_MS, TOO_WIDE, Visit


class Tab:
    """One person's. Each step first brings it to the front."""

    def __init__(self, driver, url):
        self.driver = driver
        driver.switch_to.new_window("window")
        driver.set_window_size(1280, 800)
        self.handle = driver.current_window_handle
        driver.get(url)

    def _until(self, what, condition):
        self.driver.switch_to.window(self.handle)
        wait = WebDriverWait(self.driver, PATIENCE_MS / 1000, 0.1, [StaleElementReferenceException])
        try:
            return wait.until(lambda _: condition())
        except TimeoutException:
            pytest.fail(f"No {what} in:\n{self.driver.find_element(By.ID, 'app').text}")

    def _find(self, selector, text):
        found = self.driver.find_elements(By.CSS_SELECTOR, selector)
        return next((it for it in found if it.is_displayed() and text in it.text), None)

    def sees(self, selector, text=""):
        return self._until(f"{selector} with {text!r}", lambda: self._find(selector, text))

    def press(self, text, selector="button"):
        self.sees(f"{selector}:not([aria-disabled])", text).click()

    def fill(self, label, text):
        field = self.sees("label", label).find_element(By.CSS_SELECTOR, "input, textarea")
        field.send_keys(Keys.CONTROL, "a")
        field.send_keys(text)

    def say(self, text):
        self.sees(".composer textarea").send_keys(text, Keys.ENTER)

    def fits(self):
        assert self.driver.execute_script(f"return ({TOO_WIDE})()") == []


@pytest.fixture
def firefox():
    binary, geckodriver = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
    assert binary and geckodriver, "Put firefox-esr or firefox, and geckodriver, on your PATH."
    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = binary, True
    options.add_argument("-headless")
    options.set_preference("network.dns.disabled", True)  # So it reaches nothing but 127.0.0.1.
    options.set_preference("network.proxy.type", 0)
    with webdriver.Firefox(options, webdriver.FirefoxService(geckodriver)) as driver:
        yield driver


def story(driver, visit, gate):
    def sign_in(user, **options):
        return Tab(driver, f"{visit.url}/console/#token={visit.token(user, **options)}")

    user = sign_in("u1")
    visit.script(call("get_order", order_id="A"), ["Order **A** ", pause(gate), "can be refunded."])
    user.say("What about A?")
    user.sees(".streaming", "Order")
    gate.set()
    user.sees(".said:not(.streaming) .answer strong", "A")

    visit.script(call("prepare_refund", order_id="A", amount=10), "I have refunded it.")
    user.sees(".rating")
    user.say("Refund 10")
    user.sees(".card.pending", "Refund 10 for A?")
    user.sees(".composer textarea").send_keys("A voucher too")
    driver.refresh()
    user.sees(".card.pending", "Refund 10 for A?")
    assert visit.bank.paid == []
    user.press("Approve")
    user.sees(".receipt", "Done")
    user.sees(".answer", "I have refunded it.")
    assert [payment[1:] for payment in visit.bank.paid] == [("A", 10)]

    visit.script(call("send_voucher", order_id="B"), "I am not sure.")
    user.press("", "[aria-label=Send]")
    user.sees(".said.user", "A voucher too")
    user.sees(".receipt", "Outcome unknown")

    staff = sign_in("ops1", operator=True)
    staff.press("Inbox", ".sections a")
    staff.press("What about A?", "a")
    staff.press("Take over")
    staff.sees("button", "Hand back")
    staff.say("I am looking into it.")
    user.sees(".said.reply", "I am looking into it.")
    staff.press("Hand back")
    staff.sees("button", "Take over")
    staff.press("Send voucher", "a")
    staff.press("It went through", "label")
    staff.fill("How do you know?", "In the provider's dashboard")
    staff.fill("Name 1", "voucher")
    staff.fill("Value 1", "v-77")
    staff.press("Review")
    staff.press("Resolve the write")
    user.sees(".receipt", "v-77")

    visit.treasury.policies["C"] = lambda: [User(), Role("manager", may_edit=["amount"])]
    visit.script(call("prepare_refund", order="C", amount=900), "I have asked.")
    user.press("New conversation", "a")
    user.press("treasury", "option")
    user.say("Refund 900")
    user.press("Approve")
    user.sees(".receipt", "Nothing is done yet")
    manager = sign_in("m1", roles=["manager"])
    manager.press("Approvals", ".sections a")
    manager.press("Refund 900", "a")
    manager.press("Edit")
    manager.fill("amount", "600")
    manager.press("Show the new plan")
    manager.press("Approve the new plan")
    user.sees(".card.pending", "Refund 600?")
    user.press("Approve")
    user.sees(".receipt", "pay-C")
    assert visit.treasury.paid["C"] == [600]

    for section, landmark in [
        ("Ledger", "Refund 600"),
        ("Controls", "600 of 2,000"),
        ("Measures", "Execute"),
    ]:
        staff.press(section, ".sections a")
        staff.sees("main", landmark)
        staff.fits()


async def test_the_main_story(site, firefox, gate):
    surecall, api, agents = site
    errors = []
    firefox.script.add_javascript_error_handler(errors.append)
    # The server runs on this event loop, and Selenium blocks.
    await asyncio.to_thread(story, firefox, Visit(None, surecall, api.url, agents, tenant="acme"), gate)
    assert errors == []
