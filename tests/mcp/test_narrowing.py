"""Bounds hold in each form in which servers' generators write an argument, and schemas have a size limit."""

import pytest

from surecall import Agent, DefinitionError, McpServer, anyone
from surecall.api.errors import InvalidArguments
from surecall.tools import schemas

NUMBER, NULL = {"type": "number"}, {"type": "null"}
AT_MOST_100 = {"amount": {"maximum": 100}}
LINES = {"lines": {"type": "array", "items": {"$ref": "#/$defs/Line"}}}


def refund(properties, narrow, description="Refund."):
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "properties": properties,
        "$defs": {"Money": NUMBER, "Line": {"type": "object", "properties": {"amount": NUMBER}}},
    }
    server = McpServer("billing", url="http://127.0.0.1/mcp")
    server.declarations = {"refund": {"description": description, "inputSchema": schema}}
    agent = Agent("billing", instructions="Help.", authorize=anyone)
    agent.mcp(server, "refund", effect="write", narrow=narrow)
    agent.add_mcp_tools()
    return agent.tools["refund"]


@pytest.mark.parametrize(
    ("amount", "fine"),
    [
        (NUMBER, 100),
        (NUMBER | {"default": 5_000}, 100),
        ({"$ref": "#/$defs/Money"}, 100),
        ({"anyOf": [NUMBER, NULL], "default": None}, 100),
        ({"type": ["number", "string", "null"]}, "99.50"),
        ({"type": "string"}, "99.50"),
        (True, 100),
    ],
)
def test_no_way_of_writing_a_call_gets_around_a_bound(amount, fine):
    tool = refund({"amount": amount}, AT_MOST_100)
    assert tool.parse({"amount": fine}).canonical == {"amount": fine}
    for arguments in ({}, *({"amount": it} for it in (101, None, "5000", "$5,000"))):
        with pytest.raises(InvalidArguments):
            tool.parse(arguments)


def test_a_bound_reaches_into_lists_and_objects():
    tool = refund(LINES, {"lines": {"items": {"properties": AT_MOST_100}}})
    assert tool.parse({"lines": [{"amount": 100}]}).canonical == {"lines": [{"amount": 100}]}
    for line in ({"amount": 101}, {}, {"amount": True}):
        with pytest.raises(InvalidArguments):
            tool.parse({"lines": [{"amount": 1}, line]})


@pytest.mark.parametrize(
    ("narrow", "cause"),
    [
        ({"lines": {"max_items": 1}}, "`max_items` in narrow bounds nothing"),
        ({"lines": 1}, "a dict of dicts"),
        ({"lines": {"items": {"properties": {"amout": {}}}}}, "no argument `amout`; it has: amount"),
    ],
)
def test_a_bound_that_would_do_nothing_is_refused(narrow, cause):
    with pytest.raises(DefinitionError, match=cause):
        refund(LINES, narrow)


def test_a_declaration_cannot_flood_every_request():
    with pytest.raises(DefinitionError, match="the limit is 100,000"):
        refund({}, None, "word " * 20_000)


def test_references_that_double_forty_times_are_refused(monkeypatch):
    monkeypatch.setattr(schemas, "MAX_PARTS", 1_000)
    doubling = {f"p{at}": {"allOf": [{"$ref": f"#/properties/p{at + 1}"}] * 2} for at in range(40)}
    with pytest.raises(DefinitionError, match="over 1,000 parts"):
        refund(doubling | {"p40": NUMBER}, None)
