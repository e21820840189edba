from collections import Counter

import pytest

from surecall import Agent, Context, Rejected, anyone
from surecall.store.tables import journal
from surecall.testing import call

KINDS = ("retry_safe", "reconciled", "plain")


def ledger_story(surecall, key):
    """The states that a write went through, with the causes given."""
    with surecall.database.connect() as tx:
        rows = tx.execute(journal.select().where(journal.c.ledger_key == key, journal.c.event == "write"))
        return [(row.outcome, tx.open(row.detail).get("cause")) for row in sorted(rows)]


def agent_with(runs):
    agent = Agent("support", instructions="Pay.", authorize=anyone)

    def pay(ctx: Context, order_id: str) -> str:
        """Pay for an order."""
        runs[ctx.idempotency_key] += 1
        if order_id == "refused":
            raise Rejected("REFUSED", "No.")
        return "paid"

    def find(ctx: Context) -> str | None:
        return "found" if runs[ctx.idempotency_key] else None

    agent.write(pay, name="retry_safe", retry_safe=True)
    agent.write(pay, name="reconciled", reconcile=find)
    agent.write(pay, name="plain")
    return agent


async def test_each_kind_of_tool_recovers_from_a_lapsed_lease_as_documented(surecall):
    runs, seen = Counter(), {}
    async with surecall.worker(agent_with(runs)):
        for tool in KINDS:
            for when in ("before_commit", "after_commit"):
                surecall.crash(tool, when=when)
                surecall.gemini.script(call(tool, order_id=when), "Over.")
                (write,) = (await surecall.chat("support").send("Pay")).writes
                seen[tool, when] = (runs[write.key], write.state)
                (claimed, _), (doubted, cause), *_ = ledger_story(surecall, write.key)
                assert (claimed, doubted) == ("in_flight", "unknown")
                assert "lease lapsed" in cause

    assert surecall.problems() == []
    assert seen == {
        ("retry_safe", "before_commit"): (1, "succeeded"),
        ("retry_safe", "after_commit"): (2, "succeeded"),
        ("reconciled", "before_commit"): (0, "unknown"),
        ("reconciled", "after_commit"): (1, "succeeded"),
        ("plain", "before_commit"): (0, "unknown"),
        ("plain", "after_commit"): (1, "unknown"),
    }


async def test_a_retry_can_crash_too_and_a_rejection_is_lost_like_a_result(surecall):
    runs = Counter()
    for tool in ("retry_safe", "retry_safe", "plain"):
        surecall.crash(tool)
    surecall.gemini.script(call("retry_safe", order_id="A"), call("plain", order_id="refused"), "Over.")
    async with surecall.worker(agent_with(runs)):
        turn = await surecall.chat("support").send("Pay")

    assert [(runs[write.key], write.state) for write in turn.writes] == [(3, "succeeded"), (1, "unknown")]


def test_a_crash_that_cannot_be_understood_is_refused_at_once(surecall):
    with pytest.raises(ValueError, match='"before_commit" or "after_commit"'):
        surecall.crash("refund", when="after")
    with pytest.raises(TypeError, match="the name of a tool"):
        surecall.crash(Agent)
