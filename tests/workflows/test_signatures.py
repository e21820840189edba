"""Thought signatures through a real worker. The stand-in refuses one whose prompt has changed."""

import json

import pytest

from surecall import File
from surecall.store import tables
from surecall.testing import call, faults
from surecall.worker import serving
from tests.helpers.bank import Bank
from tests.helpers.database import on_each_database
from tests.helpers.sample_files import png

LOOK = call("get_order", order_id="A")
REFUND = call("prepare_refund", order_id="A", amount=15)
REFUSAL = faults.http(400, "Request contains an invalid argument.")


def signed(request):
    """For each of the model's contents, whether it has a real signature."""
    said = (content["parts"] for content in request.contents if content["role"] == "model")
    return [any(it.get("thoughtSignature", "skip_")[:5] != "skip_" for it in parts) for parts in said]


def looks_then_answers(request):
    return "Seen." if request.results else LOOK


@on_each_database
async def test_a_deploy_costs_no_request_and_a_rollback_brings_signatures_back(surecall):
    bank, gemini, chat = Bank(), surecall.gemini, surecall.chat("support")
    gemini.script(LOOK, "Seen.", REFUND, "Paid.", "Hello.", "Hello.")
    async with surecall.worker(bank.agent()):
        await chat.send("Look")
        (card,) = (await chat.send("Refund")).confirmations
    changed = bank.agent(instructions="Be brief.")
    changed.read(lambda: 1, name="new", description="New.", authorize=lambda: True)
    async with surecall.worker(changed):
        assert (await chat.confirm(card.id)).text == "Paid."
        await chat.send("Hi")
    async with surecall.worker(bank.agent()):
        await chat.send("Hi")
    assert list(map(signed, gemini.requests[2:])) == [
        [True, True],
        [False, False, False],
        [False, False, False, True],
        [True, True, True, False, False],
    ]


async def test_edits_to_the_transcript_void_only_the_signatures_after_them(surecall):
    agent, gemini = Bank().agent(), surecall.gemini
    agent.read(lambda: "words " * 2_000, name="page", description="A page.", authorize=lambda: True)
    async with surecall.worker(agent, compact_after_tokens=5_000):
        chat = surecall.chat(agent)
        gemini.script(LOOK, faults.finish("MALFORMED_FUNCTION_CALL"), LOOK, "Seen.", "Hello.")
        await chat.send("A hint")
        await chat.send("Hi")
        assert signed(gemini.requests[-1]) == [True, False, True]

        chat = surecall.chat(agent)
        gemini.script("Hello.", call("page"), call("page"), "Seen.", "Hello.", "Hello.")
        for text in ("Hi", "Compaction", "Hi", "Hi"):
            await chat.send(text)
        assert signed(gemini.requests[-1]) == [True, True, False, False, True]

        chat, gemini.responder = surecall.chat(agent), lambda _: "Seen."
        await chat.send("Hi")
        await chat.send("A file", files=[File(png())])
        gemini.script(faults.http(400, "Unable to process input image."))
        for text in ("It is dropped", "Hi"):
            await chat.send(text)
        assert signed(gemini.requests[-1]) == [True, False, True]


async def test_any_400_is_survived_once_and_remembered(surecall):
    gemini, chat = surecall.gemini, surecall.chat("support")
    gemini.responder = looks_then_answers
    async with surecall.worker(Bank().agent()):
        await chat.send("Look")
        gemini.script(REFUSAL, REFUSAL)
        assert (await chat.send("It is not the signatures")).reason == "bad_request"
        gemini.script(REFUSAL)
        assert (await chat.send("It is the signatures")).text == "Seen."
    async with surecall.worker(Bank().agent()):
        await chat.send("Look")
    before, after = [True, True], [False, False]
    assert list(map(signed, gemini.requests[2:])) == [
        *[before, after] * 2,
        *([*after, *[True] * count] for count in (1, 2, 3)),
    ]


@pytest.mark.parametrize("cause", ["an older release", "another backend"])
async def test_signatures_of_unknown_or_other_origin_are_left_out_unasked(surecall, cause):
    bank, gemini, chat = Bank(), surecall.gemini, surecall.chat("support")
    gemini.script(LOOK, REFUND, "Paid.")
    async with surecall.worker(bank.agent()):
        (card,) = (await chat.send("Refund")).confirmations
    if cause == "an older release":
        with surecall.database.connect() as tx:
            for row in tx.execute(tables.steps.select()).all():
                state = json.loads(row.state)
                old = {name: state[name] for name in state.keys() - {"signed", "setbacks", "cards", "flags"}}
                tx.execute(
                    tables.steps.update().where(tables.steps.c.seq == row.seq), {"state": json.dumps(old)}
                )
    with gemini.client(vertexai=cause == "another backend") as client:
        async with (
            client.aio,
            serving(bank.agent(), surecall.settings, temporal=surecall.client.temporal, gemini=client),
        ):
            assert (await chat.confirm(card.id)).text == "Paid."
    assert list(map(signed, gemini.requests)) == [[], [True], [False, False]]
