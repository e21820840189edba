"""The Python that declares agents and results."""

from types import SimpleNamespace

from surecall import Agent, Rejected, anyone
from surecall.testing import call, faults
from surecall.tools.results import Shaper
from tests.helpers.waiting import until
from tests.manual.running import runs


@runs(python=[("steering.md", "Budget(", "hand_off_when")])
async def test_a_budget_ends_a_loop_and_a_policy_hands_off(manual, surecall):
    limited = (await manual.python("steering.md", "Budget("))["agent"]
    impatient = (await manual.python("steering.md", "hand_off_when"))["agent"]
    impatient.name = "impatient"

    @limited.read(authorize=anyone)
    def look() -> str:
        """Look again."""
        return "nothing"

    async with surecall.worker([limited, impatient]):
        surecall.gemini.script(faults.prompt_blocked(), faults.prompt_blocked())
        chat = surecall.chat(impatient)
        first, second = await chat.send("One"), await chat.send("Two")
        assert (first.status, second.status) == ("stopped", "handed_off")
        assert "A colleague will take over." in second.text

        surecall.gemini.responder = lambda request: "I give up." if request.mode == "NONE" else call("look")
        assert (await surecall.chat(limited).send("Find it")).reason == "rounds_budget"
    assert surecall.gemini.request_count == 2 + 20


@runs(python=[("results.md", "class Payment", "class Customer", "class Quote")])
async def test_markers_show_the_model_what_their_comments_say(manual, surecall):
    Payment = (await manual.python("results.md", "class Payment"))["Payment"]
    payments = [Payment(order_id=f"ORD_{n}", amount="19.90", currency="EUR") for n in range(120)]
    assert Shaper(list[Payment]).shape(payments, "seed").data["aggregate"] == {
        "amount": {"by_currency": {"EUR": {"sum": "2388.00", "min": "19.90", "max": "19.90"}}},
        "currency": {"counts": {"EUR": 120}},
    }
    Customer = (await manual.python("results.md", "class Customer"))["Customer"]
    Quote = (await manual.python("results.md", "class Quote"))["Quote"]
    agent = Agent("support", instructions="Help.", authorize=anyone)

    @agent.read
    def get_customer() -> Customer:
        """Look the customer up."""
        return Customer(customer_id="c1", email="u1@example.com", iban="DE89370400440532013000", risk_score=1)

    @agent.read
    def get_quotes() -> tuple[Quote, dict[str, str]]:
        """Give one token with its marker, and one without."""
        return Quote(quote_token="q7Zx91Lm"), {"quote_token": "q7Zx91Lm"}

    surecall.gemini.script([call("get_customer"), call("get_quotes")], "Done.")
    async with surecall.worker(agent):
        await surecall.chat(agent).send("Hi")
    assert [result["data"] for _, result in surecall.gemini.requests[-1].results] == [
        {"customer_id": "c1", "email": "u***@example.com", "iban": "****3000"},
        [{"quote_token": "q7Zx91Lm"}, {"quote_token": "[redacted]"}],
    ]


@runs(python=[("steering.md", "write_notes")])
async def test_a_failed_write_is_reported_in_the_agents_own_words(manual, surecall):
    agent = (await manual.python("steering.md", "write_notes"))["agent"]

    @agent.write(authorize=anyone)
    def storno() -> None:
        """Cancel the order."""
        raise Rejected("SHIPPED", "It has left.")

    surecall.gemini.script(call("storno"), "Leider nein.")
    async with surecall.worker(agent):
        assert (await surecall.chat(agent).send("Storno")).text == "Leider nein.\nNicht erledigt: Storno."


@runs(python=[("tools.md", "lifespan")])
async def test_a_lifespan_surrounds_the_worker(manual, surecall, agent, capsys):
    app = (await manual.python("tools.md", "lifespan", agent=agent))["app"]
    async with surecall.worker(app):
        assert capsys.readouterr().out == "Opening connections\n"
    assert capsys.readouterr().out == "Closing connections\n"


@runs(python=[("gemini.md", "genai.Client(")])
async def test_a_worker_uses_the_genai_client_that_it_is_given(manual, deployed, agent):
    deployed.gemini.script("Good morning.")
    # The environment has no key, so only this client can reach the stand-in.
    given = {"genai.Client()": "stand_in.client()"}
    names = await manual.python("gemini.md", "genai.Client(", given, agent=agent, stand_in=deployed.gemini)
    assert names["turn"].text == "Good morning."


@runs(python=[("gemini.md", "GeminiStandIn")])
async def test_the_stand_in_answers_the_sdk(manual):
    assert (await manual.python("gemini.md", "GeminiStandIn"))["gemini"].request_count == 1


@runs(python=[("writes.md", "on_settled")])
async def test_on_settled_brings_the_applications_records_up_to_date(manual, surecall):
    hook, cancelled = (await manual.python("writes.md", "on_settled"))["on_settled"], []
    agent = Agent("support", instructions="Help.", authorize=anyone)

    async def mark_cancelled(order_id):
        cancelled.append(order_id)

    hook.__globals__["orders"] = SimpleNamespace(mark_cancelled=mark_cancelled)

    @agent.write(on_settled=hook)
    async def cancel(order_id: str) -> None:
        """Cancel an order."""
        raise ConnectionResetError

    surecall.gemini.script(call("cancel", order_id="A"), "I am not sure.")
    async with surecall.worker(agent):
        (write,) = (await surecall.chat(agent).send("Cancel A")).writes
        await surecall.client.records.resolve(
            write.key, tenant="acme", succeeded=True, by="ops1", reason="Seen"
        )
        assert await until(lambda: cancelled) == ["A"]
