"""What has happened in a turn, and when the loop must stop calling tools."""

from collections.abc import Sequence
from typing import Self

from surecall.api.mode import Mode
from surecall.base_models import Record
from surecall.rules.budget import Spend
from surecall.rules.result import Effect, Result


class PastCall(Record):
    tool: str
    effect: Effect
    outcome: str


class Progress(Record):
    """What the `choose_mode` and `hand_off_when` hooks see of the current turn."""

    calls: tuple[PastCall, ...] = ()
    spent: Spend = Spend()
    failed_turns: int = 0
    """How many turns in a row, up to now, have stopped on a fault or needed clarification."""
    barred: tuple[str, ...] = ()
    mistakes: tuple[str, ...] = ()
    obeyed: tuple[Mode, ...] = ()
    paged: bool = False
    """Whether the model has been given a cursor, in this turn or an earlier one."""
    ending: str | None = None

    def succeeded(self, tool: str) -> bool:
        """Whether a call to `tool` has succeeded. For an action, that is its confirmed commit."""
        return any(call.tool == tool and call.outcome == "OK" for call in self.calls)

    def after_round(self, mode: Mode, answers: Sequence[tuple[PastCall, str, Result]]) -> Self:
        """Take in one response's calls, each with the fingerprint of its arguments and its result."""
        results = [result for _, _, result in answers]
        mistakes = {result.invalid for result in results if result.invalid}
        barred = {fingerprint for _, fingerprint, result in answers if result.retryable is False}
        # A model that fails twice in differing ways is let off too, so that it can ask the user.
        # A search that finds tools only leads up to the call.
        has_called = any(not (result.invalid or result.found) for result in results)
        was_obeyed = mode.name == "ANY" and (self.mistakes or has_called)
        ending: str | None
        if any(result.hand_off for result in results):
            ending = "hand_off"
        elif any(result.final for result in results):
            ending = "final_error"
        else:
            ending = "invalid_calls" if mistakes.intersection(self.mistakes) else None
        return self.model_copy(
            update={
                "calls": (*self.calls, *(call for call, _, _ in answers)),
                "barred": tuple(sorted(barred.union(self.barred))),
                "mistakes": tuple(sorted(mistakes)),
                "obeyed": (*self.obeyed, mode) if was_obeyed else self.obeyed,
                "paged": self.paged or any(result.paged for result in results),
                "ending": ending,
            }
        )

    def with_delegated(self, answers: Sequence[tuple[PastCall, str, Result]]) -> Self:
        """Take in a delegate's writes and actions. Its mistakes were its own to correct."""
        after = self.after_round(Mode(), answers)
        return self.model_copy(update={"calls": after.calls, "barred": after.barred})

    def with_failed_turns(self, count: int) -> Self:
        return self.model_copy(update={"failed_turns": count})

    def plus(self, spend: Spend) -> Self:
        return self.model_copy(update={"spent": self.spent + spend})
