"""Ways for Gemini to fail, to put in a script."""

import json

from surecall.base_models import JsonObject
from surecall.devserver.standin.replies import Body, Disconnect, Finish, Raw, Said, delayed, held

__all__ = [
    "bad_key",
    "context_overflow",
    "cut_stream",
    "daily_quota",
    "delayed",
    "disconnect",
    "empty",
    "finish",
    "held",
    "http",
    "no_credit",
    "prompt_blocked",
    "rate_limited",
    "raw",
]

_STATUS_NAMES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    402: "RESOURCE_EXHAUSTED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    499: "CANCELLED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


def raw(body: str | bytes | JsonObject, status: int = 200, sse: bool = False) -> Raw:
    """Exactly this body, whether or not the client streams."""
    text = json.dumps(body) if isinstance(body, dict) else body
    return Raw(text.encode() if isinstance(text, str) else text, status, sse)


def http(status: int, message: str = "A scripted failure.", *details: JsonObject) -> Raw:
    error = {"code": status, "message": message, "status": _STATUS_NAMES.get(status, "UNKNOWN")}
    return raw({"error": error | ({"details": details} if details else {})}, status)


def rate_limited(delay: float = 1) -> Raw:
    return _quota("GenerateRequestsPerMinutePerProjectPerModel", delay)


def daily_quota() -> Raw:
    # The service advertises a short delay here too, though the quota lasts until midnight.
    return _quota("GenerateRequestsPerDayPerProjectPerModel-FreeTier", 30)


def no_credit() -> Raw:
    return http(402, "Your prepayment credits are depleted.")


def bad_key() -> Raw:
    message = "API key not valid. Please pass a valid API key."
    return http(400, message, _detail("ErrorInfo") | {"reason": "API_KEY_INVALID"})


def context_overflow() -> Raw:
    return http(
        400, "The input token count (1100000) exceeds the maximum number of tokens allowed (1048576)."
    )


def finish(reason: str, said: Said = (), *, message: str | None = None, token: str = "bW9yZQ==") -> Finish:
    """Ends with this finish reason. `token` accompanies CONTINUATION."""
    fields = {"finishMessage": message} if message else {}
    return Finish(reason, said, fields | ({"continuationToken": token} if reason == "CONTINUATION" else {}))


def empty() -> Finish:
    return Finish("STOP")


def prompt_blocked(reason: str = "SAFETY") -> Body:
    return Body({"promptFeedback": {"blockReason": reason}})


def disconnect() -> Disconnect:
    return Disconnect()


def cut_stream(said: Said = "This answer breaks", *, drop: bool = False) -> Finish:
    """Stops with no finish reason. With `drop`, the connection breaks before the body ends."""
    return Finish(None, said, drop=drop)


def _quota(quota: str, delay: float) -> Raw:
    return http(
        429,
        "You exceeded your current quota, please check your plan and billing details.",
        _detail("QuotaFailure") | {"violations": [{"quotaId": quota}]},
        _detail("RetryInfo") | {"retryDelay": f"{delay:f}s"},
    )


def _detail(kind: str) -> JsonObject:
    return {"@type": f"type.googleapis.com/google.rpc.{kind}"}
