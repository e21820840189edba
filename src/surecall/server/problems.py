"""Every error as problem+json (RFC 9457). What only the service's own staff should know goes to the log."""

import logging
from collections.abc import Mapping
from http.client import responses
from typing import Literal

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from surecall.api import errors
from surecall.api.messages import Turn

logger = logging.getLogger("surecall.http")

MEDIA_TYPE = "application/problem+json"
_RETRY = {"Retry-After": "5"}
_NOT_THE_CALLERS = ("wrong_user", "unknown_conversation")
_NOT_THEIR_SAY = ("wrong_role", "own_request", "waits_for_user", "not_requester")
_APPROVAL_STATUSES = {
    **dict.fromkeys(_NOT_THEIR_SAY, 403),
    **dict.fromkeys(("reason_needed", "forbidden_edit", "bad_edit"), 422),
}
_STATUSES: dict[type[errors.SurecallError], int] = {
    errors.FileQuotaExceeded: 413,
    errors.InvalidMessage: 422,
    errors.MessageConflict: 422,
    errors.LedgerError: 409,
    errors.ConversationBusy: 429,
}


class SurecallProblem(BaseModel):
    """An error. Branch on `code`; `detail` is for people."""

    type: Literal["about:blank"]
    title: str
    status: int
    code: str
    detail: str
    reason: str | None = Field(
        None,
        exclude_if=lambda it: it is None,
        description="Why a decision was refused, or `file` where a file was.",
    )
    turn: Turn | None = Field(
        None, exclude_if=lambda it: it is None, description="How the conversation went on after that refusal."
    )


class Problem(Exception):
    """Raised by a route or a dependency. The caller reads `detail`."""

    def __init__(self, status: int, code: str, detail: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(detail)
        self.headers = headers
        # Details quote names from the request, which may not be valid text.
        detail = detail.encode(errors="replace").decode()
        self.body = SurecallProblem(
            type="about:blank", title=responses.get(status, "Error"), status=status, code=code, detail=detail
        )

    def response(self) -> Response:
        return Response(self.body.model_dump_json(), self.body.status, self.headers, MEDIA_TYPE)


def no_conversation() -> Problem:
    """One answer for a missing conversation and for somebody else's."""
    return Problem(404, errors.UnknownConversation.code, "There is no such conversation.")


def no_approval() -> Problem:
    """One answer for a missing request, another tenant's, and one that names none of the caller's roles."""
    return Problem(404, "unknown_approval", "There is no such request for your tenant, user and roles.")


def invalid(detail: str) -> Problem:
    return Problem(422, "invalid_request", detail)


def unavailable(code: str) -> Problem:
    detail = "The service cannot answer now. Repeat the request, with the same Idempotency-Key if it has one."
    return Problem(503, code, detail, _RETRY)


def problem_of(error: Exception) -> Problem:
    """Logs whatever it keeps from the caller."""
    match error:
        case Problem():
            return error
        case errors.UnknownConversation() | errors.WrongUser():
            return no_conversation()
        case errors.ConfirmationRefused():
            return _refusal(error)
        case errors.ApprovalRefused(reason="unknown_approval" | "wrong_tenant"):
            return no_approval()
        case errors.ApprovalRefused():
            problem = Problem(_APPROVAL_STATUSES.get(error.reason, 409), error.code, str(error))
            problem.body.reason = error.reason
            return problem
        case errors.SurecallError():
            return _of_surecall(error)
        case RequestValidationError():
            return _of_parameters(error)
        case HTTPException():
            code = responses.get(error.status_code, "Error").lower().replace(" ", "_")
            return Problem(error.status_code, code, str(error.detail), error.headers)
    logger.error("A request failed", exc_info=error)
    return Problem(500, "internal_error", "The service failed. Its log has the cause.")


def _of_parameters(error: RequestValidationError) -> Problem:
    faults = [(" ".join(map(str, it["loc"][:2])), it) for it in error.errors()[:5]]
    if any((place, it["type"]) == ("header Idempotency-Key", "missing") for place, it in faults):
        return Problem(
            400,
            "idempotency_key_required",
            "Send an Idempotency-Key header: a new UUID for each message, and the same one in a retry. "
            "Without it a retry would be a second message, which could repeat a write.",
        )
    described = (f"{place}: {it['msg'].removeprefix('Value error, ')}" for place, it in faults)
    return invalid(f"Invalid {'; '.join(dict.fromkeys(described))}.")


def _of_surecall(error: errors.SurecallError) -> Problem:
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            problem = Problem(status, error.code, str(error), _RETRY if status == 429 else None)
            problem.body.reason = "file" if isinstance(error, errors.BadFile) else None
            return problem
    logger.warning("Cannot serve a request (%s): %s", error.code, error)
    return unavailable(error.code)


def _refusal(error: errors.ConfirmationRefused) -> Problem:
    if error.reason in _NOT_THE_CALLERS:
        return no_conversation()
    problem = Problem(409, error.code, str(error))
    problem.body.reason, problem.body.turn = error.reason, error.turn and error.turn.for_user()
    return problem
