"""What is said in each turn. A message starts with a tag, from which the stand-in knows its part."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from benchmarks import retail, shop
from surecall.base_models import Json
from surecall.workflows.payloads import MAX_CALLS_IN_RESPONSE

FIRST_TOKEN_SECONDS = 0.2
SEARCH = "search_tools"
_DELAYS = {"slow": 2.0, "slower": 3.0, "asked": 1.0, "known": 1.0, "spoken": FIRST_TOKEN_SECONDS}
_USED = ("order", "shipment", "invoice", "payment")
_PROSE = "Your parcel is with the carrier, and the shipping page has its tracking code. "


class Call(NamedTuple):
    name: str
    args: dict[str, Any]
    evidence: str
    """Text that the result must hold when it reaches the model."""
    log_entry: tuple[str, str] | None
    """What the tool notes when it runs, or None if it must not run."""
    signature: str | None = None


_LATEST_ORDER = Call(
    "latest_order", {}, shop.reference("latest_order", shop.LATEST_ORDER), ("latest_order", shop.LATEST_ORDER)
)


class Round(NamedTuple):
    text: str | None
    calls: tuple[Call, ...] = ()


@dataclass(frozen=True)
class Turn:
    """The kinds:

    - lookup, slow, slower: four reads in two rounds, with more and more model delay
    - search: the same, after a search for the four tools
    - refund: a read and a confirmed write
    - asked: the refund of an order that the model must look up first
    - known: that refund, where the order is preloaded and a receipt ends the turn
    - recorded
    - with a `size`: calls, export, long, deep, spoken
    """

    kind: str
    conversation: str
    number: int
    size: int = 0

    @classmethod
    def of(cls, message: str) -> "Turn":
        kind, conversation, number, size = message[1 : message.index("]")].split()
        return cls(kind, conversation, int(number), int(size))

    @property
    def tag(self) -> str:
        return f"[{self.kind} {self.conversation} {self.number} {self.size}]"

    @property
    def message(self) -> str:
        text = self._recording["user"] if self.kind == "recorded" else "What became of my last order?"
        return f"{self.tag} {text}"

    @property
    def delay(self) -> float:
        return _DELAYS.get(self.kind, 0)

    @property
    def has_card(self) -> bool:
        return self.kind in ("refund", "asked", "known")

    @property
    def preloaded(self) -> tuple[Call, ...]:
        return (_LATEST_ORDER,) if self.kind == "known" else ()

    @property
    def answer(self) -> str:
        if self.kind in ("asked", "known"):
            return shop.RECEIPT.format(**self._refund.args)
        if self.kind in ("recorded", "spoken"):
            return str(self.rounds[-1].text)
        return f"That is all settled for {self.conversation}, in turn {self.number}."

    @property
    def rounds(self) -> list[Round]:
        if self.kind == "recorded":
            return [
                Round(each["text"], tuple(map(self._recorded_call, each["calls"])))
                for each in self._recording["rounds"]
            ]
        if self.kind == "spoken":
            return [Round(_PROSE * (self.size // len(_PROSE) + 1))]
        rounds = [Round(None, tuple(calls)) for calls in self._calls()]
        return rounds if self.kind == "known" else [*rounds, Round(self.answer)]

    @property
    def _refund(self) -> Call:
        return self._call("refund", cents=1_500)

    def _calls(self) -> list[list[Call]]:
        match self.kind:
            case "refund":
                return [[self._call("get_order")], [self._refund]]
            case "asked":
                return [[_LATEST_ORDER], [self._refund]]
            case "known":
                return [[self._refund]]
            case "calls":
                calls = [self._call("get_order", place) for place in range(self.size)]
                extra = [_refused(call, "TOO_MANY_CALLS") for call in calls[MAX_CALLS_IN_RESPONSE:]]
                return [calls[:MAX_CALLS_IN_RESPONSE] + extra]
            case "long":
                return [[_refused(self._call("get_order", language="e" * self.size), "too large")]]
            case "deep":
                nested = json.loads("[" * self.size + "]" * self.size)
                return [[_refused(self._call("get_order", language=nested), "too deep")]]
            case "export":
                return [[self._call("export_orders", count=self.size)]]
        *together, last = (self._call(f"get_{subject}") for subject in _USED)
        search = Call(SEARCH, {"query": " ".join(_USED)}, last.name, None)
        return [*([[search]] if self.kind == "search" else []), together, [last]]

    def _call(self, name: str, place: int = 0, **args: Any) -> Call:
        record_id = f"{shop.USER}/{self.conversation}/{self.number}/{place}"
        return Call(
            name, {"record_id": record_id, **args}, shop.reference(name, record_id), (name, record_id)
        )

    @property
    def _recording(self) -> dict[str, Any]:
        return retail.conversations()[self.conversation][self.number]

    def _recorded_call(self, call: dict[str, Any]) -> Call:
        evidence = next(texts_of(retail.result_of(call)))
        entry = (call["name"], self.conversation)
        return Call(call["name"], call["args"], evidence, entry, call.get("signature"))


def texts_of(value: Json) -> Iterator[str]:
    """Every text in a result, the last first."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in reversed(list(value.values()) if isinstance(value, dict) else value):
            yield from texts_of(item)


def _refused(call: Call, evidence: str) -> Call:
    return call._replace(evidence=evidence, log_entry=None)


def conversation(kind: str, name: str, turns: int, size: int = 0) -> list[Turn]:
    return [Turn(kind, name, number, size) for number in range(turns)]


def recorded(name: str) -> list[Turn]:
    return conversation("recorded", name, len(retail.conversations()[name]))
