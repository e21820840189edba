"""Answers that the user's routes and the operator's share."""

from collections.abc import Awaitable
from typing import Literal, TypeVar
from urllib.parse import quote

from fastapi import Response
from pydantic import BaseModel

from surecall.api.errors import StillWorking
from surecall.api.files import File
from surecall.server.access import Caller
from surecall.server.openapi import RETRY_AFTER, Responses

T = TypeVar("T")


class NoOutcomeYet(BaseModel):
    """Repeat the request, with the same Idempotency-Key, until it has its outcome."""

    status: Literal["working"]


WORKING: Responses = {202: {"model": NoOutcomeYet, "description": "No outcome yet.", "headers": RETRY_AFTER}}


class WordKept(BaseModel):
    """No write has this reference yet. The word is kept for seven days, and need not be sent again."""

    status: Literal["kept"]


KEPT: Responses = {202: {"model": WordKept, "description": "No write has this reference yet."}}


async def in_time(caller: Caller, outcome: Awaitable[T]) -> T | Response:
    """The outcome, or 202 before a proxy would give up. The work goes on either way."""
    try:
        async with caller.service.patience():
            return await outcome
    except (TimeoutError, StillWorking):
        body = NoOutcomeYet(status="working").model_dump_json()
        return Response(body, 202, {"Retry-After": "1"}, "application/json")


def download(file: File) -> Response:
    """A user's bytes, which must never run as a page of this origin."""
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(file.name, safe='')}",
        "Content-Security-Policy": "default-src 'none'; sandbox",
    }
    return Response(file.data, headers=headers, media_type=file.media_type or "application/octet-stream")
