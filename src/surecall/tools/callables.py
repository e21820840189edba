"""Seeing through partials, decorators, bound methods and callable objects."""

import inspect
from functools import partial
from inspect import Parameter
from typing import Any

from surecall.tools.invocation import Function, label

_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
_MOST_LAYERS = 100


def layers(fn: Function) -> list[Any]:
    """`fn`, what it calls, and so on down to a plain function."""
    found = [fn]
    while len(found) < _MOST_LAYERS and (inner := _beneath(found[-1])) is not None:
        found.append(inner)
    return found


def _beneath(fn: Any) -> Any:
    # A partial and a method come first: `__wrapped__` on them would skip what they bind.
    if isinstance(fn, partial):
        return fn.func
    if inspect.ismethod(fn):
        return fn.__func__
    if inspect.isclass(fn):
        return None
    if callable(wrapped := getattr(fn, "__wrapped__", None)):
        return wrapped
    call = None if inspect.isroutine(fn) else getattr(fn, "__call__", None)  # noqa: B004
    return call if inspect.ismethod(call) or isinstance(call, partial) else None


def name_of(fn: Function) -> str:
    inner = getattr(fn, "__wrapped__", None)
    # `wraps` finds no name on a partial, and leaves the wrapper's own.
    if inspect.isfunction(fn) and isinstance(inner, partial) and fn.__name__ == fn.__code__.co_name:
        return name_of(inner)
    return name_of(fn.func) if isinstance(fn, partial) and not hasattr(fn, "__name__") else label(fn)


def open_parameters(fn: Function) -> list[Parameter]:
    """Those that a caller can still give. One that any layer fills is left out, since it may be a secret."""
    *outer, function = layers(fn)
    parameters = list(inspect.signature(function).parameters.values())
    for layer in reversed(outer):
        if isinstance(layer, partial):
            parameters = _unbound(parameters, *layer.args, **layer.keywords)
        elif inspect.ismethod(layer):
            parameters = _unbound(parameters, layer.__self__)
        elif isinstance(stated := getattr(layer, "__signature__", None), inspect.Signature):
            parameters = list(stated.parameters.values())
        elif hasattr(layer, "__wrapped__"):
            parameters = _passed_on(layer, parameters)
    return parameters


def _unbound(parameters: list[Parameter], /, *args: object, **keywords: object) -> list[Parameter]:
    bound = inspect.Signature(parameters).bind_partial(*args, **keywords).arguments
    return [it for it in parameters if it.name not in bound or it.kind in _VARIADIC]


def _passed_on(wrapper: Function, wrapped: list[Parameter]) -> list[Parameter]:
    """A wrapper that names its parameters takes only those, whatever it wraps."""
    try:
        own = inspect.signature(wrapper, follow_wrapped=False).parameters.values()
    except ValueError:  # Written in C, as `lru_cache` is.
        return wrapped
    if any(it.kind in _VARIADIC for it in own):
        return wrapped
    known = {it.name: it for it in wrapped}
    return [
        it.replace(annotation=known[it.name].annotation) if it.name in known else it
        for it in own
        if it.name in known or it.default is it.empty
    ]
