"""The answer to one call."""

from collections.abc import Mapping
from typing import Literal, Self

from pydantic import Field

from surecall.api.errors import HandOff, InvalidArguments, Rejected
from surecall.api.file_refs import FileRef
from surecall.base_models import Json, JsonObject, Record
from surecall.redaction.scrub import scrub_text
from surecall.rules import frames

Effect = Literal["read", "write", "action"]

MAX_ERROR_CHARACTERS = 2_000
_TRUST = "_trust"
_REPLAYED = "This had been done before, so it was not done a second time."
_RAN_ONCE = "This was asked for more than once at the same time, and it was done only once."


class Result(Record):
    ok: bool
    summary: str | None = None
    data: Json = None
    code: str | None = None
    message: str | None = None
    retryable: bool | None = None
    replayed: bool | None = None
    twin: bool | None = None
    """With `replayed`: an identical call of the same response ran for both."""
    files: tuple[FileRef, ...] = Field((), exclude_if=lambda files: not files)
    origin: Literal["untrusted", "model"] | None = None
    """Set where it is no record of the application's, and so vouches for nothing."""
    untrusted_fields: tuple[str, ...] = Field((), exclude_if=lambda names: not names)
    """At any depth of `data`."""
    # The rest steers the loop, and the model does not see it.
    final: bool | None = None
    hand_off: bool | None = None
    invalid: str | None = None
    paged: bool | None = None
    found: tuple[str, ...] | None = None
    """The tools on demand that are declared from the next step on."""
    transfer: str | None = None
    """The agent that has the conversation from the next step on."""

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

    @classmethod
    def of_page(cls, stored: JsonObject) -> Self:
        data = {key: item for key, item in stored.items() if key != _TRUST}
        return cls(ok=True, data=data, paged=True, **stored.get(_TRUST, {}))

    def with_its_trust(self, pages: Mapping[str, Json]) -> Mapping[str, Json]:
        """Its further pages, as they are stored."""
        trust = self.model_dump(include={"origin", "untrusted_fields"}) if pages else None
        return {cursor: page | {_TRUST: trust} for cursor, page in pages.items()} if trust else pages

    def as_rejection(self) -> Rejected:
        rejection = HandOff.__new__(HandOff) if self.hand_off else Rejected.__new__(Rejected)
        code, message = str(self.code), str(self.message)
        Rejected.__init__(rejection, code, message, retryable=bool(self.retryable), final=bool(self.final))
        return rejection

    @property
    def outcome(self) -> str:
        return "OK" if self.ok else str(self.code)

    def as_untrusted(self) -> Self:
        return self.model_copy(update={"origin": "untrusted"})

    def as_replay(self, *, twin: bool = False) -> Self:
        return self.model_copy(update={"replayed": True, "twin": twin or None})

    def is_untrusted_field(self, key: str) -> bool:
        """A long list's figures name its fields with dots."""
        return bool(self.untrusted_fields) and not {key, *key.split(".")}.isdisjoint(self.untrusted_fields)

    def for_model(self) -> JsonObject:
        view: JsonObject = {"ok": self.ok}
        if self.origin == "untrusted":
            view["untrusted"] = frames.AS_DATA
        elif parts := [*self.untrusted_fields, *(["attached files"] if self.files else [])]:
            view["untrusted"] = dict.fromkeys(parts, frames.AS_DATA)
        if self.ok:
            summary = _RAN_ONCE if self.twin else _REPLAYED if self.replayed else self.summary
            view |= ({"summary": summary} if summary else {}) | {"data": self.data}
        else:
            view["error"] = {"code": self.code, "message": self.message, "retryable": self.retryable}
        view = dict(frames.defused_throughout(view))
        return view | {"replayed": True} if self.replayed else view
