"""From what a tool returned to what the model and the audit store get."""

import inspect
import traceback
from collections.abc import Callable, Sized
from dataclasses import dataclass, field
from functools import cache, partial
from types import SimpleNamespace
from typing import Any, get_origin, get_type_hints

from surecall.core.attachments import File
from surecall.core.errors import DefinitionError
from surecall.core.model import Json
from surecall.core.results import Result
from surecall.core.scrub import scrub, scrub_text
from surecall.tools.shaping.aggregate import loses_currency
from surecall.tools.shaping.attached import Attached
from surecall.tools.shaping.declared import is_record, opaque_class_in, unwrap
from surecall.tools.shaping.paging import Pager, cut_text, without_refs
from surecall.tools.shaping.plain import Walk, encode, only_opaque, to_json
from surecall.tools.shaping.projection import Misfit, OneOrMany, Shape, shape_of

MAX_RAW_BYTES = 16_000_000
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
    summary: str
    data: Json = None
    pages: dict[str, Json] = field(default_factory=dict)
    """The `data` of each later page, by its cursor."""
    problem: str | None = None
    """For the audit store: why there is no `data`."""
    files: tuple[File, ...] = ()
    """Those that `data` and the pages refer to."""
    file_problems: tuple[str, ...] = ()

    def as_result(self) -> Result:
        return Result(
            ok=True,
            summary=self.summary,
            data=self.data,
            paged=bool(self.pages) or None,
            files=tuple(file.ref for file in self.files),
        )


class Shaper:
    """The model-facing shape of one tool: its `view`, or else its return annotation (None if untyped)."""

    def __init__(self, annotation: Any, view: Any = None) -> None:
        declared = Any if annotation is None else annotation
        self._view: Callable[[Any], object] | None = None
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
                self._shape = _readable_shape(_result_type(view))
            self.schema: Json = self._shape.describe([])
        except NameError as error:
            raise DefinitionError(
                f"The result's type cannot be resolved: {error}. Define or import that name at module level."
            ) from error
        self.typed: bool = self._shape.typed

    @property
    def runs_view(self) -> bool:
        return self._view is not None

    def shape(self, value: object, cursor_seed: str) -> Shaped:
        """Never raises: a write has already happened by the time its result is shaped."""
        whole = to_json(value)
        scrubbed = scrub(whole)
        encoded = encode(scrubbed)
        raw = scrubbed if len(encoded) <= MAX_RAW_BYTES else _cut_raw(encoded)
        try:
            data = self._cut(value)
            _require_content(data)
        except ValueError as error:
            return Shaped(raw, "The result could not be shown.", problem=str(error))
        attached, cut = Attached(), encode(data)
        if b'"id":"file_' in cut or b'"error":"The file ' in cut:
            cut = encode(data := attached.take(data))
        # Often nothing was dropped, and then the scrubbing is done already.
        data = scrubbed if cut == encoded else scrub(data)
        if b'"$ref"' in cut:
            data = without_refs(data)
        pager = Pager(
            cursor_seed, may_sum=cache(lambda: data is scrubbed or not loses_currency(scrubbed, data))
        )
        fitted = pager.fit(data)
        summary = _summary(data, fitted, pager)
        # Scrubbing or a cut may have removed a reference, and its file goes with it.
        left = encode([fitted, pager.pages]) if attached.files else b""
        files = tuple(file for id, file in attached.files.items() if id.encode() in left)
        if files:
            summary += f" {_counted(files, 'file')} attached, in the order of the references."
        return Shaped(raw, summary, fitted, pager.pages, None, files, tuple(attached.problems))

    def display(self, value: object) -> Json:
        """The model-facing shape, neither paged nor cut. Raises ValueError if `value` does not fit it."""
        return scrub(self._cut(value))

    def _cut(self, value: object) -> Json:
        try:
            return self._shape.cut(self._view(value) if self._view else value, Walk())
        except Misfit as misfit:
            problem = f"The result does not fit its declared type: {misfit}"
        except Exception as error:
            culprit = "The view" if self._view else "Reading the result"
            problem = f"{culprit} raised {''.join(traceback.format_exception_only(error)).strip()}"
            if (name := type(error).__name__) in _EXPIRED_ROW_ERRORS:
                problem = f"{culprit} raised {name}. {_EXPIRED_ROW}"
        raise ValueError(to_json(scrub_text(problem)[:_MAX_PROBLEM_CHARACTERS]))


def _readable_shape(annotation: Any) -> Shape:
    if kind := opaque_class_in(annotation):
        raise DefinitionError(
            f"{kind.__name__} declares no fields, so the model would see only `<{kind.__name__}>`. "
            "Pass view= with a pydantic model, dataclass or TypedDict that names the attributes to show."
        )
    return shape_of(annotation)


def _require_content(data: Json) -> None:
    if opaque := only_opaque(data):
        raise ValueError(
            f"The result holds only {opaque}, whose fields cannot be read. Fetch a query's rows with "
            "`.all()`, and make a generator a list. For other objects, pass view= with a type that names "
            "the attributes."
        )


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


def _cut_raw(encoded: bytes) -> Json:
    return {
        "_cut": f"The result took {len(encoded):,} bytes, and the limit is {MAX_RAW_BYTES:,}.",
        "start": cut_text(encoded.decode(), MAX_RAW_BYTES - 200),
    }


def _summary(data: Json, fitted: Json, pager: Pager) -> str:
    if isinstance(data, list) and isinstance(fitted, dict):
        summary = f"Showing {len(fitted['items'])} of {_counted(data, 'item')}; the aggregate covers all."
    elif isinstance(data, list):
        summary = f"Returned {_counted(data, 'item')}."
    elif isinstance(data, dict):
        summary = f"Returned {_counted(data, 'field')}."
        if pager.pages:
            summary += " Long lists are paged; total and aggregate cover all items."
    else:
        summary = "Returned nothing." if data is None else "Returned one value."
    if pager.pages:
        summary += " For more, call read_more with next_cursor."
    return summary + " Parts were too large and are marked as cut." if pager.cut else summary


def _counted(things: Sized, noun: str) -> str:
    return f"{len(things):,} {noun}{'' if len(things) == 1 else 's'}"
