"""Sends a request through google-genai, once."""

# Subclassing the SDK's config makes mypy look here for an optional Pillow type. Ruff still checks names.
# mypy: disable-error-code="name-defined"

import asyncio
import base64
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from enum import Enum
from functools import cached_property
from typing import Any, Self

import httpx2
from google import genai
from google.auth import exceptions as auth_errors
from google.genai import errors, types
from pydantic_core import to_json

from surecall.api.errors import ConfigurationError
from surecall.base_models import Json, JsonObject
from surecall.gemini import calls_as_text, environment, thinking
from surecall.gemini.accounts import Accounts, Link, SoleClient
from surecall.gemini.assembly import Assembly
from surecall.gemini.exchange import STAND_IN_HEADER, Account, ModelFailure, Reply, Request
from surecall.gemini.failures import MAX_REQUEST_BYTES, failure, from_status
from surecall.settings import Settings

MAX_CONTINUATIONS = 4
MAX_CONNECTIONS = 512
_LOCATIONS = (
    "Vertex serves each model only in some locations, and the default model only in global, us and eu. "
    "Check GOOGLE_CLOUD_LOCATION."
)
_DEPTHS = ("thinkingLevel", "thinkingBudget")
_LARGE_BYTES = 1_000_000
_PIECE_BYTES = 256_000
# The SDK insists on contents. The real ones come through `_BODY`, or a caller's client's `extra_body`.
_PLACEHOLDER = types.Content()
_BODY: ContextVar[list[bytes]] = ContextVar("body")
_RESPONSES: ContextVar[list[httpx2.Response]] = ContextVar("responses")


class _Config(types.GenerateContentConfig):
    """Made afresh for each call, from values that nothing changes."""

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        """The SDK deep-copies its config, which on a caller's client holds the whole transcript."""
        return self.model_copy()

    def __contains__(self, name: object) -> bool:
        """The SDK asks this for each field. Without it Python walks all fields, for 2% of a turn's CPU."""
        return False


class _Http(httpx2.AsyncClient):
    """Sends the body as pydantic serialised it.

    This leans on how the SDK uses its HTTP client, because long conversations need it: the SDK's own
    `extra_body` takes four times the CPU for a request of 200 turns, and ten times for one of 2,000.
    """

    def build_request(self, *args: Any, **options: Any) -> httpx2.Request:
        encoded = _BODY.get()
        options["content"] = encoded[0]
        if (size := len(encoded[0])) > _LARGE_BYTES:
            options["content"] = _in_pieces(encoded)
            options["headers"] = {**options["headers"], "Content-Length": str(size)}
        return super().build_request(*args, **options)

    async def send(self, *args: Any, **options: Any) -> httpx2.Response:
        response = await super().send(*args, **options)
        if not response.is_closed:
            _RESPONSES.get().append(response)
        return response


async def _in_pieces(encoded: list[bytes]) -> AsyncIterator[bytes]:
    """Given whole, a body is copied by each layer below, and kept until the garbage collector comes."""
    for start in range(0, len(encoded[0]), _PIECE_BYTES):
        yield encoded[0][start : start + _PIECE_BYTES]


class Gemini:
    """A `client` passed in stays its owner's to close."""

    is_vertex = False
    _http: httpx2.AsyncClient | None = None

    def __init__(
        self, settings: Settings, client: genai.Client | None = None, *, needs_credentials: bool = True
    ) -> None:
        """Without `needs_credentials`, every request is expected to come with an account."""
        thinking.require(settings.thinking, settings.model)
        self._settings = settings
        self._options = types.HttpOptions(
            timeout=round(settings.model_timeout_seconds * 1000),
            retry_options=types.HttpRetryOptions(attempts=1),
        )
        self._own = None if client is None else Link(client, is_ours=False)
        if client is None and (needs_credentials or environment.has_credentials()):
            self._own = Link(_client_from_environment(self._pooled), is_ours=True)
        self._accounts = None if isinstance(client, SoleClient) else Accounts(self._client_for_key)
        self.is_vertex = bool(self._own and self._own.client.vertexai)
        self._config = _Config(
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
            automatic_continuation=False,
        )

    @cached_property
    def _pooled(self) -> types.HttpOptions:
        """All clients that Surecall makes share one pool of connections."""
        self._http = _Http(limits=httpx2.Limits(max_connections=MAX_CONNECTIONS, keepalive_expiry=60))
        return self._options.model_copy(update={"httpx_async_client": self._http})

    def _client_for_key(self, key: str) -> Awaitable[genai.Client]:
        options = self._pooled.model_copy(update={"api_version": "v1beta"})
        # Making one loads the system's certificates.
        return asyncio.to_thread(genai.Client, vertexai=False, api_key=key, http_options=options)

    async def aclose(self) -> None:
        if self._accounts:
            await self._accounts.aclose()
        if self._http is not None:
            await self._http.aclose()
        if self._own and self._own.is_ours:
            await self._own.client.aio.aclose()
            self._own.client.close()

    async def _link(self, account: Account | None) -> Link:
        chosen = await self._accounts.link(account) if account and self._accounts else None
        if (link := chosen or self._own) is None:
            raise failure("bad_api_key", "the agent's `client` chose none, and the worker has none")
        return link

    async def generate(self, request: Request, on_text: Callable[[str], None] | None = None) -> Reply:
        """One attempt, which raises only `ModelFailure`. `on_text` gets the answer's text as it arrives."""
        assembly, is_vertex = Assembly(request.model, on_text, request.contents), False
        send = self._stream if on_text or self._settings.stream else self._fetch
        try:
            link = await self._link(request.account)
            is_vertex = bool(link.client.vertexai)
            body = self._body(request, is_vertex=is_vertex)
            async with asyncio.timeout(self._settings.model_timeout_seconds):
                await send(link, request, body, assembly)
                for _ in range(MAX_CONTINUATIONS):
                    if (token := assembly.continuation()) is None:
                        break
                    await send(link, request, body | {"continuationToken": token}, assembly)
            reply = assembly.reply()
            if reply.text and calls_as_text.is_call(reply.text, {it["name"] for it in request.declarations}):
                raise failure("malformed_reply", "a call was written as text")
            return reply
        except Exception as error:
            failed = _classify(error)
        if failed.code in ("bad_api_key", "permission_denied") and request.account and self._accounts:
            self._accounts.forget(request.account)  # The next request gets a key that has been replaced.
        if is_vertex and failed.code == "unknown_model":
            failed.detail = f"{_LOCATIONS} {failed.detail}"
        # Raised out here so that no exception that holds the request, and so the key, is chained to it.
        failed.usage, failed.model_version = assembly.usage, assembly.model_version
        raise failed

    def _body(self, request: Request, *, is_vertex: bool) -> JsonObject:
        options = request.options
        body: JsonObject = {"contents": request.contents, "generationConfig": self._generation(request)}
        body |= options.terms
        if not is_vertex:  # Or Google keeps a copy that `erase` cannot reach. Vertex has no such field.
            body["store"] = False
        if request.instructions:
            body["systemInstruction"] = {"parts": [{"text": request.instructions}]}
        tools: list[JsonObject] = [{name: it} for name, it in options.built_in.items()]
        config: JsonObject = {"includeServerSideToolInvocations": True} if tools else {}
        if request.declarations:
            mode = request.mode
            if mode.allow:
                # Gemini takes an allowlist only under ANY and VALIDATED.
                name = "VALIDATED" if mode.name == "AUTO" else mode.name
                config["functionCallingConfig"] = {"mode": name, "allowedFunctionNames": mode.allow}
            elif not (tools and mode.name == "AUTO"):  # Beside its own tools, Gemini picks the mode.
                config["functionCallingConfig"] = {"mode": mode.name}
            tools.append({"functionDeclarations": list(request.declarations)})
        return body | {"tools": tools, "toolConfig": config} if tools else body

    def _generation(self, request: Request) -> JsonObject:
        generation: JsonObject = {
            "maxOutputTokens": self._settings.max_output_tokens
        } | request.options.generation
        thought = dict(generation.pop("thinkingConfig", ()))
        if request.own_thinking:
            thought = {name: it for name, it in thought.items() if name not in _DEPTHS}
        elif self._settings.thinking and thought.keys().isdisjoint(_DEPTHS):
            thought["thinkingLevel"] = self._settings.thinking.upper()
        if thought:
            generation["thinkingConfig"] = thought
        if (schema := request.response_schema) is not None:
            generation |= {"responseMimeType": "application/json", "responseJsonSchema": schema}
        return generation

    @contextmanager
    def _sending(
        self, link: Link, request: Request, body: JsonObject, *, raw: bool
    ) -> Iterator[types.GenerateContentConfig]:
        encoded = [_encoded(body, request.encoded)]
        if len(encoded[0]) > MAX_REQUEST_BYTES:
            raise failure("request_too_large", f"{len(encoded[0]):,} bytes")
        _BODY.set(encoded)
        options = None if link.is_ours else self._options.model_copy(update={"extra_body": body})
        try:
            yield self._config.model_copy(
                update={"http_options": options, "should_return_http_response": raw}
            )
        finally:
            encoded.clear()  # Pooled connections keep a copy of the context.

    async def _fetch(self, link: Link, request: Request, body: JsonObject, assembly: Assembly) -> None:
        with self._sending(link, request, body, raw=True) as config:
            response = await link.client.aio.models.generate_content(
                model=request.model, contents=_PLACEHOLDER, config=config
            )
        http = response.sdk_http_response or types.HttpResponse()
        assembly.stand_in = STAND_IN_HEADER in (http.headers or ())
        with _reading():
            chunk = json.loads(http.body or "{}")
            if "error" in chunk:
                raise errors.APIError(chunk["error"].get("code"), chunk)
        assembly.add(chunk)

    async def _stream(self, link: Link, request: Request, body: JsonObject, assembly: Assembly) -> None:
        # The SDK offers no raw body for streams, so its typed chunks are turned back into wire JSON.
        with self._sending(link, request, body, raw=False) as config:
            async with _closing_responses():
                chunks = await link.client.aio.models.generate_content_stream(
                    model=request.model, contents=_PLACEHOLDER, config=config
                )
                while chunk := await _next_chunk(chunks):
                    http = chunk.sdk_http_response or types.HttpResponse()
                    assembly.stand_in = STAND_IN_HEADER in (http.headers or ())
                    assembly.add(_to_wire(chunk))


def _encoded(body: JsonObject, contents: Sequence[bytes] | None) -> bytes:
    """Encoding the whole transcript for each request would make every turn dearer than the one before."""
    if contents is None:
        return to_json(body)
    rest = to_json(body, exclude={"contents"})
    return b'{"contents":[%b],%b' % (b",".join(contents), rest[1:])


@asynccontextmanager
async def _closing_responses() -> AsyncIterator[None]:
    """The SDK leaves a stream that is given up to the garbage collector, and Gemini goes on generating."""
    responses: list[httpx2.Response] = []
    _RESPONSES.set(responses)
    try:
        yield
    finally:
        while responses:
            await responses.pop().aclose()


async def _next_chunk(
    chunks: AsyncIterator[types.GenerateContentResponse],
) -> types.GenerateContentResponse | None:
    try:
        with _reading():
            return await anext(chunks, None)
    except (httpx2.RemoteProtocolError, httpx2.ReadError) as error:
        raise failure("cut_stream", type(error).__name__) from None


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except auth_errors.GoogleAuthError:
        raise  # Some are also a ValueError.
    except (AttributeError, RecursionError, TypeError, ValueError) as error:
        raise failure("malformed_reply", f"{type(error).__name__} while reading the reply") from None


def _client_from_environment(options: types.HttpOptions) -> genai.Client:
    if not environment.has_credentials():
        raise ConfigurationError(f"There are no Gemini credentials. {environment.REMEDY}")
    key = environment.api_key()
    if not (key.isascii() and key.isprintable()):
        raise ConfigurationError("The Gemini API key holds a character that no key has. Copy it again.")
    version = None if environment.uses_vertex() else "v1beta"
    try:
        return genai.Client(http_options=options.model_copy(update={"api_version": version}))
    except (ValueError, auth_errors.GoogleAuthError) as error:
        raise ConfigurationError(
            f"The Gemini credentials are unusable: {error} {environment.REMEDY}"
        ) from None


def _to_wire(value: Json) -> Json:
    """Not a JSON-mode dump, which would turn NaN into null and signatures into another base64."""
    match value:
        case Enum():
            return value.value
        case bytes():
            return base64.b64encode(value).decode()
        case list():
            return [_to_wire(item) for item in value]
        case _ if fields := getattr(type(value), "model_fields", None):
            present = ((name, item) for name, item in vars(value).items() if item is not None)
            return {fields[name].alias or name: _to_wire(item) for name, item in present}
    return value


def _classify(error: Exception) -> ModelFailure:
    # Only the type is quoted where the text could hold a header.
    kind = type(error).__name__
    match error:
        case ModelFailure():
            return error
        case errors.APIError():
            key = _key_sent(error.response) or environment.api_key()
            delay = getattr(error.response, "headers", {}).get("retry-after", "")
            return from_status(error.code if isinstance(error.code, int) else 500, error.details, key, delay)
        case TimeoutError() | httpx2.TimeoutException():
            return failure("model_timeout")
        case httpx2.LocalProtocolError() | httpx2.UnsupportedProtocol():
            return failure("client_error", f"{kind}: check the key and the base URL")
        case httpx2.RequestError() | auth_errors.TransportError() | OSError():
            return failure("model_unavailable", f"{kind}: {error}")
        case auth_errors.GoogleAuthError():
            return failure("model_unavailable" if error.retryable else "bad_api_key", kind)
    # A caller's client may run on httpx or aiohttp, neither of which Surecall depends on.
    if any(base.__name__ in ("TransportError", "ClientError") for base in type(error).__mro__):
        return failure("model_unavailable", kind)
    return failure("client_error", f"{kind}: {error}")


def _key_sent(response: object) -> str:
    """Error messages can quote the key. A caller's client shows it only on the request it made."""
    http = getattr(response, "response_stream", response)  # An error inside a stream wraps the response.
    request = getattr(http, "request_info", None) or getattr(http, "request", None)  # aiohttp, or httpx
    return str(getattr(request, "headers", {}).get("x-goog-api-key", ""))
