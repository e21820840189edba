"""The one place that knows how rows from before the journal differ from its entries."""

from surecall.base_models import Json, JsonObject
from surecall.journal.entries import OlderEvents, WriteChanged, WriteResolved


def fields_of(kind: str, stored: Json) -> JsonObject:
    match kind:
        case OlderEvents.KIND:
            return {"events": stored}
        case WriteResolved.KIND:
            return {"write": stored}
        case WriteChanged.KIND:
            # These rows tell of a timeout only in words, which the releases that wrote them have fixed.
            return {**stored, "timed_out": stored.get("cause", "").startswith("No result within")}
    return dict(stored)
