"""What goes to Gemini and what comes back."""

from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import dataclass, field

from surecall.api.citations import Citation
from surecall.api.mode import Mode
from surecall.base_models import Json, JsonObject
from surecall.rules.gemini_options import GeminiOptions
from surecall.rules.usage import Usage as Usage

STAND_IN_HEADER = "x-surecall-stand-in"


@dataclass(frozen=True, slots=True)
class Account:
    """Whose key or project a request is made with."""

    key: Hashable
    """Equal where `choose` would choose alike."""
    choose: Callable[[], Awaitable[object]]


@dataclass(frozen=True, slots=True)
class Request:
    """`contents` and `declarations` are wire JSON. They are neither copied nor changed."""

    model: str
    instructions: str
    contents: list[JsonObject]
    declarations: Sequence[JsonObject] = ()
    mode: Mode = field(default_factory=Mode)
    own_thinking: bool = False
    """Leave the level to the model. SURECALL_THINKING was chosen for another, and this one may refuse it."""
    encoded: Sequence[bytes] | None = field(default=None, compare=False, repr=False)
    """Each content's JSON, where it is at hand. Whoever replaces `contents` replaces this too."""
    response_schema: JsonObject | None = None
    """A JSON Schema for the answer's text. The model may still call its tools first."""
    options: GeminiOptions = field(default_factory=GeminiOptions)
    account: Account | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class ProposedCall:
    id: str | None
    name: str
    args: Json


@dataclass(frozen=True, slots=True)
class BuiltInUse:
    """What Gemini's own tools did for one reply."""

    kinds: list[str]
    """Of the content that they showed the model, in words for a user."""
    queries: list[str]
    urls: list[str]
    code: list[str]
    citations: list[Citation]


@dataclass(frozen=True, slots=True)
class Reply:
    """`content` is the model's turn with its signatures. Append it to the transcript whole."""

    content: JsonObject
    text: str
    calls: list[ProposedCall]
    usage: Usage
    model_version: str
    response_id: str | None = None
    stand_in: bool = False
    built_in: BuiltInUse | None = None


@dataclass(eq=False)
class ModelFailure(Exception):
    """An attempt that gave nothing to append. `detail` is for the developer, `hint` for the model."""

    code: str
    detail: str
    retryable: bool = False
    retry_after: float | None = None
    other_model_may_help: bool = False
    hint: str | None = None
    usage: Usage = field(default_factory=Usage)
    model_version: str = ""
    status: int | None = None
    """Of an HTTP error."""
    blames_file: bool = False

    def __str__(self) -> str:
        return f"{self.code}: {self.detail}"
