"""The stand-in itself: checks a request, picks the next reply and renders it as Gemini would."""

import json
import os
import re
import secrets
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager
from itertools import islice
from typing import Self

import httpx2
from google import genai
from google.genai import types

from surecall.base_models import JsonObject
from surecall.devserver.standin import faults, rules
from surecall.devserver.standin.replies import (
    Body,
    Call,
    Disconnect,
    Finish,
    Parts,
    Pause,
    Raw,
    Scripted,
    Wait,
)
from surecall.devserver.standin.request import BYTES_PER_TOKEN, StandInRequest
from surecall.devserver.standin.server import Response, Server, wait
from surecall.devserver.standin.signatures import Signatures
from surecall.gemini.accounts import SoleClient

Responder = Callable[[StandInRequest], Scripted]

_ROUTE = re.compile(
    r"/(?:v1|v1beta|(?:v1|v1beta1)(?:/projects/[^/]+/locations/[^/]+)?/publishers/google)"
    r"/models/(?P<model>[^/:]+):(?:generateContent|(?P<stream>streamGenerateContent\?alt=sse))"
)
_RAW_SIGNATURE = re.compile(rb'"thoughtSignature":\s*"([\w+/=-]+)"')


class GeminiStandIn:
    """Serves while its `with` block runs. The responder runs on the server's thread and must not block.

    With `silent_mismatch`, responses that do not match their calls get an empty STOP instead of a 400.
    With `bind_signatures` off, a signature holds after an edited prompt, as it did before Gemini 4.
    With `record` off, accepted requests are counted but not kept.
    """

    def __init__(
        self,
        responder: Responder | None = None,
        *,
        port: int = 0,
        api_key: str = "stand-in",
        issue_ids: bool = True,
        record: bool = True,
        model_version: str | None = None,
        signature_bytes: int = 96,
        silent_mismatch: bool = False,
        bind_signatures: bool = True,
    ) -> None:
        self.responder = responder
        self.api_key = api_key
        self.issue_ids = issue_ids
        self.record = record
        self.model_version = model_version
        self.silent_mismatch = silent_mismatch
        self.requests: list[StandInRequest] = []
        self.request_count = 0
        self.rejections: list[str] = []
        self.errors: list[Exception] = []
        self._port = port
        self._script: deque[Scripted] = deque()
        self._signatures = Signatures(signature_bytes, bound=bind_signatures)

    def __enter__(self) -> Self:
        self._server = Server(self._handle, self._port)
        return self

    def __exit__(self, *_: object) -> None:
        self._server.close()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._server.port}"

    @property
    def environment(self) -> dict[str, str]:
        """Variables that point google-genai here, overriding any real key, Vertex switch or proxy."""
        direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        return {
            "GOOGLE_API_KEY": "",
            "GEMINI_API_KEY": self.api_key,
            "GOOGLE_GEMINI_BASE_URL": self.url,
            "GOOGLE_VERTEX_BASE_URL": self.url,
            "GOOGLE_GENAI_USE_ENTERPRISE": "false",
            "GOOGLE_GENAI_USE_VERTEXAI": "false",
            "no_proxy": direct if direct == "*" else ",".join(filter(None, [direct, "127.0.0.1"])),
        }

    def client(self, *, vertexai: bool = False) -> genai.Client:
        options = types.HttpOptions(
            base_url=self.url,
            api_version="v1beta1" if vertexai else "v1beta",
            client_args={"trust_env": False},
            async_client_args={"trust_env": False, "limits": httpx2.Limits(max_connections=None)},
        )
        return SoleClient(vertexai=vertexai, api_key=self.api_key, http_options=options)

    @asynccontextmanager
    async def async_client(self) -> AsyncIterator[genai.Client]:
        """A `client` for async code, closed when the block ends.

        One left to the garbage collector is closed twice, and the second time stops the event loop from
        reading whichever socket has its descriptor by then.
        """
        with self.client() as client:
            async with client.aio:
                yield client

    def script(self, *replies: Scripted) -> None:
        """Queues one reply for each coming request. The responder answers once the queue is empty."""
        self._script.extend(replies)

    async def _handle(self, path: str, headers: dict[str, str], body: bytes) -> Response | None:
        route = _ROUTE.fullmatch(path)
        if route is None:
            return self._refuse(faults.http(404, f"There is no route {path}."))
        bearer = "/projects/" in path and headers.get("authorization") == f"Bearer {self.api_key}"
        if not bearer and headers.get("x-goog-api-key") != self.api_key:
            return self._refuse(faults.bad_key())
        try:
            stream = bool(route["stream"])
            request = StandInRequest(rules.parse(body), route["model"], path, stream, len(body), headers)
            rules.check(request, self._signatures, has_ref=b'"$ref"' in body)
        except rules.Outdated as refusal:
            self.rejections.append(str(refusal))
            return Response(400, [faults.http(400, "Request contains an invalid argument.").body])
        except rules.Refusal as refusal:
            response = self._refuse(faults.http(400, str(refusal)))
            silent = self.silent_mismatch and isinstance(refusal, rules.Mismatch)
            return self._render(request, faults.empty()) if silent else response
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            return self._refuse(faults.http(400, f"Invalid JSON payload received. {error}"))
        self.request_count += 1
        if self.record:
            self.requests.append(request)
        try:
            return await self._answer(request)
        except Exception as error:
            self.errors.append(error)
            return Response(400, [faults.http(400, f"No reply was scripted: {error!r}").body])

    def _refuse(self, refusal: Raw) -> Response:
        self.rejections.append(json.loads(refusal.body)["error"]["message"])
        return Response(refusal.status, [refusal.body])

    async def _answer(self, request: StandInRequest) -> Response | None:
        if self._script:
            reply = self._script.popleft()
        elif self.responder:
            reply = self.responder(request)
        else:
            raise LookupError("the script has run out and there is no responder")
        while isinstance(reply, Wait):
            await wait(reply.until)
            reply = reply.reply
        match reply:
            case Disconnect():
                return None
            case Raw():
                for signature in _RAW_SIGNATURE.findall(reply.body):
                    self._signatures.trust(signature.decode(), request)
                return Response(reply.status, [reply.body], reply.sse)
            case Body() | Finish():
                return self._render(request, reply)
        return self._render(request, Finish("STOP", reply))

    def _render(self, request: StandInRequest, reply: Body | Finish) -> Response:
        usage = {"promptTokenCount": request.tokens}
        pauses: list[tuple[int, Pause]] = []
        if isinstance(reply, Body):
            bodies = [reply.json]
        else:
            said = [reply.said] if isinstance(reply.said, str | Call) else reply.said
            parts = self._parts(request, [item for item in said if not isinstance(item, Pause)])
            chunks_before, unsent = 0, iter(parts)
            for item in said:
                if isinstance(item, Pause):
                    pauses.append((chunks_before, item))
                elif request.stream:
                    count = len(item.parts) if isinstance(item, Parts) else 1
                    chunks_before += len(list(_pieces(list(islice(unsent, count)))))
            usage["candidatesTokenCount"] = sum(
                len(str(part.get("text") or part.get("functionCall", ""))) // BYTES_PER_TOKEN + 1
                for part in parts
            )
            groups = [[piece] for piece in _pieces(parts)] if request.stream and parts else [parts]
            candidates: list[JsonObject] = [
                {"content": {"role": "model"} | ({"parts": it} if it else {})} for it in groups
            ]
            for item in said:
                candidates[-1] |= item.metadata if isinstance(item, Parts) else {}
            candidates[-1] |= reply.fields | ({"finishReason": reply.reason} if reply.reason else {})
            bodies = [{"candidates": [candidate]} for candidate in candidates]
        common = {
            "usageMetadata": usage | {"totalTokenCount": sum(usage.values())},
            "modelVersion": self.model_version or request.model,
            "responseId": secrets.token_hex(11),
        }
        frame = b"data: %b\r\n\r\n" if request.stream else b"%b"
        chunks: list[bytes | Pause] = [frame % json.dumps(common | body).encode() for body in bodies]
        for at, item in reversed(pauses):
            chunks.insert(at, item)
        return Response(200, chunks, request.stream, drop=isinstance(reply, Finish) and reply.drop)

    def _parts(self, request: StandInRequest, said: Sequence[str | Call | Parts]) -> list[JsonObject]:
        """Signs the first call or, in an answer without calls, the last text."""
        parts: list[JsonObject] = []
        has_call = False
        for item in said:
            if isinstance(item, str):
                parts.append({"text": item})
                continue
            if isinstance(item, Parts):
                for it in item.parts:
                    is_signed = not rules.BUILT_IN_PARTS.isdisjoint(it)
                    parts.append(
                        it | ({"thoughtSignature": self._signatures.issue(it, request)} if is_signed else {})
                    )
                continue
            call_id = secrets.token_hex(6) if item.id is None and self.issue_ids else item.id
            function = {"name": item.name, "args": item.args} | ({"id": call_id} if call_id else {})
            part: JsonObject = {"functionCall": function}
            if item.signature:
                self._signatures.trust(item.signature, request)
                part["thoughtSignature"] = item.signature
            elif item.signature is None and not has_call:
                part["thoughtSignature"] = self._signatures.issue(part, request)
            parts.append(part)
            has_call = True
        if parts and not has_call:
            parts[-1]["thoughtSignature"] = self._signatures.issue(parts[-1], request)
        return parts


def _pieces(parts: list[JsonObject]) -> Iterator[JsonObject]:
    """Streams text in a few chunks, with its signature on a last, empty one."""
    for part in parts:
        if text := part.get("text"):
            step = len(text) // 4 + 1
            kind = {"thought": True} if part.get("thought") else {}
            yield from (kind | {"text": text[start : start + step]} for start in range(0, len(text), step))
            if "thoughtSignature" in part:
                yield part | {"text": ""}
        else:
            yield part
