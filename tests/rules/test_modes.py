from hypothesis import given
from hypothesis import strategies as st

from surecall.api.mode import Mode
from surecall.rules.modes import mode_for_round

TOOLS = "abcd"
names = st.lists(st.sampled_from(TOOLS), unique=True)
modes = st.just(Mode.none()) | st.builds(
    lambda make, allow: make(*allow), st.sampled_from([Mode.auto, Mode.any, Mode.validated]), names
)
maybe = st.none() | modes


@given(modes, maybe, maybe, names)
def test_a_tool_is_permitted_exactly_where_every_allowlist_and_the_chosen_mode_permit_it(
    agent, message, hook, tools
):
    mode = mode_for_round(agent, message, hook, (), tools)
    for tool in tools:
        is_listed = agent.allow is None or tool in agent.allow
        by_all = all(it.permits(tool) for it in (hook or message or agent, message) if it)
        assert mode.permits(tool) == (is_listed and by_all)


@given(modes, maybe, maybe, names)
def test_the_most_specific_mode_holds_and_names_only_tools_that_exist(agent, message, hook, tools):
    mode = mode_for_round(agent, message, hook, (), tools)
    assert mode.name == ((hook or message or agent).name if any(map(mode.permits, tools)) else "NONE")
    assert set(mode.allow or ()) <= set(tools)


@given(modes, maybe, maybe, names)
def test_an_obeyed_any_lets_the_model_answer_and_permits_no_more(agent, message, hook, tools):
    first = mode_for_round(agent, message, hook, (), tools)
    reordered = hook and hook.model_copy(update={"allow": hook.allow and hook.allow[::-1]})
    then = mode_for_round(agent, message, reordered, [first] * (first.name == "ANY"), tools)
    assert then.name != "ANY"
    assert list(map(then.permits, TOOLS)) == list(map(first.permits, TOOLS))
