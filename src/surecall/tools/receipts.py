"""The sentence with which a successful write ends its turn, in place of the model's answer."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from surecall.api.errors import DefinitionError
from surecall.api.messages import Principal
from surecall.base_models import Json
from surecall.rules.sentences import for_locale
from surecall.tools import hints
from surecall.tools.definitions import Definition
from surecall.tools.plans import MAX_SUMMARY_CHARACTERS, annotation_at, fields_of, formatted, templates_of
from surecall.tools.summary_text import Piece, Value, sentence
from surecall.tools.templates import Slot, follow


class Requested(NamedTuple):
    """An action's plan, or a write's arguments."""

    exact: Any
    shown: Json


class Receipt:
    """A field is the result's if its type declares one of that name, and otherwise the request's."""

    def __init__(self, given: object, result: Any, definition: Definition) -> None:
        if not isinstance(given, str | Mapping):
            raise DefinitionError('receipt must be a template, such as "Refunded {amount} for {order_id}."')
        self._templates = templates_of(given, "receipt")
        self._of_result: dict[Slot, TypeAdapter[Any] | None] = {}
        for slot in (slot for template in self._templates.values() for slot in template.slots):
            if slot.path[0] in fields_of(result):
                annotation = annotation_at(result, slot, "receipt", "the result")
                adapter = slot.spec and hints.adapter_for(annotation, definition.namespace, "the result")
                self._of_result[slot] = adapter or None
            else:
                _require_requested(slot, result, definition)

    def text(self, data: Json, requested: Callable[[], Requested], principal: Principal) -> str | None:
        """`data` is the result as the model sees it. None where a value is missing, or far too long."""
        template = for_locale(self._templates, principal) or next(iter(self._templates.values()))
        pieces: list[Piece] = []
        for piece in template.pieces:
            if isinstance(piece, str):
                pieces.append(piece)
                continue
            if piece in self._of_result:
                shown = follow(data, piece.path)
                exact = _typed(self._of_result[piece], shown)
            else:
                exact, shown = (follow(it, piece.path) for it in requested())
            if shown is None:
                return None
            pieces.append(formatted(exact, shown, piece.spec) if piece.spec else Value(shown))
        text = sentence(pieces)
        return text if len(text) <= MAX_SUMMARY_CHARACTERS else None


def _require_requested(slot: Slot, result: Any, definition: Definition) -> None:
    is_plan = definition.commit is not None and not definition.plan_is_arguments
    if is_plan and slot.path[0] in fields_of(definition.plan):
        annotation_at(definition.plan, slot, "receipt", "the plan")
    elif is_plan or not definition.parameters.has(slot.path):
        names: Sequence[str] = [*fields_of(definition.plan)] if is_plan else definition.parameters.names
        raise DefinitionError(
            f"receipt names `{slot}`, which is no declared field of the result or "
            f"{'the plan' if is_plan else 'the arguments'}; add it to one's type, or use one of: "
            f"{', '.join(dict.fromkeys([*fields_of(result), *names])) or 'none'}"
        )


def _typed(adapter: TypeAdapter[Any] | None, shown: Json) -> Any:
    """A format needs the number or the date that the JSON stands for. A masked one stays as it is shown."""
    try:
        return adapter and adapter.validate_json(json.dumps(shown))
    except ValidationError:
        return None
