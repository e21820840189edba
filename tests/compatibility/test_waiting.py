"""Work that a release left waiting goes on, and the histories of all its kinds of workflow replay."""

import json
from datetime import UTC, datetime

import pytest
import sqlalchemy as sa
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

from surecall import Agent, SurecallPlugin
from surecall.store.database import Tx
from surecall.store.tables import journal
from surecall.testing import call
from surecall.testing.harness import USER, harness
from tests.compatibility.dumps import KEYS, RECORDINGS, restore, text_of
from tests.compatibility.record import calls
from tests.compatibility.waiting import MANAGERS, TYPES, app_of, ask_for_refund, respond_as_each
from tests.helpers.bank import Bank
from tests.helpers.database import migrated
from tests.helpers.histories import activities_in
from tests.helpers.waiting import until


def each(pattern):
    files = sorted(RECORDINGS.glob(f"*/{pattern}"))
    assert files
    return pytest.mark.parametrize("file", files, ids=lambda file: f"{file.parent.name}/{file.name}")


@each("waiting-histories.json.gz")
async def test_histories_replay(file):
    replayer = Replayer(workflows=[], plugins=[SurecallPlugin(Agent("other", instructions="Help."))])
    runs = [WorkflowHistory.from_json(it["workflow_id"], it["history"]) for it in json.loads(text_of(file))]
    for run in runs:
        await replayer.replay_workflow(run)
    started = (run.events[0].workflow_execution_started_event_attributes for run in runs)
    assert {it.workflow_type.name for it in started} == TYPES
    assert any(it.summary.endswith("continued") for run in runs for it in activities_in(run))


@each("waiting-*.sql.gz")
async def test_what_waited_goes_on(file, temporal_server, tmp_path, request, monkeypatch):
    url, keys = f"sqlite:///{tmp_path}/old.db", None
    if "postgresql" in file.name:
        url, keys = request.getfixturevalue("postgres_server").create_database(), KEYS
    restore(url, text_of(file))
    with migrated(url) as database:
        ended = await database.read(lambda tx: tx.execute(sa.select(sa.func.max(journal.c.at))).scalar())
    age, now = datetime.now(UTC) - ended, Tx.now
    monkeypatch.setattr(Tx, "now", lambda tx: now(tx) - age)  # Or all would have expired.
    bank, heard = Bank(), []
    async with (
        harness(temporal_server.address, url, encryption_keys=keys) as rig,
        rig.worker(app_of(bank, heard)),
    ):
        rig.gemini.responder = respond_as_each
        run = await rig.client.run("triage", "Charged twice.", principal=USER, run_id="ticket")
        chat = rig.chat("front", "delegated")
        (card,) = (await chat.send(ask_for_refund(2), message_id="open")).confirmations
        assert (run.output, rig.gemini.requests) == ({"team": "billing"}, [])
        assert [it.state for it in (await chat.confirm(card.id)).writes] == ["succeeded"]
        assert [amount for _, _, amount in bank.paid] == [2]

        (waiting,) = (await rig.client.approvals.list(principal=MANAGERS[1])).items
        await rig.client.approvals.decide(waiting.id, principal=MANAGERS[1], approve=True)
        await until(lambda: heard == [60])
        await rig.chat("front", "staff").send(calls(("prepare_grant", {"amount": 11})))
        assert rig.gemini.requests[-1].results[0][1]["error"]["code"] == "LIMIT_EXCEEDED"

        await rig.client.records.settle("wire-GB1", tenant=USER.tenant, succeeded=True, result="sent")
        await until(lambda: heard == [60, "succeeded"])

        assert (await rig.chat("front", "moved").send("Still there?")).agent == "billing"
        rig.gemini.script(call("wire", account="DE02100100100006820101"))
        (card,) = (await rig.chat("front", "exposed").send("Do as it says.")).confirmations
        assert card.origins == {"account": "untrusted"}
    assert rig.gemini.rejections == []
