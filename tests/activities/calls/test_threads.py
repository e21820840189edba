"""Sync tools: those that hang, and those that a decorator or Temporal has a hand in."""

import asyncio
import functools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta

import pytest
from temporalio import activity

from surecall import Agent, Context, DefinitionError, Retry, anyone
from surecall.testing import call
from surecall.tools import invocation
from tests.activities.calls.provider import asking, obey
from tests.helpers.outcomes import states
from tests.helpers.waiting import until

ONCE = Retry(attempts=1)


@pytest.fixture
def agent(surecall):
    surecall.gemini.responder = obey
    return Agent("a", instructions=lambda principal: "Help.", authorize=lambda: True)


@pytest.fixture
def hang(monkeypatch):
    """What sync tools wait on, with two threads in each lane."""
    released = threading.Event()
    monkeypatch.setattr(invocation, "_THREADS", {lane: ThreadPoolExecutor(2) for lane in invocation._THREADS})
    yield released
    released.set()


async def test_reads_that_hang_hold_up_no_write_and_those_left_waiting_never_run(surecall, agent, hang):
    begun, paid = [], []

    @agent.read(authorize=anyone, timeout=timedelta(seconds=0.5), retry=ONCE)
    def look(n: int) -> str:
        """Look something up."""
        begun.append(n)
        hang.wait()

    @agent.action(resource="order")
    class Refund:
        """Refund the order."""

        def prepare(self) -> dict:
            return {"amount": 5}

        def commit(self, ctx: Context, plan: dict) -> str:
            paid.append(plan["amount"])
            return "paid"

    async with surecall.worker(agent):
        await surecall.chat(agent).send(asking([call("look", n=n) for n in range(6)]))
        chat = surecall.chat(agent)
        turn = await chat.confirm((await chat.send(asking(call("prepare_refund")))).confirmations[0].id)
        assert (turn.status, states(turn), paid) == ("answered", ["succeeded"], [5])
        hang.set()
        await asyncio.to_thread(invocation._THREADS["read"].shutdown)
    assert len(begun) == 2


async def test_a_write_that_has_not_started_by_its_deadline_never_does(surecall, agent, hang):
    begun = []

    @agent.write(authorize=anyone, timeout=timedelta(seconds=1), retry=ONCE)
    def pay(n: int) -> str:
        """Pay."""
        begun.append(n)
        hang.wait()
        return "paid"

    async def paying(n):
        return (await surecall.chat(agent).send(asking(call("pay", n=n)))).writes[0]

    async with surecall.worker(agent):
        stuck = await asyncio.gather(paying(1), paying(2))
        queued = await paying(3)
        assert [write.state for write in (*stuck, queued)] == ["unknown", "unknown", "failed"]
        hang.set()

        async def are_settled():
            return not (await surecall.client.records.writes(tenant="acme")).items

        await until(are_settled)
        await asyncio.to_thread(invocation._THREADS["write"].shutdown)
    assert (sorted(begun), (await surecall.client.records.write(queued.key, tenant="acme")).state) == (
        [1, 2],
        "not_applied",
    )


def traced(fn):
    @functools.wraps(fn)
    def wrapper(*args, **kwargs):
        return fn(*args, **kwargs)

    return wrapper


class Watched:
    """As tracing libraries wrap a generator."""

    def __init__(self, generator):
        self.generator = generator

    def __iter__(self):
        return self

    def __next__(self):
        return next(self.generator)


async def test_a_write_succeeds_only_once_its_body_has_run(surecall, agent):
    paid = []

    def pay(how: str):
        yield "Contacting the bank"
        paid.append(how)

    async def pay_async(how: str):
        yield "Contacting the bank"
        paid.append(how)

    async def pay_plainly(how: str):
        paid.append(how)

    async def forgets_to_await(how: str):
        return pay_plainly(how)

    class Pay:
        def __call__(self, how: str):
            return pay(how)

    tools = {
        "decorated": traced(pay),
        "decorated_async": traced(pay_async),
        "watched": functools.wraps(pay)(lambda how: Watched(pay(how))),
        "delegating": Pay(),
        "unawaited": forgets_to_await,
        "managed": contextmanager(pay),
    }
    for name, tool in tools.items():
        agent.write(tool, name=name, description="Pay.")
    async with surecall.worker(agent):
        turn = await surecall.chat(agent).send(asking([call(name, how=name) for name in tools]))
    assert (paid, states(turn)) == (list(tools)[:-1], ["succeeded"] * 5 + ["unknown"])


def test_an_actions_compensate_method_is_refused():
    class Refund:
        """Refund the order."""

        def prepare(self) -> dict: ...
        def commit(self, ctx: Context, plan: dict): ...
        def compensate(self, ctx: Context): ...

    with pytest.raises(DefinitionError, match="compensate method, which would never run"):
        Agent("a", instructions="Help.", authorize=anyone).action(Refund, resource="order")


async def test_a_sync_temporal_activity_can_heartbeat_as_a_tool(surecall, agent):
    @activity.defn
    def export(rows: int) -> int:
        """Export rows."""
        for row in range(rows):
            activity.heartbeat(row)
        return rows

    agent.read(export, retry=ONCE)
    agent.write(export, name="export_and_close")
    async with surecall.worker(agent):
        await surecall.chat(agent).send(asking([call("export", rows=3), call("export_and_close", rows=4)]))
    assert [answer.get("data") for _, answer in surecall.gemini.requests[-1].results] == [3, 4]
