import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surecall import Principal
from surecall.api.approvals import ApprovalDecision
from surecall.rules.quorum import REQUESTER, Chain, Stage, Tally, is_foreseen, why_not, with_requester_first

ROLES = ("manager", "director")
MANAGER = Stage(role="manager", may_edit=("amount",))
STAGES = st.lists(st.builds(Stage, role=st.sampled_from(ROLES), count=st.integers(1, 2)), max_size=3)
PEOPLE = st.builds(
    Principal,
    tenant=st.sampled_from(["acme", "acme", "acme", "other"]),
    user=st.sampled_from(["u1", "s1", "s2", "s3", "s4"]),
    roles=st.lists(st.sampled_from(ROLES), max_size=2),
)


def person(user, *roles):
    return Principal(tenant="acme", user=user, roles=roles)


def judged(tally, principal, **said):
    decision = ApprovalDecision(**{"principal": principal, "approval_id": "ap", "approve": True} | said)
    return why_not(tally, "acme", "u1", decision)


def voted(tally, *people):
    for it in people:
        assert judged(tally, it) is None
        tally = tally.with_vote_of(it.user)
    return tally


@settings(derandomize=True, max_examples=200)
@given(STAGES, st.booleans(), st.lists(PEOPLE, max_size=40))
def test_a_policy_is_met_only_by_enough_different_people_of_the_tenant_in_order(stages, asks_user, people):
    stages = with_requester_first(stages) if asks_user else stages
    tally, counted = Tally(chains=[Chain(stages=stages)]), []
    for it in people:
        if judged(tally, it) is None:
            tally = tally.with_vote_of(it.user)
            counted.append(it)
    seats = [stage.role for stage in stages for _ in range(stage.count)]
    assert (tally.open_stage is None) == (len(counted) == len(seats))
    assert len({it.user for it in counted}) == len(counted) <= len(seats)
    for it, role in zip(counted, seats, strict=False):
        assert it.tenant == "acme"
        assert it.user == "u1" if role is None else (it.user != "u1" and role in it.roles)


def test_an_approval_serves_a_limit_only_if_it_was_given_in_sight_of_it():
    policy, limit = Chain(stages=[MANAGER]), Chain(stages=[MANAGER], limit="daily")
    assert voted(Tally(chains=[policy, limit]), person("m1", "manager")).open_stage is None

    unaware = voted(Tally(chains=[policy]), person("m1", "manager")).model_copy(
        update={"chains": (policy, limit)}
    )
    assert unaware.open_stage.needed == 1
    assert voted(unaware, person("m1", "manager")).open_stage is None


def test_somebody_with_two_roles_cannot_serve_both_the_policy_and_a_limit():
    chains = [Chain(stages=[MANAGER]), Chain(stages=[Stage(role="director")], limit="daily")]
    tally = voted(Tally(chains=chains), person("m1", *ROLES))
    assert judged(tally, person("m1", *ROLES)) == "already_counted"
    assert voted(tally, person("d1", "director")).open_stage is None


def test_an_escalated_stage_starts_afresh():
    stage = Stage(role="manager", count=2, escalate=Stage(role="director"))
    tally = voted(Tally(chains=[Chain(stages=[stage])]), person("m1", "manager")).after_timeout()
    assert judged(tally, person("m2", "manager")) == "wrong_role"
    assert tally.after_timeout() is None
    assert voted(tally, person("m1", "manager", "director")).open_stage is None


def test_who_may_end_or_edit_a_request():
    stages = [REQUESTER, MANAGER.model_copy(update={"count": 2}), Stage(role="director")]
    tally = voted(Tally(chains=[Chain(stages=stages)]), person("u1"), person("m1", "manager"))
    assert judged(tally, person("u1"), approve=False) is None
    assert judged(tally, person("m1", "manager"), approve=False, reason="On second thoughts, no.") is None
    assert judged(tally, person("m2", "manager"), approve=False, reason=" ") == "reason_needed"
    assert judged(tally, person("d1", "director"), approve=False, reason="No.") == "wrong_role"
    assert judged(tally, person("u1", "manager"), edit={"amount": 1}) == "own_request"
    assert judged(tally, person("m2", "manager"), edit={"payee": "x"}) == "forbidden_edit"

    edited = tally.after_edit_by("m2")
    assert edited.waits_for_requester
    assert voted(edited, person("u1")).open_stage.needed == 1


@pytest.mark.parametrize(
    ("edit", "changed", "is_known"),
    [
        ({"amount": 600}, {"amount": "600.00"}, True),
        ({"amount": "600.5"}, {"amount": "600.50"}, True),
        ({"payee": "8"}, {"payee": "8"}, True),
        ({"payee": "8"}, {"payee": "008"}, False),
        ({"amount": 600.004}, {"amount": "600.00"}, False),
        ({"amount": 600}, {}, False),
        ({"amount": 600}, {"amount": "600", "payee": "9"}, False),
        ({"amount": 600}, {"amount": "600", "fee": "5"}, False),
        ({"percent": 50}, {"amount": "450"}, False),
        ({"percent": 50}, {}, False),
    ],
)
def test_an_editor_knows_only_the_old_plan_and_what_they_gave(edit, changed, is_known):
    before = {"amount": "900", "payee": "007"}
    assert is_foreseen(before, edit, before | changed) is is_known
