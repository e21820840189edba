import itertools
import re

from surecall.rules.ledger import Claim, Event, State, after, incident_of, on_claim
from tests.helpers.paths import ROOT

# One row for each state, one column for each event. A dash changes nothing.
ONLY_ATTEMPT = """
                success    rejection  no_effect    doubt    disproof  compensation
    in_flight   succeeded  failed     not_applied  unknown  -         -
    succeeded   -          -          -            -        -         undone
    failed      succeeded  -          -            -        -         -
    not_applied -          -          -            -        -         -
    unknown     succeeded  failed     not_applied  -        failed    -
    undone      -          -          -            -        -         -
"""
RETRY = """
                success    rejection  no_effect    doubt    disproof  compensation
    in_flight   succeeded  unknown    unknown      unknown  -         -
    succeeded   -          -          -            -        -         undone
    failed      succeeded  -          -            -        -         -
    not_applied -          -          -            -        -         -
    unknown     succeeded  -          -            -        failed    -
    undone      -          -          -            -        -         -
"""
CLAIMS = """
                plain      retry_safe  other_arguments
    in_flight   wait       wait        conflict
    succeeded   replay     replay      conflict
    failed      replay     replay      replay
    not_applied run        run         conflict
    unknown     reconcile  retry       conflict
    undone      replay     replay      replay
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
    for is_retry, table in [(False, ONLY_ATTEMPT), (True, RETRY)]:
        assert {pair: after(*pair, is_retry=is_retry) for pair in PAIRS} == cells(table)


def test_under_an_old_fence_only_an_effect_counts():
    for (state, event), is_retry in itertools.product(PAIRS, (False, True)):
        counts = event in (Event.SUCCESS, Event.COMPENSATION)
        expected = after(state, event, is_retry=is_retry) if counts else None
        assert after(state, event, is_retry=is_retry, holds_fence=False) == expected


def test_only_a_contradiction_of_a_settled_write_is_an_incident():
    def incidents(**facts):
        return {pair: found for pair in PAIRS if (found := incident_of(*pair, **facts))}

    paid_after_all = {("failed", "success"): "succeeded_after_failure"}
    assert incidents(is_retry=True) == incidents(holds_fence=False) == paid_after_all
    assert incidents() == paid_after_all | dict.fromkeys(
        itertools.product(("succeeded", "undone"), ("rejection", "no_effect")), "rejected_after_success"
    )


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
        before, since = (after(state, event, is_retry=is_retry) for is_retry in (False, True))
        if before:
            edges.add((state, before, event))
        if since and since != before:
            edges.add((state, since, f"{event} of a retry"))
    for state in (None, *State):
        claim = on_claim(state, same_arguments=True, may_retry=True)
        if claim in (Claim.RUN, Claim.RETRY):
            edges.add((state or "[*]", State.IN_FLIGHT, claim))
    assert drawn == edges
