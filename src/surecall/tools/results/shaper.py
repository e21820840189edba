"""From what a tool returned to what the model and the audit store get."""

import inspect
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from types import SimpleNamespace
from typing import Any, get_origin, get_type_hints

from surecall.api.errors import DefinitionError
from surecall.api.files import File
from surecall.base_models import Json
from surecall.redaction.scrub import scrub, scrub_text
from surecall.rules.provenance import values_in
from surecall.rules.result import Result
from surecall.tools.results.attached import Attached
from surecall.tools.results.declared import is_record, is_untrusted, opaque_class_in, untrusted_names, unwrap
from surecall.tools.results.json_walk import Walk, encode, to_json, whole
from surecall.tools.results.limits import MAX_RAW_BYTES, TooLarge
from surecall.tools.results.paging import Pager, without_refs
from surecall.tools.results.projection import shape_of
from surecall.tools.results.shapes import Misfit, OneOrMany, Shape, Unmatched, remedy_for

# A model may repeat a summary to the customer, so none speaks of anything being returned or done.
_NO_DETAILS = "The details cannot be shown."
_MAX_PROBLEM_CHARACTERS = 2_000
# SQLAlchemy's errors for reading an expired row, in a closed session and in an async one.
_EXPIRED_ROW_ERRORS = ("DetachedInstanceError", "MissingGreenlet")
_EXPIRED_ROW = (
    "The result is a database row whose fields are not loaded: a commit expires them, and they cannot be "
    "read once the tool has returned. Call `session.refresh(row)` after the commit, or open the session with "
    "`expire_on_commit=False`. Load any relationship in the result before returning."
)


@dataclass(frozen=True, slots=True)
class Shaped:
    raw: Json
    """For the audit store: hidden fields included, credentials scrubbed."""
    summary: str | None = None
    """Only what `data` does not say for itself: that it is paged, cut, missing or has files."""
    data: Json = None
    pages: dict[str, Json] = field(default_factory=dict)
    """The `data` of each later page, by its cursor."""
    problem: str | None = None
    """For the audit store: why there is no `data`."""
    files: tuple[File, ...] = ()
    """Those that `data` and the pages refer to."""
    file_problems: tuple[str, ...] = ()
    too_large: bool = False
    """Nothing of the result is kept, not even in `raw`."""
    is_untrusted: bool = False
    untrusted_fields: tuple[str, ...] = ()

    def as_result(self) -> Result:
        return Result(
            ok=True,
            summary=self.summary,
            data=self.data,
            paged=bool(self.pages) or None,
            files=tuple(file.ref for file in self.files),
            origin="untrusted" if self.is_untrusted else None,
            untrusted_fields=self.untrusted_fields,
        )


class Shaper:
    """The model-facing shape of one tool: its `view`, or else its return annotation (None if untyped)."""

    def __init__(self, annotation: Any, view: Any = None) -> None:
        declared = Any if annotation is None else annotation
        self._view: Callable[[Any], object] | None = None
        shown = declared if view is None else view
        try:
            if view is None:
                self._shape = _readable_shape(declared)
            elif isinstance(view, type) or get_origin(view) or not callable(view):
                self._shape = shape_of(view, source=declared)
                if not self._shape.typed:
                    raise DefinitionError(
                        f"view={view!r} declares no fields. Give a pydantic model, a dataclass, a TypedDict, "
                        "a list of one of them, or a function that takes the result."
                    )
                if is_record(unwrap(view)):
                    self._shape = OneOrMany(self._shape)
            else:
                self._view = view
                self._shape = _readable_shape(shown := _result_type(view))
            self.schema: Json = self._shape.describe([])
        except NameError as error:
            raise DefinitionError(
                f"The result's type cannot be resolved: {error}. Define or import that name at module level."
            ) from error
        self.typed: bool = self._shape.typed
        self.annotation = shown
        self._marked = untrusted_names(declared) | untrusted_names(shown)
        # A function can put a field anywhere, so only its own result's type can say where that is.
        is_mixed_in = self.runs_view and bool(self._marked) and not untrusted_names(shown)
        self._is_untrusted = is_untrusted(declared) or is_untrusted(shown) or is_mixed_in
        self.has_untrusted_parts = self._is_untrusted or bool(self._marked)

    @property
    def runs_view(self) -> bool:
        return self._view is not None

    def shape(self, value: object, cursor_seed: str) -> Shaped:
        """Never raises: a write has already happened by the time its result is shaped."""
        try:
            return self._shaped(value, cursor_seed)
        except TooLarge as error:
            return Shaped({"_cut": str(error)}, _NO_DETAILS, problem=str(error), too_large=True)

    def _shaped(self, value: object, cursor_seed: str) -> Shaped:
        everything = whole(value)
        encoded = _within_limit(everything)
        try:
            exact = self._cut(value, walk := Walk())
        except ValueError as error:
            return Shaped(scrub(everything), _NO_DETAILS, problem=str(error))
        data, attached, cut = exact, Attached(), _within_limit(exact)
        if b'"id":"file_' in cut or b'"error":"The file ' in cut:
            cut = encode(data := attached.take(data))
        raw = scrub(everything)
        # Most results have nothing dropped and nothing secret, and then one scrubbing does for both.
        if raw is not everything or cut != encoded:
            data = scrub(data)
        if b'"$ref"' in cut:
            data = without_refs(data)
        pager = Pager(cursor_seed, data, exact)
        fitted = pager.fit(data)
        # Scrubbing or a cut may have removed a reference, and its file goes with it.
        left = encode([fitted, pager.pages]) if attached.files else b""
        files = tuple(file for id, file in attached.files.items() if id.encode() in left)
        summary = _summary(data, fitted, pager, len(files))
        return Shaped(
            raw,
            summary,
            fitted,
            pager.pages,
            files=files,
            file_problems=tuple(attached.problems),
            is_untrusted=self._is_untrusted,
            untrusted_fields=tuple(sorted(walk.untrusted)),
        )

    def with_marks(self, shown: Shaped) -> Shaped:
        """For data that has the model-facing shape already, and so has lost its types."""
        trusted = list(values_in(shown.data, self._marked.__contains__))
        fields = sorted(self._marked) if trusted != list(values_in(shown.data)) else ()
        return replace(shown, is_untrusted=self._is_untrusted, untrusted_fields=tuple(fields))

    def display(self, value: object) -> Json:
        """The model-facing shape, neither paged nor cut. Raises ValueError if `value` does not fit it."""
        try:
            return scrub(self._cut(value, Walk()))
        except TooLarge as error:
            raise ValueError(str(error)) from None

    def _cut(self, value: object, walk: Walk) -> Json:
        try:
            data = self._shape.cut(self._view(value) if self._view else value, walk)
            items = data if isinstance(data, list) else [data]
            if items and all(isinstance(item, Unmatched) for item in items):
                raise Misfit("has none of its type's fields. To report an error, raise Rejected.")
            return data
        except TooLarge:
            raise
        except Misfit as misfit:
            problem = f"The result does not fit {'its declared type' if self.typed else 'JSON'}: {misfit}"
        except Exception as error:
            culprit = "The view" if self._view else "Reading the result"
            problem = f"{culprit} raised {''.join(traceback.format_exception_only(error)).strip()}"
            if (name := type(error).__name__) in _EXPIRED_ROW_ERRORS:
                problem = f"{culprit} raised {name}. {_EXPIRED_ROW}"
        raise ValueError(to_json(scrub_text(problem)[:_MAX_PROBLEM_CHARACTERS]))


def _readable_shape(annotation: Any) -> Shape:
    if kind := opaque_class_in(annotation):
        raise DefinitionError(
            f"{kind.__name__} declares no fields, so the model could not read it. {remedy_for(kind)}"
        )
    return shape_of(annotation)


def _within_limit(value: Json) -> bytes:
    """A walk counts characters, which take more bytes once they are encoded."""
    if len(encoded := encode(value)) > MAX_RAW_BYTES:
        raise TooLarge
    return encoded


def _result_type(view: Callable[..., object]) -> Any:
    function = view.func if isinstance(view, partial) else view
    if not inspect.isroutine(function):
        function = type(function).__call__
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise DefinitionError(
            "A view cannot be async. Do the I/O in the tool, and make the view a plain function."
        )
    try:
        inspect.signature(view).bind(None)
    except TypeError:
        raise DefinitionError("A view must take one argument, the tool's result.") from None
    except ValueError:
        # Built-in callables, such as an itemgetter, may have no signature.
        return Any
    # Only the return annotation matters; the parameter's type may be imported for type checking alone.
    returns = SimpleNamespace(
        __annotations__={"return": getattr(function, "__annotations__", {}).get("return", Any)}
    )
    names = getattr(inspect.unwrap(function), "__globals__", {})
    return get_type_hints(returns, names, include_extras=True)["return"]


def _summary(data: Json, fitted: Json, pager: Pager, files: int) -> str | None:
    notes = []
    if isinstance(data, list) and isinstance(fitted, dict):
        notes.append(f"Showing {len(fitted['items'])} of {len(data):,} entries; the aggregate covers all.")
    elif pager.pages:
        notes.append("Long lists are shown in part; total and aggregate cover all entries.")
    if pager.pages:
        notes.append("More can be shown, with read_more and next_cursor.")
    if pager.cut:
        notes.append("Some of this information is too long to show, and is marked as cut.")
    if files:
        notes.append(
            "1 file attached." if files == 1 else f"{files} files attached, in the order of their references."
        )
    return " ".join(notes) or None
