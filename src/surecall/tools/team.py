"""Agents that work together: which ones an app serves, and which ones a conversation can reach."""

from collections.abc import Mapping, Sequence

from surecall.api.errors import DefinitionError
from surecall.rules.result import Effect
from surecall.tools.agent import READ_MORE, Agent
from surecall.tools.tool import Tool


def served_with(listed: Sequence[Agent]) -> dict[str, Agent]:
    """`listed`, and every agent that one of them was given, by name."""
    served: dict[str, Agent] = {}
    waiting = list(listed)
    for agent in waiting:
        if agent.name not in served:
            served[agent.name] = agent
            waiting += agent.reached
        elif served[agent.name] is not agent:
            raise DefinitionError(f"Two agents are named {agent.name!r}. Rename one.")
    return served


def require_targets(served: Mapping[str, Agent]) -> None:
    for agent in served.values():
        for other in (*agent.reached, *filter(None, map(served.get, agent.transfers))):
            if agent.client and not other.client:
                raise DefinitionError(
                    f"agent {agent.name} has client= and passes work to {other.name}, which would use the "
                    f"worker's own key; give {other.name} a client= too"
                )
        for name in agent.transfers:
            if name not in served:
                raise DefinitionError(
                    f"agent {agent.name} transfers to {name!r}, which this app does not serve; "
                    f"add it to App(agents=[...]), or use one of: {', '.join(served)}"
                )


def team_of(agent: Agent, served: Mapping[str, Agent], *, with_delegates: bool = False) -> list[Agent]:
    """`agent`, and then all that can come to have one of its conversations, the nearest first.

    `with_delegates` adds those that any of them can ask.
    """
    team = [agent]
    for member in team:
        names = dict.fromkeys([*member.transfers, *(member.delegates.values() if with_delegates else ())])
        team += [served[name] for name in names if name in served and served[name] not in team]
    return team


def tools_in(team: Sequence[Agent]) -> dict[str, Tool]:
    """Of several with one name, that of the agent which comes first."""
    tools: dict[str, Tool] = {}
    for agent in team:
        tools |= {name: tool for name, tool in agent.tools.items() if name not in tools}
    return tools


def effects_in(team: Sequence[Agent]) -> dict[str, Effect]:
    """A name counts as a read only if it is one for every agent that has it."""
    tools = [tool for agent in team for tool in agent.tools.values()]
    effects: dict[str, Effect] = {READ_MORE: "read"}
    return effects | {it.name: it.effect for it in sorted(tools, key=lambda it: it.effect != "read")}
