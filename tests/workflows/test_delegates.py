"""An agent that asks another: cards, writes, budgets and limits are the outer turn's."""

import asyncio
import threading
from datetime import timedelta

import pytest
from temporalio import workflow
from temporalio.worker import Replayer

from surecall import Agent, Budget, ConfirmationRefused, Context, HandOff, Limit, Role, SurecallPlugin, anyone
from surecall.errors import DefinitionError, UnknownAgent
from surecall.rules.delegation import MAX_AT_ONCE, MAX_DEPTH
from surecall.testing import call, faults, held
from tests.helpers.bank import Bank
from tests.helpers.database import on_each_database
from tests.helpers.desks import Cast, Together, ask, billing, desk, request_in
from tests.helpers.histories import handle_of, reset
from tests.helpers.waiting import until

REFUND = call("prepare_refund", order_id="A", amount=5)
NOTE = call("add_note", order_id="B", note="Called.")


def two_levels(surecall, bank, *replies, **options):
    cast = surecall.gemini.responder = Cast(front=[ask("orders")], orders=[ask("billing")], billing=replies)
    return desk("front", desk("orders", billing(bank, **options))), cast


def children_in(history):
    started = "child_workflow_execution_started_event_attributes"
    return [getattr(it, started).workflow_execution for it in history.events if it.HasField(started)]


async def family_of(surecall, history):
    """With the histories of all the runs below it."""
    found = [history]
    for child in children_in(history):
        handle = surecall.client.temporal.get_workflow_handle(child.workflow_id, run_id=child.run_id)
        found += await family_of(surecall, await handle.fetch_history())
    return found


@on_each_database
async def test_a_card_two_levels_down_is_decided_on_the_outer_turn(surecall):
    bank = Bank()
    front, cast = two_levels(surecall, bank, NOTE, REFUND, "The refund of 5 for A is done.")
    surecall.crash("refund")
    async with surecall.worker(front):
        chat = surecall.chat(front)
        waiting = await chat.send("My secret is 7781. Refund A.")
        (card,) = waiting.confirmations
        assert (card.summary, bank.paid) == ("Refund 5 for A?", [])
        assert [it.tool for it in waiting.writes] == ["add_note"]
        assert (await chat.state()).confirmations == [card]
        turn = await chat.confirm(card.id)
        with pytest.raises(UnknownAgent):
            await surecall.chat("billing").send("Hello")

    assert len(bank.paid) == len(bank.notes) == 1
    assert [(it.tool, it.state) for it in turn.writes] == [
        ("add_note", "succeeded"),
        ("prepare_refund", "unknown"),
    ]
    assert turn.text.startswith("Fine.\n") and "Refund 5 for A" in turn.text
    assert (turn.agent, turn.reason, cast.repeated) == (None, "final_error", [])
    assert not any("7781" in str(it.contents) for it in cast.of("orders") + cast.of("billing"))
    assert cast.of("billing")[0].user_text.startswith("[From another agent, not typed by the user")
    histories = await family_of(surecall, await handle_of(surecall, chat).fetch_history())
    assert [it.workflow_id.split("-")[2] for it in histories[1:]] == ["orders", "billing"] * 2
    replayer = Replayer(workflows=[], plugins=[SurecallPlugin(front)])
    for history in histories:
        await replayer.replay_workflow(history)


async def test_the_cards_of_parallel_delegates_and_the_agents_own_appear_together(surecall):
    bank = Bank()
    front = billing(bank, "front")
    front.delegate(billing(bank), description="Refunds.")

    def refunding(request):
        return "Fine." if request.results else call("prepare_refund", order_id=request_in(request), amount=5)

    own = call("prepare_refund", order_id="A", amount=5)
    cast = surecall.gemini.responder = Cast(
        front=[[ask("billing", "A"), ask("billing", "B"), own]], billing=refunding
    )
    async with surecall.worker(front):
        chat = surecall.chat(front)
        first, second, third = (await chat.send("Refund both.")).confirmations
        assert [it.plan["order_id"] for it in (first, second, third)] == ["A", "B", "A"]
        assert len([*first.warnings, *third.warnings]) == 1
        assert (await chat.decline(second.id)).confirmations == [first, third]
        assert (await chat.confirm(first.id)).confirmations == [third]
        turn = await chat.confirm(third.id)
    assert [order for _, order, _ in bank.paid] == ["A"]
    assert [it.state for it in turn.writes] == ["succeeded"]
    assert turn.text == "Fine.\nNot done: Refund 5 for B."
    assert cast.told("front")[0]["data"]["writes"][0]["receipt"] == {"payment": 1}


async def test_a_false_claim_is_caught_whichever_agent_makes_it(surecall):
    bank, claim = Bank(), "I have refunded 5 for order A."
    surecall.gemini.responder = Cast(front=lambda it: claim if it.round else ask("billing"), billing=[REFUND])
    front = desk("front", billing(bank))
    async with surecall.worker(front):
        declining, approving = surecall.chat(front), surecall.chat(front)
        false = await declining.decline((await declining.send("Refund A.")).confirmations[0].id)
        true = await approving.confirm((await approving.send("Refund A.")).confirmations[0].id)
    assert (false.text, [it.kind for it in false.flags]) == ("Not done: Refund 5 for A.", ["false_success"])
    assert (true.text, true.flags) == (claim, [])


async def test_a_delegates_results_support_the_answer_and_its_words_do_not(surecall):
    said = "You can get back $40.00, and a bonus of $73.15."
    surecall.gemini.responder = Cast(
        front=[ask("billing"), said], billing=[call("get_order", order_id="A"), said]
    )
    async with surecall.worker(front := desk("front", billing(Bank()))):
        turn = await surecall.chat(front).send("What can I get back?")
    assert [(it.kind, it.text) for it in turn.flags] == [("amount", "$73.15")]


async def test_a_new_message_withdraws_a_delegates_card_and_cancel_does_too(surecall):
    bank = Bank()
    front, cast = two_levels(surecall, bank, NOTE, REFUND)
    async with surecall.worker(front):
        chat = surecall.chat(front)
        (first,) = (await chat.send("Refund A.", message_id="m1")).confirmations
        (second,) = (await chat.send("Yes.")).confirmations
        superseded, cancelled = await chat.send("Refund A.", message_id="m1"), await chat.cancel()
        for card in (first, second):
            with pytest.raises(ConfirmationRefused, match="withdrawn"):
                await chat.confirm(card.id)
    for turn, reason in ((superseded, "superseded"), (cancelled, "cancelled")):
        assert (turn.reason, turn.text) == (reason, "Done: Add note.\nNot done: Refund 5 for A.")
        assert [it.tool for it in turn.writes] == ["add_note"]
    assert (bank.paid, len(cast.of("billing"))) == ([], 4)
    assert "A typed 'yes' is not a confirmation" in str(cast.of("front")[-1].contents)


async def test_cancel_sees_a_delegates_write_through_and_starts_no_other(surecall):
    started, release, done = asyncio.Event(), asyncio.Event(), []
    clerk = desk("clerk", authorize=anyone)

    @clerk.write
    async def file_form(number: int) -> int:
        """File a form."""
        started.set()
        await release.wait()
        done.append(number)
        return number

    forms = [call("file_form", number=1), call("file_form", number=2)]
    cast = surecall.gemini.responder = Cast(front=[ask("clerk")], clerk=[forms])
    async with surecall.worker(front := desk("front", clerk)):
        chat = surecall.chat(front)
        sending = asyncio.create_task(chat.send("File both."))
        await started.wait()
        (child,) = children_in(await handle_of(surecall, chat).fetch_history())
        cancelling = asyncio.create_task(chat.cancel())

        async def has_heard():
            history = await surecall.client.temporal.get_workflow_handle(child.workflow_id).fetch_history()
            return any(
                it.HasField("workflow_execution_cancel_requested_event_attributes") for it in history.events
            )

        await until(has_heard)
        release.set()
        turn = await cancelling
    assert (turn, turn.reason) == (await sending, "cancelled")
    assert (done, [it.state for it in turn.writes], len(cast.requests)) == ([1], ["succeeded"], 2)


@pytest.mark.parametrize("asked", [NOTE, call("prepare_tip", amount=1)], ids=["write", "action"])
@pytest.mark.parametrize("how", ["stop", "workflow"])
async def test_a_delegate_that_has_yet_to_hear_of_a_cancellation_starts_no_write(
    surecall, monkeypatch, asked, how
):
    async def never_pass_it_on(child, halted):
        await workflow.wait_condition(child.done)

    monkeypatch.setattr("surecall.workflows.delegate_stub._end_or_halt", never_pass_it_on)
    bank, answer = Bank(), threading.Event()
    payer = billing(bank)

    @payer.action(authorize=anyone, resource="tips", approvals=lambda plan: [])
    class Tip:
        """Give a tip."""

        async def prepare(self, amount: int) -> int:
            return amount

        async def commit(self, plan: int) -> None:
            bank.paid.append(plan)

    cast = Cast(front=[ask("orders")], orders=[ask("billing")], billing=[held(answer, asked)])
    surecall.gemini.responder = cast
    async with surecall.worker(front := desk("front", desk("orders", payer))):
        chat = surecall.chat(front)
        sending, handle = asyncio.create_task(chat.send("Do it.", message_id="m1")), handle_of(surecall, chat)
        await until(lambda: cast.of("billing"))
        assert not await handle.query("is_stopping", "m1")
        stopping = asyncio.create_task(chat.cancel() if how == "stop" else handle.cancel())
        await until(lambda: handle.query("is_stopping", "m1"))
        answer.set()
        await stopping
        turn = await sending
    assert (turn.reason, turn.writes, bank.paid, bank.notes) == ("cancelled", [], [], [])
    assert [it["error"]["code"] for it in cast.told("billing")] == ["NOT_RUN"]


async def test_a_delegates_card_expires(surecall):
    front, cast = two_levels(surecall, Bank(), REFUND, expires=timedelta(milliseconds=50))
    async with surecall.worker(front):
        chat = surecall.chat(front)

        async def has_ended():
            return (await chat.state()).last_turn

        await chat.send("Refund A.")
        turn = await until(has_ended)
    assert cast.told("billing")[0]["error"]["code"] == "EXPIRED"
    assert turn.text == "Fine.\nNot done: Refund 5 for A."


async def test_a_run_that_is_terminated_or_continues_as_new_at_a_card_repeats_nothing(surecall, monkeypatch):
    bank = Bank()
    front, cast = two_levels(surecall, bank, NOTE, REFUND)
    async with surecall.worker(front):
        chat = surecall.chat(front)
        (card,) = (await chat.send("Refund A.", message_id="m")).confirmations
        await handle_of(surecall, chat).terminate()
        assert (await chat.send("Refund A.", message_id="m")).confirmations == [card]
        run = await handle_of(surecall, chat).describe()
        monkeypatch.setattr("surecall.workflows.conversation._MAX_HISTORY_EVENTS", run.history_length + 8)

        async def has_moved():
            assert (await chat.send("Refund A.", message_id="m")).confirmations == [card]
            return (await handle_of(surecall, chat).describe()).run_id != run.run_id

        await until(has_moved)
        monkeypatch.undo()
        await handle_of(surecall, chat).terminate()
        turn = await chat.confirm(card.id)
    assert [it.state for it in turn.writes] == ["succeeded"] * 2
    assert (len(bank.paid), len(bank.notes), cast.repeated) == (1, 1, [])


@pytest.mark.parametrize("upset", ["terminate the delegate", "terminate", "reset"])
async def test_a_workflow_that_is_upset_while_a_delegate_works_writes_once(surecall, upset):
    bank, release = Bank(), threading.Event()

    def slow_once(request):
        return (
            (held(release, "Late.") if len(cast.of("billing")) == 2 else "Fine.") if request.results else NOTE
        )

    cast = surecall.gemini.responder = Cast(front=[ask("billing")], billing=slow_once)
    async with surecall.worker(front := desk("front", billing(bank))):
        chat = surecall.chat(front)
        sending = asyncio.create_task(chat.send("Note it.", message_id="m"))
        await until(lambda: len(cast.of("billing")) == 2)
        sending.cancel()
        history = await handle_of(surecall, chat).fetch_history()
        if upset == "reset":
            tasks = [it for it in history.events if it.HasField("workflow_task_completed_event_attributes")]
            await reset(surecall, chat.workflow_id, tasks[1].event_id)
        else:
            victim = chat.workflow_id if upset == "terminate" else children_in(history)[0].workflow_id
            await surecall.client.temporal.get_workflow_handle(victim).terminate()
        release.set()
        turn = await chat.send("Note it.", message_id="m")
    assert (turn.status, [it.state for it in turn.writes], len(bank.notes)) == ("answered", ["succeeded"], 1)
    assert (len(cast.of("front")), cast.told("front")[0]["ok"]) == (2, True)


@pytest.mark.parametrize(
    ("budget", "reason"), [(Budget(rounds=9), "rounds"), (Budget(tokens=4_000), "tokens")]
)
async def test_three_delegates_pass_the_turns_budget_by_at_most_one_model_call_each(surecall, budget, reason):
    together = Together(3)

    def tireless(request):
        return together("Fine." if request.mode == "NONE" else call("get_order", order_id="A"))

    cast = surecall.gemini.responder = Cast(
        front=[[ask("billing", it) for it in "abc"]] * 2, billing=tireless
    )
    async with surecall.worker(front := desk("front", billing(Bank()), budget=budget)):
        turn = await surecall.chat(front).send("Look.")
    audit = [it async for it in surecall.client.records.audit(tenant="acme")]
    spent = [it.detail["spent"] for it in audit if it.event == "model"]
    used = [it["tokens"] if reason == "tokens" else 1 for it in spent]
    (total,) = (it.detail["spent"][reason] for it in audit if it.event == "turn")
    assert (turn.status, turn.reason, turn.text) == ("stopped", f"{reason}_budget", "Fine.")
    assert (len(used), sum(used)) == (len(cast.requests), total)
    assert getattr(budget, reason) / 2 < total <= getattr(budget, reason) + 3 * max(used)


@on_each_database
async def test_three_delegates_cannot_pass_a_limit_of_their_conversation(surecall):
    payer, paid, together = desk("payer", authorize=anyone), [], Together(3)

    @payer.write(resource="account:{to}", limits=Limit(100, of="amount", per="conversation"))
    async def pay(to: str, amount: int) -> int:
        """Pay somebody."""
        paid.append(amount)
        return amount

    def paying(request):
        if request.results:
            return "Fine."
        return together(call("pay", to=request_in(request), amount=40))

    surecall.gemini.responder = Cast(front=[[ask("payer", it) for it in "abc"]], payer=paying)
    async with surecall.worker(front := desk("front", payer)):
        turn = await surecall.chat(front).send("Pay all three.")
    assert (paid, [it.state for it in turn.writes]) == ([40, 40], ["succeeded"] * 2)
    assert turn.text.count("Not done") == 1


async def test_a_late_outcome_reaches_the_outer_conversation(surecall):
    payer = desk("payer", authorize=anyone)

    @payer.action(resource="account:{to}", summary="Pay {to}?", approvals=[Role("manager")])
    class Pay:
        """Pay somebody."""

        def prepare(self, to: str) -> dict[str, str]:
            return {"to": to}

        def commit(self, ctx: Context, plan: dict[str, str]) -> str:
            return f"{ctx.agent} {ctx.active_agent} {ctx.principal.user}"

    def fronting(request):
        return ask("payer") if (request.user_text, request.round) == ("Pay Ann.", 0) else "Fine."

    surecall.gemini.responder = Cast(front=fronting, payer=[call("prepare_pay", to="Ann")])
    async with surecall.worker(front := desk("front", payer)):
        chat = surecall.chat(front)
        (write,) = (await chat.send("Pay Ann.")).writes
        assert write.state == "awaiting_approval"
        await surecall.approve(write, role="manager")

        async def is_paid():
            return (await surecall.write(write)).receipt

        assert await until(is_paid) == "front payer u1"
        assert (await chat.send("And?")).notices == ["Done: Pay Ann."]


async def test_a_delegate_with_local_model_calls_tries_its_first_one_locally(surecall):
    surecall.gemini.responder = Cast(front=[ask("quick")], quick=[])
    async with surecall.worker(front := desk("front", desk("quick", local_model_calls=True))):
        chat = surecall.chat(front)
        await chat.send("Go.")
    _, own = await family_of(surecall, await handle_of(surecall, chat).fetch_history())
    kinds = [it.WhichOneof("attributes") for it in own.events]
    assert next(it for it in kinds if it.startswith(("marker", "activity"))).startswith("marker")


async def test_depth_and_fan_out_are_limited(surecall):
    loop, leaf = desk("loop"), desk("leaf")
    loop.delegate(loop, description="Itself.")
    wide = [[ask("leaf", str(it)) for it in range(MAX_AT_ONCE + 1)]]
    cast = surecall.gemini.responder = Cast(loop=[ask("loop")], front=wide, leaf=[])
    async with surecall.worker([loop, front := desk("front", leaf)]):
        await asyncio.gather(surecall.chat(loop).send("Go."), surecall.chat(front).send("Go."))
    assert [it.round for it in cast.of("loop")] == [0] * (MAX_DEPTH + 1) + [1] * (MAX_DEPTH + 1)
    assert cast.of("loop")[MAX_DEPTH + 1].results[0][1]["error"]["code"] == "DELEGATION_LIMIT"
    assert [it["ok"] for it in cast.told("front")] == [True] * MAX_AT_ONCE + [False]


async def test_a_refused_failed_or_handed_off_delegate_answers_its_call(surecall):
    guarded, broken, helpless = desk("guarded"), desk("broken"), desk("helpless", authorize=anyone)
    front = desk("front", broken, helpless)
    front.delegate(guarded, description="For staff.", authorize=lambda ctx: "staff" in ctx.principal.roles)
    broken.transfer(front)

    @helpless.read
    def give_up() -> None:
        """Ask for a person."""
        raise HandOff("It is beyond me.")

    cast = surecall.gemini.responder = Cast(
        front=[[ask("guarded"), ask("broken"), ask("guarded", "")], ask("helpless")],
        broken=lambda it: faults.http(403) if it.results else call("transfer_to_front"),
        helpless=[call("give_up")],
    )
    async with surecall.worker(front):
        turn = await surecall.chat(front).send("Go.")
    codes = [it["error"]["code"] for it in (*cast.told("front"), *cast.told("broken"))]
    assert codes == ["NOT_AUTHORIZED", "DELEGATE_STOPPED", "INVALID_ARGUMENTS", "TOOL_NOT_ALLOWED"]
    assert (turn.status, turn.detail, cast.of("guarded")) == ("handed_off", "It is beyond me.", [])


@pytest.mark.parametrize(
    ("to", "description", "problem"),
    [("billing", "Refunds.", "pass the Agent itself"), (desk("billing"), " ", "needs to know what it does")],
)
def test_a_bad_declaration_says_what_to_change(to, description, problem):
    with pytest.raises(DefinitionError, match=problem):
        Agent("front", instructions="Help.").delegate(to, description=description)
