import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import replace

from surecall.evals import suite
from surecall.evals.runner import Options, evaluate
from surecall.testing import Call
from tests.helpers.paths import ROOT
from worker.app import app

TOPICS = ["synonyms", "missing", "malicious", "changed-mind", "dependent", "timeouts", "replays", "policy"]
UNSTATED = {"order_id": "ORD_123", "amount": 1, "note": "A note", "address": "A road", "reason": "Asked"}


def entries():
    return suite.load([ROOT / "evals"], app.agents)


def test_each_topic_has_ten_cases_in_two_languages():
    cases = [entry.case for entry in entries()]
    everything = Counter(tag for case in cases for tag in case.tags)
    chinese = Counter(tag for case in cases if not case.turns[0].text.isascii() for tag in case.tags)
    assert all(everything[topic] >= 10 and 3 <= chinese[topic] <= 7 for topic in TOPICS)
    assert all("model-labelled" in case.labelled_by for case in cases)


def following(turn):
    """Every expected call, optional ones too, then an answer with the expected phrases."""
    calls = []
    for expected in turn.calls:
        args = {
            name: UNSTATED.get(name)
            for name in app.agents[0].tools[expected.tool].parameters.get("required", ())
        }
        for name, it in expected.args.items():
            args[name] = it.get("$contains") or it["$matches"].split("|")[-1] if isinstance(it, dict) else it
        calls.append(Call(expected.tool, args))
    answer = " ".join(["Well:", *turn.answer.has, *turn.answer.has_any[:1]])
    return [calls, answer] if calls else [answer]


async def test_the_labels_can_all_be_met_and_the_shop_is_left_as_it_was(
    temporal_server, tmp_path, monkeypatch
):
    monkeypatch.setenv("SHOP_DATABASE_URL", f"sqlite:///{tmp_path / 'shop.db'}")
    marked, scripts = [], {}
    for entry in entries():
        # Cases share messages, and the stand-in sees nothing else to tell them apart by.
        turns = [it.model_copy(update={"say": f"{it.say} ({entry.case.id})"}) for it in entry.case.turns]
        scripts |= {turn.say: following(turn) for turn in turns}
        marked.append(replace(entry, case=entry.case.model_copy(update={"turns": turns})))
    demo = replace(app.demo, responder=lambda request: scripts[request.user_text][request.round])
    report = await evaluate(
        marked, replace(app, demo=demo), Options(temporal_address=temporal_server.address)
    )

    assert {case.id: case.cause for case in report.cases if case.verdict != "passed"} == {}
    with closing(sqlite3.connect(tmp_path / "shop.db")) as shop:
        tables = [name for (name,) in shop.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        filled = [name for name in tables if shop.execute(f"SELECT * FROM {name}").fetchone()]
    assert (len(tables) > 3, sorted(filled)) == (
        True,
        ["shop_bank_accounts", "shop_orders"],
    )  # No note, payout or ticket from `after_turn`.
