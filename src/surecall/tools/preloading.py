"""Which tools an agent may preload."""

from collections.abc import Collection

from surecall.api.errors import DefinitionError, Rejected
from surecall.tools.options import several
from surecall.tools.tool import Tool

MAX_PRELOADS = 20


def preloaded_names(agent: str, given: object) -> tuple[str, ...]:
    names = several(given)
    if not len(names) == len({it for it in names if isinstance(it, str)}) <= MAX_PRELOADS:
        raise DefinitionError(
            f"agent {agent}: preload takes up to {MAX_PRELOADS} different names of reads, "
            'as in preload=["list_orders"]'
        )
    return names


def require_preloadable(tool: Tool, preload: Collection[str]) -> None:
    if {tool.name, tool.short_name}.isdisjoint(preload):
        return
    if tool.effect != "read" or tool.transfers_to:
        raise DefinitionError(f"tool {tool.name}: only a read can be preloaded; take it out of preload")
    try:
        tool.parse({})
    except Rejected as refusal:
        raise DefinitionError(
            f"tool {tool.name}: a preloaded read gets no arguments ({refusal.message}); "
            "give each a default, or take it out of preload"
        ) from None
