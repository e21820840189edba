from graphlib import TopologicalSorter
from itertools import combinations

from hypothesis import example, given
from hypothesis import strategies as st

from surecall.rules.schedule import Proposed, critical_path, schedule

TOOLS = "abcde"
WAITING_WRITE = [
    Proposed("d", "write", ("a",)),
    Proposed("b", "read"),
    Proposed("c", "write"),
    Proposed("a", "read"),
]


@st.composite
def responses(draw, *, after=True, parallel=True, depends_on=("read", "write", "action")):
    """Calls to up to five tools. A tool comes only after earlier ones, as an agent allows no cycle."""
    effects = {name: draw(st.sampled_from(["read", "write", "action"])) for name in TOOLS}
    tools = {}
    for index, name in enumerate(TOOLS):
        earlier = [other for other in TOOLS[:index] if after and effects[other] in depends_on]
        prerequisites = tuple(other for other in earlier if draw(st.booleans()))
        tools[name] = (
            effects[name],
            prerequisites,
            parallel and effects[name] == "write" and draw(st.booleans()),
        )
    names = draw(st.lists(st.sampled_from(TOOLS), max_size=10))
    return [
        Proposed(name, *tools[name], draw(st.sets(st.sampled_from("wxyz"), min_size=1, max_size=2)), str(at))
        for at, name in enumerate(names)
    ]


def pairs(calls):
    """Each two calls in the model's order, with whether the later waits for the earlier."""
    slots = schedule(calls)
    return [(calls[a], calls[b], a in slots[b].waits_for) for a, b in combinations(range(len(calls)), 2)]


@given(responses())
def test_nothing_waits_for_ever_even_though_a_group_starts_as_one(calls):
    slots = schedule(calls)
    unit = [at if slot.group is None else slot.group for at, slot in enumerate(slots)]
    sorter = TopologicalSorter()
    for at, slot in enumerate(slots):
        sorter.add(unit[at], *(unit[other] for other in slot.waits_for))
    assert set(sorter.static_order()) == set(unit)


@given(responses())
def test_a_call_needs_and_waits_for_exactly_its_prerequisites(calls):
    for call, slot in zip(calls, schedule(calls), strict=True):
        assert slot.needs == {at for at, other in enumerate(calls) if other.tool in call.after}
        assert slot.needs <= slot.waits_for


@given(responses())
def test_a_write_overlaps_only_with_writes_that_opt_in_on_other_resources(calls):
    slots = schedule(calls)
    for a, b in combinations(range(len(calls)), 2):
        is_ordered = a in slots[b].waits_for or b in slots[a].waits_for
        if "write" in (calls[a].effect, calls[b].effect) and not is_ordered:
            assert (calls[a].parallel, calls[b].parallel) == (True, True)
            assert set(calls[a].locks).isdisjoint(calls[b].locks)
            assert slots[a].group == slots[b].group is not None


@given(responses(parallel=False, depends_on=("read",)))
@example(WAITING_WRITE)
def test_waiting_for_reads_never_reorders_writes(calls):
    assert all(waits for first, then, waits in pairs(calls) if first.effect == then.effect == "write")


@given(responses(parallel=False, depends_on=("read",)))
@example(WAITING_WRITE)
def test_a_read_that_nothing_depends_on_sees_every_change_before_it(calls):
    needed = {name for call in calls for name in call.after}
    for first, then, waits in pairs(calls):
        if first.effect != "read" and then.effect == "read" and then.tool not in needed:
            assert waits


@given(responses(after=False))
def test_independent_reads_run_together_and_so_do_cards(calls):
    assert not any(waits for first, then, waits in pairs(calls) if first.effect == then.effect != "write")


@given(st.lists(st.integers(0, 100), max_size=8))
def test_calls_that_run_together_count_once_as_working_time(seconds):
    assert critical_path([()] * len(seconds), seconds) == max(seconds, default=0)
    assert critical_path([range(at) for at in range(len(seconds))], seconds) == sum(seconds)
