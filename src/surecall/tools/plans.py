"""An action's plan: what is stored, what is shown, and what is committed."""

import dataclasses
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, is_dataclass
from datetime import date, time
from decimal import Decimal
from functools import partial
from typing import Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError

from surecall.api.errors import DefinitionError, Rejected
from surecall.api.messages import Principal
from surecall.base_models import Json
from surecall.redaction import known_secrets
from surecall.redaction.scrub import REDACTED, keeping_amounts, scrub, scrub_text
from surecall.rules.sentences import for_locale, language_tag
from surecall.tools import hints, stored_json
from surecall.tools.binding import parameters_of, require_positional
from surecall.tools.canonical_json import canonical, digest, dumps
from surecall.tools.defaults import Defaulted, complete
from surecall.tools.invocation import Function, invoke
from surecall.tools.results import Hidden, Masked, Shaper, declared, to_json
from surecall.tools.results.markers import mask
from surecall.tools.stored_json import lossless
from surecall.tools.summary_text import Piece, Value, aligned, blotted, pieces_of, sentence
from surecall.tools.templates import Slot, Template, follow, loses_part

MAX_SHOWN_BYTES = 16_000
MAX_SUMMARY_CHARACTERS = 2_000


@dataclass(frozen=True, slots=True)
class Plan:
    stored: Json = field(repr=False)
    """Everything, hidden fields included. `commit` gets an equal plan back from it."""
    digest: str
    shown: Json
    summary: str


class Planner:
    """`has` says which fields exist when the plan has no type of its own to say so."""

    def __init__(
        self,
        title: str,
        annotation: Any,
        namespace: hints.Namespace,
        summary: str | Mapping[str, str] | Function | None,
        has: Callable[[Sequence[str]], bool] | None = None,
        defaulted: Function | None = None,
    ) -> None:
        self._defaulted = defaulted
        self._title = title
        self._annotation = annotation
        self._fields_known = has is not None
        self._tagged = has is None and stored_json.is_untyped(annotation)
        self._adapter = hints.adapter_for(annotation or Any, namespace, "the plan")
        hints.refuse_tables(self._adapter, "the plan")
        self._shaper = Shaper(annotation)
        self._templates = templates_of(summary, "summary")
        self._slots = {
            slot: self._shaper_for(slot, has) for it in self._templates.values() for slot in it.slots
        }
        self._function = None if isinstance(summary, str | Mapping) else summary
        self._takes_principal = False
        if self._function is not None:
            names = [it.name for it in parameters_of(self._function, "summary")]
            self._takes_principal = "principal" in names[1:]
            require_positional(self._summary_for(None), "summary", "plan")

    def _summary_for(self, principal: Principal | None) -> Function:
        assert self._function is not None
        return partial(self._function, principal=principal) if self._takes_principal else self._function

    def _shaper_for(self, slot: Slot, has: Callable[[Sequence[str]], bool] | None) -> Shaper | None:
        """None where the plan is plain data, and the slot is read from its shown form."""
        if not fields_of(self._annotation) and (has is None or has(slot.path)):
            return None
        return Shaper(annotation_at(self._annotation, slot, "summary", "the plan"))

    def restore(self, stored: Json) -> Any:
        plan = self._adapter.validate_json(json.dumps(stored), by_name=True, by_alias=False)
        plan = stored_json.untagged(plan) if self._tagged else plan
        return self._defaulted(plan) if self._defaulted else plan

    async def keep(self, prepared: Any, principal: Principal | None = None) -> Plan:
        stored, plan = self._round_trip(prepared)
        if known_secrets.are_in(stored):
            raise DefinitionError(
                f"{self._title}: the plan holds a credential, and plans are stored. "
                "Read it from ctx.deps in commit"
            )
        with keeping_amounts():
            shown = self._shaper.display(plan)
            if len(dumps(shown).encode()) > MAX_SHOWN_BYTES:
                raise _too_large(f"{MAX_SHOWN_BYTES:,} bytes")
            summary = _within_limit(sentence(await self._summarize(plan, shown, principal)))
        return Plan(stored, digest(canonical(prepared)), shown, summary)

    def _round_trip(self, prepared: Any) -> tuple[Json, Any]:
        if prepared is None:
            raise DefinitionError(f"{self._title}: prepare returned None; return the plan, or raise Rejected")
        try:
            storable = stored_json.tagged(prepared) if self._tagged else prepared
            stored = json.loads(json.dumps(lossless(storable), allow_nan=False))
            plan = self.restore(stored)
            if _same(prepared, plan):
                return stored, plan
            cause = _difference(prepared, plan)
        except ValidationError as error:
            cause = f"it comes back invalid: {error.errors()[0]['loc']} {error.errors()[0]['type']}"
        except ValueError as error:
            cause = f"it is not JSON: {type(error).__name__}"
        raise DefinitionError(
            f"{self._title}: the plan does not survive being stored ({cause}); return exactly the annotated "
            "types, give each field a precise type in a model or dataclass, and avoid validators that "
            "change a valid value"
        )

    async def _summarize(self, plan: Any, shown: Json, principal: Principal | None) -> list[Piece]:
        """Each value is scrubbed alone. In the whole sentence, `pin="` in one would take the rest with it."""
        if self._templates:
            template = for_locale(self._templates, principal) or next(iter(self._templates.values()))
            return [self._fill(it, plan, shown) if isinstance(it, Slot) else it for it in template.pieces]
        if self._function is None:
            return self._listed(shown)
        return await self._written(self._summary_for(principal), plan, shown) or self._listed(shown)

    async def _written(self, summary: Function, plan: Any, shown: Json) -> list[Piece] | None:
        """What a summary function writes. None where its own words cannot be told from the values."""
        visible = partial(_visible, on_card=set(_scalars(shown)))
        concealed = _concealed(plan, self._annotation, visible)
        text = await invoke(summary, concealed)
        if not isinstance(text, str) or not text.strip():
            raise DefinitionError(f"{self._title}: the summary function must return some text")
        values = {it for it in _scalars([shown, to_json(concealed)], keys=True) if isinstance(it, str)}
        pieces: list[Piece] = [_within_limit(text)]
        inked = _concealed(plan, self._annotation, partial(visible, is_inked=True))
        kept = {it for it in _scalars(to_json(inked), keys=True) if isinstance(it, str)}
        if free_text := {it for it in _scalars(to_json(concealed)) if isinstance(it, str)} - kept:
            apart = None
            with suppress(Exception):  # The function may look its text up, or parse it.
                apart = aligned(text, await invoke(summary, inked))
            if apart:
                pieces, values = apart, values - free_text
            elif len(free_text) > 1:  # One could repeat the sentence, and so cover for another.
                return None
        written = [
            it for part in pieces for it in (pieces_of(part, values) if isinstance(part, str) else [part])
        ]
        # Nothing says where a credential in the function's own words ends.
        return None if any(isinstance(it, str) and scrub_text(it) != it for it in written) else written

    def _listed(self, shown: Json) -> list[Piece]:
        fields = shown if isinstance(shown, dict) else {"plan": shown}
        details: list[Piece] = []
        for name in sorted(fields):
            label = name if name.isascii() and name.isidentifier() else Value(name, as_json=True)
            details += [", ", label, ": ", Value(fields[name], as_json=True)]
        return [f"{self._title} (", *details[1:], ")?"] if details else [f"{self._title}?"]

    def _fill(self, slot: Slot, plan: Any, shown: Json) -> Piece:
        if self._defaulted and _deepest(shown, slot.path) is None:  # Left out, so its default applies.
            plan = complete(plan)
            shown = self._shaper.display(plan)
        value, shaper = follow(plan, slot.path), self._slots[slot]
        if shaper is None:
            if not self._fields_known and not (isinstance(shown, dict) and slot.path[0] in shown):
                raise DefinitionError(f"{self._title}: summary names `{slot}`, which this plan lacks")
            visible = _deepest(shown, slot.path)
        else:
            visible = _scrubbed(shaper.display(value), slot.path, set(_scalars(shown)))
        return formatted(value, visible, slot.spec)


def formatted(value: Any, visible: Json, spec: str) -> Piece:
    """The format applies only to a value that is shown in full, and only if it loses none of it."""
    if spec and value is not None and visible == to_json(value) and not loses_part(value, spec):
        text = format(value, spec)
        # The format of a number or a date is the application's own wording.
        return text if isinstance(value, int | float | Decimal | date | time) else Value(text)
    return Value(visible)


def templates_of(given: object, role: str) -> dict[str, Template]:
    """By language. The first also serves every language that has none."""
    if not isinstance(given, Mapping):
        return {"en": Template(given, role)} if isinstance(given, str) else {}
    if not given or not all(isinstance(it, str) for it in given.values()):
        raise DefinitionError(f"{role} must map languages to templates, as in {{'en': 'Pay {{amount}}?'}}")
    return {language_tag(tag, role): Template(it, f"{role}[{tag!r}]") for tag, it in given.items()}


def annotation_at(annotation: Any, slot: Slot, role: str, whole: str) -> Any:
    """The type of the field that a template names. Refuses one that is missing, or not to be shown."""
    for depth, step in enumerate(slot.path, 1):
        fields = fields_of(annotation)
        if step not in fields:
            offered = f": {', '.join(fields)}" if fields else ""
            raise DefinitionError(f"{role} names `{slot}`, which {whole} lacks; use its fields{offered}")
        annotation, marker = fields[step].annotation, fields[step].marker
        if marker is Hidden:
            raise DefinitionError(f"{role} names the hidden field `{slot}`; remove it, or mark it Masked")
        if marker is Masked and depth < len(slot.path):
            raise DefinitionError(f"{role} reaches into a masked field with `{slot}`; name the field itself")
    return annotation


def _same(given: Any, restored: Any) -> bool:
    return bool(given == restored) and canonical(given) == canonical(restored)


def _members(value: Any) -> dict[Any, Any]:
    if isinstance(value, BaseModel | dict):
        return dict(value)
    if is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    return dict(enumerate(value)) if isinstance(value, list | tuple) else {}


def _difference(given: Any, restored: Any, path: tuple[str, ...] = ()) -> str:
    """Names the first field that changed, and never its value."""
    place = f"`{'.'.join(path)}`" if path else "it"
    if type(given) is not type(restored) and not (isinstance(given, dict) and isinstance(restored, dict)):
        return f"{place} goes in as {type(given).__name__} and comes back as {type(restored).__name__}"
    after = _members(restored)
    for name, item in _members(given).items():
        if name in after and not _same(item, after[name]):
            return _difference(item, after[name], (*path, str(name)))
    return f"{place} comes back changed"


def _deepest(value: Json, path: Sequence[str]) -> Json:
    for step in path:
        value = value.get(step) if isinstance(value, dict) else value
    return value


def _scalars(value: Json, *, keys: bool = False) -> Iterator[Json]:
    """With `keys`, also those keys that are more than a field's name."""
    if isinstance(value, dict):
        yield from (key for key in value if keys and not key.isidentifier())
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _scalars(item, keys=keys)
    else:
        yield value


def _scrubbed(value: Json, path: Sequence[str], on_card: set[Json]) -> Json:
    """A field's name can mark it as a credential, unless the card shows it in any case."""
    if on_card.issuperset(_scalars(value)):
        return value
    for name in reversed(path):
        value = {name: value}
    value = scrub(value)
    for _ in path:  # Not by name, since a name may have been scrubbed too.
        (value,) = value.values()
    return value


def fields_of(annotation: Any) -> dict[str, declared.Field]:
    records = filter(declared.is_record, hints.alternatives(annotation))
    return {name: each for record in records for name, each in declared.fields_of(record).items()}


def _visible(
    text: str, annotation: Any, path: Sequence[str], on_card: set[Json], is_inked: bool = False
) -> Json:
    shown = _scrubbed(text, path, on_card)
    is_choice = any(get_origin(it) is Literal for it in hints.alternatives(annotation))
    return blotted(shown) if is_inked and not is_choice else shown


def _concealed(
    value: Any,
    annotation: Any,
    visible: Callable[[str, Any, Sequence[str]], Json],
    path: tuple[str, ...] = (),
) -> Any:
    """A copy for a summary function, which then cannot show more than the card does."""

    def cover(item: Any, described: declared.Field, *name: str) -> Any:
        if described.marker is Masked:
            return mask(to_json(item))
        if described.marker is Hidden:
            return REDACTED
        return _concealed(item, described.annotation, visible, (*path, *name))

    if type(value) is str:
        return visible(value, annotation, path)
    if isinstance(value, BaseModel) or is_dataclass(value):
        clone = copy(value)
        for name, described in fields_of(type(value)).items():
            if not isinstance(getattr(type(value), name, None), property):
                object.__setattr__(clone, name, cover(getattr(value, name), described, name))
        return clone
    held = [hint for each in hints.alternatives(annotation) for hint in get_args(each) if hint is not ...]
    member = declared.Field(Union[*held] if held else Any)
    if isinstance(value, dict):
        fields = fields_of(annotation)
        covered = {scrub(name): cover(it, fields.get(name, member), str(name)) for name, it in value.items()}
        return type(value)(covered, value.defaults) if isinstance(value, Defaulted) else covered
    if isinstance(value, tuple) and (fields := fields_of(type(value))):
        return type(value)(*map(cover, value, fields.values(), fields))
    if type(value) in (list, tuple, set, frozenset):
        return type(value)(cover(item, member) for item in value)
    return value


def _within_limit(summary: str) -> str:
    if len(summary) > MAX_SUMMARY_CHARACTERS:
        raise _too_large(f"{MAX_SUMMARY_CHARACTERS:,} characters of summary")
    return summary


def _too_large(limit: str) -> Rejected:
    return Rejected(
        "PLAN_TOO_LARGE",
        f"The plan is too large to show in full (over {limit}). Split it into smaller steps.",
    )
