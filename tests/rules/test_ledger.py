import itertools
import re
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surecall.rules.ledger import Claim, Event, Facts, State, after, incident_of, next_poll, on_claim
from tests.helpers.paths import ROOT

# One row for each event, one column for each state. A dash changes nothing, nor does any state left out.
ONLY_ATTEMPT = """
                 in_flight         unknown     pending   awaiting_approval succeeded failed    reversed
    success      succeeded         succeeded   succeeded succeeded         -         succeeded succeeded
    rejection    failed            failed      -         -                 -         -         -
    no_effect    not_applied       not_applied -         -                 -         -         -
    doubt        unknown           -           -         -                 -         -         -
    disproof     -                 failed      failed    -                 -         -         -
    compensation -                 -           -         -                 undone    -         -
    hold         awaiting_approval -           -         -                 -         -         -
    simulation   simulated         -           -         -                 -         -         -
    refusal      -                 -           -         failed            -         -         -
    acceptance   pending           pending     -         -                 -         pending   -
    deadline     -                 -           unknown   -                 -         -         -
    return       -                 failed      failed    -                 reversed  -         -
    step_pending pending           pending     -         -                 -         -         -
    step_settled -                 -           unknown   -                 -         -         -
    unwinding    unknown           unknown     unknown   -                 -         unknown   -
    unwound      failed            failed      -         -                 -         -         -
"""
RETRY_DIFFERS = """
                  in_flight  unknown
    rejection     unknown    -
    no_effect     unknown    -
    hold          -          -
    simulation    -          -
"""
CLAIMS = """
                       plain      retry_safe  other_arguments
    in_flight          wait       wait        conflict
    succeeded          replay     replay      conflict
    pending            replay     replay      conflict
    awaiting_approval  replay     replay      conflict
    not_applied        run        run         conflict
    unknown            reconcile  retry       conflict
    failed             replay     replay      replay
    undone             replay     replay      replay
    simulated          replay     replay      replay
    reversed           replay     replay      replay
"""
PAIRS = list(itertools.product(State, Event))


def cells(table):
    columns, *rows = (line.split() for line in table.strip().splitlines())
    return {
        (state, column): None if cell == "-" else cell
        for state, *row in rows
        for column, cell in zip(columns, row, strict=True)
    }


def test_every_state_and_event():
    for is_retry, table in [(False, cells(ONLY_ATTEMPT)), (True, cells(ONLY_ATTEMPT) | cells(RETRY_DIFFERS))]:
        for state, event in PAIRS:
            assert after(state, event, Facts(is_retry)) == table.get((event, state)), (state, event)


@pytest.mark.parametrize(
    ("fact", "voided"),
    [
        ({"holds_fence": False}, {"rejection", "no_effect", "doubt", "disproof", "step_pending", "unwound"}),
        ({"was_accepted": True}, {"rejection", "no_effect", "acceptance"}),
        ({"was_returned": True}, {"success"}),
    ],
)
def test_what_is_known_already_voids_older_news(fact, voided):
    for (state, event), is_retry in itertools.product(PAIRS, (False, True)):
        expected = None if event in voided else after(state, event, Facts(is_retry))
        assert after(state, event, Facts(is_retry, **fact)) == expected


def test_an_approved_write_that_never_left_keeps_its_approvals():
    assert after(State.IN_FLIGHT, Event.NO_EFFECT, Facts(was_approved=True)) is State.AWAITING_APPROVAL
    assert (
        on_claim(State.AWAITING_APPROVAL, same_arguments=True, may_retry=False, is_approved=True) is Claim.RUN
    )


def test_only_a_contradiction_of_a_settled_write_is_an_incident():
    def incidents(**facts):
        return {pair: found for pair in PAIRS if (found := incident_of(*pair, Facts(**facts)))}

    paid_after_all = itertools.product(("failed", "reversed"), ("success", "acceptance"))
    always = dict.fromkeys(paid_after_all, "succeeded_after_failure") | {
        ("undone", "return"): "conflicting_words"
    }
    assert incidents(is_retry=True) == incidents(holds_fence=False) == always
    assert incidents() == always | dict.fromkeys(
        itertools.product(("succeeded", "undone"), ("rejection", "no_effect")), "rejected_after_success"
    )


@settings(derandomize=True, max_examples=40)
@given(st.datetimes(max_value=datetime(2100, 1, 1), timezones=st.just(UTC)), st.integers(1, 30 * 86_400))  # noqa: DTZ001
def test_polling_ends_at_the_deadline_and_slows_down_to_once_an_hour(since, seconds):
    deadline, now, polls = since + timedelta(seconds=seconds), since, 0
    while now < deadline:
        before, now, polls = now, next_poll(since, deadline, now), polls + 1
        assert before < now <= deadline
    assert polls <= 30 + seconds / 3_600


def test_every_state_and_claim():
    expected = cells(CLAIMS)
    for same, may_retry in itertools.product((False, True), repeat=2):
        column = ("retry_safe" if may_retry else "plain") if same else "other_arguments"
        assert on_claim(None, same_arguments=same, may_retry=may_retry) is Claim.RUN
        for state in State:
            assert on_claim(state, same_arguments=same, may_retry=may_retry) == expected[state, column]


def test_the_documented_diagram_is_the_transition_table():
    page = (ROOT / "docs/explanation/failures.md").read_text()
    drawn = {
        (start, end, label)
        for start, end, labels in re.findall(r"^ +(\S+) --> (\w+): (.+)$", page, re.MULTILINE)
        for label in labels.split(", ")
    }
    edges = set()
    for state, event in PAIRS:
        before, since = (after(state, event, Facts(is_retry)) for is_retry in (False, True))
        if before:
            edges.add((state, before, event))
        if since and since != before:
            edges.add((state, since, f"{event} of a retry"))
    for state in (None, *State):
        claim = on_claim(state, same_arguments=True, may_retry=True, is_approved=True)
        if claim in (Claim.RUN, Claim.RETRY):
            edges.add((state or "[*]", State.IN_FLIGHT, claim))
    assert drawn == edges
