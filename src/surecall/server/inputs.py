"""The bodies and parameters of requests. None of them can carry an identity or a mode."""

import base64
import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated

from fastapi import Depends, Header, Path, Query
from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    StrictBool,
    StringConstraints,
    WithJsonSchema,
)

from surecall.api.controls import ControlMode
from surecall.api.errors import BadFile
from surecall.api.file_kinds import EXTENSIONS
from surecall.api.file_refs import MAX_FILE_BYTES, MAX_FILES
from surecall.api.files import TOO_LARGE, File
from surecall.api.history import History
from surecall.api.messages import MAX_MESSAGE_CHARACTERS, Name
from surecall.api.page import MAX_PAGE
from surecall.api.validation import MAX_REASON_CHARACTERS
from surecall.base_models import Json, JsonObject
from surecall.quality.feedback import ToolName
from surecall.server.bodies import MAX_BODY_BYTES_WITH_FILES, JsonBody

_STANDARD_ALPHABET = bytes.maketrans(b"-_", b"+/")
_MAX_HISTORY_BYTES = 5 * 2**20  # Each character can be two \u escapes.
_MAX_EVENT_ID = 2**31 - 1
_QUOTED = re.compile(r'"((?:[^"\\]|\\["\\])*)"')
_EARLIEST, _LATEST = datetime(1970, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)


def _spelt_out(time: object) -> str:
    """Pydantic would take 2027 or 20270102 for a Unix time. An offset's + becomes a space in a query."""
    if not (isinstance(time, str) and re.match(r"\d{4}-\d\d-\d\d[Tt ]", time)):
        raise ValueError("must be a date and a time with a zone, as in 2027-01-02T00:00:00Z")
    return re.sub(r"(?<=:\d\d)(\.\d+)? (?=\d\d:?\d\d$)", r"\1+", time)


def _within_range(time: datetime) -> datetime:
    if not _EARLIEST <= time <= _LATEST:
        raise ValueError(f"must lie between the years {_EARLIEST.year} and {_LATEST.year}")
    return time


Time = Annotated[AwareDatetime, BeforeValidator(_spelt_out), AfterValidator(_within_range)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Text(Body):
    text: Annotated[str, StringConstraints(min_length=1, max_length=MAX_MESSAGE_CHARACTERS)]


class Note(Body):
    text: Annotated[str, StringConstraints(max_length=MAX_MESSAGE_CHARACTERS)] = ""


def _decoded(text: object) -> bytes:
    """Encoders differ in alphabet, padding and line breaks, and none of that changes the bytes."""
    with suppress(ValueError):
        if isinstance(text, str):
            letters = text.encode("ascii").translate(_STANDARD_ALPHABET, b" \t\r\n").rstrip(b"=")
            if len(letters) * 3 // 4 > MAX_FILE_BYTES:  # Decoding it would hold up every other request.
                raise BadFile(f"A file {TOO_LARGE}")
            return base64.b64decode(letters + b"=" * (-len(letters) % 4), validate=True)
    raise ValueError("must be base64, without a `data:` prefix")


class NewFile(Body):
    """An image, a PDF, a recording or a text. Its content decides its type, and a text's name."""

    name: Annotated[str, StringConstraints(max_length=2_000)] | None = None
    media_type: Annotated[str, StringConstraints(max_length=100)] | None = None
    data: Annotated[
        bytes, PlainValidator(_decoded), WithJsonSchema({"type": "string", "contentEncoding": "base64"})
    ]

    def as_file(self) -> File:
        """`media_type` gives a text its `charset`, and a name where it has none."""
        kind, _, parameters = (self.media_type or "").lower().partition(";")
        extension, charset = EXTENSIONS.get(kind.strip()), re.search(r'charset="?([\w.:-]+)', parameters)
        name = self.name or (f"file.{extension}" if extension in ("txt", "csv", "m4a") else None)
        return File(self.data, name, encoding=charset[1] if charset else None)


class NewMessage(Body):
    """Text, files or both."""

    text: Annotated[str, StringConstraints(max_length=MAX_MESSAGE_CHARACTERS)] = ""
    files: list[NewFile] = Field([], max_length=MAX_FILES)


class NewRun(NewMessage):
    untrusted: StrictBool = Field(False, description="Whether the text is a third party's, such as a ticket.")


class ChannelMessage(NewMessage):
    sent_at: AwareDatetime | None = Field(None, description="When the user sent it, by the channel's clock.")


class CardDecision(Body):
    approve: StrictBool


class Rating(Body):
    """Which tools were right is for staff to say: a user could fill their charts with any names."""

    right: StrictBool = Field(description="Whether the answer was right.")


class TurnFeedback(Body):
    """Give one or both."""

    right: StrictBool | None = Field(None, description="Whether the answer was right.")
    tools: list[ToolName] | None = Field(
        None, max_length=100, description="All that should have been called."
    )


class Acknowledgement(Body):
    reason: Annotated[str, StringConstraints(pattern=r"\S", max_length=MAX_REASON_CHARACTERS)]


class Resolution(Acknowledgement):
    succeeded: StrictBool
    receipt: Json = Field(None, description="Only for a write that succeeded.")
    reference: Name | None = Field(None, description="The provider's ID for a write that succeeded.")


class ApprovalVerdict(CardDecision):
    edit: JsonObject | None = Field(None, description="New values for arguments that are `editable`.")
    preview: StrictBool = Field(
        False, description="Change nothing, and get the request as the edit would leave it."
    )
    edited_id: Name | None = Field(
        None, description="A preview's `id`. The edit must still lead to that plan."
    )
    reason: Annotated[str, StringConstraints(max_length=MAX_REASON_CHARACTERS)] | None = Field(
        None, description="Staff must give one for a denial, and the requester is shown it."
    )


class ControlChange(Acknowledgement):
    tool: Name | None = Field(None, description="Without it, every write and action.")


class NewControl(ControlChange):
    undeployed: StrictBool = Field(False, description="Whether the tool is yet to come.")


class Resumption(ControlChange):
    mode: ControlMode | None = Field(None, description="Which to lift, where both are on.")


class Settlement(Body):
    reference: Name = Field(description="The provider's, as `Pending` gave it, or the write's key.")
    succeeded: StrictBool
    result: Json = Field(None, description="Only for a write that succeeded.")
    reason: Annotated[str, StringConstraints(pattern=r"\S", max_length=MAX_REASON_CHARACTERS)] | None = None
    at: Time | None = Field(None, description="The provider's own time of the event.")
    tool: Name | None = Field(None, description="Where several tools' writes can have one reference.")


def _unquoted(key: str) -> str:
    """The IETF draft quotes the key, and most clients do not."""
    quoted = _QUOTED.fullmatch(key)
    key = re.sub(r"\\(.)", r"\1", quoted[1]) if quoted else key
    if not (key.strip() and key.isascii() and key.isprintable() and len(key) <= 200):
        raise ValueError("must be 1 to 200 printable ASCII characters, such as a UUID")
    return key


Key = Annotated[str, AfterValidator(_unquoted), WithJsonSchema({"type": "string", "pattern": "^[ -~]+$"})]
_KEY = Header(alias="Idempotency-Key", description="Repeat it, and the request counts once.")
RequiredKey = Annotated[Key, _KEY]
OptionalKey = Annotated[Key | None, _KEY]
LastEventId = Annotated[
    int | None, Header(alias="Last-Event-ID", ge=0, le=_MAX_EVENT_ID, description="Resume past this event.")
]
After = Annotated[int | None, Query(ge=0, le=_MAX_EVENT_ID, description="Last-Event-ID overrides this.")]
Cursor = Annotated[str | None, Query(max_length=100, description="From the page before.")]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE)]
Moment = Annotated[Time | None, Query()]
Filter = Annotated[Name | None, Query()]
Id = Annotated[Name, Path()]


async def _place(last: LastEventId = None, after: After = None) -> int | None:
    """A browser's EventSource reconnects to the same URL, and adds the header."""
    return after if last is None else last


ThePlace = Annotated[int | None, Depends(_place)]
TheText = Annotated[Text, Depends(JsonBody(Text))]
TheNote = Annotated[Note, Depends(JsonBody(Note))]
TheMessage = Annotated[NewMessage, Depends(JsonBody(NewMessage, MAX_BODY_BYTES_WITH_FILES))]
TheRun = Annotated[NewRun, Depends(JsonBody(NewRun, MAX_BODY_BYTES_WITH_FILES))]
TheChannelMessage = Annotated[ChannelMessage, Depends(JsonBody(ChannelMessage, MAX_BODY_BYTES_WITH_FILES))]
TheHistory = Annotated[History, Depends(JsonBody(History, _MAX_HISTORY_BYTES))]
TheDecision = Annotated[CardDecision, Depends(JsonBody(CardDecision))]
TheRating = Annotated[Rating, Depends(JsonBody(Rating))]
TheFeedback = Annotated[TurnFeedback, Depends(JsonBody(TurnFeedback))]
TheResolution = Annotated[Resolution, Depends(JsonBody(Resolution))]
TheAcknowledgement = Annotated[Acknowledgement, Depends(JsonBody(Acknowledgement))]
TheVerdict = Annotated[ApprovalVerdict, Depends(JsonBody(ApprovalVerdict))]
TheControl = Annotated[NewControl, Depends(JsonBody(NewControl))]
TheResumption = Annotated[Resumption, Depends(JsonBody(Resumption))]
TheSettlement = Annotated[Settlement, Depends(JsonBody(Settlement))]
