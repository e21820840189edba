"""Finding the tools that are declared only on demand."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import Annotated

from pydantic import BaseModel, Field

from surecall.tools.definitions import snake_case
from surecall.tools.tool import Tool

SEARCH_TOOLS = "search_tools"
MAX_MATCHES = 5

# Chinese, Japanese and Thai put no spaces between words, so each pair of characters counts as one.
_UNSPACED = "\u0e00-\u0eff\u3040-\u9fff"
_WORD = re.compile(rf"(?=([{_UNSPACED}]{{2}}))|([^\W_{_UNSPACED}]+)")
_STEM_LETTERS = 5
_NAME_WEIGHT = 3
_K1, _B = 1.2, 0.75  # BM25's usual constants.


class Matches(BaseModel):
    tools: list[str]
    """The best first."""

    def best(self, among: Collection[str] | None) -> "Matches":
        """What the model is told. `among` is None where any tool will do."""
        wanted = (name for name in self.tools if among is None or name in among)
        return Matches(tools=list(islice(wanted, MAX_MATCHES)))


class ToolSearch:
    """BM25 over each tool's name, description and parameter names."""

    def __init__(self, tools: Mapping[str, Tool]) -> None:
        """`tools` is the agent's live mapping. It is read at the first search, when all are declared."""
        self._tools = tools

    def search(self, query: Annotated[str, Field(min_length=1, max_length=500)]) -> Matches:
        """Find more tools, which you can then call. Use this before you say that you cannot do something.

        Args:
            query: Keywords for what you need to do, in the language of the tools' descriptions.
        """
        scores: dict[str, float] = {}
        for stem in dict.fromkeys(_stems(query)):
            for name, weight in self._index.get(stem, {}).items():
                scores[name] = scores.get(name, 0) + weight
        named = {self._names[word] for word in re.findall(r"\w[\w.:-]*\w|\w", query) if word in self._names}
        ranked = sorted({*scores, *named}, key=lambda it: (it not in named, -scores.get(it, 0), it))
        return Matches(tools=ranked)

    @cached_property
    def _names(self) -> dict[str, str]:
        on_demand = (tool for tool in self._tools.values() if tool.on_demand)
        return {name: tool.name for tool in on_demand for name in (tool.short_name, tool.name)}

    @cached_property
    def _index(self) -> dict[str, dict[str, float]]:
        """By stem: what it adds to the score of each tool that has it."""
        counts = {name: Counter(_stems_of(self._tools[name])) for name in set(self._names.values())}
        spread = Counter(stem for found in counts.values() for stem in found)
        usual = sum(found.total() for found in counts.values()) / len(counts)
        index: dict[str, dict[str, float]] = {}
        for name, found in counts.items():
            for stem, count in found.items():
                rarity = math.log(1 + (len(counts) - spread[stem] + 0.5) / (spread[stem] + 0.5))
                damping = _K1 * (1 - _B + _B * found.total() / usual)
                index.setdefault(stem, {})[name] = rarity * count / (count + damping)
        return index


def _stems_of(tool: Tool) -> Iterable[str]:
    parameters = tool.parameters.get("properties", ())
    return _stems(" ".join([*[tool.short_name] * _NAME_WEIGHT, tool.description, *parameters]))


def _stems(text: str) -> Iterator[str]:
    """A word's first letters stand for all its forms, in most languages."""
    for pair, word in _WORD.findall(snake_case(text)):
        yield pair or word.removesuffix("s")[:_STEM_LETTERS]
