"""Adding the developer's bounds to a server's schema, so that no way of writing a call gets around them."""

from collections.abc import Iterator, Mapping, Sequence

from jsonschema import Draft202012Validator
from jsonschema.validators import validator_for

from surecall.api.errors import DefinitionError
from surecall.base_models import Json, JsonObject
from surecall.tools.arguments import Schema
from surecall.tools.keywords import NUMERIC

_PLAIN_NUMBER = {"pattern": r"^-?[0-9]+(\.[0-9]+)?$"}


def narrowed(schema: JsonObject, narrow: Mapping[str, JsonObject]) -> JsonObject:
    written_out = Schema(schema).declared
    keywords = {*validator_for(schema, default=Draft202012Validator).VALIDATORS, "description"}
    _check([written_out], {"properties": narrow}, keywords)
    return _with_fields(schema, narrow)


def _check(held: Sequence[Json], bounds: Json, keywords: set[str]) -> None:
    """JSON Schema ignores a misspelt keyword or field, and the bound with it."""
    if not isinstance(bounds, Mapping) or not isinstance(bounds.get("properties", {}), Mapping):
        raise DefinitionError('narrow is a dict of dicts, such as {"amount": {"maximum": 100}}')
    if unknown := bounds.keys() - keywords:
        raise DefinitionError(f"`{min(unknown)}` in narrow bounds nothing; use a keyword such as maximum")
    parts = list(_with_branches(held))
    fields = [field for part in parts for field in part.get("properties", {}).items()]
    for name, inner in bounds.get("properties", {}).items():
        if not (found := [schema for known, schema in fields if known == name]):
            raise DefinitionError(f"it has no argument `{name}`; it has: {', '.join(dict(fields)) or 'none'}")
        _check(found, inner, keywords)
    if "items" in bounds:
        _check([part.get("items") for part in parts], bounds["items"], keywords)


def _with_branches(held: Sequence[Json]) -> Iterator[JsonObject]:
    for schema in held:
        if isinstance(schema, dict):
            yield schema
            for keyword in ("allOf", "anyOf", "oneOf"):
                yield from _with_branches(schema.get(keyword, ()))


def _with_fields(schema: JsonObject, fields: Mapping[str, JsonObject]) -> JsonObject:
    own = schema.get("properties", {})
    return schema | {
        "properties": own | {name: _with_bounds(own.get(name), bounds) for name, bounds in fields.items()},
        # Left out, an argument means whatever the server likes: no `amount` is often "all of it".
        "required": list(dict.fromkeys([*schema.get("required", ()), *fields])),
    }


def _with_bounds(given: Json, bounds: JsonObject) -> JsonObject:
    schema = dict(given) if isinstance(given, dict) else {}
    schema.pop("default", None)
    schema.pop("nullable", None)
    also = [*schema.get("allOf", ()), *bounds.get("allOf", ())]
    if "$ref" in schema:  # Before draft 2019, whatever stands beside it is ignored.
        also.append({"$ref": schema.pop("$ref")})
    schema |= {keyword: it for keyword, it in bounds.items() if keyword not in ("properties", "items")}
    if "properties" in bounds:
        schema = _with_fields(schema, bounds["properties"])
    if "items" in bounds:
        schema["items"] = _with_bounds(schema.get("items"), bounds["items"])
    # Bounds pass over null, and over text such as "$5,000".
    if not isinstance(kind := schema.get("type"), str):
        also.append({"not": {"type": "null"}})
    if kind not in ("number", "integer") and bounds.keys() & set(NUMERIC):
        also.append(_PLAIN_NUMBER)
    return schema | {"allOf": also} if also else schema
