"""Bugs that are planted in the product's own functions, to show that the two checks would notice them."""

import inspect
import textwrap
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass

from surecall.rules import ledger as ledger_rules
from surecall.rules import limits as limit_rules
from surecall.rules import quorum
from surecall.rules import write_steps as step_rules
from surecall.store import ledger, limits, provider_words, references, write_transactions


@dataclass(frozen=True)
class Bug:
    name: str
    function: Callable
    right: str
    wrong: str
    breaks: tuple[str, ...]
    """The kinds of violation that it can cause."""
    tool: str | None = None
    faults: tuple[str, ...] = ()
    """With these faults and that tool alone, the simulation finds it within a few worlds."""
    scenario: int | None = None
    """In their place, for a bug in a table: where the exploration finds it."""

    @contextmanager
    def planted(self):
        source = textwrap.dedent(inspect.getsource(self.function))
        assert source.count(self.right) == 1, f"{self.function.__name__} has changed, so plant this bug anew"
        scope, real = dict(self.function.__globals__), self.function.__code__
        exec(compile(source.replace(self.right, self.wrong), self.name, "exec"), scope)
        self.function.__code__ = scope[self.function.__name__].__code__
        try:
            yield
        finally:
            self.function.__code__ = real


_DOUBLE = ("false state", "second effect")
BUGS = [
    Bug(
        "an old attempt's failure counts after a newer attempt has begun",
        ledger_rules.is_outdated,
        "event in _FENCED and not facts.holds_fence",
        "False",
        _DOUBLE,
        scenario=1,
    ),
    Bug(
        "a retry's rejection is taken as proof against the first attempt",
        ledger_rules.after,
        "_RETRY if facts.is_retry else _ONLY_ATTEMPT",
        "_ONLY_ATTEMPT",
        _DOUBLE,
        scenario=1,
    ),
    Bug(
        "a limit leaves out the write that it judges",
        limit_rules.Share.fits,
        "total([used, self.amount])",
        "used",
        ("limit",),
        scenario=5,
    ),
    Bug(
        "an unknown write gives its share of a limit back",
        ledger._adjust_limits,
        "entry.state not in COUNTED",
        "(entry.state not in COUNTED or entry.state is State.UNKNOWN)",
        ("limit",),
        "pay_out",
        ("lost reply",),
    ),
    Bug(
        "a failed write keeps its share of a limit",
        limits.give_back,
        "str(left)",
        "str(used[row.bucket])",
        ("limit",),
        "pay_out",
        ("failed payment",),
    ),
    Bug(
        "approvals outlive an edit",
        quorum.Tally.after_edit_by,
        ".votes[-1:]",
        ".votes",
        ("approval",),
        scenario=4,
    ),
    Bug(
        "a requester with the right role may approve their own request",
        quorum.why_not_approve,
        "if is_requester:",
        "if False:",
        ("approval", "limit"),
        scenario=6,
    ),
    Bug(
        "a shadow lets retries through",
        ledger_rules.is_stopped,
        'control == "shadow" and not is_first_attempt',
        "False",
        ("pause",),
        scenario=1,
    ),
    Bug(
        "a retry does not look for a pause",
        write_transactions.claim_retry,
        "controls.in_force(tx, seen.tenant, seen.tool)",
        "None",
        ("pause",),
        "wire",
        ("pause", "lost request"),
    ),
    Bug(
        "a late word of success undoes a return",
        ledger_rules.weigh_word,
        "last is None or last.succeeded or",
        "True or",
        ("false state",),
        scenario=2,
    ),
    Bug(
        "a return is taken for a repeat of the word before it",
        provider_words._apply,
        " and entry.last_word.succeeded == said.succeeded",
        "",
        ("false state",),
        "wire",
        ("return",),
    ),
    Bug(
        "a write fails while its steps still stand",
        step_rules.weigh,
        "return Event.UNWINDING",
        "return event",
        ("false state",),
        "cancel",
        ("early webhook", "return", "late reply"),
    ),
    # This takes many worlds, so only the long run plants it.
    Bug(
        "a success without its reference raises no incident",
        references.is_lost,
        "may_be_pending and",
        "False and",
        ("false state",),
    ),
]
