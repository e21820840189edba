"""The finding for private reads, untrusted input and an unguarded way out."""

import pytest

from tests.lint.test_rules import TEXT, causes, declare, handler, new_agent


def agent_with(effect="read", argument="url", *, private=True, agent=None, **options):
    agent = agent or new_agent()
    if private:
        declare("get_profile", agent=agent)
    schema = {"properties": {argument: TEXT}}
    agent.add_tool(
        name="out", description="Out.", parameters=schema, effect=effect, handler=handler, **options
    )
    return agent


@pytest.mark.parametrize(
    ("agent", "said"),
    [
        (
            agent_with(),
            "Text from attached files could have the model put what `get_profile` returns into `url`",
        ),
        (agent_with(untrusted=True, agent=new_agent(trust_files=True)), "Text from `out`"),
        (agent_with(argument="query", sends=True, free_text="query"), "`query`, which free_text lets out"),
        (agent_with("write", free_text="url"), "`url`, which free_text lets out"),
    ],
)
def test_an_open_way_out_is_reported(agent, said):
    (cause,) = causes("open-way-out", agent)
    assert said in cause


@pytest.mark.parametrize(
    "agent",
    [
        agent_with(sends=True),
        agent_with(sends=False),
        agent_with("write"),
        agent_with("write", "note", free_text="note"),
        agent_with(private=False),
        agent_with(agent=new_agent(trust_files=True)),
    ],
)
def test_without_one_of_the_three_nothing_is(agent):
    assert causes("open-way-out", agent) == []
