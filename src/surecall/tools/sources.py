"""The three things a tool is made from: a function, an action class, or a schema with a handler."""

import inspect
import re
from dataclasses import dataclass, field
from typing import Any

from surecall.core.errors import DefinitionError
from surecall.core.model import Json, JsonObject
from surecall.core.results import Effect
from surecall.tools import hints
from surecall.tools.calling import Call, is_context, named_parameters_of, require_positional
from surecall.tools.invocation import Function, label
from surecall.tools.parameters import Parameters, SchemaParameters, TypedParameters

_HOOKS = ("reconcile", "compensate", "on_settled")


@dataclass(frozen=True)
class Source:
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


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def of_function(fn: Function) -> Source:
    if inspect.isclass(fn):
        raise DefinitionError("a read or a write is a function; declare a class with `action`")
    docs = hints.docs_of(fn)
    parameters = TypedParameters(fn, "the tool", docs.parameters)
    result = hints.hint_of(fn, "return", parameters.namespace)
    return Source(docs.description, parameters, parameters.call, result, parameters.namespace)


def of_action(action: Any) -> Source:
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
    docs, prepare_docs = hints.docs_of(type(action)), hints.docs_of(action.prepare)
    parameters = TypedParameters(action.prepare, "prepare", docs.parameters | prepare_docs.parameters)
    namespace = hints.namespace_of(action.commit)
    signature = named_parameters_of(action.commit, "commit")
    supplied = {each.name: "ctx" if is_context(each.name, each.annotation) else "plan" for each in signature}
    plans = [name for name, source in supplied.items() if source == "plan"]
    if len(plans) != 1:
        raise DefinitionError("commit must take (ctx, plan); put all that it needs in the plan")
    plan = hints.hint_of(action.prepare, "return", parameters.namespace)
    plan = plan or hints.hint_of(action.commit, plans[0], namespace)
    if plan in (None, type(None)):
        raise DefinitionError("the plan has no type; annotate what prepare returns, such as a pydantic model")
    return Source(
        docs.description or prepare_docs.description,
        parameters,
        parameters.call,
        hints.hint_of(action.commit, "return", namespace),
        namespace | parameters.namespace,
        commit=Call(action.commit, signature, supplied),
        plan=plan,
        methods={name: hook for name in _HOOKS if (hook := getattr(action, name, None))},
    )


async def _arguments_as_plan(_: object, args: JsonObject) -> JsonObject:
    return args


def _positional(fn: Function, role: str, second: str) -> Call:
    require_positional(fn, role, "ctx", second)
    signature = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in ("ctx", second)]
    return Call(fn, signature, {"ctx": "ctx", second: second})


def of_schema(schema: JsonObject, effect: Effect, handler: Function, prepare: Function | None) -> Source:
    parameters = SchemaParameters(schema)
    call = _positional(handler, "handler", "plan" if effect == "action" else "args")
    namespace = hints.namespace_of(handler)
    result = hints.hint_of(handler, "return", namespace)
    if effect != "action":
        if prepare is not None:
            raise DefinitionError(f'`prepare` is not for a {effect}; remove it, or pass effect="action"')
        return Source("", parameters, call, result, namespace)
    body = _positional(prepare or _arguments_as_plan, "prepare", "args")
    plan = None
    if prepare is not None:
        namespace |= hints.namespace_of(prepare)
        plan = hints.hint_of(prepare, "return", namespace)
    return Source("", parameters, body, result, namespace, call, plan, plan_is_arguments=prepare is None)
