"""Modes and allowlists, by agent, message and round, whether or not Gemini obeys them."""

from datetime import timedelta

import pytest

from surecall import Mode, Rejected
from surecall.activities.model import hooks
from surecall.api.errors import InvalidMessage
from surecall.testing import call
from tests.activities.model.scripted_bank import Gate, bank, hang
from tests.activities.model.scripted_conversation import ScriptedConversation, change, look

AGENTS = [
    bank.agent(),
    bank.agent("reader", mode=Mode.auto("look", "get_order")),
    bank.agent("forced", mode=Mode.any("look")),
    bank.agent("hooked", choose_mode=lambda principal, progress: bank.does["hook"](principal, progress)),
    bank.agent("instructed", instructions=lambda principal: bank.does["hook"](principal)),
]


def obedient(request):
    return call((request.allowed or ["look"])[0], name="it") if request.mode == "ANY" else "Done."


@pytest.mark.parametrize(
    ("agent", "mode", "wire", "codes"),
    [
        ("bank", None, ("AUTO", None), ["OK", "OK"]),
        ("bank", Mode.validated(), ("VALIDATED", None), ["OK", "OK"]),
        ("bank", Mode.none(), ("NONE", None), ["TOOL_NOT_ALLOWED"] * 2),
        ("bank", Mode.any("change"), ("ANY", ["change"]), ["TOOL_NOT_ALLOWED", "OK"]),
        ("bank", Mode.validated("look"), ("VALIDATED", ["look"]), ["OK", "TOOL_NOT_ALLOWED"]),
        ("forced", None, ("ANY", ["look"]), ["OK", "TOOL_NOT_ALLOWED"]),
        ("reader", None, ("VALIDATED", ["get_order", "look"]), ["OK", "TOOL_NOT_ALLOWED"]),
        ("reader", Mode.any("look", "change"), ("ANY", ["look"]), ["OK", "TOOL_NOT_ALLOWED"]),
        ("reader", Mode.any("change"), ("NONE", None), ["TOOL_NOT_ALLOWED"] * 2),
    ],
)
async def test_the_executor_enforces_the_mode_that_gemini_was_sent(conversation, agent, mode, wire, codes):
    conversation.open(agent)
    turn = await conversation.say([look("r"), change("w")], "That is all.", mode=mode)
    assert (conversation.requests[0].mode, conversation.requests[0].allowed) == wire
    assert (turn.status, conversation.codes) == ("answered", [codes])
    assert bank.ran == [name for name, code in zip("rw", codes, strict=True) if code == "OK"]


async def test_a_messages_mode_lasts_for_its_turn(conversation):
    await conversation.say("Summary.", mode=Mode.none())
    await conversation.goes_on()


async def test_a_message_cannot_name_a_tool_that_does_not_exist(conversation):
    with pytest.raises(InvalidMessage, match="teleport"):
        await conversation.say(mode=Mode.any("teleport"))
    await conversation.goes_on()


async def test_a_model_that_keeps_disobeying_none_runs_nothing(conversation):
    conversation.otherwise = lambda _: change("w")
    turn = await conversation.say(mode=Mode.none())
    assert (turn.status, bank.ran) == ("needs_clarification", [])


async def test_text_under_any_is_not_taken_for_an_answer(conversation):
    turn = await conversation.say("I have changed it.", change("w"), "Changed.", mode=Mode.any("change"))
    assert (turn.text, bank.ran) == ("Changed.", ["w"])
    turn = await conversation.say(*["I have changed it."] * 4, mode=Mode.any("change"))
    assert (turn.status, turn.reason) == ("stopped", "missing_tool_call")
    assert "I have changed it" not in conversation.sent + turn.text


@pytest.mark.parametrize("mode", [Mode.any(), Mode.any("look"), Mode.any("refund", "look")], ids=str)
async def test_a_hook_that_always_says_any_does_not_trap_the_loop(conversation, mode):
    bank.does["hook"], conversation.otherwise = lambda *_: mode, obedient
    conversation.open("hooked")
    assert ((await conversation.say()).text, bank.ran) == ("Done.", ["it"])


async def test_any_lets_go_of_a_model_that_fails_in_a_new_way_each_time(conversation):
    turn = await conversation.say(call("look"), call("teleport"), "What should I look at?", mode=Mode.any())
    assert (turn.status, conversation.modes) == ("answered", ["ANY", "ANY", "AUTO"])


@pytest.mark.parametrize(("allow", "ran"), [(["look", "persist"], ["it"]), (["persist"], [])])
async def test_any_does_not_trap_the_loop_once_a_deploy_has_removed_an_allowed_tool(surecall, allow, ran):
    conversation, choosing = ScriptedConversation(surecall), Gate()

    async def hold_the_second_round(principal, progress):
        if progress.calls:
            await choosing()

    conversation.otherwise = obedient
    async with surecall.worker(bank.agent(choose_mode=hold_the_second_round), drain_seconds=0.1):
        turn = conversation.start(call("teleport"), mode=Mode.any(*allow))
        await choosing.reached.wait()
    async with surecall.worker(bank.agent(without=["persist"])):
        assert ((await turn).text, bank.ran) == ("Done.", ran)


async def test_the_hook_sees_the_principal_and_what_has_happened(conversation):
    seen = []

    def hook(principal, progress):
        seen.append((principal.user, [(it.tool, it.outcome) for it in progress.calls], progress.spent.rounds))
        return Mode.auto("change") if progress.succeeded("look") else Mode.auto("look")

    bank.does["hook"] = hook
    conversation.open("hooked")
    await conversation.say([look("r"), change("early")], change("w"), "Done.")
    assert seen[:2] == [("u1", [], 0), ("u1", [("look", "OK"), ("change", "TOOL_NOT_ALLOWED")], 1)]
    assert bank.ran == ["r", "w"]


@pytest.mark.parametrize("asked", [Mode.none(), Mode.auto("look")], ids=str)
@pytest.mark.parametrize("chosen", [Mode.auto(), Mode.auto("look", "change")], ids=str)
async def test_the_hook_cannot_widen_what_the_message_allows(conversation, asked, chosen):
    bank.does["hook"] = lambda *_: chosen
    conversation.open("hooked")
    await conversation.say(change("w"), "Sorry.", mode=asked)
    assert (conversation.codes, bank.ran) == ([["TOOL_NOT_ALLOWED"]], [])


def crash(*_):
    raise RuntimeError("flag-service is down")


def reject(*_):
    raise Rejected("NO", "flag-service says no")


@pytest.mark.parametrize("agent", ["hooked", "instructed"])
@pytest.mark.parametrize(
    ("hook", "cause"),
    [
        (crash, "flag-service"),
        (reject, "flag-service"),
        (hang, "No result"),
        (lambda *_: 7, "int"),
        (lambda *_: Mode.any("teleport"), "Error"),
    ],
    ids=["raises", "rejects", "hangs", "returns nonsense", "names no tool"],
)
async def test_a_hook_that_fails_stops_the_turn_and_no_more(conversation, monkeypatch, agent, hook, cause):
    bank.does["hook"] = hook
    conversation.open(agent)
    with monkeypatch.context() as patch:
        if hook is hang:
            patch.setattr(hooks, "_HOOK_TIMEOUT", timedelta(seconds=0.1))
        turn = await conversation.say()
    assert (turn.status, turn.reason, conversation.requests) == ("stopped", "hook_failed", [])
    assert cause in str(await conversation.audit("attempt_failed"))
    assert "flag-service" not in f"{turn} {await conversation.history()}"
    bank.does["hook"] = lambda *_: "Help." if agent == "instructed" else None
    await conversation.goes_on()
