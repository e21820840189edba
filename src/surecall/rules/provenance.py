"""Where the values of a call come from, and whether it must therefore wait for a card.

Nothing here looks for an attack. A value that the user, the application or a record did not supply has no
trusted source, whoever thought of it. Users' databases hold these records and terms: only add to them.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Literal, Self

from pydantic import Field
from pydantic_core import to_json

from surecall.api.origins import Origin
from surecall.base_models import Json, JsonObject, Record
from surecall.rules import spelling
from surecall.rules.result import Result
from surecall.rules.sentences import Sentences, fill
from surecall.rules.spelling import Prose, Value

Speaker = Literal["user", "application"]
SPEAKERS: tuple[Speaker, ...] = ("user", "application")

Guard = Literal["changes", "sends"] | None
"""What a tool does with its arguments. A read that keeps them to itself needs no card."""

EXPOSURES_KEPT = 8
_WEAKEST_FIRST: tuple[Origin, ...] = ("untrusted", "model", "record", "application", "user")
_GIVEN = 0
_NAME_CHARACTERS = 64


class Exposure(Record):
    """Untrusted content that the model has been shown."""

    kind: Literal["result", "file", "other"]
    name: str
    call: tuple[int, int] | None = None
    """The step and the position of the call whose answer has it as text."""


class Watch(Record):
    """What a conversation keeps from step to step about its sources."""

    exposures: tuple[Exposure, ...] = Field((), exclude_if=lambda exposures: not exposures)
    """The latest few. One is never forgotten but for another: the model's own words carry it on."""
    salt: str | None = None
    """Of its terms, once its sources are indexed. It is sealed with the step, so they reveal nothing."""

    def plus(self, new: Collection[Exposure]) -> Self:
        kept = tuple(dict.fromkeys([*self.exposures, *new]))[-EXPOSURES_KEPT:]
        return self.model_copy(update={"exposures": kept}) if new else self


class Doubt(Record):
    """An argument with a value that has no trusted source."""

    argument: str
    source: Exposure | None = None
    is_found: bool | None = None
    """Whether the source is known to have the value. A file cannot be searched."""


class Trace(Record):
    """What was known of a call's arguments when the model made it."""

    origins: dict[str, Origin]
    doubts: tuple[Doubt, ...] = Field((), exclude_if=lambda doubts: not doubts)
    is_bare: bool | None = None
    """A change with nothing but choices, or with no arguments: no value ties it to a trusted source."""
    is_steered: bool | None = None
    """Untrusted content may have chosen a value, and with it the result."""

    @property
    def needs_a_person(self) -> bool:
        return bool(self.doubts or self.is_bare)

    def after_edit_of(self, names: Collection[str]) -> Self:
        """Staff have typed these."""
        doubts = tuple(it for it in self.doubts if it.argument not in names)
        origins = self.origins | dict.fromkeys(names, "application")
        return self.model_copy(update={"origins": origins, "doubts": doubts})


@dataclass(frozen=True)
class Parameter:
    """What a tool declares of one argument."""

    name: str
    choices: frozenset[str] = frozenset()
    """The forms of its enums, constants and defaults."""
    keys: frozenset[str] = frozenset()
    """The names of the fields within it. Any other key is a value."""
    is_free_text: bool = False


def values_in(
    data: Json, skipped: Callable[[str], bool] | None = None, known: Collection[str] = ()
) -> Iterator[Value]:
    """Texts, numbers and keys. A boolean or a blank is only a choice."""
    pending = [data]
    while pending:
        if isinstance(value := pending.pop(), dict):
            yield from (key for key in value if key not in known)
            pending += (item for key, item in value.items() if not (skipped and skipped(key)))
        elif isinstance(value, list):
            pending += value
        elif value is not None and not isinstance(value, bool) and str(value).strip():
            yield value


def to_trace(arguments: JsonObject, parameters: Mapping[str, Parameter]) -> Iterator[tuple[str, Value]]:
    """Each value with the key of its argument. `parameters` are by the keys that the model sends."""
    for key, given in arguments.items():
        if key not in parameters:
            yield key, key
        known = parameters[key].keys if key in parameters else ()
        yield from ((key, value) for value in values_in(given, known=known))


def untrusted_text(result: Result) -> str:
    """For saying where a value came from, which decides nothing."""
    if result.origin == "untrusted":
        return " ".join(map(str, values_in([result.data, result.message])))
    trusted = set(values_in(result.data, result.is_untrusted_field))
    return " ".join(str(it) for it in values_in(result.data) if it not in trusted)


@dataclass
class Sources:
    """The terms under which trusted values are found. They must be added in the order in which they came."""

    salt: str
    terms: dict[int, int] = field(default_factory=dict)
    """A record's term has the digest of its exact form. The first entry under a term stays."""
    phrases: dict[int, list[tuple[int, Speaker, Prose]]] = field(default_factory=dict)
    """By the term of a pair of words: the messages that have it, each with its step."""

    def term(self, kind: str, text: str) -> int:
        data = f"{self.salt}{kind}:{text}".encode(errors="surrogatepass")
        return int.from_bytes(blake2b(data, digest_size=8).digest(), signed=True)

    def add_message(self, step: int, speaker: Speaker, text: str) -> None:
        prose = Prose(text)
        self.terms |= {self.term(speaker, it): 1 for it in prose.forms}
        for pair in prose.pairs:
            self.phrases.setdefault(self.term("pair", pair), []).append((step, speaker, prose))

    def add_written(self, arguments: Json) -> None:
        """What the model gives a write is not made trustworthy by coming back in a record, nor is a part."""
        for it in _given(arguments):
            self.terms.setdefault(self.term("field", it), _GIVEN)

    def add_result(self, result: Result, arguments: Json, *, is_steered: bool) -> None:
        """An error vouches for nothing, and nor does a result for what its own call gave it."""
        if is_steered or result.origin or not result.ok:
            return
        echoes = {spelling.loosely(spelling.form(it)) for it in values_in(arguments)}
        for value in dict.fromkeys(values_in(result.data, result.is_untrusted_field)):
            for spelt in spelling.forms_of_field(value):
                if (loose := spelling.loosely(spelt)) not in echoes:
                    self.terms.setdefault(self.term("field", loose), self.term("exactly", spelt))

    def terms_of(self, value: Value) -> tuple[int, ...]:
        """Those that `origin_of` needs of the stored ones."""
        spelt = spelling.form(value)
        return *(self.term(it, spelt) for it in SPEAKERS), self.term("field", spelling.loosely(spelt))

    def origin_of(self, value: Value, stored: Mapping[int, int]) -> Origin | None:
        """By its form alone. `stored` has older terms."""
        *spoken, of_field = self.terms_of(value)
        for speaker, term in zip(SPEAKERS, spoken, strict=True):
            if term in stored or term in self.terms:
                return speaker
        first = stored.get(of_field, self.terms.get(of_field))
        return "record" if first == self.term("exactly", spelling.form(value)) else None

    def phrase_term(self, phrase: Prose) -> int:
        return self.term("pair", max(phrase.pairs, key=len))


def _given(arguments: Json) -> set[str]:
    values = values_in(list(arguments.values()) if isinstance(arguments, dict) else arguments)
    return {it for value in values for it in spelling.remnants(value)}


def trace(
    arguments: JsonObject,
    parameters: Mapping[str, Parameter],
    origin_of: Callable[[Value], Origin | None],
    suspect: Callable[[str, Value], Doubt],
    *,
    is_exposed: bool,
    guard: Guard,
) -> Trace:
    """An argument has the origin of its least trusted value. `suspect` says where an untraced one may be."""
    origins: dict[str, Origin] = {}
    doubts: dict[str, Doubt] = {}
    is_tied = is_steered = False
    for key, value in to_trace(arguments, parameters):
        parameter = parameters.get(key) or Parameter(key)
        name, origin = parameter.name, origin_of(value)
        if spelling.form(value) in parameter.choices:
            is_tied |= origin == "user"
            origin = "user" if origin == "user" else "application"
        elif origin:
            is_tied = True
        elif not is_exposed:
            origin = "model"
        else:
            doubt = doubts.get(name) or (suspect(name, value) if guard else Doubt(argument=name))
            origin, is_steered = "untrusted" if doubt.source else "model", True
            doubts |= {name: doubt} if guard and not parameter.is_free_text else {}
        is_tied |= parameter.is_free_text
        origins[name] = min(origin, origins.get(name, "user"), key=_WEAKEST_FIRST.index)
    return Trace(
        origins={it.name: "application" for it in parameters.values()} | origins,
        doubts=tuple(doubts.values()),
        is_bare=(is_exposed and guard == "changes" and not is_tied and not doubts) or None,
        is_steered=is_steered or None,
    )


def warnings(traced: Trace | None, sentences: Sentences, *, for_staff: bool = False) -> list[str]:
    if traced is None:
        return []
    person = sentences.the_user if for_staff else sentences.you
    said = [sentences.bare_warning] if traced.is_bare else []
    for doubt in traced.doubts:
        sentence, source = sentences.unsourced_warning, ""
        if doubt.source:
            sentence = sentences.untrusted_warning if doubt.is_found else sentences.maybe_untrusted_warning
            where = {"file": sentences.attached_file, "result": sentences.result_of}
            source = fill(where.get(doubt.source.kind, "{name}"), name=_shown(doubt.source.name))
        said.append(
            fill(sentence, field=_shown(doubt.argument).replace("_", " "), source=source, person=person)
        )
    return said


def _shown(name: str) -> str:
    """A stranger may have chosen a file's name or a key, and must not write the warning."""
    is_plain = len(name) <= _NAME_CHARACTERS and name.isprintable() and ". " not in name
    return name if is_plain else to_json(name[:_NAME_CHARACTERS], ensure_ascii=True).decode()
