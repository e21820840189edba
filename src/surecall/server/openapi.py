"""The parts of the OpenAPI document that FastAPI cannot infer."""

from typing import Any

from pydantic import RootModel

from surecall.api.events import Event
from surecall.server.problems import MEDIA_TYPE, SurecallProblem

Responses = dict[int | str, dict[str, Any]]

_MEANINGS = {
    400: "The body is not JSON, or the Idempotency-Key is missing.",
    401: "The token is missing, invalid or expired.",
    403: "The caller is not an operator, or the decision is not theirs to make.",
    404: "There is no such thing, or it is not the caller's.",
    408: "The body did not arrive in time.",
    409: "The decision, resolution, settlement or control did not take effect.",
    413: "The body is too large.",
    415: "The Content-Type is not application/json.",
    422: "A parameter or the body is invalid, or does not suit the conversation's state.",
    429: "Too many requests, streams, uploads or waiting messages.",
    500: "The service failed.",
    503: "Temporal, the database, a worker or the provider's keys cannot be reached. Repeat the request.",
}
RETRY_AFTER = {"Retry-After": {"description": "Seconds.", "required": True, "schema": {"type": "integer"}}}


class SurecallEvent(RootModel[Event]):
    """What a reader sees of a conversation as it happens."""


def _reference(model: type) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/{model.__name__}"}


def problems(*statuses: int) -> Responses:
    """These, and the two that every route can give."""
    content = {MEDIA_TYPE: {"schema": _reference(SurecallProblem)}}
    return {
        status: {"description": _MEANINGS[status], "content": content}
        | ({"headers": RETRY_AFTER} if status in (429, 503) else {})
        for status in (*statuses, 500, 503)
    }


_DATA = {"anyOf": [_reference(SurecallEvent), _reference(SurecallProblem)]}
_FRAME = {
    "description": "Each event of the stream.",
    "type": "object",
    "properties": {
        "id": {"type": "string"},
        "event": {"type": "string", "description": "The event's `type`, or `error` for a problem."},
        "data": {"type": "string", "contentMediaType": "application/json", "contentSchema": _DATA},
    },
}
EVENTS: Responses = {200: {"content": {"text/event-stream": {"schema": _FRAME}}}}
BYTES: Responses = {200: {"content": {"*/*": {"schema": {"type": "string", "format": "binary"}}}}}

# FastAPI lists a model among the components only as some response's JSON. So one route declares such a
# response, and then removes it. The models' names begin with Surecall so that no host's displace them.
COMPONENTS: dict[str, Any] = {
    "responses": {"default": {"model": SurecallProblem | SurecallEvent}},
    "openapi_extra": {"responses": {"default": None}},
}
