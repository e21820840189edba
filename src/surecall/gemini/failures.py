"""Every way an attempt can fail, and what to do about each. Pure tables."""

import re
from dataclasses import replace
from typing import NamedTuple

from surecall.base_models import Json, JsonObject
from surecall.gemini.environment import REMEDY
from surecall.gemini.exchange import ModelFailure

MAX_REQUEST_BYTES = 20_000_000
MAX_CAUSE_CHARACTERS = 600


class Outcome(NamedTuple):
    retryable: bool
    other_model_may_help: bool
    advice: str
    hint: str | None = None


OUTCOMES = {
    "prompt_blocked": Outcome(False, False, "Gemini's filters refused the prompt. It needs rewording."),
    "answer_blocked": Outcome(False, False, "Gemini's filters withheld the answer. Reword the request."),
    "empty_reply": Outcome(
        True, True, "Gemini sent neither text nor a call. If this repeats, try another model."
    ),
    "malformed_reply": Outcome(
        True,
        True,
        "Gemini's reply was unusable. If this repeats, simplify the tools' parameters.",
        "A first draft of this reply was malformed. Answer in plain words, or make a real function call "
        "whose arguments match its schema. Never write a function call out as text.",
    ),
    "unexpected_tool_call": Outcome(
        True,
        True,
        "Gemini called a tool it was not offered. Check that the instructions name only the agent's tools.",
        "For this reply, use only a function that is on offer now, or answer in plain words.",
    ),
    "invalid_output": Outcome(
        True, True, "Gemini's answer did not fit the agent's `output`. Describe its fields, or simplify it."
    ),
    "too_many_tool_calls": Outcome(False, True, "Gemini gave up after too many calls. Narrow the task."),
    "max_tokens": Outcome(
        False, True, "The reply was cut short. Raise SURECALL_MAX_OUTPUT_TOKENS or lower SURECALL_THINKING."
    ),
    "cut_stream": Outcome(True, True, "The reply broke off. If this repeats, check proxies on the way."),
    "unknown_finish": Outcome(False, True, "Gemini stopped without a usable reason. Try another model."),
    "damaged_history": Outcome(False, False, "Gemini refused the transcript. Start a new conversation."),
    "restricted_account": Outcome(False, False, "Google has restricted this account. Contact its support."),
    "rate_limited": Outcome(True, True, "A rate limit was reached. If this repeats, raise the quota."),
    "daily_quota": Outcome(
        False, True, "The day's quota is used up until midnight Pacific time. Raise it or change model."
    ),
    "no_quota": Outcome(False, True, "The project has no quota for this model. Enable billing for it."),
    "no_credit": Outcome(False, False, "The account's credit is used up. Add credit in Google's billing."),
    "bad_api_key": Outcome(False, False, f"The credentials were refused. {REMEDY}"),
    "permission_denied": Outcome(
        False, False, "These credentials may not use Gemini. Check the project, its billing and its region."
    ),
    "unknown_model": Outcome(False, True, "Gemini has no such model. Check SURECALL_MODEL and the agent."),
    "context_overflow": Outcome(
        False, False, "The transcript exceeds the model's window. Lower SURECALL_COMPACT_AFTER_TOKENS."
    ),
    "request_too_large": Outcome(False, False, "The request exceeds 20 MB. Shorten results or instructions."),
    "bad_request": Outcome(
        False,
        True,
        "Gemini refused the request. Run `surecall check`, and check `config` and SURECALL_THINKING.",
    ),
    "model_unavailable": Outcome(True, True, "Gemini is unreachable. If this lasts, check the network."),
    "model_timeout": Outcome(True, True, "Gemini was too slow. See SURECALL_MODEL_TIMEOUT_SECONDS."),
    "no_client": Outcome(
        True, False, "The agent's `client` function failed. It must return a key, a genai.Client or None."
    ),
    "client_error": Outcome(False, False, "The call failed in this process. Check the client's set-up."),
}

_BLOCKS = (
    "SAFETY",
    "RECITATION",
    "LANGUAGE",
    "BLOCKLIST",
    "PROHIBITED_CONTENT",
    "SPII",
    "ESCALATION",
    "MODEL_ARMOR",
    "IMAGE_SAFETY",
    "IMAGE_PROHIBITED_CONTENT",
    "IMAGE_RECITATION",
)
_FINISHES = dict.fromkeys(_BLOCKS, "answer_blocked") | {
    "MALFORMED_FUNCTION_CALL": "malformed_reply",
    "MALFORMED_RESPONSE": "malformed_reply",
    "UNEXPECTED_TOOL_CALL": "unexpected_tool_call",
    "TOO_MANY_TOOL_CALLS": "too_many_tool_calls",
    "MAX_TOKENS": "max_tokens",
    "CONTINUATION": "max_tokens",
    "MISSING_THOUGHT_SIGNATURE": "damaged_history",
    "PUP_LIMITED_DISABLED": "restricted_account",
}
_STATUSES = {
    401: "bad_api_key",
    402: "no_credit",
    403: "permission_denied",
    404: "unknown_model",
    408: "model_timeout",
    413: "request_too_large",
    429: "rate_limited",
    499: "model_unavailable",
    504: "model_timeout",
}
# Gemini answers 400 to all of these, and only the wording tells them apart.
_REFUSALS = {
    "bad_api_key": r"API_KEY_INVALID|API key (not valid|expired)",
    "context_overflow": r"input token count.{0,40} exceeds",
    "request_too_large": r"payload size exceeds",
    "damaged_history": r"thought.signature|function (call|response) (turn|parts)|parts must not be empty"
    r"|ending with a model turn|Role '\w+' is not supported|function_response\.response",
    "permission_denied": r"FAILED_PRECONDITION",
}

_BAD_FILE = re.compile(r"process input image|document has no pages|unsupported mime", re.I)
_FREE_TIER = (
    "This key is on the free tier, which allows the default model about 20 requests a day, and a turn with "
    "a tool takes at least two. Enable billing for the key's project."
)


def failure(code: str, cause: str = "", retry_after: float | None = None) -> ModelFailure:
    retryable, other_model_may_help, advice, hint = OUTCOMES[code]
    # The cause is someone else's text, bound for logs and terminals.
    cause = "".join(char if char.isprintable() else " " for char in cause[:MAX_CAUSE_CHARACTERS]).strip()
    detail = f"{advice} ({cause})" if cause else advice
    return ModelFailure(code, detail, retryable, retry_after, other_model_may_help, hint)


def from_finish(reason: str, message: str) -> ModelFailure:
    """For any reason but STOP. The message may quote the model, so it never joins the hint."""
    return failure(_FINISHES.get(reason, "unknown_finish"), f"{reason} {message}")


def from_status(status: int, body: Json, key: str = "", retry_header: str = "") -> ModelFailure:
    """For an HTTP error, whose body may be a proxy's and have any shape, or even quote the `key`."""
    error = body.get("error", body) if isinstance(body, dict) else body
    if not isinstance(error, dict):
        error = {"message": error}
    message = str(error.get("message", ""))
    details = _objects(error.get("details"))
    code = _STATUSES.get(status, "model_unavailable" if status >= 500 else "bad_request")
    quotas = [str(it.get("quotaId")) for item in details for it in _objects(item.get("violations"))]
    if status == 400:
        said = " ".join([message, str(error.get("status")), *(str(item.get("reason")) for item in details)])
        code = next((name for name, wording in _REFUSALS.items() if re.search(wording, said, re.I)), code)
    elif status == 429:
        if re.search(r"\blimit: 0\b(?!\.\d)", message):
            code = "no_quota"
        elif any("PerDay" in quota for quota in quotas):
            code = "daily_quota"
    delay = next((str(item["retryDelay"]) for item in details if "retryDelay" in item), retry_header)
    seconds = re.fullmatch(r"(\d{1,6}(?:\.\d+)?)s?", delay) if OUTCOMES[code].retryable else None
    message = message.replace(key, "[key]") if key else message
    failed = failure(code, f"HTTP {status}: {message}", float(seconds[1]) if seconds else None)
    if code != "no_quota" and any("FreeTier" in quota for quota in quotas):
        failed.detail = f"{_FREE_TIER} {failed.detail}"
    return replace(failed, status=status, blames_file=bool(_BAD_FILE.search(message)))


def _objects(value: Json) -> list[JsonObject]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
