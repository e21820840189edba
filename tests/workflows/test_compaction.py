import itertools
import re

from surecall.activities.model.compaction import INSTRUCTIONS
from surecall.store import tables
from surecall.testing import call, faults
from tests.helpers.bank import Bank
from tests.helpers.database import on_each_database
from tests.helpers.requests import said


def agent_with_pages(bank):
    agent = bank.agent()

    @agent.read(authorize=lambda: True)
    async def get_page() -> str:
        """Fetch the page."""
        return "words " * 1_000

    return agent


def is_summary(request):
    return request.instructions == INSTRUCTIONS


def restarts(requests):
    """The requests that do not extend the one before."""
    asked = [request for request in requests if not is_summary(request)]
    pairs = itertools.pairwise(asked)
    return [later for earlier, later in pairs if later.contents[: len(earlier.contents)] != earlier.contents]


@on_each_database
async def test_old_results_go_first_and_the_stored_transcript_stays_whole(surecall):
    surecall.gemini.responder = lambda request: "Seen." if request.results else call("get_page")
    async with surecall.worker(agent_with_pages(Bank()), compact_after_tokens=12_000):
        chat = surecall.chat("support")
        for number in range(18):
            assert (await chat.send(f"page {number}")).text == "Seen."

    requests = surecall.gemini.requests
    assert not any(map(is_summary, requests))
    assert 1 <= len(restarts(requests)) <= 3
    assert max(len(str(request.contents)) for request in requests) < 60_000
    assert said(requests[-1]) == [f"page {number}" for number in range(18)]
    with surecall.database.connect() as tx:
        assert sum("words words" in row.contents for row in tx.execute(tables.steps.select())) == 18


async def test_a_summary_follows_and_keeps_every_receipt_within_reach(surecall):
    def respond(request):
        if is_summary(request):
            return "The user left notes."
        if request.user_text == "receipts":
            cursors = re.findall(r"cursor(?: |': ')(r\w+)", str(request.results or request.contents[0]))
            return call("read_more", cursor=cursors[0]) if cursors else "That is all."
        if request.results:
            return "Noted. " * 150
        return [call("add_note", order_id="A", note=f"{request.user_text}.{part}") for part in "abc"]

    surecall.gemini.responder = respond
    async with surecall.worker(Bank().agent(), compact_after_tokens=3_000):
        chat = surecall.chat("support")
        for number in range(16):
            await chat.send(str(number))
    async with surecall.worker(Bank().agent()):
        assert (await chat.send("receipts")).text == "That is all."

    requests = surecall.gemini.requests
    assert 2 <= sum(map(is_summary, requests)) <= 7
    assert "The user left notes." in said(requests[-1])[0]
    paged = {item["receipt"] for _, page in requests[-1].turn_results for item in page["data"]["items"]}
    in_sight = {
        int(found) for found in re.findall(r"""(?:"receipt"|'data'): (\d+)""", str(requests[-1].contents))
    }
    assert paged
    assert paged | in_sight == set(range(1, 49))


async def test_the_conversation_goes_on_when_no_summary_can_be_had(surecall):
    surecall.gemini.responder = lambda request: (
        faults.finish("SAFETY") if is_summary(request) else "Yes. " * 400
    )
    async with surecall.worker(Bank().agent(), compact_after_tokens=3_000):
        chat = surecall.chat("support")
        turns = [await chat.send(f"question {number}") for number in range(12)]

    assert {turn.status for turn in turns} == {"answered"}
    assert "question 0" in said(surecall.gemini.requests[-1])[0]
    assert len(str(surecall.gemini.requests[-1].contents)) < 16_000


async def test_compacting_in_the_middle_of_a_turn_keeps_its_receipt_and_signatures(surecall):
    pages = [call("get_page")] * 8
    surecall.gemini.script(call("prepare_refund", order_id="A", amount=1), *pages, "Done.")
    bank = Bank()
    async with surecall.worker(agent_with_pages(bank), compact_after_tokens=6_000):
        chat = surecall.chat("support")
        done = await chat.confirm((await chat.send("go")).confirmations[0].id)

    assert (done.text, len(bank.paid)) == ("Done.", 1)
    assert restarts(surecall.gemini.requests)
    assert surecall.gemini.requests[-1].turn_results[0][1]["data"] == {"payment": 1}


async def test_an_outage_during_compaction_forgets_nothing(surecall):
    surecall.gemini.responder = lambda request: faults.http(503) if is_summary(request) else "Yes. " * 400
    async with surecall.worker(Bank().agent(), compact_after_tokens=3_000, model_attempts=1):
        chat, facts = surecall.chat("support"), []
        while not any(map(is_summary, surecall.gemini.requests)):
            facts.append(f"fact {len(facts)}")
            await chat.send(facts[-1])

    assert said(surecall.gemini.requests[-1]) == facts


async def test_a_burst_of_reads_does_not_lift_the_threshold(surecall):
    def respond(request):
        is_reading = request.user_text == "read" and request.round < 2
        return [call("get_page")] * (12 if request.round else 3) if is_reading else "Yes."

    surecall.gemini.responder = respond
    async with surecall.worker(agent_with_pages(Bank()), compact_after_tokens=3_000):
        chat = surecall.chat("support")
        for text in ("read", "1", "2", "3"):
            await chat.send(text)

    assert surecall.gemini.requests[-1].size // 4 < 4_500


async def test_a_finished_turn_that_fills_the_window_is_summarised(surecall):
    def respond(request):
        if is_summary(request):
            return "A summary."
        if request.size > 30_000:
            return faults.context_overflow()
        return "Long. " * 6_000 if request.user_text == "go on" else "Yes."

    surecall.gemini.responder = respond
    async with surecall.worker(Bank().agent(), compact_after_tokens=3_000):
        chat = surecall.chat("support")
        await chat.send("go on")
        assert (await chat.send("and now?")).text == "Yes."


async def test_a_write_from_before_a_summary_still_bears_out_a_claim(surecall):
    true, false = "Yes, I have refunded it.", "I have closed your account."

    def respond(request):
        if is_summary(request):
            return "They talked."
        return request.user_text if request.user_text in (true, false) else "Yes. " * 400

    surecall.gemini.script(call("prepare_refund", order_id="A", amount=1))
    surecall.gemini.responder = respond
    async with surecall.worker(Bank().agent(), compact_after_tokens=3_000):
        chat = surecall.chat("support")
        await chat.confirm((await chat.send("go")).confirmations[0].id)
        for number in range(8):
            await chat.send(f"question {number}")
        turns = [await chat.send(claim) for claim in (true, false)]

    assert "functionResponse" not in str(surecall.gemini.requests[-1].contents)
    assert turns[0].text == true
    assert [[flag.kind for flag in turn.flags] for turn in turns] == [[], ["false_success"]]
