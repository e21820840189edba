import json
import secrets

import pytest

from surecall import Principal
from surecall.api.errors import InvalidMessage, UnknownConversation, WrongUser
from surecall.devserver.standin import Call
from surecall.store import tables
from surecall.testing import call
from tests.helpers.database import audit_row
from tests.quality.report.tenant import FALSE, LOOK, TRUE, pair

both_databases = pytest.mark.parametrize("served", ["sqlite", "postgresql"], indirect=True)
REFUND = call("prepare_refund", order_id="B", amount=1)
PASSED = ("passed", "passed", "passed")


async def test_every_call_has_a_record_however_it_ends(tenant, cli):
    chat, tenant.bank.stumbles = tenant.chat(), 1
    calls = [
        call("get_carrier", order_id="A"),
        call("get_order", order_id="X"),
        call("get_order", password="hunter2hunter2"),
        call("made_up"),
    ]
    (card,) = (await tenant.turn(calls, REFUND, "Nothing was changed.", chat=chat)).confirmations
    waiting = (await tenant.turns(chat))[0].calls[-1]
    assert (waiting.outcome, tuple(waiting.verdicts.values())) == (None, PASSED)
    await chat.decline(card.id)

    (turn,) = await tenant.turns(chat)
    assert [(it.outcome, it.attempts, *it.verdicts.values()) for it in turn.calls] == [
        ("OK", 2, *PASSED),
        ("NOT_AUTHORIZED", 1, "passed", "refused", "not_reached"),
        ("INVALID_ARGUMENTS", 0, "refused", "not_reached", "not_reached"),
        ("UNKNOWN_TOOL", 0, "not_reached", "not_reached", "not_reached"),
        ("DECLINED", 1, *PASSED),
    ]
    first, second, _ = (it.response_id for it in await tenant.events("model"))
    assert [it.response_id for it in turn.calls] == [first] * 4 + [second]
    assert turn.calls[0].version == tenant.bank.agent().tools["get_carrier"].version
    assert turn.calls[0].seconds > 0
    assert pair((await tenant.figures()).succeeded) == (1, 1)

    printed = (await cli("show", first, "--json")).out
    assert json.loads(printed)["turns"] == [turn.model_dump(mode="json")]
    assert "hunter2" not in printed
    drawn = (await cli("show", first)).out
    assert "in 2 attempts, schema passed, authorization passed, rules passed, version" in drawn
    assert drawn.index(f"response {first}") < drawn.index("made_up") < drawn.index(f"response {second}")
    own = await tenant.records.transcript("support", chat.address.conversation_id, principal=chat.principal)
    assert (own.turns[0].responses, own.turns[0].calls[1].verdicts) == ([], {})


@both_databases
async def test_show_finds_a_turn_from_any_of_its_ids(tenant, cli):
    chat, trace = tenant.chat(), secrets.token_hex(16)
    (card,) = (await tenant.turn(REFUND, "Refunded.", chat=chat)).confirmations
    paid = await chat.confirm(card.id)
    (record,) = (await tenant.turns(chat))[0].calls
    traced = audit_row(0, workflow_id=chat.workflow_id, message_id=paid.message_id, trace_id=trace)
    with tenant.surecall.database.transaction() as tx:
        tx.insert(tables.journal, [traced])
    later = await tenant.turn("Hello.", chat=chat)

    for kind, id, message_id in [
        ("trace ID", trace, paid.message_id),
        ("trace ID", f" 00-{trace.upper()}-00f067aa0ba902b7-01\n", paid.message_id),
        ("response ID", record.response_id, paid.message_id),
        ("call ID", record.call_id, paid.message_id),
        ("confirmation ID", card.id, paid.message_id),
        ("idempotency key", paid.writes[0].key, paid.message_id),
        ("workflow ID", chat.workflow_id, later.message_id),
    ]:
        shown = json.loads((await cli("show", id, "--limit", 1, "--json")).out)
        assert [it["kind"] for it in shown["matches"]] == [kind]
        assert [it["message_id"] for it in shown["turns"]] == [message_id]
        assert await tenant.records.find(id, tenant="globex") == []


async def test_an_id_of_several_conversations_or_none_says_so(tenant, cli):
    chats = [tenant.chat(), tenant.chat()]
    for chat in chats:
        await tenant.turn(Call("made_up", id="same"), "Sorry.", chat=chat)

    several = await cli("show", "same")
    assert (several.status, "matches 2 conversations" in several.err) == (1, True)
    assert all(chat.workflow_id in several.err for chat in chats)
    assert "No conversation has 'other'" in (await cli("show", "other")).err
    assert "printable" in (await cli("show", "a\0b")).err


@both_databases
async def test_staffs_latest_label_stands_and_goes_with_the_conversation(tenant, cli):
    chat = tenant.chat()
    turn = await tenant.turn(LOOK, TRUE, chat=chat, right=True, tools=["add_note"])
    which = ("support", chat.address.conversation_id, turn.message_id, "--tenant", tenant.name)
    assert (await cli("feedback", *which, "--by", "ops2", "--tool", "get_order")).status == 0
    own = await tenant.label(chat, turn.message_id, principal=chat.principal, right=False)

    found = await tenant.figures()
    assert (pair(found.selection), pair(found.wrong_by_feedback), own.tools) == ((1, 1), (0, 1), None)
    assert [it.detail["by"] for it in await tenant.events("feedback")] == ["ops1", "ops2", "u1"]
    labels = await tenant.records.labels("support", chat.address.conversation_id, tenant=tenant.name)
    assert {id: (it.right, it.tools) for id, it in labels.items()} == {turn.message_id: (True, ["get_order"])}
    drawn = (await cli("show", chat.workflow_id)).out
    assert "feedback   the answer was right; it should have called get_order" in drawn

    await tenant.records.erase_conversation("support", chat.address.conversation_id, tenant=tenant.name)
    with pytest.raises(UnknownConversation):
        await tenant.label(chat, turn.message_id, right=True)
    assert [it.event for it in await tenant.events()] == ["erased"]


async def test_bad_feedback_is_refused_and_records_nothing(tenant):
    chat = tenant.chat()
    done = (await tenant.turn(LOOK, FALSE, chat=chat)).message_id
    waiting = (await tenant.turn(REFUND, chat=chat)).message_id

    for message_id, feedback, cause in [
        (done, {}, "say whether"),
        (done, {"right": "no"}, "right"),
        (done, {"tools": "get_order"}, "tools"),
        (done, {"tools": ["get_order,add_note"]}, "tools.0"),
        (done, {"right": True, "by": None}, "by"),
        ("other", {"right": True}, "no message"),
        (waiting, {"right": True}, "not ended"),
    ]:
        with pytest.raises(InvalidMessage, match=cause):
            await tenant.label(chat, message_id, **feedback)
    with pytest.raises(WrongUser):
        await tenant.label(chat, done, principal=Principal(tenant=tenant.name, user="u2"), right=True)
    assert await tenant.events("feedback") == []
