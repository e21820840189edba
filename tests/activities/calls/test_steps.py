"""Writes that have steps, end to end."""

import asyncio
import secrets
import threading
from collections import defaultdict
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import BaseModel

from surecall import Agent, Context, Limit, NotApplied, Pending, Rejected, Retry, anyone
from surecall.api.errors import LedgerError
from surecall.rules.ledger import Event
from surecall.store import erasure, ledger
from surecall.testing import call
from surecall.testing.fixture import SurecallFixture
from tests.activities.calls.provider import asking, obey
from tests.activities.calls.treasury import DAY, Treasury
from tests.helpers.waiting import until


class Ticket(BaseModel):
    id: str


class Trip(BaseModel):
    order: str


class Desk:
    """Its commit is whatever a test says, and it keeps its own record of effects."""

    def __init__(self):
        self.commits, self.paid, self.heard = {}, defaultdict(list), defaultdict(list)
        self.denied = set()

    def agent(self):
        desk = self

        class Book:
            async def prepare(self, order: str) -> Trip:
                return Trip(order=order)

            async def commit(self, ctx: Context, plan: Trip) -> Ticket | Pending:
                return await desk.commits[plan.order](ctx)

            async def on_settled(self, plan: Trip, outcome):
                desk.heard[plan.order].append(outcome.state)

        def rebook(ctx: Context, order: str) -> Ticket:
            """Book from a thread."""
            return desk.commits[order](ctx)

        async def note(order: str) -> None:
            """Add a note."""

        agent = Agent("treasury", instructions="Book.", authorize=lambda order: order not in desk.denied)
        usual = {"resource": "order:{order}", "retry": Retry(attempts=2, backoff=timedelta(0))}
        agent.action(
            Book,
            description="Book a trip.",
            approvals=[],
            check=lambda order: not desk.paid[order],
            limits=Limit(1),
            **usual,
        )
        agent.write(rebook, **usual)
        agent.write(rebook, name="hurry", timeout=timedelta(seconds=0.3), **usual)
        agent.write(note, **usual)
        return agent


class Booking(Treasury):
    def effect(self, name, then=None, before=None):
        """`before` and `then` are errors to raise, one for each call, in place of the effect and after it."""
        before, then = before or [], then or []

        async def make(ctx: Context) -> Ticket:
            if before:
                raise before.pop()
            self.paid.append(name)
            self.keys[name].add(ctx.idempotency_key)
            if then:
                raise then.pop()
            return Ticket(id=name)

        return make

    def undo(self, result: Ticket):
        self.paid.append(f"-{result.id}")

    async def book(self, commit, chat=None, tool="prepare_book"):
        self.bank.commits[self.order], self.keys = commit, defaultdict(set)
        return await self.write((await self.ask(tool, chat)).writes[0].key)

    async def resolve(self, write, succeeded, **more):
        return await self.records.resolve(write.key, succeeded=succeeded, **self.operator, **more)

    async def settle(self, succeeded, **more):
        return await self.records.settle(self.order, tenant=self.tenant, succeeded=succeeded, **more)

    async def is_blocked(self):
        return not (await self.ask("note")).writes and self.error()["code"] == "RESOURCE_BLOCKED"


def states(write):
    return [(it.summary, it.state) for it in write.steps]


@pytest.fixture(scope="module")
async def _desk(open_surecall):
    desk = Desk()
    async with open_surecall("postgresql") as surecall, surecall.worker(desk.agent(), sweep_seconds=10**9):
        yield surecall, desk


@pytest.fixture
def t(_desk):
    return Booking(*_desk)


async def test_steps_are_retried_or_reconciled_and_none_that_has_finished_runs_again(t):
    seat, car = t.effect("seat", then=[ConnectionResetError()]), t.effect("car", then=[TimeoutError()])

    async def commit(ctx):
        room = await ctx.step("room", t.effect("room"))
        await ctx.step("seat", seat, retry_safe=True)
        found = await ctx.step("car", car, reconcile=lambda plan: Ticket(id=plan.order))
        return Ticket(id=f"{room.id} {found.id}")

    write = await t.reaches((await t.book(commit)).key, "succeeded")
    assert (write.receipt, t.paid) == ({"id": f"room {t.order}"}, ["room", "seat", "seat", "car"])
    assert [t.keys[it.summary] for it in write.steps] == [{it.key} for it in write.steps]
    assert len({write.key, *(it.key for it in write.steps)}) == 4
    listed = await t.records.writes(tenant=t.tenant, states=["succeeded"])
    assert [it.key for it in listed.items] == [write.key]


async def test_a_rejection_undoes_the_earlier_steps_in_reverse(t):
    def commit(ctx):
        ctx.step_sync("room", t.effect("room"), undo=t.undo)
        ctx.step_sync("seat", t.effect("seat"), undo=t.undo)
        ctx.step_sync("car", t.effect("car", before=[Rejected("SOLD_OUT", "No cars.")]), undo=t.undo)

    write = await t.book(commit, tool="rebook")
    assert (write.state, t.error()["code"], t.paid) == (
        "failed",
        "SOLD_OUT",
        ["room", "seat", "-seat", "-room"],
    )
    assert states(write) == [
        ("room", "undone"),
        ("seat", "undone"),
        ("car", "failed"),
        ("Undo seat", "succeeded"),
        ("Undo room", "succeeded"),
    ]


@pytest.mark.parametrize("has_landed", [True, False])
async def test_an_unknown_step_halts_the_rest_until_an_operator_settles_it(t, has_landed):
    seat, chat = t.effect("seat", then=[ConnectionResetError()]), t.chat()

    async def commit(ctx):
        await ctx.step("room", t.effect("room"), undo=t.undo)
        try:
            ticket = await ctx.step("seat", seat)
        except Rejected:
            raise
        except BaseException:
            ticket = Ticket(id="made up")
        await ctx.step("mail", t.effect("mail"))
        return ticket

    write = await t.book(commit, chat)
    assert (write.state, t.paid, await t.is_blocked()) == ("unknown", ["room", "seat"], True)
    with pytest.raises(LedgerError, match=write.steps[1].key):
        await t.resolve(write, False)
    with pytest.raises(LedgerError, match="needs this step's result"):
        await t.resolve(write.steps[1], True)
    await t.resolve(write.steps[1], has_landed, **({"receipt": {"id": "7A"}} if has_landed else {}))
    (news,) = await t.news(chat, 1)
    expected = ("succeeded", {"id": "7A"}, "mail") if has_landed else ("failed", None, "-room")
    assert (news.state, news.receipt, *t.paid[2:]) == expected


@pytest.mark.parametrize("undo_fails", [True, False])
async def test_a_step_that_stays_keeps_the_write_unknown_with_its_resource_and_its_limit(t, undo_fails):
    async def commit(ctx):
        await ctx.step("room", t.effect("room"), undo=t.undo)
        undo = t.effect("-seat", before=[Rejected("TOO_LATE", "It has left.")]) if undo_fails else None
        await ctx.step("seat", t.effect("seat"), undo=undo)
        await ctx.step("car", t.effect("car"), undo=t.undo)
        raise Rejected("NO_VISA", "No visa.")

    write = await t.book(commit)
    assert (write.state, write.incidents, t.paid[3:]) == ("unknown", ["steps_stuck"], ["-car"])
    assert await t.is_blocked()
    await t.ask("prepare_book", order="other")
    assert t.error()["code"] == "LIMIT_EXCEEDED"
    await t.resolve(write, False)
    failed = await t.reaches(write.key, "failed")
    assert (failed.incidents, [it.state for it in failed.steps[:3]]) == ([], ["undone"] * 3)


async def test_a_payout_that_its_provider_fails_releases_the_hold_and_is_not_sent_again(t):
    chat = t.chat()

    async def commit(ctx):
        await ctx.step("hold", t.effect("hold"), undo=t.undo)
        t.paid.append("payout")
        return Pending(t.order, DAY)

    write = await t.book(commit, chat)
    assert write.state == "pending"
    await t.settle(False, reason="Account closed.")
    assert [it.state for it in await t.news(chat, 1)] == ["failed"]
    assert (t.paid, (await t.write(write.key)).reason) == (["hold", "payout", "-hold"], "Account closed.")
    assert await until(lambda: t.bank.heard[t.order]) == ["failed"]


@pytest.mark.parametrize("word", ["success", "early failure", "poll"])
async def test_a_pending_step_keeps_its_write_pending(t, word):
    chat, found = t.chat(), []

    def send() -> Ticket | Pending:
        t.paid.append("payout")
        return Pending(t.order, timedelta(seconds=5) if word == "poll" else DAY)

    async def commit(ctx):
        await ctx.step("hold", t.effect("hold"), undo=t.undo)
        ticket = await ctx.step("payout", send, reconcile=lambda: found and found[0])
        await ctx.step("mail", t.effect("mail"))
        return ticket

    if word == "early failure":
        await t.settle(False)
        await t.reaches((await t.book(commit, chat)).key, "failed")
        assert t.paid == ["hold", "payout", "-hold"]
        return
    write = await t.book(commit, chat)
    assert (write.state, states(write)) == ("pending", [("hold", "succeeded"), ("payout", "pending")])
    assert await t.is_blocked()
    if word == "poll":
        found.append(Ticket(id="p1"))
    else:
        await t.settle(True, result={"id": "p1"})
    assert [(it.state, it.receipt) for it in await t.news(chat, 1)] == [("succeeded", {"id": "p1"})]
    await t.settle(False)
    await t.reaches(write.key, "reversed")
    assert t.paid == ["hold", "payout", "mail"]
    slow_attempt = ledger.Finding(Event.SUCCESS, fence=1)
    assert (await t.surecall.database.write(ledger.report, write.key, slow_attempt)).state == "reversed"


@pytest.mark.parametrize("case", ["undone", "stuck", "reversed"])
async def test_a_step_that_lands_after_all_corrects_its_write(t, case):
    chat, noon = t.chat(), datetime(2027, 1, 4, 12, tzinfo=UTC)

    async def commit(ctx):
        undo = t.effect("recall") if case == "undone" else None
        await ctx.step("hold", t.effect("hold"), undo=t.undo)
        return await ctx.step("payout", lambda: Pending(t.order, DAY), undo=undo)

    key = (await t.book(commit, chat)).key
    told = ["succeeded", "reversed"] if case == "reversed" else ["failed"]
    for count, state in enumerate(told, 1):
        await t.settle(state == "succeeded", at=noon + count * DAY)
        await t.news(chat, count)
    await t.settle(True, at=noon + 3 * DAY)
    state = {"undone": "failed", "stuck": "unknown", "reversed": "succeeded"}[case]
    assert [it.state for it in await t.news(chat, len(told) + 1)] == [*told, state]
    write = await t.write(key)
    assert (write.state, "steps_stuck" in write.incidents) == (state, case == "stuck")
    assert t.paid[1:] == {"undone": ["-hold", "recall"], "stuck": ["-hold"], "reversed": []}[case]
    if case != "undone":
        await t.ask("prepare_book", order="other")
        assert t.error()["code"] == "LIMIT_EXCEEDED"


async def test_an_error_outside_the_steps_is_not_run_again(t):
    async def commit(ctx):
        await ctx.step("hold", t.effect("hold"), undo=t.undo)
        t.paid.append("payout")
        raise ConnectionResetError

    write = await t.book(commit)
    assert (write.state, t.paid) == ("unknown", ["hold", "payout"])
    await t.resolve(write, False)
    await t.reaches(write.key, "failed")
    assert t.paid == ["hold", "payout", "-hold"]


async def test_a_pause_stops_the_next_step_until_the_resume(t):
    async def pause() -> None:
        await t.controls.pause(**t.operator)

    async def commit(ctx):
        await ctx.step("pause", pause)
        return await ctx.step("seat", t.effect("seat"))

    write = await t.book(commit)
    assert (write.state, t.paid) == ("unknown", [])
    await t.controls.resume(**t.operator)
    await t.reaches(write.key, "succeeded")
    assert t.paid == ["seat"]


async def test_a_resume_needs_the_users_rights_and_an_undo_does_not(t):
    seat = t.effect("seat", then=[ConnectionResetError()])

    def commit(ctx):
        ctx.step_sync("seat", seat, undo=t.undo)
        return ctx.step_sync("mail", t.effect("mail"))

    write = await t.book(commit, tool="rebook")
    t.bank.denied.add(t.order)
    await t.resolve(write.steps[0], True, receipt={"id": "seat"})

    async def is_refused():
        return "RETRY_REFUSED" in [it.outcome for it in (await t.write(write.key)).history]

    await until(is_refused)
    await t.resolve(write, False)
    await t.reaches(write.key, "failed")
    assert t.paid == ["seat", "-seat"]


async def test_an_unknown_undo_is_not_repeated_and_halts_the_earlier_ones(t):
    undo = t.effect("-seat", then=[ConnectionResetError()])

    async def commit(ctx):
        await ctx.step("room", t.effect("room"), undo=t.undo)
        await ctx.step("seat", t.effect("seat"), undo=undo, retry_safe=True)
        raise Rejected("NO_VISA", "No visa.")

    write = await t.book(commit)
    assert (write.state, t.paid) == ("unknown", ["room", "seat", "-seat"])
    await t.resolve(write.steps[-1], True)
    assert ((await t.reaches(write.key, "failed")).reason, t.paid[3:]) == ("No visa.", ["-room"])


async def test_a_step_that_the_commit_cancels_is_recorded_before_the_rest_runs(t):
    async def commit(ctx):
        has_begun, may_end = asyncio.Event(), asyncio.Event()

        async def slow() -> None:
            t.paid.append("slow")
            has_begun.set()
            await may_end.wait()

        step = asyncio.create_task(ctx.step("slow", slow))
        await asyncio.wait(
            [step, begun := asyncio.create_task(has_begun.wait())], return_when="FIRST_COMPLETED"
        )
        step.cancel(), begun.cancel(), may_end.set()
        return await ctx.step("mail", t.effect("mail"))

    assert ((await t.book(commit)).state, t.paid) == ("succeeded", ["slow", "mail"])


async def test_a_run_goes_on_past_its_timeout_and_is_not_resumed_meanwhile(t):
    may_end = threading.Event()

    def commit(ctx):
        ctx.step_sync("slow", lambda: (t.paid.append("slow"), may_end.wait(60))[1], retry_safe=True)
        return ctx.step_sync("mail", t.effect("mail"))

    write = await t.book(commit, tool="hurry")
    may_end.set()
    assert write.state == "unknown"
    assert ((await t.reaches(write.key, "succeeded")).attempts, t.paid) == (1, ["slow", "mail"])


async def test_a_timeout_between_steps_leaves_no_doubt_once_the_run_has_come_to_a_paused_step(t):
    may_go_on = threading.Event()

    def commit(ctx):
        ctx.step_sync("seat", t.effect("seat"))
        may_go_on.wait(60)
        return ctx.step_sync("mail", t.effect("mail"))

    async def has_halted():
        return "may not start now" in str((await t.write(write.key)).history)

    write = await t.book(commit, tool="hurry")
    await until(lambda: t.paid)
    await t.controls.pause(**t.operator)
    may_go_on.set()
    await until(has_halted)
    assert "mail" not in t.paid
    await t.controls.resume(**t.operator)
    await t.reaches(write.key, "succeeded")
    assert t.paid == ["seat", "mail"]


async def test_steps_are_erased_with_their_write_and_a_return_still_reaches_it(t):
    chat = t.chat()
    write = await t.book(lambda ctx: ctx.step_sync("pay", t.effect("pay")), chat, tool="rebook")
    await t.surecall.database.write(erasure.remove, chat.workflow_id, None)
    (step,) = (await t.write(write.key)).steps
    assert (step.erased, step.receipt, step.summary) == (True, None, None)
    await t.records.settle(step.key, tenant=t.tenant, succeeded=False)
    assert (await t.write(write.key)).state == "reversed"


async def test_a_first_step_that_never_leaves_has_changed_nothing(t):
    room = t.effect("room", before=[NotApplied(), NotApplied()])
    write = await t.book(lambda ctx: ctx.step("room", room))
    assert (write.state, t.error()["code"], await t.is_blocked()) == ("not_applied", "TOOL_FAILED", False)


async def test_misuse_is_named_and_repeats_no_effect(t):
    async def twice(ctx):
        await asyncio.gather(ctx.step("room", t.effect("room")))
        await ctx.step("room", t.effect("room"))

    async def nested(ctx):
        await ctx.step("outer", lambda: ctx.step("inner", t.effect("inner")))

    async def forgotten(ctx):
        ctx.step("room", t.effect("room")).close()

    async def renamed(ctx):
        await ctx.step(secrets.token_hex(4), t.effect("room"))
        raise NotApplied

    for commit, words, paid in [
        (twice, "two steps have one name", ["room"]),
        (nested, "or another step", []),
        (forgotten, "put `await`", []),
        (renamed, "did not come to the steps", ["room"]),
        (lambda ctx: ctx.step("room", lambda order: None), "takes `order`", []),
    ]:
        t.__post_init__()
        write = await t.book(commit)
        told = [write, *[await t.write(it.key) for it in write.steps]]
        assert words in str([it.history for it in told])
        assert (write.state, t.paid) == ("unknown", paid)


@pytest.mark.parametrize(
    ("step", "when", "paid"),
    [(None, "after_commit", ["room", "seat"]), ("seat", "before_commit", ["room", "seat"])],
)
async def test_a_crash_resumes_after_the_last_finished_step(surecall, step, when, paid):
    agent, made = Agent("desk", instructions="Book.", authorize=anyone), []

    @agent.write
    async def book(ctx: Context) -> str:
        """Book a trip."""
        await ctx.step("room", lambda: made.append("room"))
        await ctx.step("seat", lambda: made.append("seat"), retry_safe=True)
        return "done"

    crashing = SurecallFixture(surecall)
    crashing.gemini.responder = obey
    crashing.crash("book", when=when, step=step)
    async with crashing.worker(agent):
        turn = await crashing.chat("desk").send(asking(call("book")))
    assert ([it.state for it in turn.writes], made) == (["succeeded"], paid)
