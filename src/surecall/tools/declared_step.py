"""What one call of `ctx.step` declares."""

from datetime import timedelta
from typing import Any

from pydantic import ValidationError

from surecall.api.context import Context
from surecall.api.errors import DefinitionError
from surecall.api.pending import Pending
from surecall.api.validation import NAME, require_duration
from surecall.tools import callables, hints
from surecall.tools.binding import Call, is_context, named_parameters_of
from surecall.tools.invocation import Function, run_to_the_end
from surecall.tools.options import RETRY_WINDOW
from surecall.tools.reference_place import reference_place
from surecall.tools.stored_results import ResultType


class DeclaredStep:
    def __init__(
        self,
        name: str,
        fn: Function,
        undo: Function | None,
        retry_safe: bool | timedelta,
        reconcile: Function | None,
        *,
        has_plan: bool,
    ) -> None:
        try:
            self.name: str = NAME.validate_python(name)
        except ValidationError:
            raise DefinitionError("a step's name must be 1 to 200 printable characters") from None
        if not isinstance(retry_safe, bool):
            require_duration("retry_safe", retry_safe)
        self.retry_window = RETRY_WINDOW if retry_safe is True else retry_safe or None
        supplies = ("ctx", "plan") if has_plan else ("ctx",)
        self.run = StepHook(fn, "a step's function", supplies)
        self.undo = None if undo is None else StepHook(undo, "undo", (*supplies, "result"))
        self.reconcile = None if reconcile is None else StepHook(reconcile, "reconcile", supplies)
        namespace = hints.namespace_of(fn)
        returns = hints.hint_of(fn, "return", namespace)
        self.result_type = ResultType(hints.without(returns, Pending), namespace)
        self.reference_place = reference_place(returns)


class StepHook:
    """The tool's arguments are not offered: one would replace the default in `lambda amount=amount: ...`."""

    def __init__(self, fn: Function, role: str, supplies: tuple[str, ...]) -> None:
        parameters, namespace, supplied = named_parameters_of(fn, role), hints.namespace_of(fn), {}
        for parameter in parameters:
            source = "ctx" if is_context(fn, parameter, namespace) else parameter.name.lstrip("_")
            if source in supplies:
                supplied[parameter.name] = source
            elif parameter.default is parameter.empty:
                raise DefinitionError(
                    f"{role} ({callables.name_of(fn)}) takes `{parameter.name}`, which is not available; "
                    f"name any of: {', '.join(supplies)}, or bind it with functools.partial"
                )
        self.takes_result = "result" in supplied.values()
        self._call = Call(fn, parameters, supplied)

    async def __call__(self, ctx: Context, plan: Any, result: Any = None) -> object:
        return await run_to_the_end(self._call.fn, await self._call({}, ctx=ctx, plan=plan, result=result))
