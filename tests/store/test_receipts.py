"""Reading a conversation's receipts from its newest on."""

from itertools import islice

import pytest

from surecall.api.messages import Address, Principal, Write
from surecall.rules.result import Result
from surecall.store import calls, late_outcomes, receipts, transcript
from surecall.store.calls import Call
from surecall.store.sealed import Answer, Proposal
from tests.helpers.database import migrated, statements

ADDRESS = Address(agent="support", tenant="acme", conversation_id="c")
PROPOSAL = Proposal(
    address=ADDRESS,
    principal=Principal(tenant="acme", user="u1"),
    message_id="m",
    call_id="c",
    tool="refund",
    arguments={},
)


@pytest.fixture
def database(database_url):
    with migrated(database_url) as database:
        yield database


def write(number, state="succeeded"):
    return Write(key=f"k{number}", tool="refund", summary="Refund.", state=state, receipt=number)


def conversation_with(tx, writes):
    transcript.create(tx, ADDRESS, "u1")
    conversation = transcript.find(tx, ADDRESS.workflow_id).id
    made = [Call(conversation, *divmod(place, 3), PROPOSAL) for place in range(len(writes))]
    calls.add(tx, made)
    for call, given in zip(made, writes, strict=True):
        calls.answer(tx, call, Answer(result=Result.error("ANY", "Any."), write=given), ledger_is_locked=True)
    return conversation, made


def test_pages_give_each_write_once_in_its_latest_state(database):
    first = [write(number, "unknown") for number in range(120)]
    with database.transaction() as tx:
        conversation, made = conversation_with(tx, [*first, None, write(3), write(70)])
        late_outcomes.add(tx, made[5], write(5, "failed"), awaits_receipt=False)
    expected = [{3: write(3), 70: write(70), 5: write(5, "failed")}.get(it.receipt, it) for it in first]

    with database.connect() as tx:
        assert receipts.every_write(tx, conversation) == expected
        paged, cursor = [], next(receipts.newest(tx, conversation)).cursor
        while cursor:
            page = receipts.page(tx, conversation, cursor)
            paged, cursor = page["items"] + paged, page["next_cursor"]
        assert [(it["receipt"], it["state"]) for it in paged] == [(it.receipt, it.state) for it in expected]
        for unknown in ("r0x0", "r1x", f"r{10**12}x0"):
            assert receipts.page(tx, conversation, unknown) is None
        assert receipts.page(tx, "another", "r9x0") is None

        with statements(database) as sent:
            assert len(list(islice(receipts.newest(tx, conversation), 40))) == 40
        assert len(sent) == 3
