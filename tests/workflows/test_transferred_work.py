"""What outlasts a transfer finds the agent whose it is, and every reader sees who answered."""

import json
from datetime import timedelta

from pydantic import BaseModel

from surecall import Agent, App, Context, Pending, Principal, Role, anyone, connect_blocking
from surecall.testing import call
from surecall.tools import invoke
from surecall.worker.sweeper import schedule_id
from tests.helpers.commands import CommandLine
from tests.helpers.database import on_each_database
from tests.helpers.http_api import serving
from tests.helpers.waiting import until

TO_BILLING, TO_FRONT = call("transfer_to_billing"), call("transfer_to_front")
USER = Principal(tenant="acme", user="u1")


def desk(log, instructions="Settle bills."):
    """Both agents have `pay` and `note`, and neither's is the other's."""

    def with_tools(agent):
        name = agent.name

        @agent.action(resource="bill:{bill}", approvals=[Role("manager")])
        class Pay:
            """Pay a bill."""

            async def prepare(self, bill: str) -> str:
                return bill

            async def commit(self, plan: str) -> str | Pending:
                log.append(f"{name} commits")
                return Pending(plan, timedelta(days=1))

            async def reconcile(self) -> str:
                log.append(f"{name} reconciles")
                return "paid"

            async def on_settled(self) -> None:
                log.append(f"{name} hears")

        @agent.write(intent="{bill}")
        async def note(ctx: Context, bill: str) -> None:
            """Note a bill."""
            log.append(f"{name} notes")

        return agent

    billing = Agent(
        "billing",
        instructions=instructions,
        authorize=anyone,
        transfers=["front"],
        write_notes={"succeeded": "Billing did: {summary}."},
    )
    return with_tools(
        Agent("front", instructions="Greet.", authorize=anyone, transfers=[with_tools(billing)])
    )


async def test_an_approval_its_reconciler_and_its_hook_are_the_specialists(surecall):
    log, sent = [], []
    surecall.gemini.script(
        TO_BILLING, call("prepare_pay", bill="B1"), TO_FRONT, "Asked.", TO_BILLING, "Hello."
    )
    async with surecall.worker(App([desk(log)], on_event=sent.append)):
        chat = surecall.chat("front", principal=USER)
        turn = await chat.send("Pay B1")
        (write,) = turn.writes
        assert (turn.agent, write.state) == ("front", "awaiting_approval")
        await surecall.approve(write, role="manager")
        await chat.send("Billing, please")
        await surecall.advance(timedelta(hours=2))
        await until(lambda: len(log) == 3 and any(it.text and "did" in it.text for it in sent))
    assert log == ["billing commits", "billing reconciles", "billing hears"]
    assert [it.text for it in sent if it.text][-1].startswith("Billing did: Pay")
    assert {it.agent for it in sent} == {"front"}


@on_each_database
async def test_a_business_key_is_its_tools_own_even_once_its_conversation_is_erased(surecall):
    log, note = [], call("note", bill="B1")
    surecall.gemini.script(TO_BILLING, note, "Noted.", note, TO_BILLING, note, "Noted.")
    async with surecall.worker(desk(log)):
        first = surecall.chat("front", principal=USER)
        await first.send("Note B1")
        await surecall.client.records.erase_conversation(
            "front", first.address.conversation_id, tenant="acme"
        )
        await surecall.chat("front", principal=USER).send("Note B1 twice")
    assert log == ["billing notes", "front notes"]


async def test_a_conversation_returns_to_its_address_when_a_deploy_removes_its_agent(surecall):
    surecall.gemini.script(TO_BILLING, "Hello.", "Hello again.")
    chat = surecall.chat("front", principal=USER)
    async with surecall.worker(desk([])):
        await chat.send("Hi")
    async with surecall.worker(Agent("front", instructions="Do it all.")):
        turn = await chat.send("Hi?")
    assert (turn.agent, surecall.gemini.requests[-1].instructions) == ("front", "Do it all.")


async def test_staff_see_who_answered_and_compare_versions(surecall, monkeypatch, capsys):
    cli, records = CommandLine(monkeypatch, capsys, surecall.settings.database_url), surecall.client.records
    chat, desks = surecall.chat("front", "c1", principal=USER), [desk([]), desk([], "Be exact.")]
    surecall.gemini.script(TO_BILLING, "Hello.")
    async with surecall.worker(desks[0]):
        await chat.send("Hi")
    surecall.gemini.script("Yes.", call("record_verdict", verdict="right", reason="It is."))
    async with surecall.worker(desks[1], judge_share=1, sweep_seconds=10**9):
        await chat.send("Still there?")
        await surecall.client.temporal.get_schedule_handle(
            schedule_id(surecall.settings.task_queue)
        ).trigger()
        await until(lambda: surecall.gemini.request_count == 4)
    assert json.loads(surecall.gemini.requests[-1].user_text)["instructions"] == "Be exact."

    old, new = (it.reached[0].version for it in desks)
    (figures,) = (await records.report(tenant="acme")).agents
    compared = [(it.agent, it.version, it.rounds.value, it.answered.count) for it in figures.versions]
    assert compared == [("billing", old, 2, 1), ("billing", new, 1, 1)]
    rows = [line.split() for line in (await cli("report", "--versions")).out.splitlines()]
    assert ["version", old, new] in rows
    shown = (await cli("show", "front", "c1", "--tenant", "acme")).out
    assert all(
        it in shown for it in ("transfer   to billing", "(billing) Hello.", f"as billing version {new}")
    )


class Verdict(BaseModel):
    team: str


async def test_a_run_is_the_same_over_http_and_from_blocking_code(surecall, temporal_server):
    triage = Agent("triage", instructions="Sort.", output=Verdict)
    surecall.gemini.script('{"team": "billing"}')
    async with surecall.worker(triage), serving(surecall, [triage]) as api:
        path = "/v1/agents/triage/runs/t-1"
        first, other = [await api.http.post(path, json={"text": it}) for it in ("A ticket", "Another")]
        with connect_blocking(surecall.settings, target_host=temporal_server.address) as blocking:
            again = await invoke(blocking.run, "triage", "A ticket", principal=USER, run_id="t-1")
        (turn,) = (await api.http.get("/v1/agents/triage/conversations/t-1")).json()["turns"]
    assert first.json()["output"] == again.output == turn["entries"][-1]["output"] == {"team": "billing"}
    assert (other.status_code, "This run_id was already used" in other.text) == (422, True)
