"""What a script or a responder can answer."""

import threading
from collections.abc import Sequence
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


Said = str | Call | Sequence[str | Call | Pause]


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


def pause(until: float | threading.Event) -> Pause:
    """Between the pieces of a reply: a stream stops there for so many seconds, or until the event is set."""
    return Pause(until)


def delayed(seconds: float, reply: Scripted) -> Wait:
    """Answers after a pause, during which other requests are served."""
    return Wait(seconds, reply)


def held(release: threading.Event, reply: Scripted) -> Wait:
    """Answers once `release` is set."""
    return Wait(release, reply)
