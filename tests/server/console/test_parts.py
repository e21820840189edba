"""How the console's files are served, and the rules of its two pure modules."""

import random
import re

import pytest
from playwright.async_api import Error

from surecall.api.messages import CardState
from surecall.rules.ledger import Incident, State


@pytest.fixture(scope="module")
async def page(profile, site):
    """The console, signed out."""
    opened = await profile.new_page()
    await opened.goto(f"{site[1].url}/console/")
    yield opened
    await opened.close()


async def test_only_its_own_files_are_served_and_a_browser_keeps_only_this_releases(site):
    _, api, _ = site
    page = await api.http.get("/console/", headers={"Authorization": ""})
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
    [release] = re.findall(r'src="(\w+)/js/main.js"', page.text)
    own, other = [await api.http.get(f"/console/{it}/js/main.js") for it in (release, "older")]
    assert own.headers["Content-Type"] == "text/javascript; charset=utf-8"
    assert "immutable" in own.headers["Cache-Control"]
    assert page.headers["Cache-Control"] == other.headers["Cache-Control"] == "no-store"
    for name in ("js", "missing.js", "..%2Frouter.py"):
        assert (await api.http.get(f"/console/{release}/{name}")).status_code == 404


async def test_the_browser_refuses_markup_from_a_string(page):
    with pytest.raises(Error, match="TrustedHTML"):
        await page.evaluate("document.body.innerHTML = '<b>bold</b>'")


@pytest.mark.parametrize(
    ("table", "kinds"), [("INCIDENTS", Incident), ("WRITE_STATES", State), ("CARD_STATES", CardState)]
)
async def test_each_state_and_incident_has_words(page, table, kinds):
    """A view that meets one without words cannot be drawn."""
    names = f"import('./any/js/conversation/wording.js').then((it) => Object.keys(it.{table}))"
    assert set(await page.evaluate(names)) == set(kinds)


def tree(chance, depth):
    children = []
    for _ in range(chance.randrange(5) if depth else 0):
        props = {name: chance.choice("abc") for name in ("key", "title", "class") if chance.random() < 0.5}
        element = {"tag": chance.choice(["p", "b"]), "props": props, "children": tree(chance, depth - 1)}
        children.append(chance.choice([element, element, None, "a", "ab", tree(chance, depth - 1)]))
    return children


async def test_patching_gives_what_drawing_afresh_would(page):
    chance = random.Random(1)
    differing = await page.evaluate(
        """async (trees) => {
          const { h, patch } = await import("./any/js/lib/dom.js");
          const view = (it) =>
            Array.isArray(it) ? it.map(view) : it?.tag ? h(it.tag, it.props, view(it.children)) : it;
          const kept = document.createElement("div");
          return trees.filter((tree) => {
            const fresh = document.createElement("div");
            for (const parent of [kept, fresh]) patch(parent, view(tree));
            return !kept.isEqualNode(fresh);
          });
        }""",
        [tree(chance, 2) for _ in range(200)],
    )
    assert differing == []


async def test_streamed_text_is_the_same_however_two_streams_repeat_and_interleave(page):
    chance = random.Random(1)
    arrivals, expected = [], []
    for _ in range(100):
        events, text = [{"type": "message", "kind": "user", "text": "Hi"}], ""
        for piece in chance.choices(["a", "b", "c", None], k=8):
            events.append({"type": "text" if piece else "discard", "step": 1, "text": piece})
            text = text + piece if piece else ""
        twice = [event | {"id": id, "message_id": "m1"} for id, event in enumerate(events, 1)] * 2
        arrivals.append(chance.sample(twice, len(twice)))
        expected.append([[1, text]])
    shown = await page.evaluate(
        """async (arrivals) => {
          const { Timeline } = await import("./any/js/conversation/timeline.js");
          return arrivals.map((events) => {
            const timeline = new Timeline();
            for (const event of events) timeline.hear(event);
            return timeline.turns().map((turn) => [turn.entries.length, turn.streamed]);
          });
        }""",
        arrivals,
    )
    assert shown == expected
