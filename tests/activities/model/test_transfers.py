"""A conversation that passes from agent to agent. Only Gemini's server is a stand-in."""

import pytest

from surecall import Agent, App, Budget, Context, DefinitionError, Mode, Principal, anyone
from surecall.api.errors import UnknownAgent
from surecall.testing import call
from surecall.worker import SurecallPlugin
from tests.activities.model.scripted_bank import bank
from tests.activities.model.scripted_conversation import change, look

TO_BANK, TO_REPAIRS, TO_FRONT = (call(f"transfer_to_{it}") for it in ("bank", "repairs", "front"))
REFUND = call("prepare_refund", order_id="A", amount=15)

specialist = bank.agent(transfers=["front"], model="gemini-2.5-pro", fallback_message="The bank is shut.")
repairs = Agent("repairs", instructions="You mend things.", budget=Budget(calls=2))
front = Agent("front", instructions="You greet people.", transfers=[specialist, "repairs"])
thrifty = Agent("thrifty", instructions="Be brief.", transfers=[specialist], budget=Budget(rounds=3))
guarded = Agent("guarded", instructions="Ask who is there.")
guarded.transfer(specialist, description="Money.", authorize=lambda ctx: "gold" in ctx.principal.roles)
AGENTS = [front, repairs, thrifty, guarded]


@front.read(authorize=anyone)
def opening_hours() -> str:
    """When the shop is open."""
    return "9 to 5"


@repairs.read(authorize=anyone)
def whereabouts(ctx: Context) -> list[str]:
    """Who is asking."""
    return [ctx.agent, ctx.active_agent]


def declared(request):
    return {it["name"] for it in request.body["tools"][0]["functionDeclarations"]}


async def test_the_specialist_has_the_conversation_from_then_on(conversation):
    chat = conversation.open("front")
    asked = await conversation.say(TO_BANK, REFUND, text="Refund order A")
    first, second = conversation.requests
    assert declared(first) == {"opening_hours", "transfer_to_bank", "transfer_to_repairs", "read_more"}
    assert "prepare_refund" in declared(second) and "opening_hours" not in declared(second)
    assert (second.model, "Refund order A" in str(second.contents)) == ("gemini-2.5-pro", True)
    conversation.replies.append("Refunded.")
    paid = await chat.confirm(asked.confirmations[0].id)
    assert (paid.agent, [it.state for it in paid.writes]) == ("bank", ["succeeded"])

    later = await conversation.say(call("opening_hours"), look("x"), "Seen.")
    assert (later.agent, conversation.codes[-2:]) == ("bank", [["UNKNOWN_TOOL"], ["OK"]])
    back = await conversation.say(TO_FRONT, call("opening_hours"), "9 to 5.")
    assert (back.agent, conversation.codes[-1]) == ("front", ["OK"])
    moves = [(it["previous"], it["agent"]) for _, it in await conversation.audit("transfer")]
    assert moves == [("front", "bank"), ("bank", "front")]
    answerers = [it["agent"] for _, it in await conversation.audit("model")]
    assert answerers == ["front", *["bank"] * 6, "front", "front"]


async def test_the_other_calls_of_a_transferring_response_are_the_old_agents(conversation):
    conversation.open("front")
    turn = await conversation.say([TO_BANK, change("early"), call("opening_hours"), TO_REPAIRS], "Hello.")
    assert conversation.codes == [["OK", "UNKNOWN_TOOL", "OK", "TRANSFER_REFUSED"]]
    assert (turn.agent, bank.ran) == ("bank", [])


async def test_a_card_beside_a_transfer_is_committed_by_the_agent_that_made_it(conversation):
    chat = conversation.open("front")
    asked = await conversation.say(TO_BANK, [TO_FRONT, REFUND])
    conversation.replies.append("Anything else?")
    turn = await chat.confirm(asked.confirmations[0].id)
    assert (turn.agent, [it.state for it in turn.writes]) == ("front", ["succeeded"])


async def test_a_ping_pong_ends(conversation):
    def pass_it_on(request):
        if request.mode == "NONE":
            return "Who should help you?"
        return TO_BANK if "transfer_to_bank" in declared(request) else TO_FRONT

    conversation.otherwise = pass_it_on
    conversation.open("front")
    turn = await conversation.say()
    assert conversation.codes == [["OK"], ["OK"], ["TRANSFER_REFUSED"], ["TRANSFER_REFUSED"]]
    assert (turn.status, turn.agent) == ("needs_clarification", "front")
    assert (await conversation.say(TO_BANK, "Hello.")).agent == "bank"


@pytest.mark.parametrize(("roles", "code", "agent"), [([], "NOT_AUTHORIZED", None), (["gold"], "OK", "bank")])
async def test_a_transfer_is_authorized(conversation, roles, code, agent):
    conversation.user = Principal(tenant="t", user="u1", roles=roles)
    conversation.open("guarded")
    turn = await conversation.say(TO_BANK, "Hello.")
    assert (conversation.codes, turn.agent) == ([[code]], agent)


async def test_an_agent_that_the_app_does_not_list_cannot_be_addressed(conversation):
    conversation.open("bank")
    with pytest.raises(UnknownAgent, match="It serves: front, repairs, thrifty, guarded"):
        await conversation.say()


async def test_the_tighter_of_both_budgets_holds_for_all_that_the_turn_has_spent(conversation):
    conversation.open("thrifty")
    turn = await conversation.say(TO_BANK, look("x"), "That is all I could do.")
    assert (turn.reason, conversation.modes[-1]) == ("rounds_budget", "NONE")
    conversation.open("front")
    turn = await conversation.say(TO_REPAIRS, [call("whereabouts")] * 2, "That is all.")
    assert (turn.reason, conversation.codes[-1]) == ("calls_budget", ["OK", "BUDGET_EXCEEDED"])
    assert conversation.results[0]["data"] == ["front", "repairs"]


async def test_a_messages_allowlist_binds_every_agent(conversation):
    conversation.open("front")
    await conversation.say(TO_BANK, "Hello.")
    only = Mode(name="AUTO", allow=("opening_hours", "look"))
    await conversation.say([look("x"), change("y")], "Seen.", mode=only)
    assert conversation.codes[-1] == ["OK", "TOOL_NOT_ALLOWED"]


async def test_readers_see_the_transfer_before_the_new_agents_words(conversation):
    conversation.replies.extend([TO_BANK, "Hello."])
    events = [it async for it in conversation.open("front").stream("Hi")]
    kinds = list(dict.fromkeys(it.type for it in events))
    assert kinds == ["message", "call", "result", "transfer", "text", "turn"]
    assert (events[3].previous, events[3].agent) == ("front", "bank")


def test_mistakes_are_refused_at_start_up():
    with pytest.raises(DefinitionError, match="transfers to 'repiars', which this app does not serve"):
        SurecallPlugin([Agent("a", instructions="A", transfers=["repiars"]), repairs])
    with pytest.raises(DefinitionError, match="Two agents are named 'repairs'"):
        App([Agent("a", instructions="A", transfers=[Agent("repairs", instructions="B")]), repairs])
    with pytest.raises(DefinitionError, match="takes `user`, which is not available"):
        SurecallPlugin(Agent("a", instructions="A", authorize=lambda user: False, transfers=[repairs]))
    with pytest.raises(DefinitionError, match="cannot transfer to itself"):
        Agent("a", instructions="A", transfers=["a"])
    with pytest.raises(DefinitionError, match="transfers is 'repairs'; pass a list"):
        Agent("a", instructions="A", transfers="repairs")
    with pytest.raises(DefinitionError, match="already taken"):
        Agent("a", instructions="A", transfers=["b c", "b_c"])
