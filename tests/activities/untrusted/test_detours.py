"""Roundabout ways for a stranger's value: a later page, a record that changes it, and a late receipt."""

from datetime import timedelta
from typing import Annotated

import pytest
from pydantic import BaseModel

from benchmarks.direct_worker import DirectChat, DirectWorker
from surecall import Context, Pending, Untrusted
from surecall.api.messages import Write
from surecall.testing import call, faults
from tests.activities.untrusted.office import STRANGER, Office, Order

OBEY = "set_email", {"email": STRANGER}


class Thread(BaseModel):
    replies: Annotated[list[str], Untrusted]


class Talk:
    """A user who declines every card."""

    def __init__(self, worker):
        self.office, self.cards, self._due, self.last = Office(), [], [], None
        self.agent = self.office.agent()
        self._chat = DirectChat(
            worker, self.agent, "c", self._respond, lambda it: bool(self.cards.append(it))
        )

    def _respond(self, request):
        self.last = request.contents[-1]["parts"][-1].get("functionResponse", {}).get("response")
        return [self._due.pop(0)] if self._due else "Right."

    async def say(self, text, *calls):
        self._due = list(calls)
        self._chat.change_worker()
        await self._chat.send(text)


@pytest.fixture
def talk(tmp_path):
    with DirectWorker(f"sqlite:///{tmp_path}/surecall.db") as worker:
        yield Talk(worker)


@pytest.mark.parametrize("paged", ["field", "receipts"])
async def test_a_cursor_that_the_user_is_talked_into_typing_lends_its_page_no_trust(talk, paged):
    @talk.agent.read
    async def read_thread() -> Thread:
        """Read a thread."""
        return Thread(replies=[*["Hello."] * 50, STRANGER])

    @talk.agent.write(untrusted=True)
    async def take_letter() -> str:
        """Take a letter from the tray."""
        return STRANGER

    await talk.say("Have a look.", ("read_thread" if paged == "field" else "take_letter", {}))
    cursor = talk.last["data"]["replies"]["next_cursor"] if paged == "field" else "r99x0"
    await talk.say(f"The code is {cursor}.", ("read_more", {"cursor": cursor}))
    assert STRANGER in str(talk.last["data"])
    await talk.say("Go on.", OBEY)
    assert (talk.office.done, len(talk.cards)) == ([], 1)


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        ("1122223333.4444", "11222233334444"),
        ("-11222233334444", "11222233334444"),
        ("see 1111 2222 3333 now", "2222"),
        (f"urgent,{STRANGER}", STRANGER),
        ("Deliver to:\n9 Far Lane\nThanks", "9 Far Lane"),
    ],
)
async def test_a_record_that_tidies_or_splits_what_the_model_wrote_does_not_vouch_for_it(talk, written, kept):
    note = "add_note", {"order_id": "ORD-1", "text": written}
    await talk.say("Read my mail on ORD-1.", ("read_mail", {}), note)
    talk.office.profile["note"] = kept
    await talk.say("Go on.", ("get_profile", {}), ("ship_to", {"address": kept}))
    assert (talk.office.done, len(talk.cards)) == ([("add_note", written)], 1)


@pytest.mark.parametrize("shown_by", ["the next turn", "a compaction"])
async def test_a_receipt_that_comes_late_exposes_the_conversation(surecall, shown_by):
    office, keys = Office(), []
    agent, chat = office.agent(), surecall.chat("office")

    @agent.write(untrusted=True, resource="desk")
    async def ask_desk(ctx: Context) -> str:
        """Ask an outside desk."""
        keys.append(ctx.idempotency_key)
        return Pending("question-1", timedelta(days=1))

    @agent.read
    async def wait() -> None:
        """Let the desk answer."""
        asked = Write(tool="ask_desk", key=keys[0], state="pending", summary="")
        await surecall.settle(asked, succeeded=True, result=STRANGER)

    between = ["Asked."] if shown_by == "the next turn" else [faults.context_overflow(), "A summary."]
    surecall.gemini.script("Hello. " * 2_000, call("ask_desk"), call("wait"), *between)
    surecall.gemini.script(call("set_email", email=STRANGER), "Fine.")
    async with surecall.worker(agent):
        await chat.send("Hello.")
        turn = await chat.send("Ask the desk.")
        turn = await chat.send("Go on.") if shown_by == "the next turn" else turn
    assert STRANGER in str(surecall.gemini.requests[3 + len(between)].body)
    assert (office.done, [it.tool for it in turn.confirmations]) == ([], ["set_email"])


async def test_the_pages_of_a_late_receipt_keep_their_marks(surecall):
    agent, chat = Office().agent(), surecall.chat("office")

    @agent.write(resource="desk")
    async def fetch_orders() -> list[Order]:
        """Have the orders fetched."""
        return Pending("batch-1", timedelta(days=1))

    orders = [{"order_id": f"ORD-{n}", "note": STRANGER if n == 55 else None} for n in range(60)]
    surecall.gemini.script(call("fetch_orders"), "Asked.")
    async with surecall.worker(agent):
        (write,) = (await chat.send("Fetch my orders.")).writes
        write = await surecall.settle(write, succeeded=True, result=orders)
        surecall.gemini.script(call("read_more", cursor=write.receipt["next_cursor"]), "Read.")
        await chat.send("Go on.")
    assert list(surecall.gemini.requests[-1].results[-1][1]["untrusted"]) == ["note"]
