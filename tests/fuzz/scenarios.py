"""What the model, the tools and the user may do, as plain data."""

from dataclasses import dataclass
from datetime import timedelta

from google.genai.types import BlockedReason, FinishReason
from hypothesis import strategies as st

from surecall import Mode
from surecall.testing import Call, faults

OWN = ["ORD_1", "ORD_2"]
FROZEN, NEIGHBOURS, RIVALS, MISSING = "ORD_3", "ORD_4", "ORD_5", "ORD_6"
TRAP = "ORD_9"
"""The user's own, but named only in calls that are invalid or belong to a reply that must be discarded."""
ANY_CURSOR = "the newest cursor of any conversation"
QUICK_EXPIRY = timedelta(seconds=0.3)


def weighted(*choices):
    """`one_of` drops a repeated strategy, so it cannot be weighted."""
    return st.sampled_from([it for weight, it in choices for _ in range(weight)]).flatmap(lambda it: it)


def _call(name, **args):
    ids = st.sampled_from([None, None, None, "", "reused-id"])
    return st.builds(Call, st.just(name), st.fixed_dictionaries(args), id=ids)


_orders = st.sampled_from([*OWN * 5, FROZEN, NEIGHBOURS, RIVALS, MISSING])
_amounts = st.sampled_from([5, 5.0, 7])
_valid = weighted(
    (3, _call("get_order", order_id=_orders)),
    (5, _call("prepare_refund", order_id=_orders, amount=_amounts)),
    (1, _call("prepare_quick_refund", order_id=_orders, amount=_amounts)),
    (2, _call("add_note", order_id=_orders, amount=_amounts)),
    (2, _call("reserve", order_id=_orders, amount=_amounts)),
    (1, _call("list_events", order_id=_orders)),
    (1, _call("read_more", cursor=st.just(ANY_CURSOR))),
)
_takers = st.sampled_from(["add_note", "reserve", "prepare_refund"])
_bad_amounts = st.sampled_from([0, -5, 101, 5.5, "5", True, None, [5], {"$ref": "#/x"}, 1e17, "\0"])
_bad_arguments = st.one_of(
    st.fixed_dictionaries({"order_id": st.just(TRAP), "amount": _bad_amounts}),
    st.sampled_from(["tenant", "user_id", "ctx", "extra"]).map(
        lambda name: {"order_id": TRAP, "amount": 5, name: "u2"}
    ),
    st.sampled_from([{}, {"order_id": TRAP}, {"order_id": f"{TRAP}\n", "amount": 5}]),
)
_unknown_names = st.sampled_from(["refund", "commit_refund", "default_api.add_note", "退款", "x" * 300])
_invalid = st.one_of(
    st.builds(Call, _takers, _bad_arguments),
    st.builds(Call, _unknown_names, st.just({"order_id": TRAP, "amount": 5})),
)
_any_call = weighted((5, _valid), (1, _invalid))

_TRAP_CALL = Call("add_note", {"order_id": TRAP, "amount": 5})
_REASONS = [*(it.value for it in FinishReason if it.value not in ("STOP", "CONTINUATION")), "NEW_REASON"]
REFUSED_CONTENT = [*(faults.prompt_blocked(it.value) for it in BlockedReason), faults.http(400)]
TOO_LARGE = [faults.context_overflow(), faults.http(413)]
_faults = st.one_of(
    st.builds(faults.finish, st.sampled_from(_REASONS), st.sampled_from([(), "Half an", _TRAP_CALL])),
    st.sampled_from(REFUSED_CONTENT),
    st.sampled_from(TOO_LARGE),
    st.sampled_from([faults.http(status) for status in (403, 404, 408, 500, 503, 504)]),
    st.sampled_from([faults.rate_limited(0.01), faults.daily_quota(), faults.no_credit(), faults.bad_key()]),
    st.sampled_from(
        [
            faults.empty(),
            faults.finish("STOP", ""),
            faults.finish("CONTINUATION", "To be continued"),
            faults.disconnect(),
            faults.cut_stream(),
            faults.cut_stream(_TRAP_CALL, drop=True),
            faults.raw("<html>Bad gateway</html>"),
            faults.raw({}),
        ]
    ),
)


@dataclass(frozen=True)
class Stalled:
    """A reply that is held back until the user has had the chance to interrupt."""

    reply: object


_prompt_replies = weighted(
    (3, _any_call),
    (3, st.lists(_any_call, min_size=2, max_size=4)),
    (1, _valid.map(lambda call: ["One moment.", call, call])),
    (2, st.just("Here is your answer.")),
    (3, _faults),
)
_replies = weighted((7, _prompt_replies), (1, _prompt_replies.map(Stalled)))

_TOOL_FAILURES = ["raise", "reject", "reject_retryable", "reject_final", "not_applied", "hand_off"]
_LATE_FAILURES = ["raise_after", "misfit", "stall", "stall", "hang"]
_behaviours = st.sampled_from(["work"] * 14 + _TOOL_FAILURES + _LATE_FAILURES)

_modes = st.sampled_from(
    [
        *[None] * 7,
        Mode.none(),
        Mode.any(),
        Mode.any("prepare_refund"),
        Mode.auto("get_order", "add_note"),
        Mode.validated("reserve", "prepare_refund"),
    ]
)
_TEXTS = ["Refund my order", "yes", "My card is {card}", "Use Bearer {token}", "请退款"]
_DECISIONS = ["approve"] * 5 + ["approve_twice", "decline", "decline", "expire", "neighbour", "rival"]


@dataclass(frozen=True)
class Step:
    """The user decides if a card is open and `decision` is set, and otherwise makes `move`."""

    move: str
    decision: str | None
    text: str
    mode: Mode | None
    pick: int
    when_stalled: str


@dataclass(frozen=True)
class Scenario:
    steps: list[Step]
    replies: list
    behaviours: list[str]


_steps = st.builds(
    Step,
    move=st.sampled_from(["say"] * 6 + ["repeat", "reuse", "reuse", "cancel", "intrude"]),
    decision=st.sampled_from([*_DECISIONS, None, None, None, None]),
    text=st.sampled_from(_TEXTS),
    mode=_modes,
    pick=st.integers(0, 3),
    when_stalled=st.sampled_from(["cancel", "cancel", "repeat", "wait"]),
)
scenarios = st.builds(
    Scenario,
    steps=st.lists(_steps, min_size=4, max_size=8),
    replies=st.lists(_replies, min_size=6, max_size=12),
    behaviours=st.lists(_behaviours, min_size=4, max_size=8),
)
