"""Whether what goes into a tool, what comes out and what a turn may spend are bounded."""

import re
from collections.abc import Iterator

from surecall.base_models import JsonObject
from surecall.lint.fields import Field, fields_of
from surecall.lint.findings import Flaw, listed
from surecall.lint.vocabulary import AMOUNT
from surecall.tools.agent import Agent
from surecall.tools.delegate_tool import DelegateTool
from surecall.tools.tool import Tool

_FREE_TEXT = re.compile(
    r"\b(?:note|message|msg|body|text|comment|description|reason|rationale|summary|title|subject|content|memo"
    r"|instruction|feedback|question|query|prompt|remark|address)s?$|(?:备注|内容|原因|留言|地址)$"
)
_PAGE_SIZE = re.compile(
    r"limit|top(?: [kn])?|tail(?: lines)?|(?:page|batch) size|(?:\w+ )?per page"
    r"|(?:max|num|number of) (?:results|items|rows|records|lines|count)"
)
_ENDLESS = re.compile(r"[*+]|,\}")
_LITERALS = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]")
_FLOOR = ("minimum", "exclusiveMinimum")
_CEILING = {"maximum", "exclusiveMaximum"}


def untyped_result(tool: Tool) -> Iterator[Flaw]:
    if not (tool.shaper.typed or isinstance(tool, DelegateTool)):
        yield Flaw(
            "Its result has no declared fields, so whatever it returns reaches the model.",
            "Annotate the return with a pydantic model, dataclass or TypedDict, or pass one as view=.",
        )


def unbounded_arguments(tool: Tool) -> Iterator[Flaw]:
    fields = fields_of(tool)
    for is_unbounded, cause, remedy in (
        (_is_endless_text, "Free text has no greatest length", "Field(max_length=500), or maxLength"),
        (_is_endless_list, "A list has no greatest length", "Field(max_length=20), or maxItems"),
        (_is_endless_page, "A page size has no maximum", "Field(le=100), or maximum"),
        (_may_be_negative, "An amount of money may be negative", "Field(gt=0), or exclusiveMinimum"),
        (_has_no_ceiling, "An amount that nobody confirms has no maximum", "Field(le=100), or maximum"),
    ):
        if found := [field.path for field in fields if is_unbounded(field, tool)]:
            yield Flaw(
                f"{cause}: {listed(found)}.", f"Add a bound such as {remedy} in a JSON Schema or `narrow`."
            )


def _is_endless_text(field: Field, _: Tool) -> bool:
    return bool(_FREE_TEXT.search(field.words)) and not all(map(_has_length, field.open_forms("string")))


def _has_length(form: JsonObject) -> bool:
    pattern = _LITERALS.sub("x", form.get("pattern", ""))
    is_finite = pattern.startswith("^") and pattern.endswith("$") and not _ENDLESS.search(pattern)
    return is_finite or bool(form.keys() & {"maxLength", "format"})


def _is_endless_list(field: Field, _: Tool) -> bool:
    def is_bounded(form: JsonObject) -> bool:
        items = form.get("items")
        return "maxItems" in form or items is False or (isinstance(items, dict) and "enum" in items)

    return not all(map(is_bounded, field.open_forms("array")))


def _is_endless_page(field: Field, tool: Tool) -> bool:
    return tool.effect == "read" and bool(_PAGE_SIZE.fullmatch(field.words)) and _lacks_maximum(field)


def _may_be_negative(field: Field, tool: Tool) -> bool:
    if tool.effect == "read" or not AMOUNT.search(field.words):
        return False
    if numbers := field.open_forms("number", "integer"):
        return any(form.keys().isdisjoint(_FLOOR) for form in numbers)
    return any("pattern" not in form for form in field.open_forms("string"))


def _has_no_ceiling(field: Field, tool: Tool) -> bool:
    # An action's ceiling usually depends on the record, so it is in `prepare`, and the user sees the amount.
    return tool.effect == "write" and bool(AMOUNT.search(field.words)) and _lacks_maximum(field)


def _lacks_maximum(field: Field) -> bool:
    return any(_CEILING.isdisjoint(form) for form in field.open_forms("number", "integer"))


def budget_switched_off(agent: Agent) -> Iterator[Flaw]:
    budgets = [budget for budget in (agent.budget, agent.conversation_budget) if budget]
    limited = {name for budget in budgets for name, limit in budget if limit}
    limited |= {"tokens"} if "dollars" in limited else set()
    if off := [name for name in ("rounds", "calls", "time", "tokens") if name not in limited]:
        yield Flaw(
            f"The budget has no limit on {listed(off)}, so a looping model is stopped late or never.",
            "Give a limit in Budget(...), or leave it out to keep the default.",
        )
