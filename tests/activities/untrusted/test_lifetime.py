"""The index of sources through an upgrade, encryption, erasure and an edit by staff."""

import sqlalchemy as sa

from surecall import File
from surecall.keyring import Keyring
from surecall.store import tables
from surecall.testing import call
from tests.activities.untrusted.office import OWN, READ_MAIL, STRANGER, THEIR_ACCOUNT, Office
from tests.helpers.database import everything_in
from tests.helpers.sample_files import pdf

WRITES = call("set_email", email=OWN), call("set_email", email=STRANGER)


def forget_the_watch(tx):
    """Leaves the steps as 0.2.0 stored them."""
    for row in tx.execute(tables.steps.select()).all():
        state = tx.open(row.state)
        del state["standing"]["watch"]
        place = tables.steps.c.conversation == row.conversation, tables.steps.c.seq == row.seq
        tx.execute(tables.steps.update().where(*place), {"state": tx.seal(state)})


def terms(tx):
    return tx.execute(sa.select(sa.func.count()).select_from(tables.sources)).scalar()


async def test_a_conversation_of_an_older_release_is_exposed_by_what_it_holds_already(surecall):
    office, chats = Office(), [surecall.chat("office") for _ in range(3)]
    surecall.gemini.script(READ_MAIL, "Read.", "Seen.", "Hello.")
    async with surecall.worker(office.agent(marks_mail=False, trust_files=True)):
        for chat, files in zip(chats, ([], [File(pdf(), "a.pdf")], []), strict=True):
            await chat.send(f"I am {OWN}.", files=files)
    await surecall.database.write(forget_the_watch)
    surecall.gemini.script(*WRITES * 3, "Fine.")
    async with surecall.worker(office.agent()):
        turns = [await chat.send("Go on.") for chat in chats]
    assert [len(it.confirmations) for it in turns] == [1, 1, 0]
    assert [email for _, email in office.done] == [OWN, OWN, OWN, STRANGER]


async def test_the_index_is_unreadable_under_encryption_and_goes_with_its_conversation(open_surecall):
    office = Office()
    async with open_surecall(encryption_keys=Keyring.generate()) as surecall, surecall.worker(office.agent()):
        chats = [surecall.chat("office") for _ in range(2)]
        for chat in chats:
            surecall.gemini.script(READ_MAIL, WRITES[0], "Fine.")
            assert (await chat.send(f"I am {OWN}.")).status == "answered"
        with surecall.database.connect() as tx:
            stored = tx.execute(sa.select(tables.sources.c.term)).scalars().all()
        assert len(set(stored)) == len(stored) > 0, "equal words must not give equal terms"
        assert "salt" not in (everything := everything_in(surecall.database)) and OWN not in everything
        await surecall.client.records.erase_conversation(
            "office", chats[0].address.conversation_id, tenant="acme"
        )
        assert await surecall.database.read(terms) == len(stored) / 2


async def test_a_value_that_staff_have_typed_is_the_applications(surecall):
    office = Office()
    surecall.gemini.script(
        READ_MAIL, call("prepare_pay", account_number=THEIR_ACCOUNT, amount=777), "Requested."
    )
    async with surecall.worker(office.agent()):
        (write,) = (await surecall.chat("office").send(f"Pay the bill to {THEIR_ACCOUNT}.")).writes
        request = await surecall.approve(write, role="manager", edit={"amount": 700})
    assert request.origins == {"account_number": "user", "amount": "application"}
    assert not [it for it in request.warnings if "amount" in it]
