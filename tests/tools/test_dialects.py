"""Schemas as JavaScript, OpenAPI and Python write them."""

from typing import Annotated

import pytest
import regress
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import Field

from surecall import DefinitionError
from surecall.mcp.narrowing import narrowed
from surecall.testing import call
from surecall.tools.patterns import matcher
from tests.tools.declaring import from_schema, new_agent, refusal, taking, with_property

NUMBER = {"type": "number"}
NULLABLE = {"nullable": True}


async def test_null_and_a_javascript_pattern_reach_the_handler(surecall):
    agent, got = new_agent(), []
    fields = {"limit": NUMBER | NULLABLE, "tag": {"type": "string", "pattern": r"^(?!aws:)[\p{L}\w-.]+$"}}
    agent.add_tool(
        name="set_limit",
        description="Set a limit, or remove it.",
        parameters={"properties": fields},
        effect="write",
        handler=lambda ctx, args: got.append(args),
    )
    surecall.gemini.script(call("set_limit", limit=None, tag="Müller-2"), "Done.")
    async with surecall.worker(agent):
        await surecall.chat(agent).send("Remove the limit")
    assert got == [{"limit": None, "tag": "Müller-2"}]


@pytest.mark.parametrize("dialect", [{}, {"$schema": "http://json-schema.org/draft-07/schema#"}])
@pytest.mark.parametrize(
    "field",
    [
        NUMBER | NULLABLE,
        {"enum": [1]} | NULLABLE,
        {"$ref": "#/definitions/number"} | NULLABLE,
        {"allOf": [NUMBER]} | NULLABLE,
        {"oneOf": [NUMBER, {"type": "array"}]} | NULLABLE,
        {"anyOf": [NUMBER | NULLABLE]},
        {"$ref": "#/definitions/nullable"},
    ],
)
def test_nullable_allows_null_and_nothing_else(field, dialect):
    definitions = {"number": NUMBER, "nullable": NUMBER | NULLABLE}
    schema = {"type": "object", "properties": {"value": field}, "definitions": definitions, **dialect}
    assert from_schema(schema).parse({"value": None}).values == {"value": None}
    refusal(from_schema(schema), {"value": "x"})
    bounded = from_schema(narrowed(schema, {"value": {"maximum": 5}}))
    assert bounded.parse({"value": 1}).values == {"value": 1}
    refusal(bounded, {"value": None})


def test_what_is_not_nullable_refuses_null():
    refusal(with_property(NUMBER | {"nullable": False}), {"value": None})
    refusal(with_property({"type": "array", "items": NUMBER} | NULLABLE), {"value": [None]})


def test_a_nullable_default_of_null_is_no_part_of_the_digest():
    assert with_property(NUMBER | NULLABLE | {"default": None}).parse({}).canonical == {}


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^\d+$", "123", "１２３"),
        (r"^\w+$", "a_1", "订单"),
        (r"^\S+$", "a\x85b", "a\ufeffb"),
        (r"^a.b$", "a😀b", "a\rb"),
        (r"\bcaf\b", "café", "cafe"),
        (r"^[^]$", "\n", ""),
        (r"^[\w-.]+$", "a-b.c", "a,b"),
        (r"^[[a&&~]+$", "[&~", "b"),
        (r"^[+--]$", ",", "a"),
        (r"^\<[a-z]+\>$", "<a>", "a"),
        (r"^[\p{L}\p{Z}\_\-@]{0,256}\:$", "Müller 二:", "p{L}:"),
        (r"^(?<y>\d)\k<y>\cJ$", "11\n", "12\n"),
        (r"^{\d}$", "{1}", "1"),
        # Not JavaScript, so from a server in another language.
        (r"\A[a-z]+\Z", "ab", "AabZ"),
        (r"(?i)^(?P<code>[a-z]+)$", "AB", "a1"),
        (r"^[[:alpha:]]+$", "xy", "a]"),
    ],
)
def test_a_pattern_judges_values_and_keys(pattern, good, bad):
    keyed = {"patternProperties": {pattern: NUMBER}, "additionalProperties": False}
    for schema, wrap in [({"pattern": pattern}, str), (keyed, lambda key: {key: 1})]:
        tool = with_property(schema)
        assert tool.parse({"value": wrap(good)}).values == {"value": wrap(good)}
        refusal(tool, {"value": wrap(bad)})
    assert refusal(tool, {"value": {good: "x"}}).kind.startswith("type:")


ATOMS = [*"ab-.^$é", *(rf"\{it}" for it in "dDwWsSbB./n"), r"\p{L}", r"\u00e9", "(a|b)", "[^]", "[]"]
MEMBERS = [*"a-^[&~.", "0-9", *(rf"\{it}" for it in "dWSsb]-\\")]
CLASSES = st.lists(st.sampled_from(MEMBERS), max_size=4).map(lambda members: f"[{''.join(members)}]")
TERMS = st.tuples(st.sampled_from(ATOMS) | CLASSES, st.sampled_from(["", "", "*", "+?", "{2}"])).map("".join)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.lists(TERMS, max_size=3).map("".join), st.lists(st.text("ab1１é-.&[]^ \n\r\x08\xa0", max_size=3)))
def test_the_linear_engine_agrees_with_javascripts(pattern, texts):
    try:
        reference = regress.Regex(pattern, "" if r"\p" not in pattern else "u")
    except regress.RegressError:
        return
    assert [bool(matcher(pattern)(it)) for it in texts] == [bool(reference.find(it)) for it in texts]


@pytest.mark.parametrize("pattern", [r"^([\w-]+\.?)+$", r"^(\w+\s?)*\:$"])
def test_no_text_makes_a_pattern_backtrack(pattern):
    assert (
        refusal(with_property({"pattern": pattern}), {"value": "a" * 100_000 + "!"}).kind == "pattern:value"
    )


def test_a_pydantic_field_keeps_its_own_meaning():
    word = Annotated[str, Field(pattern=r"^\w+$")]
    assert taking(word).parse({"value": "订单"}).values == {"value": "订单"}
    assert taking(dict[word, int]).parse({"value": {"订单": 1}}).values == {"value": {"订单": 1}}


def test_a_pattern_that_cannot_be_judged_is_refused_at_once():
    with pytest.raises(DefinitionError, match="use `additionalProperties`"):
        with_property({"patternProperties": {r"^\p{L}$": NUMBER}, "unevaluatedProperties": False})
