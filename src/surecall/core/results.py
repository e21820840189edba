"""The answer to one call."""

from typing import Literal, Self

from pydantic import Field

from surecall.core.attachments import FileRef
from surecall.core.errors import HandOff, InvalidArguments, Rejected
from surecall.core.model import Json, JsonObject, Record
from surecall.core.scrub import scrub_text

Effect = Literal["read", "write", "action"]

MAX_ERROR_CHARACTERS = 2_000
# After "on, off, on" the third call is a replay, and the thing is off.
_REPLAYED = (
    "Not run again: this is the result from when this call was first carried out. If something has changed "
    "it since, that change still stands, and the user must ask again in a new message."
)


class Result(Record):
    ok: bool
    summary: str | None = None
    data: Json = None
    code: str | None = None
    message: str | None = None
    retryable: bool | None = None
    replayed: bool | None = None
    files: tuple[FileRef, ...] = Field((), exclude_if=lambda files: not files)
    # The rest steers the loop, and the model does not see it.
    final: bool | None = None
    hand_off: bool | None = None
    invalid: str | None = None
    paged: bool | None = None

    @classmethod
    def error(
        cls,
        code: str,
        message: str,
        *,
        retryable: bool = False,
        final: bool = False,
        invalid: str | None = None,
    ) -> Self:
        return cls(
            ok=False, code=code, message=message, retryable=retryable, final=final or None, invalid=invalid
        )

    @classmethod
    def of_rejection(cls, rejection: Rejected) -> Self:
        return cls(
            ok=False,
            code=scrub_text(str(rejection.code))[:100],
            message=scrub_text(str(rejection.message))[:MAX_ERROR_CHARACTERS],
            retryable=bool(rejection.retryable),
            final=bool(rejection.final) or None,
            hand_off=isinstance(rejection, HandOff) or None,
            invalid=rejection.kind if isinstance(rejection, InvalidArguments) else None,
        )

    @property
    def outcome(self) -> str:
        return "OK" if self.ok else str(self.code)

    def as_replay(self) -> Self:
        return self.model_copy(update={"replayed": True})

    def for_model(self) -> JsonObject:
        view: JsonObject = (
            {"ok": True, "summary": _REPLAYED if self.replayed else self.summary, "data": self.data}
            if self.ok
            else {
                "ok": False,
                "error": {"code": self.code, "message": self.message, "retryable": self.retryable},
            }
        )
        return view | {"replayed": True} if self.replayed else view
