"""What a script or a responder can answer."""

import secrets
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from surecall.base_models import Json, JsonObject


@dataclass(frozen=True)
class Call:
    """With `id` or `signature` None the stand-in issues one. An empty string leaves it out."""

    name: str
    args: Json = field(default_factory=dict)
    id: str | None = None
    signature: str | None = None


@dataclass(frozen=True)
class Pause:
    until: float | threading.Event


@dataclass(frozen=True)
class Parts:
    """Wire JSON that is neither an answer nor a call, and the `metadata` that Gemini ends its reply with."""

    parts: Sequence[JsonObject]
    metadata: JsonObject = field(default_factory=dict)


Said = str | Call | Sequence[str | Call | Parts | Pause]


@dataclass(frozen=True)
class Finish:
    """A candidate that ends for `reason`. With None it never ends, and `drop` also breaks the connection."""

    reason: str | None
    said: Said = ()
    fields: JsonObject = field(default_factory=dict)
    drop: bool = False


@dataclass(frozen=True)
class Body:
    """A JSON response that is sent as one event to a client that streams."""

    json: JsonObject


@dataclass(frozen=True)
class Raw:
    body: bytes
    status: int = 200
    sse: bool = False


@dataclass(frozen=True)
class Disconnect:
    pass


@dataclass(frozen=True)
class Wait:
    until: float | threading.Event
    reply: "Scripted"


Scripted = Said | Finish | Body | Raw | Disconnect | Wait


def call(name: str, /, **args: Json) -> Call:
    return Call(name, args)


def thought(summary: str) -> Parts:
    """In a list, before the answer or the calls: a summary of the model's thinking."""
    return Parts([{"text": summary, "thought": True}])


def searched(query: str, pages: Mapping[str, str]) -> Parts:
    """In a list, before the answer or the calls: a use of Google Search. `pages` has titles by address."""
    found = [{"web": {"uri": url, "title": title}} for url, title in pages.items()]
    metadata = {"groundingMetadata": {"webSearchQueries": [query], "groundingChunks": found}}
    return Parts(_built_in("GOOGLE_SEARCH_WEB", {"queries": [query]}), metadata)


def opened(url: str) -> Parts:
    """As `searched`, for a use of URL context."""
    page = {"retrievedUrl": url, "urlRetrievalStatus": "URL_RETRIEVAL_STATUS_SUCCESS"}
    return Parts(_built_in("URL_CONTEXT", {"urls": [url]}), {"urlContextMetadata": {"urlMetadata": [page]}})


def computed(code: str, output: str) -> Parts:
    """As `searched`, for a use of code execution."""
    ran, result = {"language": "PYTHON", "code": code}, {"outcome": "OUTCOME_OK", "output": output}
    return Parts([{"executableCode": ran}, {"codeExecutionResult": result}])


def _built_in(kind: str, args: JsonObject) -> list[JsonObject]:
    which = {"id": secrets.token_hex(4), "toolType": kind}
    return [{"toolCall": which | {"args": args}}, {"toolResponse": which | {"response": {}}}]


def pause(until: float | threading.Event) -> Pause:
    """Between the pieces of a reply: a stream stops there for so many seconds, or until the event is set."""
    return Pause(until)


def delayed(seconds: float, reply: Scripted) -> Wait:
    """Answers after a pause, during which other requests are served."""
    return Wait(seconds, reply)


def held(release: threading.Event, reply: Scripted) -> Wait:
    """Answers once `release` is set."""
    return Wait(release, reply)
