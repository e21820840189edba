"""The page on statements."""

from datetime import UTC, datetime, timedelta

from surecall.testing import call
from tests.manual.running import runs

PAGE = "statements.md"


@runs(python=[PAGE], sh=[PAGE])
async def test_a_statement_agrees_and_then_settles_a_refund_that_lost_its_answer(
    manual, deployed, agent, orders, capsys
):
    since, until = datetime.now(UTC) - timedelta(days=1), datetime.now(UTC) + timedelta(days=2)
    period = {"2027-01-01 --until 2027-02-01": f"{since.date()} --until {until.date()}"}
    pay_back = orders.pay_back

    async def loses_the_answer(*arguments, **named):
        await pay_back(*arguments, **named)
        raise ConnectionResetError

    async def refund(order_id):
        deployed.gemini.script(call("prepare_refund", order_id=order_id, amount=10), "That is all I know.")
        chat = deployed.chat(agent)
        turn = await chat.confirm((await chat.send("Refund it")).confirmations[0].id)
        rows = {f"{it.key};10,00;Paid" for it in orders.paid}
        (manual.folder / "statement.csv").write_text("\n".join(["Idempotency key;Amount;Status", *rows]))
        return turn.writes[0]

    async with deployed.worker(agent):
        await refund("ORD_123")
        assert await manual.surecall(PAGE, "differences.csv", period) == "1 row and 1 write: 1 matched.\n"
        orders.pay_back = loses_the_answer
        unknown = await refund("ORD_124")
    capsys.readouterr()
    await manual.python(PAGE, "Statement(", client=deployed.client, since=since, until=until)
    assert capsys.readouterr().out == f"proved {unknown.key}\n"
    assert (await manual.surecall(PAGE, "--settle", period)).endswith("1 matched, 1 settled.\n")
    assert (await deployed.client.records.write(unknown.key, tenant="acme")).state == "succeeded"
