"""Reads of one step that end together share a transaction."""

import asyncio

import pytest

from surecall import Agent, anyone
from surecall.activities.calls import read_groups
from surecall.activities.model import step
from surecall.store.call_results import Answering
from surecall.testing import call
from tests.helpers.database import events, on_postgresql
from tests.helpers.waiting import until


def library(release=None):
    agent = Agent("library", instructions="Help.", authorize=anyone)

    @agent.read
    async def title(number: int) -> str:
        """The title of a book."""
        if release and number == 0:
            await release.wait()
        return f"Book {number}"

    return agent


@pytest.fixture
def transactions(surecall, monkeypatch):
    """The positions whose answers each try at a transaction gave."""
    given, give = {}, Answering.give

    def noted(self, tx, *arguments):
        # Each write begins with a list of its own, which is kept so that its ID is not used again.
        given.setdefault(id(tx.audited), (tx.audited, []))[1].append(self.call.position)
        return give(self, tx, *arguments)

    monkeypatch.setattr(Answering, "give", noted)
    surecall.gemini.script([call("title", number=number) for number in range(3)], "There.")
    return lambda: [positions for _, positions in given.values()]


async def ask(surecall):
    assert (await surecall.chat("library").send("Three titles")).text == "There."
    assert [result["data"] for _, result in surecall.gemini.requests[-1].results] == [
        f"Book {number}" for number in range(3)
    ]
    assert len([it for it in await events(surecall.client.records) if it.event == "call"]) == 3


@on_postgresql
async def test_quick_reads_are_stored_together(surecall, transactions, monkeypatch):
    monkeypatch.setattr(read_groups, "PATIENCE_SECONDS", 5)
    monkeypatch.setattr(step, "LOCAL_SECONDS", 5)
    async with surecall.worker(library()):
        await ask(surecall)
    assert transactions() == [[0, 1, 2]]


async def test_a_slow_read_does_not_hold_the_others_back(surecall, transactions):
    release = asyncio.Event()
    async with surecall.worker(library(release)):
        asking = asyncio.create_task(ask(surecall))
        await until(lambda: sum(map(len, transactions())) == 2)
        release.set()
        await asking
    assert transactions()[-1] == [0]


async def test_each_is_stored_alone_when_they_cannot_be_stored_together(surecall, transactions, monkeypatch):
    def fails(*_):
        raise ValueError

    monkeypatch.setattr(read_groups._Group, "_give", fails)
    async with surecall.worker(library()):
        await ask(surecall)
    assert sorted(transactions()) == [[0], [1], [2]]
