"""An agent's tools, what each can be called by, and which must come after which."""

import inspect
from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from types import MappingProxyType
from typing import Any

from surecall.api.errors import DefinitionError
from surecall.tools.read_more import READ_MORE
from surecall.tools.tool import Tool


class Toolbox:
    def __init__(self, agent: str) -> None:
        self._agent = agent
        self._tools: dict[str, Tool] = {}
        self.tools: Mapping[str, Tool] = MappingProxyType(self._tools)
        self.names = {READ_MORE: READ_MORE}
        """The declared name, by each name that a tool has."""
        self._origins: list[tuple[object, str]] = []
        self._after: dict[str, tuple[Any, ...]] = {}

    def take(self, name: str, short_name: str) -> None:
        for taken in {name, short_name} & self.names.keys():
            cause = "reserved for paging" if taken == READ_MORE else f"already taken in agent {self._agent}"
            raise DefinitionError(f"the name {taken} is {cause}; rename the tool or pass name=")
        self.names |= {name: name, short_name: name}

    def add(self, tool: Tool, origin: object, after: tuple[Any, ...]) -> None:
        self._tools[tool.name] = tool
        self._origins.append((origin, tool.name))
        if after:
            self._after[tool.name] = after
        # A tool may come after one that is declared later.
        for waiting, prerequisites in self._after.items():
            found = (name for prerequisite in prerequisites for name in self.find(prerequisite))
            self._tools[waiting].after = tuple(dict.fromkeys(found))

    def origin_of(self, name: str) -> object:
        """What a tool was declared from. It is equal for agents that were given the same thing."""
        return next(origin for origin, declared in self._origins if declared == name)

    def find(self, reference: object) -> list[str]:
        """The declared names of the tools that a name, a function or a class stands for."""
        if isinstance(reference, str):
            return [self.names[reference]] if reference in self.names else []
        return [
            name
            for origin, name in self._origins
            if origin is reference
            or type(origin) is reference
            or (inspect.ismethod(origin) and reference in (origin, origin.__func__))
        ]

    def prerequisites(self) -> Iterator[tuple[str, object]]:
        """Each tool's name, with each thing that its `after` was given."""
        return ((tool, each) for tool, after in self._after.items() for each in after)

    def require_no_cycle(self) -> None:
        try:
            TopologicalSorter({name: tool.after for name, tool in self._tools.items()}).prepare()
        except CycleError as error:
            raise DefinitionError(
                f"agent {self._agent}: `after` forms a cycle ({' -> '.join(error.args[1])}); remove one link"
            ) from None
