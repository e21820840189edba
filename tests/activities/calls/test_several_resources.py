"""Writes that name several resources."""

import asyncio
from collections import Counter
from datetime import timedelta

import pytest

from surecall import Agent, Context, Pending, Principal, Role, anyone
from surecall.api.errors import ApprovalRefused, DefinitionError, Rejected
from surecall.testing import call
from tests.activities.calls.provider import asking
from tests.activities.calls.treasury import Treasury


def accounts():
    agent, in_use = Agent("treasury", instructions="Move money.", authorize=anyone), Counter()

    @agent.write(resource=["account:{source}", "account:{target}"])
    async def move(ctx: Context, source: str, target: str, ending: str = "") -> int | Pending:
        """Move money. The result is how many writes had one of its accounts at once."""
        if ending == "unknown":
            raise ConnectionResetError
        if ending == "pending":
            return Pending("moved", timedelta(days=1))
        in_use.update(own := {(ctx.principal.tenant, it) for it in (source, target)})
        await asyncio.sleep(0.01)
        most = max(in_use[it] for it in own)
        in_use.subtract(own)
        return most

    @agent.write(resource="account:{account}")
    async def charge(account: str) -> None:
        """Charge a fee."""

    @agent.write(resource=lambda names: [f"account:{it}" for it in names], intent="once")
    async def close(names: list[str]) -> None:
        """Close accounts."""

    class Merge:
        """Merge accounts."""

        async def prepare(self, source: str, target: str) -> dict[str, str]:
            return {"source": source, "target": target}

        async def commit(self, plan: dict[str, str]) -> None: ...

    staff = [Role("manager", may_edit=["source", "target"])]
    agent.action(Merge, resource=["account:{source}", "account:{target}"], approvals=staff)
    return agent


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
async def _worker(request, open_surecall):
    async with open_surecall(request.param) as surecall, surecall.worker(accounts(), sweep_seconds=10**9):
        yield surecall


@pytest.fixture
def t(_worker):
    return Treasury(_worker, None)


async def send(t, tool, **arguments):
    return await t.chat().send(asking(call(tool, **arguments)))


async def test_transfers_in_every_direction_neither_overlap_nor_deadlock(t):
    turns = await asyncio.gather(
        *(send(t, "move", source=a, target=b) for a, b in ["ab", "ba", "bc", "cb", "ca", "ac", "aa"])
    )
    assert [(it.writes[0].state, it.writes[0].receipt) for it in turns] == [("succeeded", 1)] * 7


@pytest.mark.parametrize("ending", ["unknown", "pending"])
async def test_an_open_write_blocks_each_of_its_resources_until_it_ends(t, ending):
    async def can_charge():
        return [bool((await send(t, "charge", account=it)).writes) for it in "abc"]

    (write,) = (await send(t, "move", source="a", target="b", ending=ending)).writes
    assert await can_charge() == [False, False, True]
    assert not (await send(t, "close", names=list("cdb"))).writes
    assert t.error()["code"] == "RESOURCE_BLOCKED"
    resolved = await t.records.resolve(write.key, succeeded=False, **t.operator)
    assert (resolved.resource, await can_charge()) == ("account:a, account:b", [True] * 3)


@pytest.mark.parametrize("changed", "ab")
async def test_a_repeat_sees_a_change_to_any_resource(t, changed):
    await send(t, "close", names=["a", "b"])
    await send(t, "move", source=changed, target="c")
    await send(t, "close", names=["a", "b"])
    assert t.error()["code"] == "CHANGED_SINCE"


async def test_a_request_blocks_nothing_and_no_edit_changes_its_resources(t):
    (write,) = (await send(t, "prepare_merge", source="a", target="b")).writes
    assert [bool((await send(t, "charge", account=it)).writes) for it in "ab"] == [True, True]
    request = await t.own_request()
    with pytest.raises(ApprovalRefused, match="resource"):
        await t.approve(request, t.ann, edit={"target": "c"})
    await t.approve(request, t.ann)
    await t.reaches(write.key, "succeeded")


def test_resources_are_text_and_not_too_many():
    tool, ctx = accounts().tools["close"], Context(Principal(tenant="t", user="u"))
    assert tool.resources(ctx, tool.parse({"names": ["b", "a", "b"]})) == ["account:b", "account:a"]
    with pytest.raises(Rejected, match="at most 100"):
        tool.resources(ctx, tool.parse({"names": [str(it) for it in range(101)]}))
    with pytest.raises(DefinitionError, match="resource"):
        Agent("a", instructions="-", authorize=anyone).write(
            lambda: None, name="w", description="W.", resource=[7]
        )
