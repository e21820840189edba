"""An action's plan: what is stored, what is shown, and what is committed."""

import json
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from surecall.core.errors import DefinitionError, Rejected
from surecall.core.model import Json
from surecall.core.scrub import REDACTED, scrub, scrub_text
from surecall.tools import hints
from surecall.tools.calling import Function, invoke, require_positional
from surecall.tools.forms import as_text, canonical, digest, dumps, lossless
from surecall.tools.shaping import Hidden, Masked, Shaper, to_json
from surecall.tools.templates import Slot, Template, follow

MAX_SHOWN_BYTES = 16_000
MAX_SUMMARY_CHARACTERS = 2_000

_SHORTEST_CONCEALED = 4
_JOINERS = "\u200c\u200d"  # Persian and emoji need them, and they reorder nothing.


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
        summary: str | Function | None,
        has: Callable[[Sequence[str]], bool] | None = None,
    ) -> None:
        self._title = title
        self._annotation = annotation
        self._namespace = namespace
        self._fields_known = has is not None
        self._adapter = hints.adapter_for(annotation or Any, namespace, "the plan")
        self._shaper = Shaper(annotation)
        self._summary = Template(summary, "summary") if isinstance(summary, str) else summary
        if isinstance(self._summary, Template):
            self._slots = {slot: self._shaper_for(slot, has) for slot in self._summary.slots}
        elif self._summary is not None:
            require_positional(self._summary, "summary", "plan")

    def _shaper_for(self, slot: Slot, has: Callable[[Sequence[str]], bool] | None) -> Shaper | None:
        """None where the plan is plain data, and the slot is read from its shown form."""
        fields = hints.fields_of(self._annotation, self._namespace)
        along = hints.annotations_along(self._annotation, slot.path, self._namespace)
        known = len(along) == len(slot.path) if fields else has is None or has(slot.path)
        if not known:
            offered = f" ({', '.join(fields)})" if fields else ""
            raise DefinitionError(f"summary names `{slot}`, which the plan lacks; use its fields{offered}")
        if any(_marked(step, Hidden) or _excluded(step) for step in along):
            raise DefinitionError(f"summary names the hidden field `{slot}`; remove it, or mark it Masked")
        if any(_marked(step, Masked) for step in along[:-1]):
            raise DefinitionError(f"summary reaches into a masked field with `{slot}`; name the field itself")
        return Shaper(along[-1]) if along else None

    def restore(self, stored: Json) -> Any:
        return self._adapter.validate_json(json.dumps(stored), by_name=True, by_alias=False)

    async def keep(self, prepared: Any) -> Plan:
        stored, plan = self._round_trip(prepared)
        shown = self._shaper.display(plan)
        if len(dumps(shown).encode()) > MAX_SHOWN_BYTES:
            raise _too_large(f"{MAX_SHOWN_BYTES:,} bytes")
        summary = _inert(scrub_text(await self._summarize(plan, stored, shown)))
        if len(summary) > MAX_SUMMARY_CHARACTERS:
            raise _too_large(f"{MAX_SUMMARY_CHARACTERS:,} characters of summary")
        return Plan(stored, digest(canonical(prepared)), shown, summary)

    def _round_trip(self, prepared: Any) -> tuple[Json, Any]:
        if prepared is None:
            raise DefinitionError(f"{self._title}: prepare returned None; return the plan, or raise Rejected")
        try:
            stored = json.loads(json.dumps(lossless(prepared), allow_nan=False))
            plan = self.restore(stored)
            if plan == prepared and canonical(plan) == canonical(prepared):
                return stored, plan
            cause = "it comes back changed"
        except ValidationError as error:
            cause = f"it comes back invalid: {error.errors()[0]['loc']} {error.errors()[0]['type']}"
        except ValueError as error:
            cause = f"it is not JSON: {type(error).__name__}"
        raise DefinitionError(
            f"{self._title}: the plan does not survive being stored ({cause}); return exactly the annotated "
            "type, give each field a precise type, and avoid validators that change a valid value"
        )

    async def _summarize(self, plan: Any, stored: Json, shown: Json) -> str:
        if self._summary is None:
            items = shown.items() if isinstance(shown, dict) else [("plan", shown)]
            details = ", ".join(f"{name}: {dumps(value)}" for name, value in sorted(items))
            return f"{self._title} ({details})?" if details else f"{self._title}?"
        if isinstance(self._summary, Template):
            return self._summary.render(lambda slot: self._fill(slot, plan, shown))
        summary = await invoke(self._summary, plan)
        if not isinstance(summary, str) or not summary.strip():
            raise DefinitionError(f"{self._title}: the summary function must return some text")
        # A function sees the whole plan, so take out whatever the card itself does not show.
        visible = "\n".join(_strings(shown))
        for text in sorted(_strings(stored), key=len, reverse=True):
            if len(text) >= _SHORTEST_CONCEALED and text not in visible:
                summary = summary.replace(text, REDACTED)
        return summary

    def _fill(self, slot: Slot, plan: Any, shown: Json) -> str:
        value, shaper = follow(plan, slot.path), self._slots[slot]
        if shaper is None:
            if not self._fields_known and not (isinstance(shown, dict) and slot.path[0] in shown):
                raise DefinitionError(f"{self._title}: summary names `{slot}`, which this plan lacks")
            visible = _deepest(shown, slot.path)
        else:
            visible = shaper.display(value)
            for name in reversed(slot.path):  # A field's name can mark it as a credential.
                visible = {name: visible}
            visible = _deepest(scrub(visible), slot.path)
        if slot.spec and value is not None and visible == to_json(value):
            return format(value, slot.spec)
        return _readable(visible)


def _deepest(value: Json, path: Sequence[str]) -> Json:
    for step in path:
        value = value.get(step) if isinstance(value, dict) else value
    return value


def _readable(value: Json) -> str:
    if isinstance(value, list) and value:
        return ", ".join(map(as_text, value))
    return "none" if value is None or value == [] else as_text(value)


def _marked(annotation: Any, marker: Any) -> bool:
    return any(each is marker or type(each) is marker for each in hints.alternatives(annotation)[1])


def _excluded(annotation: Any) -> bool:
    return any(isinstance(each, FieldInfo) and each.exclude for each in hints.alternatives(annotation)[1])


def _strings(value: Json) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
    elif isinstance(value, str):
        yield value


def _inert(text: str) -> str:
    """One line in which nothing moves the cursor, reorders text or hides."""
    if text.isprintable():
        return text

    def show(character: str) -> str:
        if character.isspace():
            return " "
        unseen = unicodedata.category(character) in ("Cc", "Cf", "Cs") and character not in _JOINERS
        return "\ufffd" if unseen else character

    return "".join(map(show, text))


def _too_large(limit: str) -> Rejected:
    return Rejected(
        "PLAN_TOO_LARGE",
        f"The plan is too large to show in full (over {limit}). Split it into smaller steps.",
    )
