"""The three things a tool is made from: a function, an action class, or a schema with a handler."""

import inspect
import re
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from surecall.api.errors import DefinitionError
from surecall.base_models import Json, JsonObject
from surecall.rules.result import Effect
from surecall.tools import docstrings, hints
from surecall.tools.binding import Call, is_context, named_parameters_of, parameters_of, require_positional
from surecall.tools.defaults import Defaulted, Sent
from surecall.tools.invocation import Function, label
from surecall.tools.parameters import Parameters, SchemaParameters, TypedParameters

_HOOKS = ("reconcile", "compensate", "on_settled")


@dataclass(frozen=True)
class Definition:
    description: str
    parameters: Parameters
    body: Call
    """A read, a write, or an action's `prepare`."""
    result: Any
    namespace: hints.Namespace = field(repr=False)
    commit: Call | None = None
    plan: Any = None
    plan_is_arguments: bool = False
    methods: dict[str, Function] = field(default_factory=dict)
    """The hooks that an action class has as methods, by the name of their option."""
    origin: Json = None
    """What else the version depends on, such as an MCP server's own declaration."""
    notes: tuple[str, ...] = ()
    """The rest of the docstring, for the model. The version does not depend on it."""
    defaulted: Function | None = None
    """Lets a stored plan answer for the defaults of a JSON Schema."""


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def of_function(fn: Function) -> Definition:
    if inspect.isclass(fn):
        raise DefinitionError("a read or a write is a function; declare a class with `action`")
    docs = docstrings.of(fn)
    parameters = TypedParameters(fn, "the tool", docs.parameters)
    result = hints.hint_of(fn, "return", parameters.namespace)
    return Definition(
        docs.description,
        parameters,
        parameters.call,
        result,
        parameters.namespace,
        notes=(*parameters.notes, *docs.notes),
    )


def of_action(action: Any) -> Definition:
    for method in ("prepare", "commit"):
        if not callable(getattr(action, method, None)):
            raise DefinitionError(
                f"it has no `{method}` method; an action is a class with prepare and commit"
            )
    if inspect.isclass(action):
        try:
            inspect.signature(action).bind()
        except TypeError:
            raise DefinitionError(
                f"the class needs arguments; register an instance: agent.action(...)({label(action)}(...))"
            ) from None
        action = action()
    docs = docstrings.of(action.prepare, owner=type(action))
    parameters = TypedParameters(action.prepare, "prepare", docs.parameters)
    namespace = hints.namespace_of(action.commit)
    signature = named_parameters_of(action.commit, "commit")
    supplied = {
        each.name: "ctx" if is_context(action.commit, each, namespace) else "plan" for each in signature
    }
    plans = [name for name, source in supplied.items() if source == "plan"]
    if len(plans) != 1:
        raise DefinitionError("commit must take (ctx, plan); put all that it needs in the plan")
    plan = hints.hint_of(action.prepare, "return", parameters.namespace)
    plan = plan or hints.hint_of(action.commit, plans[0], namespace)
    if plan in (None, type(None)):
        raise DefinitionError("the plan has no type; annotate what prepare returns, such as a pydantic model")
    return Definition(
        docs.description,
        parameters,
        parameters.call,
        hints.hint_of(action.commit, "return", namespace),
        namespace | parameters.namespace,
        commit=Call(action.commit, signature, supplied),
        plan=plan,
        notes=(*parameters.notes, *docs.notes),
        methods={name: hook for name in _HOOKS if (hook := getattr(action, name, None))},
    )


async def _arguments_as_plan(_: object, args: JsonObject) -> JsonObject:
    return args


def _positional(fn: Function, role: str, second: str, source: str) -> Call:
    require_positional(fn, role, "ctx", second)
    is_context(fn, parameters_of(fn, role)[0], hints.namespace_of(fn))  # Refuses a `ctx` of another type.
    signature = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in ("ctx", second)]
    return Call(fn, signature, {"ctx": "ctx", second: source})


def of_schema(
    schema: JsonObject,
    effect: Effect,
    handler: Function,
    prepare: Function | None,
    *,
    fill_reads: bool = True,
) -> Definition:
    """A read changes nothing, so its handler can be given the defaults outright."""
    parameters = SchemaParameters(schema)
    if effect == "action":
        call = _positional(handler, "handler", "plan", "plan")
    else:
        call = _positional(handler, "handler", "args", "args" if effect == "read" and fill_reads else "sent")
    namespace = hints.namespace_of(handler)
    result = hints.hint_of(handler, "return", namespace)
    if effect != "action":
        if prepare is not None:
            raise DefinitionError(f'`prepare` is not for a {effect}; remove it, or pass effect="action"')
        return Definition("", parameters, call, result, namespace)
    body = _positional(prepare or _arguments_as_plan, "prepare", "args", "sent")
    plan = None
    if prepare is not None:
        namespace |= hints.namespace_of(prepare)
        plan = hints.hint_of(prepare, "return", namespace)
    # A `prepare` may leave a field out on purpose, so `get` must not find it in that plan.
    defaulted = partial(parameters.with_defaults, kind=Sent if prepare is None else Defaulted)
    return Definition(
        "", parameters, body, result, namespace, call, plan, prepare is None, defaulted=defaulted
    )
