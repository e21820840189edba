"""Whether a description lets the model choose a tool."""

import re
from collections.abc import Iterable, Iterator
from itertools import combinations

from surecall.lint.findings import Flaw
from surecall.redaction.field_names import words_of
from surecall.tools.tool import Tool

# Thai, kana and Chinese are written without spaces, at about two characters to a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"[{_UNSPACED}]|[^\s!-/:-@\[-`{{-~\u2000-\u206f\u3000-\u303f\uff00-\uff20{_UNSPACED}]+")
_PLACEHOLDER = re.compile(r"(?:TODO|TBD|FIXME)\b|(?i:lorem ipsum|(?:\w+ )?description (?:goes )?here)|待补充")
_GRAMMAR = re.compile(
    r"\b(?:an?|the|this|that|of|for|to|with|about|on|in|by|and|or|it|its|is|use[ds]?|given|specific|specified)\b"
    r"|'s\b|用于|用来|一个|指定|[的与和]"
)
_FILLER = re.compile(
    r"\b(?:handl(?:es?|ing)|manag(?:es?|ing|ement)|process(?:es|ing)?|performs?|do|does|deals?|works?|stuff"
    r"|things?|something|various|misc|general|helper|utility|tool|function|operations?|actions?|related|etc"
    r"|some|needed|tasks?|requests?)\b|处理|管理|相关|操作|各种|工具|功能|一些|进行|执行|事情|事务|通用"
)
_FETCH = re.compile(
    r"\b(?:get|fetch|retrieve|return|read|show|look)(?:e?s)?(?: up)?\b|查询|获取|查看|读取|返回"
)
_DETAILS = re.compile(r"\b(?:details?|detailed|info|information|data)\b|详细|详情|信息|数据")
_NEGATIONS = {"no", "not", "never", "without", "only", "不", "未", "非"}
_SHARED = 0.8


def _tokens(text: str) -> list[str]:
    return [token.removesuffix("s") or token for token in _TOKEN.findall(text)]


def _length(text: str) -> float:
    """In words."""
    return sum(0.5 if re.match(f"[{_UNSPACED}]", token) else 1 for token in _tokens(text))


def vague(tool: Tool) -> Iterator[Flaw]:
    text = tool.description.lower()
    meant = _GRAMMAR.sub(" ", text)
    # "Handles orders" names a topic and nothing else.
    is_topic = _FILLER.search(meant) and _length(_DETAILS.sub(" ", _FILLER.sub(" ", meant))) <= 1
    is_empty = not _length(_DETAILS.sub(" ", _FETCH.sub(" ", meant)))
    if _length(text) <= 2 or is_topic or is_empty or _PLACEHOLDER.match(tool.description):
        yield Flaw(
            f"The description {tool.description[:80]!r} does not say what the tool does.",
            "Say what it does, to what, and when the model should choose it.",
        )


def lookalikes(tools: Iterable[Tool]) -> dict[str, Flaw]:
    """By the name of the later tool of each pair."""
    gists = {tool: _gist(tool.description) for tool in tools}
    found: dict[str, Flaw] = {}
    for first, second in combinations(gists, 2):
        if second.name not in found and _are_alike(first, second, gists):
            found[second.name] = Flaw(
                f"Its description says the same as that of {first.name}, so the model must guess.",
                "Say in each what sets it apart and when to use the other, or merge the two.",
            )
    return found


def _gist(description: str) -> set[str]:
    """The words that carry meaning. A destination counts as one, so that opposite directions differ."""
    text = description.lower()
    destinations = re.findall(r"\b(?:in)?to (?:an? |the )?(\w+)|[到为成](\w\w)", text)
    text = _DETAILS.sub(" ", _GRAMMAR.sub(" ", _FETCH.sub(" get ", text)))
    return {*_tokens(text), *(f"to {''.join(destination)}" for destination in destinations)}


def _are_alike(first: Tool, second: Tool, gists: dict[Tool, set[str]]) -> bool:
    """One adds little to the other. Two that each have a word of their own do draw a contrast."""
    fewer, more = sorted((gists[first], gists[second]), key=len)
    if len(fewer) < _SHARED * len(more) or not fewer <= more:
        return False
    names = _tokens(words_of(first.short_name)) + _tokens(words_of(second.short_name))
    return (more - fewer).isdisjoint({*names, *_NEGATIONS})
