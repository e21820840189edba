import itertools
import re
from pathlib import Path

from surecall.core.ledger import Claim, Event, State, after, on_claim

# One row for each state, one column for each event. A dash changes nothing.
NEVER_DOUBTED = """
                success    rejection  no_effect    doubt    disproof  compensation
    in_flight   succeeded  failed     not_applied  unknown  -         -
    succeeded   -          -          -            -        -         undone
    failed      -          -          -            -        -         -
    not_applied -          -          -            -        -         -
    unknown     -          -          -            -        -         -
    undone      -          -          -            -        -         -
"""
ONCE_DOUBTED = """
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
    for doubted, table in [(False, NEVER_DOUBTED), (True, ONCE_DOUBTED)]:
        assert {pair: after(*pair, doubted=doubted) for pair in PAIRS} == cells(table)


def test_under_an_old_fence_only_an_effect_counts():
    for (state, event), doubted in itertools.product(PAIRS, (False, True)):
        counts = event in (Event.SUCCESS, Event.COMPENSATION)
        expected = after(state, event, doubted=doubted) if counts else None
        assert after(state, event, doubted=doubted, holds_fence=False) == expected


def test_every_state_and_claim():
    expected = cells(CLAIMS)
    for same, may_retry in itertools.product((False, True), repeat=2):
        column = ("retry_safe" if may_retry else "plain") if same else "other_arguments"
        assert on_claim(None, same_arguments=same, may_retry=may_retry) is Claim.RUN
        for state in State:
            assert on_claim(state, same_arguments=same, may_retry=may_retry) == expected[state, column]


def test_the_documented_diagram_is_the_transition_table():
    page = (Path(__file__).parents[2] / "docs/idempotency.md").read_text()
    drawn = {
        (start, end, label)
        for start, end, labels in re.findall(r"^ +(\S+) --> (\w+): (.+)$", page, re.MULTILINE)
        for label in labels.split(", ")
    }
    edges = set()
    for state, event in PAIRS:
        before, since = (after(state, event, doubted=doubted) for doubted in (False, True))
        if before:
            edges.add((state, before, event))
        if since and since != before:
            edges.add((state, since, event if state is State.UNKNOWN else f"{event} once doubted"))
    for state in (None, *State):
        claim = on_claim(state, same_arguments=True, may_retry=True)
        if claim in (Claim.RUN, Claim.RETRY):
            edges.add((state or "[*]", State.IN_FLIGHT, claim))
    assert drawn == edges
