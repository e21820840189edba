"""The page on delegates."""

from surecall.testing import call
from tests.manual.running import runs


@runs(python=["delegation.md"])
async def test_the_front_desk_asks_research(manual, surecall, capsys):
    names = await manual.python("delegation.md", "front.delegate")
    asking, tracking = call("ask_research", request="Find ORD_123."), call("track", order_id="ORD_123")
    surecall.gemini.script(asking, tracking, "At the depot.", "It is at the depot.")
    async with surecall.worker(names["app"]):
        await manual.python("delegation.md", "chat.send", chat=surecall.chat("front"))
    assert capsys.readouterr().out == "It is at the depot. []\n"
    assert surecall.gemini.requests[-1].results == [
        ("ask_research", {"ok": True, "data": {"answer": "At the depot."}})
    ]
