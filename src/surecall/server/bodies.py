"""Reading a JSON body within limits. As a dependency it runs after authentication, unlike FastAPI's own."""

import asyncio
import codecs
import math
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack
from typing import Generic, TypeVar

from fastapi import Request
from pydantic import BaseModel, ValidationError
from pydantic_core import from_json
from starlette.requests import ClientDisconnect

from surecall.base_models import Json, JsonObject, describe
from surecall.server.access import caller_of, require_json
from surecall.server.problems import Problem, invalid

M = TypeVar("M", bound=BaseModel)

# The longest message fits even if each character is written as two \u escapes.
MAX_BODY_BYTES = 512 * 2**10
# The most that files may take, in base64 with line breaks.
MAX_BODY_BYTES_WITH_FILES = 20 * 2**20
MAX_DEPTH = 32
MAX_VALUES = 10_000
MAX_SEPARATORS = MAX_BODY_BYTES // 2
READ_SECONDS = 120


class JsonBody(Generic[M]):
    """Use as `Annotated[Body, Depends(JsonBody(Body))]`. Only a body with files needs a larger `limit`."""

    def __init__(self, model: type[M], limit: int = MAX_BODY_BYTES, values: int = MAX_VALUES) -> None:
        self.model, self.limit, self.values = model, limit, values

    async def __call__(self, request: Request) -> AsyncIterator[M]:
        require_json(request)
        if request.headers.get("content-encoding", "identity").lower() != "identity":
            raise Problem(415, "unsupported_media_type", "Send the body without a Content-Encoding.")
        with ExitStack() as held:
            try:
                async with asyncio.timeout(READ_SECONDS):
                    parsed = self._parse(await self._read(request, held))
            except (TimeoutError, ClientDisconnect):
                raise Problem(408, "request_timeout", f"Send the body within {READ_SECONDS} s.") from None
            yield parsed

    async def _read(self, request: Request, held: ExitStack) -> bytearray:
        declared = request.headers.get("content-length", "")
        self._check_size(int(declared) if declared.isdecimal() else 0)
        body = bytearray()
        async for chunk in request.stream():
            self._check_size(len(body) + len(chunk))
            if len(body) <= MAX_BODY_BYTES < len(body) + len(chunk):
                caller = caller_of(request)
                held.enter_context(caller.service.uploads.held(caller.principal))
            body += chunk
        return body

    def _check_size(self, size: int) -> None:
        if size > self.limit:
            raise Problem(413, "body_too_large", f"This request's body may have {self.limit:,} bytes.")

    def _parse(self, body: bytearray) -> M:
        # Megabytes of tiny values would take far more time and memory than a file of that size.
        if len(body) > MAX_BODY_BYTES and sum(map(body.count, (b",", b"[", b"{"))) > MAX_SEPARATORS:
            raise Problem(413, "body_too_large", "The body has too many values. Only files may be large.")
        if body.startswith(codecs.BOM_UTF8):
            del body[: len(codecs.BOM_UTF8)]
        try:
            value = from_json(body)
        except ValueError as error:
            raise Problem(400, "invalid_json", f"The body is not JSON in UTF-8: {error}.") from None
        _check(value, self.values)
        try:
            return self.model.model_validate(value)
        except ValidationError as error:
            raise invalid(f"Invalid body: {describe(error)}.") from None

    def described(self) -> JsonObject:
        """As OpenAPI's request body."""
        schema = self.model.model_json_schema()
        content = {"application/json": {"schema": _inlined(schema, schema.pop("$defs", {}))}}
        return {"required": True, "content": content}


def _check(body: Json, most: int) -> None:
    level, count = [body], 0
    for _ in range(MAX_DEPTH + 1):
        if (count := count + len(level)) > most:
            raise Problem(413, "body_too_large", f"The body may have {most:,} keys and values.")
        if not (level := [part for value in level for part in _parts(value)]):
            return
    raise invalid(f"The body may be nested {MAX_DEPTH} levels deep.")


def _parts(value: Json) -> Sequence[Json]:
    if isinstance(value, str) and "\0" in value:
        raise invalid("The body has a NUL character (\\u0000) in a string. Remove it.")
    if isinstance(value, float) and not math.isfinite(value):
        raise invalid("The body has a number that is not finite.")
    return (*value, *value.values()) if isinstance(value, dict) else value if isinstance(value, list) else ()


def _inlined(schema: Json, definitions: JsonObject) -> Json:
    """A router cannot add to the components of its host's document."""
    if isinstance(schema, list):
        return [_inlined(part, definitions) for part in schema]
    if not isinstance(schema, dict):
        return schema
    referred = definitions[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else {}
    # A discriminator's mapping holds references, and `oneOf` says the same without it.
    kept = {name: part for name, part in (referred | schema).items() if name not in ("$ref", "discriminator")}
    return {name: _inlined(part, definitions) for name, part in kept.items()}
