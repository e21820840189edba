"""Calling the application's code, sync or async, with the arguments it names."""

import functools
import inspect
from collections.abc import Collection, Mapping
from typing import Any, get_args

from surecall.core.context import Context
from surecall.core.errors import DefinitionError
from surecall.tools.invocation import Function, invoke, label


async def anyone() -> bool:
    """As `authorize=anyone`: every principal may call the tool."""
    return True


def parameters_of(fn: Function, role: str) -> list[inspect.Parameter]:
    """The parameters that Surecall must fill."""
    if not callable(fn):
        raise DefinitionError(f"{role} is a {type(fn).__name__}; pass a function")
    if inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn):
        raise DefinitionError(f"{role} is a generator; return a value, such as a list, instead of yielding")
    given = fn.keywords if isinstance(fn, functools.partial) else {}
    return [parameter for name, parameter in inspect.signature(fn).parameters.items() if name not in given]


def named_parameters_of(fn: Function, role: str) -> list[inspect.Parameter]:
    parameters = parameters_of(fn, role)
    for parameter in parameters:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise DefinitionError(f"{role} takes the variadic `{parameter}`; name each parameter")
    return parameters


def require_positional(fn: Function, role: str, *names: str) -> None:
    parameters = parameters_of(fn, role)
    try:
        inspect.Signature(parameters).bind(*names)
    except TypeError as error:
        raise DefinitionError(f"{role} must take ({', '.join(names)}): {error}") from None


def is_context(name: str, annotation: object) -> bool:
    if name.lstrip("_") == "ctx":
        return True
    if isinstance(annotation, str):
        return annotation.strip("'\"").rpartition(".")[2] == "Context"
    return annotation is Context or Context in get_args(annotation)


class Call:
    """A function, and where each of its parameters comes from.

    `supplied` maps a parameter to one of the things Surecall supplies, such as "ctx". Any other parameter
    gets the tool argument of its name; failing that its own default, or None.
    """

    def __init__(
        self, fn: Function, parameters: list[inspect.Parameter], supplied: Mapping[str, str]
    ) -> None:
        self.fn = fn
        self._parameters = parameters
        self._supplied = supplied

    def bound(self, values: Mapping[str, Any], **supplies: Any) -> "functools.partial[Any]":
        positional, keywords = [], {}
        for parameter in self._parameters:
            if source := self._supplied.get(parameter.name):
                value = dict(values) if source == "args" else supplies[source]
            else:
                default = None if parameter.default is parameter.empty else parameter.default
                value = values.get(parameter.name, default)
            if parameter.kind is parameter.POSITIONAL_ONLY:
                positional.append(value)
            else:
                keywords[parameter.name] = value
        return functools.partial(self.fn, *positional, **keywords)

    async def __call__(self, values: Mapping[str, Any], **supplies: Any) -> Any:
        return await invoke(self.bound(values, **supplies))


def bind_check(
    fn: Function, role: str, arguments: Collection[str], supplies: Collection[str], *, shared: bool = False
) -> Call:
    """Match a check's parameters to a tool. A `shared` check serves tools with differing arguments."""
    parameters = named_parameters_of(fn, role)
    supplied = {}
    for parameter in parameters:
        name = parameter.name
        source = "ctx" if is_context(name, parameter.annotation) else name.lstrip("_")
        if source in supplies:
            supplied[name] = source
        elif name not in arguments and not (shared and parameter.default is not parameter.empty):
            offered = ", ".join([*supplies, *arguments])
            remedy = ", or give it a default, as it serves every tool" if shared else ""
            raise DefinitionError(
                f"{role} ({label(fn)}) takes `{name}`, which is not available; name any of: {offered}{remedy}"
            )
    return Call(fn, parameters, supplied)
