"""The class of every route. It does a middleware's work, so a host app need not install one."""

import logging
import re
import time
from collections.abc import Callable, Coroutine
from typing import Any
from urllib.parse import unquote

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException
from starlette.routing import Match
from starlette.types import Message, Receive, Scope, Send

from surecall.api.errors import SurecallError
from surecall.server.bodies import JsonBody
from surecall.server.openapi import problems
from surecall.server.problems import Problem, invalid, logger, problem_of

PROBES = "probes"
_HEADERS = ((b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff"))
_ESCAPED_SLASH = re.compile(rb"%2[fF]")
# Decoding a path never gives a surrogate, so this can stand for a slash inside an ID.
_SLASH = "\ud800"


def routes(prefix: str, tag: str, **options: Any) -> APIRouter:
    """For routes that need a caller. `api_router` adds the authentication."""
    responses = problems(401, 429) | options.pop("responses", {})
    return APIRouter(prefix=prefix, tags=[tag], route_class=Route, responses=responses, **options)


class Route(APIRoute):
    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        options["operation_id"] = endpoint.__name__
        super().__init__(path, endpoint, **options)
        for dependency in self.dependant.dependencies:
            if isinstance(dependency.call, JsonBody):
                self.openapi_extra = {
                    "requestBody": dependency.call.described(),
                    **(self.openapi_extra or {}),
                }
                self.responses = problems(400, 408, 413, 415, 422) | self.responses

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        """Servers decode `%2F` before routing, which would take the ID `a/events` for the events of `a`."""
        raw = scope.get("raw_path") or b""
        if not _ESCAPED_SLASH.search(raw) or unquote(raw) != scope["path"]:
            return super().matches(scope)
        path = _SLASH.join(map(unquote, _ESCAPED_SLASH.split(raw)))
        match, found = super().matches({**scope, "path": path})
        for name, value in found.get("path_params", {}).items():
            found["path_params"][name] = value.replace(_SLASH, "/") if isinstance(value, str) else value
        return match, found

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def answer(request: Request) -> Response:
            try:
                _check_encoding(request.scope)
                return await handler(request)
            except (Problem, SurecallError, RequestValidationError, HTTPException) as error:
                if isinstance(error, HTTPException) and error.status_code < 400:
                    raise  # The host's redirect to its sign-in page.
                return problem_of(error).response()

        return answer

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Here come the errors for which the host has no handler either."""
        status, began = 0, time.perf_counter()

        async def send_marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, headers = message["status"], message.get("headers", ())
                present = {name for name, _ in headers}
                message["headers"] = [*headers, *(it for it in _HEADERS if it[0] not in present)]
            await send(message)

        try:
            await super().handle(scope, receive, send_marked)
        except Exception as error:
            if status:
                raise
            await problem_of(error).response()(scope, receive, send_marked)
        finally:
            # Not the path or the query: they hold confirmation IDs, and whatever a caller put there.
            level = logging.DEBUG if status == 200 and PROBES in self.tags else logging.INFO
            logger.log(level, "%s %d %.0f ms", self.name, status, (time.perf_counter() - began) * 1_000)


def _check_encoding(scope: Scope) -> None:
    """Servers replace what is not UTF-8, and different IDs would then name one conversation."""
    if "\ufffd" in scope["path"]:
        raise invalid("The path is not percent-encoded UTF-8.")
