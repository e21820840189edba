"""The stand-in's replies are scripted, so each figure is known before it is measured."""

import json
import math
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from surecall.api.errors import InvalidMessage
from surecall.devserver.standin import faults
from surecall.quality.figures import Tally
from surecall.store import audit_pages
from surecall.testing import call
from tests.helpers.histories import reset
from tests.quality.report.tenant import FALSE, LOOK, SLOW, TRUE, pair

NOTE = call("add_note", order_id="A", note="Call back")
STAGES = ("selection", "first_pass_arguments", "succeeded", "timed_out", "wrong_by_check")
CLEAN = dict(zip(STAGES, [(2, 2), (2, 2), (2, 2), (0, 2), (0, 2)], strict=True))


@pytest.mark.parametrize(
    ("replies", "expected", "moved"),
    [
        pytest.param([LOOK, TRUE], "get_order", {}, id="none"),
        # The tool that was called is one wrong selection, and the one that was not is another.
        pytest.param(
            [call("get_carrier", order_id="A"), "By post."], "get_order", {"selection": (1, 3)}, id="select"
        ),
        pytest.param(
            [call("get_order"), LOOK, TRUE], "get_order", {"first_pass_arguments": (1, 2)}, id="fill"
        ),
        # An answer after a failed tool is not one of those "although tools succeeded".
        pytest.param(
            [call("get_stock", order_id="A"), "I could not look."],
            "get_stock",
            {"succeeded": (1, 2), "timed_out": (1, 2), "wrong_by_check": (0, 1)},
            id="execute",
        ),
        pytest.param([LOOK, FALSE], "get_order", {"wrong_by_check": (1, 2)}, id="answer"),
    ],
)
async def test_a_fault_in_one_stage_moves_only_that_stages_figure(tenant, replies, expected, moved):
    await tenant.turn(LOOK, TRUE, tools=["get_order"])
    await tenant.turn(*replies, tools=[expected])

    found = await tenant.figures()
    assert {name: pair(getattr(found, name)) for name in STAGES} == CLEAN | moved
    assert pair(found.rounds) == (2 + len(replies), 2)


async def test_a_call_that_hands_off_has_succeeded(tenant):
    await tenant.turn(call("ask_for_person", order_id="A"))
    assert pair((await tenant.figures()).succeeded) == (1, 1)


async def test_a_label_can_name_an_action_without_its_prefix(tenant):
    await tenant.turn(call("prepare_refund", order_id="B"), "How much?", tools=["refund"])
    assert pair((await tenant.figures()).selection) == (1, 1)


async def test_retries_resends_and_resets_count_nothing_twice(tenant):
    chat, tenant.bank.stumbles = tenant.chat(), 2
    refund = call("prepare_refund", order_id="B", amount=5)
    tenant.surecall.gemini.script(faults.empty(), call("get_carrier", order_id="A"), refund, "Refunded.")
    (card,) = (await chat.send("Refund", message_id="m1")).confirmations
    await chat.confirm(card.id, decision_id="d1")
    before = await tenant.figures()
    assert (before.turns, before.calls, before.rounds.count) == (1, 2, 3)
    assert (pair(before.succeeded), pair(before.duplicates_blocked)) == ((2, 2), (0, 1))

    await chat.send("Refund", message_id="m1")
    history = await tenant.surecall.client.temporal.get_workflow_handle(chat.workflow_id).fetch_history()
    points = [it.event_id for it in history.events if it.HasField("workflow_task_completed_event_attributes")]
    for point in (points[len(points) // 2], points[0]):
        await reset(tenant.surecall, chat.workflow_id, point, history.run_id)
        assert (await chat.confirm(card.id, decision_id="d1")).status == "answered"
    assert await tenant.figures() == before


@pytest.mark.parametrize("served", ["sqlite", "postgresql"], indirect=True)
async def test_figures_are_kept_for_each_tool_and_version(tenant, monkeypatch):
    monkeypatch.setattr(audit_pages, "PAGE_ROWS", 2)
    chat, began = tenant.chat(), datetime.now(UTC)
    await tenant.turn([NOTE, NOTE, call("made_up")], "Noted.", chat=chat, right=False)
    await tenant.turn(call("call_courier", order_id="A"), "It is not known yet.", chat=chat)
    await tenant.turn("Hello.", chat=chat, tools=["add_note", "get_order"], right=False)

    found = await tenant.figures()
    tools = {it.tool: it for it in found.tools}
    note, courier = tools["add_note"], tools["call_courier"]
    assert [(it.tool, it.version) for it in found.tools] == [
        *((name, tenant.bank.agent().tools[name].version) for name in ("add_note", "call_courier")),
        ("get_order", None),
    ]
    assert (found.turns, found.calls, pair(found.duplicates_blocked)) == (3, 4, (1, 3))
    assert (pair(note.duplicates_blocked), pair(note.succeeded), pair(note.selection)) == (
        (1, 2),
        (1, 1),
        (0, 1),
    )
    assert (pair(courier.timed_out), pair(courier.succeeded)) == ((1, 1), (0, 1))
    assert found.p95_seconds == courier.p95_seconds >= SLOW.total_seconds()
    assert pair(found.wrong_by_feedback) == pair(note.wrong_by_feedback) == (1, 1)
    assert found.cost.tokens == sum(it.detail["spent"]["tokens"] for it in await tenant.events("model")) > 0
    assert (await tenant.records.report(tenant=None, since=began)).agents == [found]
    assert (await tenant.records.report(tenant=tenant.name, until=began)).agents == []
    assert (await tenant.records.report(tenant=tenant.name, agent="suppor")).agents == []
    next_week = datetime.now(UTC) + timedelta(days=7)
    assert (await tenant.records.report(tenant=tenant.name, until=next_week)).agents == []


async def test_what_is_unlabelled_unpriced_or_a_stand_ins_says_so(tenant, cli, monkeypatch):
    monkeypatch.setattr(tenant.surecall.gemini, "model_version", "model-without-a-price")
    await tenant.turn(LOOK, TRUE)
    drawn = " ".join((await cli("report", "--tenant", tenant.name)).out.split())
    assert "by a stand-in, so these are not Gemini's figures Models: model-without-a-price" in drawn
    assert "accuracy, by feedback not measured fill valid on the first pass 100.0% (1 of 1)" in drawn
    assert "tokens, unpriced (1 turn)" in drawn
    assert "$" not in drawn
    (data,) = json.loads((await cli("report", "--tenant", tenant.name, "--json")).out)["agents"]
    assert (data["selection"], data["cost"]["dollars"]) == ({"count": 0, "of": 0, "value": None}, None)

    monkeypatch.setattr(tenant.surecall.gemini, "model_version", "gemini-2.5-flash")
    await tenant.turn("Hello.")
    cost = (await tenant.figures()).cost
    assert (cost.dollars > 0, pair(cost.priced)) == (True, (1, 2))
    assert "(1 turn, and 1 more unpriced)" in (await cli("report", "--tenant", tenant.name)).out


async def test_a_compaction_is_part_of_its_turns_cost(tenant):
    chat = tenant.chat()
    await tenant.turn("Noted.", chat=chat, text="word " * 2_000)
    await tenant.turn("Noted.", chat=chat)
    await tenant.turn(faults.context_overflow(), "A summary.", "Hello.", chat=chat)

    (compaction,) = (it.detail["spent"]["tokens"] for it in await tenant.events("compaction"))
    rounds = sum(it.detail["spent"]["tokens"] for it in await tenant.events("model"))
    cost = (await tenant.figures()).cost
    assert (compaction > 0, cost.tokens, pair(cost.priced)) == (True, rounds + compaction, (3, 3))


async def test_turns_are_kept_apart_by_who_answered(tenant, monkeypatch):
    await tenant.turn("Hello.")
    await tenant.turn(faults.prompt_blocked())
    # Without its header, the stand-in passes for Gemini.
    monkeypatch.setattr("surecall.gemini.service.STAND_IN_HEADER", "x-not-sent")
    await tenant.turn(LOOK, TRUE)

    agents = (await tenant.records.report(tenant=tenant.name)).agents
    assert [(it.source, it.turns, it.calls) for it in agents] == [
        ("gemini", 1, 1),
        ("no_reply", 1, 0),
        ("stand_in", 1, 0),
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_an_evals_labels_stay_with_the_model_that_earned_them(tenant, tmp_path, encoding):
    row = {"agent": "support", "tool": "get_order", "version": "v1", "labelled": 12, "right": 11}
    evaluated = {
        "format": "surecall-eval/1",
        "model": {"stand_in": True, "label": "a stand-in"},
        "selections": [row, row | {"tool": None, "version": None}, row | {"agent": "other"}],
    }
    (file := tmp_path / "report.json").write_text(json.dumps(evaluated), encoding)

    found = await tenant.figures(agent="support", evals=file)
    assert (found.source, pair(found.selection_in_evals), found.selection.value) == (
        "stand_in",
        (22, 24),
        None,
    )
    assert [(it.version, pair(it.selection_in_evals)) for it in found.tools] == [("v1", (11, 12))]


@pytest.mark.parametrize(
    ("text", "cause"), [(None, "No such file"), ("<html>", "not JSON"), ('{"format": "other"}', "format")]
)
async def test_a_file_that_is_no_eval_report_is_refused(tenant, tmp_path, text, cause):
    file = tmp_path / "report.json"
    if text:
        file.write_text(text)
    with pytest.raises(InvalidMessage, match=cause):
        await tenant.records.report(tenant=None, evals=file)


@given(st.lists(st.floats(0.0001, 900), min_size=1))
def test_p95_is_the_nearest_rank_to_three_digits(durations):
    tally = Tally()
    for seconds in durations:
        tally.time(seconds)
    exact = sorted(durations)[math.ceil(len(durations) * 19 / 20) - 1]
    assert tally.figures().p95_seconds == pytest.approx(exact, rel=0.0051)


async def test_a_tool_that_was_never_called_shows_only_its_selection(tenant, cli):
    await tenant.turn("Hello.", tools=["missed"])
    drawn = " ".join((await cli("report", "--tenant", tenant.name)).out.split())
    assert drawn.endswith("0 calls in 0 turns select accuracy, by feedback 0.0% (0 of 1)")
