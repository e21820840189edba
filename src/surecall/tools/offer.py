"""Which of an agent's tools one request declares."""

from collections.abc import Sequence
from typing import NamedTuple

from surecall.api.mode import Mode
from surecall.base_models import JsonObject
from surecall.tools.agent import MAX_DECLARATIONS, Agent
from surecall.tools.tool_search import SEARCH_TOOLS


class Offer(NamedTuple):
    declarations: Sequence[JsonObject]
    sent: Mode
    """Its allowlist names only what is declared, as Gemini demands."""
    enforced: Mode
    """It permits only what is declared."""
    findable: tuple[str, ...] | None = None
    """The tools on demand that the allowlist names. None for all, as where it only forces a search."""


def offer(agent: Agent, found: Sequence[str], mode: Mode) -> Offer:
    """Found tools come last and in the order of finding, so a search leaves all before them as it was."""
    if agent.search is None:
        return Offer(agent.declarations, mode, mode)
    # Where the model may not search, the allowlist has done the finding.
    named = mode.allow if mode.allow and SEARCH_TOOLS not in mode.allow else ()
    tools = (agent.tools.get(name) for name in dict.fromkeys([*found, *named]))
    extra = [tool.declaration for tool in tools if tool and tool.on_demand]
    declarations = [*agent.declarations, *extra[len(agent.declarations) - MAX_DECLARATIONS :]]
    permitted = tuple(it["name"] for it in declarations if mode.permits(it["name"]))
    enforced = Mode(name=mode.name, allow=permitted) if permitted else Mode.none()
    findable = tuple(name for name in mode.allow or () if (it := agent.tools.get(name)) and it.on_demand)
    return Offer(declarations, enforced if mode.allow else mode, enforced, findable or None)
