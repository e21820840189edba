"""Calling the application's code, sync or async, with the arguments it names."""

import functools
import inspect
import re
from collections.abc import Collection, Mapping
from copy import copy
from types import NoneType
from typing import Any

from surecall.api.context import Context
from surecall.api.errors import DefinitionError
from surecall.tools import callables, deps, hints
from surecall.tools.defaults import complete
from surecall.tools.invocation import Function, invoke

# These judge what a call means. Other hooks may pass the arguments on, so they get what was sent.
_JUDGING = ("authorize", "check", "resource", "intent", "approvals")


async def anyone() -> bool:
    """As `authorize=anyone`: every principal may call the tool."""
    return True


def parameters_of(fn: Function, role: str) -> list[inspect.Parameter]:
    """The parameters that Surecall must fill."""
    if not callable(fn):
        raise DefinitionError(f"{role} is a {type(fn).__name__}; pass a function")
    if inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn):
        raise DefinitionError(f"{role} is a generator; return a value, such as a list, instead of yielding")
    try:
        return callables.open_parameters(fn)
    except (TypeError, ValueError):  # Their messages would quote what is bound, which may be a secret.
        raise DefinitionError(
            f"{role} has no signature, or binds arguments that its function does not take; "
            "pass a function that names its parameters"
        ) from None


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


def is_context(fn: Function, parameter: inspect.Parameter, namespace: hints.Namespace) -> bool:
    """Whether the parameter takes Surecall's `Context`, by its type or by the name `ctx`."""
    is_named = parameter.name.lstrip("_") == "ctx"
    try:
        hint = hints.hint_of(fn, parameter.name, namespace)
    except DefinitionError:  # Imported for type checking alone, so only its spelling is known.
        spelt = re.findall(r"[\w.]*\bContext\b", str(parameter.annotation))
        if spelt == ["surecall.Context"] or (is_named and spelt == ["Context"]):
            return True
        if is_named or spelt == ["Context"]:
            raise
        return False
    kinds = [kind for kind in hints.alternatives(hint) if kind is not NoneType]
    if Context in kinds or (is_named and (hint is None or kinds in ([Any], [object]))):
        return True
    if is_named:
        kind = f"{hint.__module__}.{hint.__qualname__}" if inspect.isclass(hint) else hint
        raise DefinitionError(
            f"`{parameter.name}` of {callables.name_of(fn)} is annotated {kind}, but that name always gets "
            "surecall.Context; annotate it so, or rename the parameter"
        )
    return False


class Call:
    """A function, and where each of its parameters comes from.

    `supplied` maps a parameter to one of the things Surecall supplies, such as "ctx". Any other parameter
    gets the tool argument of its name; failing that its own default, or None. "args" is all the arguments
    with their defaults, and "sent" is the same without those of a JSON Schema.
    """

    def __init__(
        self, fn: Function, parameters: list[inspect.Parameter], supplied: Mapping[str, str]
    ) -> None:
        self.fn = fn
        self._parameters = parameters
        self._supplied = supplied
        self._takes_ctx = any(supplied.get(it.name) == "ctx" for it in parameters)

    def bound(self, values: Mapping[str, Any], **supplies: Any) -> "functools.partial[Any]":
        positional, keywords = [], {}
        completed = complete(values)
        for parameter in self._parameters:
            if source := self._supplied.get(parameter.name):
                value = ({"args": completed, "sent": copy(values)} | supplies)[source]
            else:
                default = None if parameter.default is parameter.empty else parameter.default
                value = completed.get(parameter.name, default)
            if parameter.kind is parameter.POSITIONAL_ONLY:
                positional.append(value)
            else:
                keywords[parameter.name] = value
        return functools.partial(self.fn, *positional, **keywords)

    async def __call__(self, values: Mapping[str, Any], **supplies: Any) -> Any:
        if self._takes_ctx:
            supplies["ctx"] = await deps.with_deps(supplies["ctx"])
        return await invoke(self.bound(values, **supplies))


def bind_check(
    fn: Function, role: str, arguments: Collection[str], supplies: Collection[str], *, shared: bool = False
) -> Call:
    """Match a check's parameters to a tool. A `shared` check serves tools with differing arguments."""
    parameters = named_parameters_of(fn, role)
    supplied, namespace = {}, hints.namespace_of(fn)
    for parameter in parameters:
        name = parameter.name
        source = "ctx" if is_context(fn, parameter, namespace) else name.lstrip("_")
        if source in supplies:
            supplied[name] = "sent" if source == "args" and role not in _JUDGING else source
        elif name not in arguments and not (shared and parameter.default is not parameter.empty):
            offered = ", ".join([*supplies, *arguments])
            remedy = ", or give it a default, as it serves every tool" if shared else ""
            raise DefinitionError(
                f"{role} ({callables.name_of(fn)}) takes `{name}`, which is not available; "
                f"name any of: {offered}{remedy}"
            )
    return Call(fn, parameters, supplied)
