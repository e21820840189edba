"""A delegate's data is its outer conversation's, to whoever reads, searches or erases that."""

import asyncio

from surecall import Settings
from surecall.client.records import Records
from surecall.keyring import Keyring
from surecall.testing import call
from tests.helpers.bank import Bank
from tests.helpers.commands import run_command
from tests.helpers.database import events, everything_in, on_each_database
from tests.helpers.desks import Cast, ask, billing, desk
from tests.helpers.streams import drained
from tests.helpers.waiting import until

NOTE = call("add_note", order_id="B", note="Ticket TK-4471")
REFUND = call("prepare_refund", order_id="A", amount=5)


def front_desk(surecall, bank):
    surecall.gemini.responder = Cast(
        front=[ask("orders"), "All done."], orders=[ask("billing")], billing=[NOTE, ["Shall I?", REFUND]]
    )
    return desk("front", desk("orders", billing(bank)))


@on_each_database
async def test_transcript_events_lists_search_and_erasure_have_it(surecall):
    records, temporal = surecall.client.records, surecall.client.temporal
    async with surecall.worker(front := front_desk(surecall, Bank())):
        chat = surecall.chat(front)
        name = chat.address.conversation_id
        heard = await drained(chat.stream("Refund A.", message_id="m"))
        (card,) = heard[-1].turn.confirmations
        waiting = await records.transcript("front", name, principal=chat.principal)
        (listed,) = (await records.conversations(tenant="acme")).items
        heard += await drained(chat.stream_decision(card.id, approve=True))

    assert (waiting.confirmations, waiting.turns[0].status) == ([card], "awaiting_confirmation")
    assert (listed.title, listed.has_open_card) == ("Refund A.", True)
    made = [it for it in heard if it.type == "call"]
    asking = [None, made[0].call_id, made[1].call_id, made[1].call_id]
    assert [it.parent_call_id for it in made] == asking
    assert [it.agent for it in made] == [None, "orders", "billing", "billing"]
    assert "".join(it.text for it in heard if it.type == "text") == "All done."
    assert [it.type for it in heard].count("confirmation") == 1

    (turn,) = (await records.transcript("front", name, tenant="acme")).turns
    assert [it.kind for it in turn.entries] == ["user", "call", "call", "call", "card", "call", "assistant"]
    assert [(it.delegated_to, it.depth) for it in turn.calls] == [
        ("orders", 0),
        ("billing", 1),
        (None, 2),
        (None, 2),
    ]
    assert [it.parent_call_id for it in turn.calls] == asking
    assert {verdict for it in turn.calls for verdict in it.verdicts.values()} == {"passed"}
    assert [it.agent for it in turn.responses] == ["front", "orders", *["billing"] * 3, "orders", "front"]
    audit = await events(records)
    assert {(it.agent, it.conversation_id, it.message_id) for it in audit} == {("front", name, "m")}
    assert len({it.trace_id for it in audit if it.event != "card_closed"}) == 1
    for id in ("TK-4471", card.id, turn.calls[-1].ledger_key):
        (match,) = await records.find(id, tenant="acme")
        assert (match.conversation_id, match.message_id, match.preview) == (name, "m", "Refund A.")
    environment = {"SURECALL_DATABASE_URL": surecall.settings.database_url}
    shown = await asyncio.to_thread(run_command, "show", "TK-4471", env=environment)
    assert f"(billing, for {made[1].call_id}) prepare_refund" in shown.stdout

    query = f"WorkflowType = 'SurecallDelegate' AND TaskQueue = '{surecall.settings.task_queue}'"

    async def all_four():
        return len([it async for it in temporal.list_workflows(query)]) == 4

    await until(all_four)
    assert (await records.erase_conversation("front", name, tenant="acme")).runs == 5
    assert "TK-4471" not in everything_in(surecall.database)
    assert "Please see" not in everything_in(surecall.database)


async def test_a_text_channel_decides_its_card_and_a_rotation_leaves_nothing_under_the_old_key(open_surecall):
    bank, old, new = Bank(), Keyring.generate(), Keyring.generate()
    async with (
        open_surecall(encryption_keys=old) as surecall,
        surecall.worker(front := front_desk(surecall, bank)),
    ):
        chat = surecall.chat(front)
        assert "Refund 5 for A?" in (await chat.receive("Refund A.", message_id="1")).reply
        assert (await chat.receive("Yes", message_id="2")).reply == "Done: Refund 5 for A.\nAll done."
        assert len(bank.paid) == 1
        assert "Please see" not in everything_in(surecall.database)
        both = Settings(database_url=surecall.settings.database_url, encryption_keys=f"{new},{old}")
        async with Records(both) as records:
            rotation = await records.rotate_keys()
    assert [use.key_id for use in rotation.in_use if use.values] == [rotation.current_key_id]
