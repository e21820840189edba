"""Tools on demand. Gemini is a stand-in that checks declarations, allowlists and thought signatures."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from surecall import Agent, DefinitionError, Mode, anyone
from surecall.lint import review
from surecall.rules.found_tools import MAX_FOUND, after_searches
from surecall.testing import call
from surecall.tools.tool_search import ToolSearch
from tests.helpers.bank import Bank

ALWAYS = ["add_note", "get_order", "prepare_refund", "search_tools", "read_more"]
LOST = call("search_tools", query="lost parcels")


def catalogue(fillers=20, **options):
    agent = Bank().agent(**options)

    @agent.read(on_demand=True)
    def trace_parcel(order_id: str) -> str:
        """Find where a lost parcel is."""
        return "At the depot. " * 400

    @agent.action(on_demand=True, resource="order:{order_id}")
    class Reship:
        """Send a replacement. 重新发货"""

        def prepare(self, order_id: str) -> dict[str, str]:
            return {"order_id": order_id}

        def commit(self, plan: dict[str, str]) -> int:
            return 1

    for at in range(fillers):
        agent.read(
            lambda: 1, name=f"report_{at}", description="Sales figures.", authorize=anyone, on_demand=True
        )
    return agent


def code_of(request):
    return request.results[0][1].get("error", {}).get("code", "OK")


async def test_a_found_tool_is_declared_guarded_and_kept(surecall):
    gemini, trace = surecall.gemini, call("trace_parcel", order_id="A")
    gemini.script(trace, LOST, call("trace_parcel", order_id="X"), trace, "At the depot.")
    async with surecall.worker(catalogue(600)):
        chat = surecall.chat("support")
        await chat.send("Where is it?")
    assert [list(it.declarations) for it in gemini.requests] == [ALWAYS] * 2 + [[*ALWAYS, "trace_parcel"]] * 3
    assert list(map(code_of, gemini.requests[1:])) == ["TOOL_NOT_ALLOWED", "OK", "NOT_AUTHORIZED", "OK"]

    gemini.responder = lambda request: "Yes."
    async with surecall.worker(catalogue(), compact_after_tokens=1_000):
        await chat.send("Sure?")
        assert "At the depot. At" not in str(gemini.requests[-1].contents)
        assert list(gemini.requests[-1].declarations) == [*ALWAYS, "trace_parcel"]
        await surecall.chat("support").send("Another conversation")
        assert list(gemini.requests[-1].declarations) == ALWAYS


async def test_modes_know_of_tools_on_demand(surecall):
    gemini, reship = surecall.gemini, call("prepare_reship", order_id="A")
    async with surecall.worker(catalogue()):
        gemini.script(reship)
        turn = await surecall.chat("support").send("Again", mode=Mode.any("reship"))
        assert (len(turn.confirmations), gemini.requests[-1].allowed) == (1, ["prepare_reship"])

        gemini.script(call("search_tools", query="replacement for a lost parcel"), reship)
        await surecall.chat("support").send("Again", mode=Mode.any("search_tools", "reship"))
        assert [(it.mode, sorted(it.allowed)) for it in gemini.requests[-2:]] == [
            ("ANY", ["search_tools"]),
            ("ANY", ["prepare_reship", "search_tools"]),
        ]


@pytest.mark.parametrize(
    ("allowed", "found"),
    [
        (["report_9", "reship"], ["report_9"]),
        (["get_order"], ["report_0", "report_1", "report_2", "report_3", "report_4"]),
    ],
)
async def test_a_search_finds_five_of_the_tools_that_an_allowlist_leaves_it(surecall, allowed, found):
    surecall.gemini.script(call("search_tools", query="sales"), "There are reports.")
    async with surecall.worker(catalogue(10)):
        await surecall.chat("support").send("Sales?", mode=Mode.auto("search_tools", *allowed))
    request = surecall.gemini.requests[-1]
    assert (request.results[0][1]["data"]["tools"], list(request.declarations)) == (found, ALWAYS + found)


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("tracing parcels", ["trace_parcel"]),
        ("Replacements", ["prepare_reship"]),
        ("请重新发货", ["prepare_reship"]),
        ("report_17 sales figures", ["report_17"]),
        ("get_order", ["prepare_reship"]),  # By `order_id`. A tool that is declared anyway is never a match.
        ("weather", []),
        ("*", []),
    ],
)
def test_ranking(query, first):
    assert ToolSearch(catalogue().tools).search(query).tools[:1] == first


@given(st.lists(st.lists(st.integers(0, 99).map(str), max_size=30)))
def test_finds_are_bounded_and_keep_their_order(searches):
    found = ()
    for matches in searches:
        before, found = found, after_searches(found, matches)
        assert set(matches) <= set(found) <= {*before, *matches}
        assert len(found) == len(set(found)) == min(len({*before, *matches}), MAX_FOUND)
        kept = [name for name in before if name in found]
        assert list(found[: len(kept)]) == kept


def test_the_check_counts_only_what_can_be_declared_at_once():
    def agent_with(always, on_demand):
        agent = Agent("big", instructions="Help.", authorize=anyone)
        for at in range(always + on_demand):
            schema = {"type": "object", "properties": {}}
            about = {"name": f"t{at}", "description": "A tool.", "parameters": schema}
            agent.add_tool(**about, effect="read", handler=lambda ctx, args: 1, on_demand=at >= always)
        return agent

    agent_with(470, 100).verify()
    with pytest.raises(DefinitionError, match=r"513 declarations.*a search can add"):
        agent_with(471, 1).verify()
    assert [it for it in review(catalogue(0)) if it.tool == "search_tools"] == []
