"""Fitting JSON into the model's allowance: lists become pages, and what is still too large is cut."""

import base64
import hashlib
from collections.abc import Iterable, Iterator
from functools import cached_property

from surecall.base_models import Json, JsonObject
from surecall.tools.results.aggregate import aggregate
from surecall.tools.results.json_walk import encode

MAX_DATA_BYTES = 32_000
PAGE_ITEMS = 50

_AGGREGATE_BYTES = 4_000
# Enough for an empty page, or for the note on a cut.
_FRAME_BYTES = 128
_PAGE_BYTES = MAX_DATA_BYTES - _AGGREGATE_BYTES - _FRAME_BYTES
_FAIR_SHARE_BYTES = 2_000


class Pager:
    """Fits one result. `pages` collects the later pages, and `cut` says whether anything was lost."""

    def __init__(self, cursor_seed: str, shown: Json, exact: Json) -> None:
        """`exact` is `shown` before it was scrubbed."""
        self.pages: dict[str, Json] = {}
        self.cut = False
        self._seed = cursor_seed
        self._cursors = 0
        self._copies = shown, exact

    @cached_property
    def _exact(self) -> dict[int, list[Json]]:
        return dict(_originals(*self._copies))

    def fit(self, value: Json, room: int = MAX_DATA_BYTES, name: str = "value") -> Json:
        if _needs(value) <= room:
            return value
        if isinstance(value, list):
            return self._fit_list(value, room, name)
        if isinstance(value, dict):
            return self._fit_dict(value, room)
        self.cut = True
        return cut_text(value, room)

    def _fit_dict(self, entries: JsonObject, room: int) -> JsonObject:
        """Small entries stay whole, and the large ones share the room that is left."""
        least = max(_FRAME_BYTES, min(_FAIR_SHARE_BYTES, room // len(entries) // 2))
        spare = room - _FRAME_BYTES // 2
        needs: dict[str, int] = {}
        for key, value in entries.items():
            need = _needs(value)
            if (cost := len(encode(key)) + 2 + min(need, least)) > spare:
                break
            spare -= cost
            needs[key] = need
        fitted = {key: entries[key] for key in needs}
        large = sorted((key for key in needs if needs[key] > least), key=needs.__getitem__)
        for done, key in enumerate(large):
            fitted[key] = self.fit(entries[key], least + spare // (len(large) - done), key)
            spare -= len(encode(fitted[key])) - least
        if missing := len(entries) - len(fitted):
            self.cut = True
            fitted["_cut"] = f"{missing:,} more fields did not fit"
        return fitted

    def _fit_list(self, items: list[Json], room: int, name: str) -> Json:
        fitted, sizes = [], []
        for item in items:
            if (size := _needs(item)) > _PAGE_BYTES - 1:
                item = self.fit(item, _PAGE_BYTES - 1, name)
                size = len(encode(item))
            fitted.append(item)
            sizes.append(size + 1)
        if len(items) <= PAGE_ITEMS and sum(sizes) < room:
            return fitted

        figures = without_refs(aggregate(items, self._exact.get(id(items), []), name))
        shown = _within(figures, min(_AGGREGATE_BYTES, (room - _FRAME_BYTES) // 2))
        runs = _runs(sizes, room - _FRAME_BYTES - len(encode(shown)))
        cursors = [self._next_cursor() for _ in runs[1:]]
        figures = _within(figures, _AGGREGATE_BYTES)
        first, *later = (
            {"items": fitted[run], "total": len(items), "aggregate": figures, "next_cursor": cursor}
            for run, cursor in zip(runs, [*cursors, None], strict=True)
        )
        self.pages.update(zip(cursors, later, strict=True))
        return first | {"aggregate": shown}

    def _next_cursor(self) -> str:
        self._cursors += 1
        digest = hashlib.sha256(f"{self._cursors}:{self._seed}".encode(errors="replace")).digest()
        return "page_" + base64.b32encode(digest[:10]).decode().lower()


def _originals(shown: Json, exact: Json) -> Iterator[tuple[int, list[Json]]]:
    """Each list's original, by the identity of its copy. Scrubbing renames keys, and moves nothing."""
    if isinstance(shown, dict) and isinstance(exact, dict):
        shown, exact = shown.values(), exact.values()
    elif isinstance(shown, list) and isinstance(exact, list):
        yield id(shown), exact
    else:
        return
    for copy, original in zip(shown, exact, strict=False):
        if isinstance(copy, dict | list):
            yield from _originals(copy, original)


def cut_text(text: str, room: int) -> str:
    """The start of `text` and a note, in at most `room` bytes of JSON."""
    note = f" [cut: {len(text):,} characters in all]"
    room -= len(note)
    start = text[:room]
    while (size := len(encode(start))) > room:
        start = start[: len(start) * room // size]
    return start + note


def without_refs(value: Json) -> Json:
    """Gemini reads a `$ref` key as a pointer to attached media, and rejects the request."""
    if isinstance(value, list):
        return [without_refs(item) for item in value]
    if not isinstance(value, dict):
        return value
    renamed = "_ref"
    while renamed in value:
        renamed = "_" + renamed
    return {renamed if key == "$ref" else key: without_refs(item) for key, item in value.items()}


def _needs(value: Json) -> int:
    """The room that `value` takes as it is. No room is enough for a list that must be paged."""
    encoded = encode(value)
    if len(encoded) <= MAX_DATA_BYTES and encoded.count(b",") >= PAGE_ITEMS and _has_long_list([value]):
        return MAX_DATA_BYTES + 1
    return len(encoded)


def _has_long_list(values: Iterable[Json]) -> bool:
    for value in values:
        if isinstance(value, dict) and _has_long_list(value.values()):
            return True
        if type(value) is list and (len(value) > PAGE_ITEMS or _has_long_list(value)):
            return True
    return False


def _runs(sizes: list[int], room: int) -> list[slice]:
    """The items of each page. The first page has only `room`, and is empty if no item fits there."""
    runs, start = [], 0
    for index, size in enumerate(sizes):
        if size > room or index - start == PAGE_ITEMS:
            runs.append(slice(start, index))
            start, room = index, _PAGE_BYTES
        room -= size
    return [*runs, slice(start, None)]


def _within(figures: JsonObject, room: int) -> JsonObject:
    """A field's figures are given whole or not at all."""
    kept: JsonObject = {}
    for field, figure in figures.items():
        if (size := len(encode({field: figure}))) <= room:
            kept[field] = figure
            room -= size
    return kept
