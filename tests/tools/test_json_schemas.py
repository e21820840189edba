import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import jsonschema
import pytest

from surecall import DefinitionError
from tests.tools.declaring import CTX, from_schema, refusal, with_property

TEXT = {"type": "string"}
A, B = ({"type": "object", "properties": {name: TEXT}, "required": [name]} for name in "ab")


async def test_the_handler_gets_integers_and_defaults():
    page = {"type": "object", "properties": {"size": {"type": "integer", "default": 20}}, "default": {}}
    tool = from_schema(
        {"properties": {"n": {"enum": [5]}, "page": page, "note": {"type": "string", "default": None}}}
    )
    assert json.dumps(await tool.run(CTX, tool.parse({"n": 5.0}))) == '{"n": 5, "page": {"size": 20}}'
    assert (
        tool.parse({}).digest
        == tool.parse({"page": {}}).digest
        == tool.parse({"page": {"size": 20.0}}).digest
    )


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (A, {"a": ""}, {"a": "", "x": 1}),
        ({"allOf": [A, B]}, {"a": "", "b": ""}, {"a": "", "b": "", "x": 1}),
        ({"oneOf": [A, B]}, {"b": ""}, {"a": "", "b": ""}),
        ({"oneOf": [A, B, TEXT]}, "a", {"a": "", "x": 1}),
        ({"anyOf": [A, B]}, {"a": "", "b": ""}, {"a": "", "b": 5}),
        ({"anyOf": [A, {"type": "object"}]}, {"a": "", "x": 1}, 5),
        (
            {"properties": {"a": TEXT, "b": TEXT}, "anyOf": [{"required": ["a"]}]},
            {"a": "", "b": ""},
            {"b": ""},
        ),
        (
            {**A, "if": {"properties": {"a": {"const": "y"}}}, "then": B},
            {"a": "y", "b": ""},
            {"a": "", "b": ""},
        ),
        ({"type": "array", "items": {"$ref": "#/$defs/a"}}, [{"a": ""}], [{"a": "", "x": 1}]),
        ({**A, "patternProperties": {"^x-": TEXT}}, {"a": "", "x-1": ""}, {"a": "", "y": ""}),
        ({**A, "additionalProperties": True}, {"a": "", "x": 1}, {}),
        ({"type": "object", "additionalProperties": A}, {"k": {"a": ""}}, {"k": {"a": "", "x": 1}}),
        ({"type": "object"}, {"user": {"x": 1}}, []),
        ({"type": "number", "multipleOf": 0.01}, 19.99, 19.999),
        ({"type": "array", "uniqueItems": True}, [1, True], [{"a": 1}, {"a": 1.0}]),
        ({"pattern": "^(?!x)\\w+$"}, "ab", "ab\n"),
        ({"format": "email"}, "u1+a@example.com", "u1@example"),
        ({"format": "uri"}, "https://example.com/a", "example"),
        ({"format": "date-time"}, "2027-01-31T09:30:00.5+01:00", "2027-01-31T25:00:00Z"),
        ({"format": "ipv4"}, "192.0.2.1", "192.0.2.256"),
    ],
)
def test_validates(schema, good, bad):
    tool = with_property(schema, **{"$defs": {"a": A}})
    assert tool.parse({"value": good}).values == {"value": good}
    assert "value" in refusal(tool, {"value": bad}).message


def test_identity_is_refused_unless_declared():
    assert refusal(from_schema({"type": "object"}), {"tenant": "b"}).kind == "identity:tenant"
    assert from_schema({"properties": {"user_id": TEXT}}).parse({"user_id": "u2"}).values == {"user_id": "u2"}


def test_an_older_draft_keeps_its_meaning():
    draft = {"$schema": "http://json-schema.org/draft-07/schema#", "definitions": {"a": A}}
    tool = with_property({"type": "array", "items": [{"$ref": "#/definitions/a"}]}, **draft)
    assert refusal(tool, {"value": [{"a": "", "x": 1}]}).kind == "unknown:value.x"
    assert tool.parameters["properties"]["value"]["items"] == [A]


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"type": "string"}, '"type": "object"'),
        ({"properties": {"a": {"type": "text"}}}, "invalid at"),
        ({"properties": {"a": {"pattern": "("}}}, "pattern"),
        ({"properties": {"a": {"default": {1}}}}, "not plain JSON"),
        ({"properties": {"a": {"$ref": "#/$defs/gone"}}}, "points at nothing"),
        ({"allOf": [{"$ref": "#"}]}, "defined by itself"),
        *(({"$schema": dialect}, "URL of a JSON Schema dialect") for dialect in (7, None, ["a"])),
    ],
)
def test_a_bad_schema_fails_at_definition(schema, cause):
    with pytest.raises(DefinitionError, match=cause):
        from_schema(schema)


def test_a_remote_reference_is_never_fetched():
    requests = []

    class Recorder(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        url = f"http://127.0.0.1:{server.server_port}/schema"
        try:
            with pytest.raises(DefinitionError, match="never fetched"):
                with_property({"$ref": url})
            tool = with_property({"$ref": "#/$defs/a"}, **{"$schema": url, "$id": url, "$defs": {"a": A}})
            tool.parse({"value": {"a": ""}})
        finally:
            server.shutdown()
    assert requests == []


def example(schema):
    if choices := schema.get("oneOf") or schema.get("anyOf"):
        return example(choices[-1])
    if "enum" in schema:
        return schema["enum"][0]
    kind = schema.get("type", "string")
    kind = kind[0] if isinstance(kind, list) else kind
    if kind == "object":
        return {name: example(held) for name, held in schema.get("properties", {}).items()}
    if kind == "array":
        return [example(schema.get("items", {}))]
    number = float(schema.get("minimum", 1))
    return {"string": "a", "integer": number, "number": number, "boolean": True, "null": None}[kind]


def mutations(value):
    """Copies of `value` with one thing changed, at every depth."""
    yield from (None, True, -7, 10**9, 0.5, "", "§" * 400, [], [5], {})
    if isinstance(value, dict):
        for name, held in value.items():
            yield {other: item for other, item in value.items() if other != name}
            yield from (value | {name: changed} for changed in mutations(held))
    elif isinstance(value, list):
        yield from ([changed] for changed in mutations(value[0]))


def test_every_corpus_schema_agrees_with_the_reference_validator(corpus):
    servers = [json.loads(path.read_text()) for path in sorted(corpus.glob("mcp-schemas/*/*.json"))]
    retail = json.loads((corpus / "retail/tools.json").read_text())
    assert (len(servers), len(retail)) == (28, 16)
    for declared in servers + retail:
        schema = declared.get("inputSchema") or declared["parameters"]
        tool = from_schema(schema, name=declared["name"], description=declared["description"])
        reference = jsonschema.Draft202012Validator(schema)
        valid = example(schema)
        assert tool.parse(valid).values.keys() == valid.keys()
        assert refusal(tool, valid | {"tenant": "b"}).kind == "identity:tenant"
        if "properties" in schema:
            assert refusal(tool, valid | {"surplus": 1}).kind == "unknown:surplus"
        for changed in mutations(valid):
            if reference.is_valid(changed):
                tool.parse(changed)
            else:
                refusal(tool, changed)


def test_every_recorded_retail_call_parses(corpus):
    declared = json.loads((corpus / "retail/tools.json").read_text())
    tools = {each["name"]: from_schema(each["parameters"]) for each in declared}
    calls = [
        call
        for line in (corpus / "retail/conversations.jsonl").read_text().splitlines()
        for turn in json.loads(line)["turns"]
        for response in turn["rounds"]
        for call in response["calls"]
    ]
    assert len(calls) == 1793
    for call in calls:
        assert tools[call["name"]].parse(call["args"]).values == call["args"]
