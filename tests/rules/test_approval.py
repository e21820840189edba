import pytest

from surecall import Principal
from surecall.api.messages import CardState, Decision
from surecall.rules.approval import Binding, after, judge


def reason(state, *, tenant="acme", user="u1", approve=True, decision_id="d1"):
    card = Binding("c1", "acme", "u1", state, None if state is CardState.PENDING else "d1")
    principal = Principal(tenant=tenant, user=user)
    decision = Decision(principal=principal, confirmation_id="cf", approve=approve, decision_id=decision_id)
    refusal = judge(card, decision)
    return refusal and refusal.reason


@pytest.mark.parametrize("state", [None, *CardState])
def test_a_stranger_learns_nothing_of_a_cards_state(state):
    assert reason(state, user="u2") == reason(state, tenant="globex") == "wrong_user"


def test_a_card_that_the_conversation_lacks_is_unknown():
    assert reason(None) == "unknown_confirmation"


@pytest.mark.parametrize("state", CardState)
def test_the_timer_closes_only_an_open_card(state):
    assert (after(Binding("c1", "acme", "u1", state), None) is CardState.EXPIRED) == (
        state is CardState.PENDING
    )


@pytest.mark.parametrize("state", CardState)
def test_every_state_and_decision_of_the_owner(state):
    decisions = [(True, "d1"), (False, "d1"), (True, "d2"), (False, "d2")]
    expected = {
        CardState.PENDING: [None] * 4,
        CardState.APPROVED: [None, "used", "used", "used"],
        CardState.DECLINED: ["used", None, "used", "used"],
    }.get(state, [state.value] * 4)
    assert [reason(state, approve=approve, decision_id=name) for approve, name in decisions] == expected
