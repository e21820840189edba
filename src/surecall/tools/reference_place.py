"""Finding the field that a return type marks as the provider's reference."""

from typing import Any

from surecall.api.errors import DefinitionError
from surecall.api.pending import Pending
from surecall.rules.references import ReferencePlace
from surecall.tools import hints
from surecall.tools.results.declared import fields_of, is_record, is_reference


def reference_place(returns: Any) -> ReferencePlace | None:
    """None unless the write may be pending."""
    if Pending not in hints.alternatives(returns):
        return None
    paths = _paths(hints.without(returns, Pending), ())
    if len(paths) > 1:
        named = " and ".join(sorted(".".join(it) or "the result" for it in paths))
        raise DefinitionError(f"{named} are marked Reference; mark only the ID that `Pending` is given")
    return ReferencePlace(path=next(iter(paths), None))


def _paths(annotation: Any, within: tuple[Any, ...]) -> set[tuple[str, ...]]:
    records = [it for it in hints.alternatives(annotation) if is_record(it) and it not in within]
    return {
        (name, *path)
        for record in records
        for name, field in fields_of(record).items()
        for path in _paths(field.annotation, (*within, record))
    } | ({()} if is_reference(annotation) else set())
