"""The options of a tool, and their checks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from difflib import get_close_matches
from typing import Any, TypedDict

from surecall.api.errors import DefinitionError
from surecall.api.policy import Limit, Role, User
from surecall.api.validation import require_count, require_duration
from surecall.base_models import JsonObject
from surecall.rules.result import Effect
from surecall.tools.invocation import Function

READ_TIMEOUT = timedelta(seconds=15)
WRITE_TIMEOUT = timedelta(seconds=30)
EXPIRY = timedelta(minutes=10)
RETRY_WINDOW = timedelta(hours=23)  # Payment providers commonly keep a key for 24 hours.
MAX_RESOURCES = 100
MAX_RETRY_DELAY = timedelta(seconds=30)


@dataclass(frozen=True, slots=True)
class Retry:
    """How often a call is tried. `attempts` counts the first try."""

    attempts: int = 3
    backoff: timedelta = timedelta(seconds=0.5)

    def __post_init__(self) -> None:
        require_count("attempts", self.attempts)
        if self.backoff != timedelta(0):
            require_duration("backoff", self.backoff)

    def delay(self, tries: int) -> float:
        """Seconds to wait after `tries` failed tries: the backoff, doubling up to a ceiling."""
        doubled = self.backoff.total_seconds() * 2.0 ** min(max(tries - 1, 0), 32)
        return min(doubled, max(self.backoff, MAX_RETRY_DELAY).total_seconds())


class _Common(TypedDict, total=False):
    authorize: Function | None
    check: Function | Sequence[Function] | None
    timeout: timedelta | None
    retry: Retry | None
    concurrency: int | None
    after: Any
    view: Any
    on_demand: bool
    untrusted: bool
    free_text: str | Sequence[str] | None


class _Changing(TypedDict, total=False):
    resource: str | Function | Sequence[str | Function] | None
    intent: str | Function | None
    reconcile: Function | None
    on_settled: Function | None
    retry_safe: bool | timedelta
    limits: Limit | Sequence[Limit] | None
    receipt: str | Mapping[str, str] | None


class _Parallel(TypedDict, total=False):
    parallel: bool
    compensate: Function | None


class _Confirmed(TypedDict, total=False):
    summary: str | Mapping[str, str] | Function | None
    expires: timedelta | None
    approvals: Function | Sequence[User | Role] | None


class _Sending(TypedDict, total=False):
    sends: bool


class _Named(_Common, total=False):
    name: str | None
    description: str | None


class ReadOptions(_Named, _Sending):
    pass


class WriteOptions(_Named, _Changing, _Parallel):
    pass


class ActionOptions(_Named, _Changing, _Confirmed):
    pass


class Options(_Common, _Sending, _Changing, _Parallel, _Confirmed):
    pass


class McpOptions(Options, total=False):
    name: str | None
    description: str | None
    fixed: Mapping[str, Any] | None
    narrow: Mapping[str, JsonObject] | None
    key_argument: str | None
    refused: Callable[[str], bool] | None


_FITTING = {
    "read": ReadOptions.__annotations__.keys(),
    "write": WriteOptions.__annotations__.keys(),
    "action": ActionOptions.__annotations__.keys(),
}


def check_options(effect: Effect, options: Options) -> None:
    if effect not in _FITTING:
        raise DefinitionError(f'effect is {effect!r}; use "read", "write" or "action"')
    for name in options:
        if name not in _FITTING[effect]:
            if fits := [other for other, names in _FITTING.items() if name in names]:
                raise DefinitionError(
                    f"`{name}` is not for a {effect}; remove it, or declare a {' or '.join(fits)}"
                )
            guesses = get_close_matches(name, _FITTING[effect]) or sorted(_FITTING[effect])
            raise DefinitionError(f"there is no option `{name}`; use {', '.join(guesses)}")
    for name in ("timeout", "expires"):
        if options.get(name) is not None:
            require_duration(name, options.get(name))
    if options.get("concurrency") is not None:
        require_count("concurrency", options["concurrency"])
    if not isinstance(options.get("retry"), Retry | None):
        raise DefinitionError("retry must be a Retry, such as Retry(attempts=5)")
    if not isinstance(options.get("retry_safe", False), bool):
        require_duration("retry_safe", options["retry_safe"])
    for name in ("parallel", "on_demand", "untrusted", "sends"):
        if not isinstance(options.get(name, False), bool):
            raise DefinitionError(f"{name} must be True or False")
    if options.get("parallel", False) != (options.get("compensate") is not None):
        raise DefinitionError(
            "parallel=True and compensate= go together, so that a write is undone when a sibling fails; "
            "give both or neither"
        )
    if options.get("parallel") and any(getattr(it, "otherwise", ()) for it in several(options.get("limits"))):
        raise DefinitionError("a parallel write cannot wait for approval; drop `otherwise` from its limits")
    if effect == "action" and not several(options.get("resource")):
        raise DefinitionError(
            'an action must name what it changes; add resource=, such as "order:{order_id}"'
        )


def timeout_of(effect: Effect, options: Options) -> timedelta:
    return options.get("timeout") or (READ_TIMEOUT if effect == "read" else WRITE_TIMEOUT)


def authorizer(options: Options, agent_authorize: Function | None) -> Function:
    own = options.get("authorize")
    if (authorize := agent_authorize if own is None else own) is None:
        raise DefinitionError(
            "nothing says who may call it; pass authorize= to the tool or the agent, "
            "or authorize=anyone to allow everybody"
        )
    return authorize


def several(value: Any) -> tuple[Any, ...]:
    """An option that takes one thing or several."""
    if isinstance(value, set | frozenset):
        return tuple(sorted(value, key=str))
    return tuple(value) if isinstance(value, list | tuple) else () if value is None else (value,)
