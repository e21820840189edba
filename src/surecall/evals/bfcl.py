"""Turning the Berkeley Function Calling Leaderboard's single-turn categories into cases."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from surecall.api.errors import DefinitionError, InvalidArguments
from surecall.base_models import Json, JsonObject
from surecall.evals.case_files import EvalError, error_at, json_lines
from surecall.evals.cases import Case
from surecall.evals.matching import ABSENT
from surecall.evals.suite import declared_agent
from surecall.redaction.scrub import REDACTED, scrub_text
from surecall.tools.schemas import map_children

CREDIT = "the Berkeley Function Calling Leaderboard's (Apache-2.0)"
_ANSWERS = "possible_answer"
_TYPES = {"dict": "object", "float": "number", "tuple": "array"}
_LEFT_OUT = ""
# These need BFCL's own simulators or Java's and JavaScript's types, or have no one right call.
_UNSUPPORTED = ("multi_turn", "memory", "web_search", "java", "_relevance", "format_sensitivity")


def question_files(source: Path) -> tuple[list[Path], list[Path]]:
    """Those that can be imported, and the rest."""
    files = sorted(source.glob("BFCL_*.json")) if source.is_dir() else [source]
    unsupported = [file for file in files if any(word in file.name for word in _UNSUPPORTED)]
    if len(unsupported) == len(files):
        raise EvalError(f"{source} holds no single-turn Python category. Name BFCL's `data` folder.")
    return [file for file in files if file not in unsupported], unsupported


def cases_of(file: Path) -> Iterator[JsonObject]:
    answers = None if "irrelevance" in file.name else _answers(file.parent / _ANSWERS / file.name)
    for line, question in json_lines(file):
        try:
            if answers is not None and question["id"] not in answers:
                raise error_at(file, line, f"{question['id']} has no answer in {_ANSWERS}/{file.name}.")
            yield _case(question, [] if answers is None else answers[question["id"]])
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise error_at(file, line, f"this is not a BFCL question ({error!r:.300}).") from None


def _answers(file: Path) -> dict[str, list[JsonObject]]:
    answers = {}
    for line, answer in json_lines(file):
        if not (isinstance(answer, dict) and isinstance(answer.get("id"), str) and "ground_truth" in answer):
            raise error_at(file, line, "an answer needs `id` and `ground_truth`.")
        answers[answer["id"]] = answer["ground_truth"]
    return answers


def _case(question: JsonObject, truth: list[JsonObject]) -> JsonObject:
    messages = question["question"][0]
    spoken = [message for message in messages if message["role"] != "system"]
    tools = [
        {
            "name": it["name"],
            "description": it["description"] or it["name"],
            "parameters": _schema(it["parameters"]),
        }
        for it in question["function"]
    ]
    # A few questions open with an earlier exchange, which cannot be put in the model's mouth.
    said = "\n\n".join(
        it["content"] if len(spoken) == 1 else f"{it['role']}: {it['content']}" for it in spoken
    )
    fields = {tool["name"]: tool["parameters"].get("properties", {}) for tool in tools}
    calls = [_call(name, it, fields.get(name, {}), said) for call in truth for name, it in call.items()]
    instructions = "\n\n".join(message["content"] for message in messages if message["role"] == "system")
    case = {
        "id": question["id"],
        "tags": [question["id"].rpartition("_")[0]],
        "labelled_by": CREDIT,
        # BFCL judges the first response alone, and has no results for an answer to be faithful to.
        "declare": {"instructions": instructions, "tools": tools, "tool_rounds": 1},
        "turns": [{"say": said.strip() or "(nothing)", "calls": calls, "answer": {"check": False}}],
    }
    return case | ({"skip": flaw} if (flaw := _flaw(case)) else {})


def _schema(schema: JsonObject) -> JsonObject:
    schema = {key: held for key, held in map_children(schema, _schema).items() if key != "optional"}
    if (kind := schema.pop("type", "any")) != "any":
        schema = {"type": _TYPES.get(kind, kind)} | schema
    if kind in ("array", "tuple") and "enum" in schema:  # Meant for the items: no list could equal one.
        schema["items"] = _schema({"enum": schema.pop("enum")} | schema.get("items", {}))
    elif kind in ("integer", "float", "number", "boolean") and "enum" in schema:
        schema["enum"] = [_unquoted(choice) for choice in schema["enum"]]
    return schema


def _unquoted(choice: Json) -> Json:
    with suppress(AttributeError, ValueError):
        return json.loads(choice.lower())
    return choice


def _call(name: str, accepted: JsonObject, fields: JsonObject, said: str) -> JsonObject:
    args: JsonObject = {field: _choice(values) | {"$loose": True} for field, values in accepted.items()}
    heard = scrub_text(said)
    for choice in args.values():
        if any(isinstance(it, str) and it in said and it not in heard for it in choice["$one_of"]):
            choice["$one_of"].append(REDACTED)  # All that the model gets to see of a credential.
    # An optional argument that the tool lacks can only be left out, which its schema sees to.
    args = {field: it for field, it in args.items() if field in fields or not it.get("$optional")}
    return {"tool": name, "args": args | {field: {"$absent": True} for field in fields if field not in args}}


def _choice(values: Json) -> JsonObject:
    # An empty list of accepted values stands for the value [].
    values = values if isinstance(values, list) and values else [values]
    return {"$one_of": list(map(_value, values))} | ({"$optional": True} if _LEFT_OUT in values else {})


def _value(value: Json) -> Json:
    if isinstance(value, dict):
        return {name: _choice(values) for name, values in value.items()}
    return list(map(_value, value)) if isinstance(value, list) else value


def example(expected: Json, schema: Json, *, required: bool = True) -> Json:
    """The plainest value that an imported expectation accepts, or `ABSENT`."""
    if isinstance(expected, list):
        return [example(item, schema.get("items", {})) for item in expected]
    if not isinstance(expected, dict):
        return expected
    if expected.get("$absent") or (expected.get("$optional") and not required):
        return ABSENT
    if "$one_of" in expected:
        return example(min(expected["$one_of"], key=lambda it: it in (_LEFT_OUT, None)), schema)
    values = {
        name: example(
            it, schema.get("properties", {}).get(name, {}), required=name in schema.get("required", ())
        )
        for name, it in expected.items()
    }
    return {name: value for name, value in values.items() if value is not ABSENT}


def _flaw(data: JsonObject) -> str | None:
    """Why no model could pass the case, since Surecall refuses what breaks a schema."""
    case = Case.model_validate(data)
    assert case.declare
    try:
        tools = declared_agent(case.id, case.declare).tools
    except DefinitionError as error:
        return f"A declaration is unusable: {error}."
    for call in case.turns[0].calls or ():
        if call.tool not in tools:
            return f"The answer calls {call.tool}, which is not declared."
        try:
            tools[call.tool].parse(example(call.args, tools[call.tool].parameters))
        except InvalidArguments as error:
            return f"The answer breaks the schema of {call.tool}: {error.message}"
    return None
