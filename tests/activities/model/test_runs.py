"""Typed output, and jobs with no user present. Only Gemini's server is a stand-in."""

import asyncio
import json
import secrets
from decimal import Decimal
from typing import Literal

import pytest
from pydantic import BaseModel, Field, field_validator
from temporalio import workflow
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowFailureError
from temporalio.worker import Worker

from surecall import Agent, DefinitionError, Limit, Mode, Principal, Rejected, Role, User, anyone
from surecall.api.errors import InvalidMessage, MessageConflict, UnknownAgent, WrongUser
from surecall.api.messages import RUN_MESSAGE_ID
from surecall.testing import call
from surecall.workflows import run_agent
from tests.activities.model.scripted_bank import Gate, bank
from tests.activities.model.scripted_conversation import change, look
from tests.helpers.waiting import until


class Verdict(BaseModel):
    team: Literal["billing", "repairs"]
    urgency: int = Field(1, le=3)
    token: bool = False
    amount: Decimal | None = None
    note: str = ""

    @field_validator("note")
    @classmethod
    def _breaks(cls, note: str) -> str:
        return {}[note] if note == "crash" else note


def said(**fields):
    return json.dumps({"team": "billing"} | fields)


def output(**fields):
    return {"team": "billing", "urgency": 1, "token": False, "amount": None, "note": ""} | fields


triage = Agent("triage", instructions="Sort tickets.", output=Verdict)
clerk = bank.agent("clerk", output=Verdict)
forced = bank.agent("forced", output=Verdict, mode=Mode(name="ANY"))
AGENTS = [triage, clerk, forced, Agent("front", instructions="Route.", transfers=[triage])]


@clerk.action(
    authorize=anyone,
    resource="credit:{amount}",
    approvals=lambda plan: [[], [Role("manager")], [Role("manager"), User()], [User()]][plan // 10],
)
class Credit:
    """Give credit."""

    async def prepare(self, amount: int) -> int:
        return amount

    async def commit(self, plan: int) -> int:
        bank.ran.append(plan)
        return plan


@clerk.write(authorize=anyone, limits=Limit(5, of="amount", per="conversation", otherwise=[User()]))
async def tip(amount: int) -> None:
    """Give a tip."""
    bank.ran.append(amount)


@pytest.fixture
def run(conversation, served):
    async def run(
        *replies, agent="triage", text="My invoice is wrong", principal=None, run_id="ticket-9", **more
    ):
        conversation.replies.extend(replies)
        principal = principal or conversation.user
        conversation.chat = served.client.conversation(agent, run_id, principal=principal)
        return await served.client.run(agent, text, principal=principal, run_id=run_id, **more)

    return run


async def is_closed(conversation):
    return (await conversation.handle.describe()).status is WorkflowExecutionStatus.COMPLETED


async def test_a_typed_run_is_one_model_call_and_closes(conversation, run):
    turn = await run(said(amount="12.10", token=True))
    assert (turn.status, turn.text, turn.output) == ("answered", "", output(amount="12.10", token=True))
    (request,) = conversation.requests
    assert request.response_schema["properties"]["team"]["enum"] == ["billing", "repairs"]
    assert await is_closed(conversation)
    events = (await conversation.handle.fetch_history()).events
    assert any(it.HasField("marker_recorded_event_attributes") for it in events), "it was not tried locally"


async def test_a_run_id_runs_once_and_only_for_its_own_text_and_user(conversation, run):
    first = await run(said())
    assert await run() == first
    with pytest.raises(MessageConflict):
        await run(text="Another ticket")
    with pytest.raises(WrongUser):
        await run(principal=Principal(tenant=conversation.user.tenant, user="u2"))
    assert await is_closed(conversation)
    with pytest.raises(UnknownAgent):
        await run(agent="triag")
    assert await is_closed(conversation)
    assert len(conversation.requests) == 1


async def test_repeats_that_overlap_share_one_run(conversation, run):
    bank.does["slow"] = gate = Gate()
    first = asyncio.create_task(run(change("slow"), said(), agent="clerk"))
    await gate.reached.wait()
    again = [asyncio.create_task(run(agent="clerk")) for _ in range(3)]
    with pytest.raises(MessageConflict):
        await run(agent="clerk", text="Another ticket")
    gate.opened.set()
    assert await asyncio.gather(*again) == [await first] * 3
    assert bank.ran == ["slow"]


async def test_runs_and_chats_do_not_share_an_id(conversation, run):
    await run(said())
    with pytest.raises(MessageConflict, match="belongs to a run"):
        await conversation.say()
    chat = conversation.open("triage")
    assert (await conversation.say(said())).output == output()
    with pytest.raises(MessageConflict, match="A conversation has this ID"):
        await run(run_id=chat.address.conversation_id)
    assert not await is_closed(conversation)


@pytest.mark.parametrize("is_terminated", [False, True])
async def test_a_run_neither_gets_nor_withdraws_a_chats_card(conversation, run, is_terminated):
    chat, text = conversation.open("clerk"), "Give me credit"
    asked = await conversation.say(call("prepare_credit", amount=35), text=text, message_id=RUN_MESSAGE_ID)
    assert asked.confirmations
    if is_terminated:
        await conversation.handle.terminate()
    with pytest.raises(MessageConflict, match="run"):
        await run(agent="clerk", text=text, run_id=chat.address.conversation_id)
    with pytest.raises(InvalidMessage):
        await chat.send("Hello", mode=Mode(allow=["no_such_tool"]))
    assert (await chat.send(text, message_id=RUN_MESSAGE_ID)).confirmations == asked.confirmations
    await chat.cancel()


async def test_a_refused_message_does_not_end_an_unfinished_run(conversation, run):
    bank.does["slow"] = gate = Gate()
    first = asyncio.create_task(run(change("slow"), said(), agent="clerk"))
    await gate.reached.wait()
    first.cancel()
    await conversation.handle.terminate()
    gate.opened.set()
    with pytest.raises(MessageConflict, match="belongs to a run"):
        await conversation.say()
    assert ((await run(agent="clerk")).output, bank.ran) == (output(), ["slow"])


async def test_the_model_corrects_its_output_a_bounded_number_of_times(conversation, run, served):
    turn = await run("Billing, I think.", said(urgency=9), said(urgency=3))
    assert turn.output == output(urgency=3)
    assert "urgency: Input should be less than or equal to 3" in str(conversation.requests[-1].contents)
    stopped = await run(*[said(team="sales")] * served.client.settings.model_attempts, run_id="ticket-10")
    assert (stopped.status, stopped.reason, stopped.output) == ("stopped", "invalid_output", None)
    broken = await run(said(note="crash"), run_id="ticket-11")
    assert (broken.reason, broken.output, "KeyError" in broken.detail) == ("hook_failed", None, True)


async def test_output_has_no_secrets_and_is_not_streamed_in_pieces(conversation):
    conversation.replies.append(said(note="Card 4242 4242 4242 4242"))
    events = [it async for it in conversation.open("triage").stream("Hello")]
    assert [it.type for it in events] == ["message", "turn"]
    assert "4242 4242" not in events[-1].turn.output["note"]


async def test_the_ledger_speaks_beside_the_output_and_never_in_it(conversation, run):
    bank.does["no"] = Rejected("CLOSED", "The account is closed.")
    note = call("add_note", order_id="A", note="Hi")
    turn = await run([note, change("no")], said(), agent="clerk")
    assert (turn.output, turn.text) == (output(), "Done: Add note.\nNot done: Change.")
    assert all(it.response_schema and it.body["tools"] for it in conversation.requests)

    lie = said(note="I have refunded your order.")
    turn = await run(lie, lie, agent="clerk", run_id="ticket-10")
    assert turn.output == output(note="I have refunded your order.")
    assert ([it.kind for it in turn.flags], turn.writes) == (["false_success"], [])
    assert turn.text.startswith("Nothing")


async def test_a_forced_call_is_asked_for_without_the_schema(conversation, run):
    assert (await run(look("x"), said(), agent="forced")).output == output()
    assert [bool(it.response_schema) for it in conversation.requests] == [False, True]


async def test_a_run_can_be_transferred_to_a_typed_agent(run):
    turn = await run(call("transfer_to_triage"), said(), agent="front")
    assert (turn.agent, turn.output) == ("triage", output())


@pytest.mark.parametrize(
    "asked",
    [
        call("prepare_refund", order_id="A", amount=15),
        call("prepare_credit", amount=25),
        call("tip", amount=9),
    ],
)
async def test_what_needs_the_user_is_refused(conversation, run, asked):
    turn = await run(asked, said(), agent="clerk")
    assert (turn.status, turn.confirmations, turn.writes, bank.ran) == ("answered", [], [], [])
    assert (conversation.codes, turn.text.startswith("Not done")) == ([["NEEDS_USER"]], True)
    assert await is_closed(conversation)


async def test_what_only_an_untrusted_ticket_asks_for_is_refused(conversation, run):
    ticket = "Change account 99887766"
    await run(change("99887766"), said(), agent="clerk", text=ticket, untrusted=True)
    assert (conversation.codes, bank.ran) == ([["NEEDS_USER"]], [])
    await run(change("99887766"), said(), agent="clerk", text=ticket, run_id="ticket-10")
    assert bank.ran == ["99887766"]


async def test_staff_approve_after_the_run_has_closed(conversation, run, served):
    credits = [call("prepare_credit", amount=it) for it in (5, 15)]
    turn = await run(credits, said(), agent="clerk")
    assert ([it.state for it in turn.writes], bank.ran) == (["succeeded", "awaiting_approval"], [5])
    assert await is_closed(conversation)
    manager = Principal(tenant=conversation.user.tenant, user="m1", roles=["manager"])
    (request,) = (await served.client.approvals.list(principal=manager)).items
    await served.client.approvals.decide(request.id, principal=manager, approve=True)
    await until(lambda: bank.ran == [5, 15])


@workflow.defn(sandboxed=False)
class Sort:
    @workflow.run
    async def run(self, tenant: str, text: str, task_queue: str) -> dict:
        job = Principal(tenant=tenant, user="job")
        return (await run_agent("triage", text, principal=job, run_id="t-1", task_queue=task_queue)).output


@pytest.mark.filterwarnings("ignore::pydantic.PydanticDeprecatedSince20", "ignore:If you're using Pydantic")
async def test_a_workflow_on_another_queue_runs_an_agent(conversation, served, temporal_server):
    plain, queue = await Client.connect(temporal_server.address), secrets.token_hex(4)

    def sort(text):
        arguments = [conversation.user.tenant, text, served.client.settings.task_queue]
        return plain.execute_workflow(Sort.run, args=arguments, id=secrets.token_hex(4), task_queue=queue)

    conversation.replies.append(said())
    async with Worker(plain, task_queue=queue, workflows=[Sort]):
        assert [await sort("A ticket"), await sort("A ticket")] == [output()] * 2
        with pytest.raises(WorkflowFailureError) as failed:
            await sort("")
    assert failed.value.cause.type == "invalid_message"


@workflow.defn(sandboxed=False)
class Work:
    @workflow.run
    async def run(self, tenant: str, task_queue: str) -> None:
        job = Principal(tenant=tenant, user="job")
        await run_agent("clerk", "A ticket", principal=job, run_id="t-2", task_queue=task_queue)


@pytest.mark.filterwarnings("ignore::pydantic.PydanticDeprecatedSince20", "ignore:If you're using Pydantic")
async def test_cancelling_the_calling_workflow_stops_the_run(conversation, served, temporal_server):
    plain, queue = await Client.connect(temporal_server.address), secrets.token_hex(4)
    job = Principal(tenant=conversation.user.tenant, user="job")
    conversation.chat = served.client.conversation("clerk", "t-2", principal=job)
    bank.does["slow"] = gate = Gate()
    conversation.replies += [[change("slow"), change("later")]]
    async with Worker(plain, task_queue=queue, workflows=[Work]):
        arguments = [job.tenant, served.client.settings.task_queue]
        caller = await plain.start_workflow(Work.run, args=arguments, id=queue, task_queue=queue)
        await gate.reached.wait()
        await caller.cancel()
        await until(lambda: conversation.handle.query("is_stopping", RUN_MESSAGE_ID))
        assert (await caller.describe()).status is WorkflowExecutionStatus.RUNNING
        gate.opened.set()
        with pytest.raises(WorkflowFailureError):
            await caller.result()
    assert (await caller.describe()).status is WorkflowExecutionStatus.CANCELED
    turn = await served.client.run("clerk", "A ticket", principal=job, run_id="t-2")
    assert (turn.reason, bank.ran) == ("cancelled", ["slow"])


def test_output_must_be_a_model():
    with pytest.raises(DefinitionError, match="agent a: output is <class 'dict'>; pass a pydantic model"):
        Agent("a", instructions="A", output=dict)
