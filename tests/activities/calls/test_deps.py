"""`ctx.deps`: when it is built and cleaned up, what its failure does to a write, and where it never goes."""

import logging
from contextlib import asynccontextmanager, contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from datetime import timedelta
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, SecretStr

from surecall import (
    Agent,
    App,
    ConfirmationRefused,
    Context,
    DefinitionError,
    NotApplied,
    Pending,
    Rejected,
    RemoteWorkflow,
    Retry,
    Role,
    anyone,
)
from surecall.evals import suite
from surecall.evals.runner import Options, evaluate
from surecall.redaction import known_secrets
from surecall.redaction.scrub import scrub, scrub_text
from surecall.testing import call
from surecall.testing.harness import USER
from surecall.tools import deps
from surecall.worker import Demo
from tests.helpers.database import everything_in
from tests.helpers.histories import history_bytes
from tests.helpers.outcomes import codes, states
from tests.helpers.waiting import until

TOKEN = "plum/walnut+harbour"  # No pattern would find this.


class Order(BaseModel):
    order_id: str


def shop():
    return Agent("shop", instructions="Help.", authorize=anyone)


def plain(principal):
    return principal.user


async def awaited(principal):
    return principal.user


def yielding(log):
    def build(principal):
        try:
            yield principal.user
        except KeyError:
            log.append("rolled back")  # It swallows the error.
        log.append("closed")

    async def build_async(principal):
        try:
            yield principal.user
        except KeyError:
            log.append("rolled back")
        log.append("closed")

    return [build, build_async, contextmanager(build), asynccontextmanager(build_async)]


@pytest.mark.parametrize("builder", [plain, awaited, lambda principal: awaited(principal)])
async def test_a_builder_may_be_plain_or_async(builder):
    async with deps.available(builder):
        assert (await deps.with_deps(Context(USER))).deps == "u1"


@pytest.mark.parametrize("which", range(4))
async def test_a_builder_that_yields_cleans_up_and_cannot_swallow_an_error(which):
    log = []
    with pytest.raises(KeyError):
        async with deps.available(yielding(log)[which]):
            assert [(await deps.with_deps(Context(USER))).deps for _ in range(2)] == ["u1", "u1"]
            assert not log
            raise KeyError
    assert log == ["rolled back", "closed"]


@pytest.mark.parametrize("builder", ["pool", lambda: 1, lambda principal, more: 1])
def test_a_builder_takes_the_principal(builder):
    with pytest.raises(DefinitionError, match=r"deps must be a function of the principal"):
        App([shop()], deps=builder)


async def test_deps_are_built_once_for_a_read_and_only_where_a_function_takes_ctx(surecall):
    agent, built = shop(), []
    agent.write(lambda: "noted", name="note", description="Make a note.")
    agent.read(lambda ctx: ctx.principal.user, name="who", description="Name the user.")

    @agent.read(authorize=lambda ctx: ctx.deps == "pool", check=lambda ctx: ctx.deps == "pool")
    async def look(ctx: Context) -> str:
        """Look."""
        return ctx.deps

    async with surecall.worker(App([agent], deps=lambda principal: built.append(principal) or "pool")):
        chat = surecall.chat(agent)
        for tool, data, builds in (("note", "noted", 0), ("who", "u1", 1), ("look", "pool", 2)):
            surecall.gemini.script(call(tool), "There.")
            await chat.send("Go on")
            assert (surecall.gemini.requests[-1].results[0][1]["data"], built) == (data, [USER] * builds)


async def test_the_builders_reason_reaches_the_model_from_authorize_too(surecall):
    agent = Agent("shop", instructions="Help.", authorize=lambda ctx: ctx.principal.user == "u1")
    agent.read(lambda: 1, name="look", description="Look.")
    agent.write(lambda: 1, name="pay", description="Pay.")

    def build(_principal):
        raise Rejected("NOT_CONNECTED", "Connect your account first.")

    surecall.gemini.script([call("look"), call("pay")], "Please connect your account.")
    async with surecall.worker(App([agent], deps=build)):
        await surecall.chat(agent).send("Pay")
    assert codes(surecall.gemini.requests[-1]) == ["NOT_CONNECTED"] * 2


async def test_the_builders_reason_closes_a_card_that_was_shown_before(surecall):
    agent = Agent("shop", instructions="Help.", authorize=lambda ctx: ctx.deps)
    tokens = [TOKEN]

    def build(_principal):
        if not tokens:
            raise Rejected("NOT_CONNECTED", "Connect your account first.")
        return True

    @agent.action(resource="{order_id}")
    class Pay:
        """Pay an order."""

        def prepare(self, order_id: str) -> Order:
            return Order(order_id=order_id)

        def commit(self, plan: Order) -> str:
            return "paid"

    surecall.gemini.script(call("prepare_pay", order_id="A"), "Please connect your account.")
    async with surecall.worker(App([agent], deps=build)):
        chat = surecall.chat(agent)
        (card,) = (await chat.send("Pay")).confirmations
        tokens.clear()
        with pytest.raises(ConfirmationRefused, match="Ask again"):
            await chat.confirm(card.id)
    assert "Connect your account first." in str(surecall.gemini.requests[-1].results)


async def test_an_eval_builds_deps_too(temporal_server, tmp_path):
    agent, seen, cases = shop(), [], tmp_path / "cases.yaml"
    agent.read(lambda ctx: seen.append(ctx.deps), name="look", description="Look.")
    cases.write_text("cases: [{id: a, principal: {tenant: acme, user: u1}, say: Look, calls: look}]")
    demo = Demo(responder=lambda request: "Seen." if request.results else call("look"))
    options = Options(temporal_address=temporal_server.address)
    await evaluate(suite.load([cases], [agent]), App([agent], demo=demo, deps=plain), options)
    assert seen == ["u1"]


async def test_later_work_gets_fresh_deps_for_the_user_who_asked(surecall):
    agent, seen, versions = shop(), [], iter(range(100))

    def build(principal):
        connection = SimpleNamespace(user=principal.user, number=next(versions), is_open=True)
        yield connection
        connection.is_open = False

    def saw(what, ctx):
        seen.append((what, ctx.deps.user, ctx.deps.number, ctx.deps.is_open))

    @agent.action(approvals=[Role("manager")], resource="{order_id}")
    class Pay:
        """Pay an order."""

        def prepare(self, order_id: str) -> Order:
            return Order(order_id=order_id)

        async def commit(self, ctx: Context, plan: Order) -> Order | Pending:
            await ctx.step("hold", lambda ctx: saw("hold", ctx), undo=lambda: saw("release", ctx))
            if plan.order_id == "refused":
                raise Rejected("NO", "The bank says no.")
            return Pending("p1", within=timedelta(days=3))

        def on_settled(self, ctx: Context) -> None:
            saw("settled", ctx)

    surecall.gemini.responder = lambda it: (
        "Asked." if it.results else call("prepare_pay", order_id=it.user_text)
    )
    async with surecall.worker(App([agent], deps=build)):
        (write,) = (await surecall.chat(agent).send("A1")).writes
        assert write.state == "awaiting_approval" and not seen
        await surecall.approve(write, role="manager")
        await until(lambda: has_state(surecall, write, "pending"))
        await surecall.settle(write, succeeded=True, result={"order_id": "A1"})
        (write,) = (await surecall.chat(agent).send("refused")).writes
        await surecall.approve(write, role="manager")
        await until(lambda: has_state(surecall, write, "failed"))
    assert [(what, number) for what, _, number, _ in seen[:4]] == [
        ("hold", 0),
        ("settled", 1),
        ("hold", 2),
        ("release", 2),
    ]
    assert {(user, is_open) for _, user, _, is_open in seen} == {("u1", True)}


async def has_state(surecall, write, state):
    return (await surecall.write(write)).state == state


@pytest.mark.parametrize(
    ("errors", "state", "runs"),
    [
        ([ConnectionError()], "succeeded", 1),
        ([TimeoutError()] * 20, "failed", 0),
        ([Rejected("NOT_CONNECTED", "Connect your account first.")], "failed", 0),
    ],
)
async def test_a_write_whose_deps_fail_is_known_not_to_have_run(surecall, errors, state, runs):
    agent, ran, errors = shop(), [], list(errors)

    def build(_principal):
        if errors:
            raise errors.pop()

    @agent.write(retry=Retry(attempts=2, backoff=timedelta(0)))
    def pay(ctx: Context) -> str:
        """Pay."""
        ran.append(ctx.deps)
        return "paid"

    surecall.gemini.script(call("pay"), "That is the outcome.")
    async with surecall.worker(App([agent], deps=build)):
        turn = await surecall.chat(agent).send("Pay")
    assert (states(turn), len(ran)) == ([state], runs)


async def test_failing_deps_prove_nothing_in_a_reconciler(surecall):
    agent, errors = shop(), [None, NotApplied("The vault refused the connection.")]

    def build(_principal):
        if error := errors[0] if len(errors) == 1 else errors.pop(0):
            raise error

    @agent.write(reconcile=lambda ctx: ctx.deps)
    def pay(ctx: Context) -> str:
        """Pay."""
        raise TimeoutError(ctx.deps)

    surecall.gemini.script(call("pay"), "I cannot tell.")
    async with surecall.worker(App([agent], deps=build)):
        assert states(await surecall.chat(agent).send("Pay")) == ["unknown"]
    assert "could not be built" in everything_in(surecall.database)


async def test_a_commit_with_steps_resumes_once_its_deps_are_back(surecall):
    agent, made, builds = shop(), [], iter([None, ConnectionError(), *[None] * 20])

    def build(_principal):
        if error := next(builds):
            raise error

    @agent.write
    async def move(ctx: Context) -> str:
        """Move money."""
        await ctx.step("out", lambda: made.append("out"))
        await ctx.step("in", lambda: made.append("in"), retry_safe=True)
        return "moved"

    surecall.crash("move", when="before_commit", step="in")
    surecall.gemini.script(call("move"), "That is the outcome.")
    async with surecall.worker(App([agent], deps=build)):
        turn = await surecall.chat(agent).send("Move")
    assert states(turn) == ["succeeded"] and made == ["out", "in"]


async def test_a_token_goes_nowhere_whatever_a_tool_does_with_it(surecall, caplog):
    agent = shop()
    caplog.set_level(logging.INFO)

    @agent.read
    def returns(ctx: Context) -> dict:
        """Return it."""
        logging.getLogger("shop").warning("Calling with %s, in %r", ctx.deps["crm_token"], ctx)
        token = ctx.deps["crm_token"]
        return {"note": f"by {token}", token: 1, "cursor": token, "url": f"/a?t={quote(token, safe='')}"}

    @agent.read(retry=Retry(attempts=1))
    async def raises(ctx: Context) -> str:
        """Raise it."""
        raise ValueError(f"401 for {ctx.deps}")

    @agent.read
    def rejects(ctx: Context) -> str:
        """Reject with it."""
        raise Rejected("NO", f"{ctx.deps['crm_token']} has expired.")

    @agent.write(parallel=True, compensate=lambda result: None)
    def writes(ctx: Context) -> dict:
        """Write, and return it."""
        return {"echo": ctx.deps["crm_token"]}

    @agent.write
    def breaks(ctx: Context) -> str:
        """Write, and raise it."""
        raise ValueError(ctx.deps["crm_token"])

    @agent.write
    async def forwards(ctx: Context) -> str:
        """Give it to a workflow."""
        return await RemoteWorkflow("Sync", task_queue="crm")(ctx, ctx.deps)

    @agent.action(resource="{order_id}")
    class Plans:
        """Put it into a plan."""

        def prepare(self, ctx: Context, order_id: str) -> Order:
            return Order(order_id=ctx.deps["crm_token"])

        def commit(self, ctx: Context, plan: Order) -> str:
            return "done"

    calls = [
        call("prepare_plans", order_id="A"),
        *map(call, ("returns", "raises", "rejects", "forwards", "writes", "breaks")),
    ]
    surecall.gemini.script(*calls, "That is all.")
    async with surecall.worker(App([agent], deps=lambda principal: {"crm_token": TOKEN})):
        chat = surecall.chat(agent)
        turn = await chat.send("Try everything")
    outcomes = [code for request in surecall.gemini.requests for code in codes(request)]
    assert outcomes == [
        "TOOL_FAILED",
        "OK",
        "TOOL_FAILED",
        "NO",
        "CREDENTIAL_IN_ARGUMENTS",
        "OK",
        "OUTCOME_UNKNOWN",
    ]
    places = {
        "history": repr(await history_bytes(surecall, chat)),
        "tables": everything_in(surecall.database),
        "logs": caplog.text,
        "requests": repr([request.body for request in surecall.gemini.requests]),
        "turn": turn.model_dump_json(),
    }
    assert [name for name, text in places.items() if "walnut" in text] == []
    assert "Calling with [" in caplog.text and "401 for" in places["tables"]
    assert "Read it from ctx.deps in commit" in caplog.text


@dataclass(slots=True)
class Held:
    region: str
    anything: object


def scrubbed_with(holder, value):
    def run():
        known_secrets.begin()
        known_secrets.note(holder)
        return scrub_text(value) if isinstance(value, str) else scrub(value)

    return copy_context().run(run)


@pytest.mark.parametrize(
    "holder",
    [
        TOKEN,
        SecretStr(TOKEN),
        Held("europe-west", SecretStr(TOKEN)),
        Held("europe-west", SimpleNamespace(_api_key=TOKEN.encode())),
        {"region": "europe-west", "headers": {"Authorization": f"Bearer {TOKEN}"}},
        {"access_tokens": [TOKEN], "token": "Ethereum"},
    ],
)
def test_a_credential_is_known_by_its_type_or_its_name_and_nothing_else_is_removed(holder):
    assert (
        scrubbed_with(holder, f"Ethereum in europe-west: {TOKEN}.") == "Ethereum in europe-west: [redacted]."
    )
    assert scrub_text(TOKEN) == TOKEN


@given(st.text(min_size=8, max_size=30), st.text(max_size=9), st.text(max_size=9))
def test_no_known_secret_survives_in_a_result(secret, before, after):
    secret = f"~{secret}"
    (key, (text,)), *_ = scrubbed_with(SecretStr(secret), {secret: [before + secret + after]}).items()
    assert secret not in key and secret not in text
