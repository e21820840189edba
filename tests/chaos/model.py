"""Plays Gemini through the stand-in. It refunds what is asked, unless it has been told that this is done."""

import itertools
import re
import zlib
from collections import Counter, deque
from dataclasses import dataclass

from surecall.rules.endings import is_from_agent
from surecall.testing import call, held
from tests.chaos import payouts
from tests.helpers.desks import request_in

_ASK = re.compile(r"refund (?P<amount>\S+) for (?P<order>\S+) with (?P<tool>\w+)")
_COUNT = re.compile(r"count the stock until (\S+)")
_SHELVES = 60
_TRANSFERS = _TO_DESK, _TO_SPECIALIST = [f"transfer_to_{it}" for it in (payouts.AGENT, payouts.SPECIALIST)]
_ASK_RELAY, _ASK_SPECIALIST = (f"ask_{it}" for it in (payouts.RELAY, payouts.SPECIALIST))
_PAID = re.compile(r"'state': 'succeeded', 'summary': 'Refund \S+ for ([\w-]+)")
_NEWS = re.compile(r"Done: Refund \S+ for ([\w-]+)")
_MESSAGE_ID = re.compile(r"^\[([\w-]+)\]")
LAST_WORDS = "are you still there?"
STUTTER = "(twice)"
DELEGATED = "(two levels down)"


@dataclass
class Outage:
    """The next message to reach the model gets `reply`, up to `times` times."""

    reply: object
    times: int
    text: str | None = None
    served: int = 0


def of_delegate(message_id):
    """Stands for the requests about a message that the specialist makes as a delegate."""
    return f"{message_id} delegated"


class Model:
    def __init__(self):
        self.outages = deque(maxlen=8)
        self.holds = {}
        """For a message ID, the event that the first request about it waits for. See also `of_delegate`."""
        self.requests = Counter()
        self.read = Counter()
        """How often each message stood in the transcript that came with its conversation's last words."""
        self.transfers = Counter()
        """How often it was asked to go on after a transfer, by the transfer's tool."""
        self._answers = itertools.count()

    def __call__(self, request):
        is_delegate = is_from_agent(request.user_text)
        text = request_in(request) if is_delegate else request.user_text
        message_id = _MESSAGE_ID.match(text)[1]
        self.requests[message_id] += 1
        if is_delegate and _ASK_SPECIALIST not in request.declarations:
            self.requests[message_id := of_delegate(message_id)] += 1
        for outage in list(self.outages):
            if outage.text in (None, text) and outage.served < outage.times:
                outage.text, outage.served = text, outage.served + 1
                return outage.reply
        reply = self._reply(request, text, is_delegate)
        return held(self.holds.pop(message_id), reply) if message_id in self.holds else reply

    def _reply(self, request, text, is_delegate):
        parts = [part for content in request.contents for part in content["parts"]]
        if LAST_WORDS in text:
            self.read |= Counter(it[1] for part in parts if (it := _MESSAGE_ID.match(part.get("text", ""))))
        ask, count, has_tools = _ASK.search(text), _COUNT.search(text), request.mode != "NONE"
        self.transfers.update(name for name, it in request.results if name in _TRANSFERS and it["ok"])
        rounds = request.round - sum(name in _TRANSFERS for name, _ in request.turn_results)
        if ask and (_ASK_SPECIALIST in request.declarations or (DELEGATED in text and not is_delegate)):
            if request.round == 0 and has_tools and ask["order"] not in _known_as_paid(parts):
                return call(_ASK_SPECIALIST if is_delegate else _ASK_RELAY, request=text)
            has_tools = False
        if _TO_SPECIALIST in request.declarations:
            if (ask or count) and request.round == 0 and has_tools:
                return call(_TO_SPECIALIST)
            has_tools = False
        if count and rounds == 0 and has_tools:
            return [call(payouts.HANGING_READ, switch=count[1], shelf=it) for it in range(_SHELVES)]
        if ask and has_tools:
            is_new = rounds == 0 and ask["order"] not in _known_as_paid(parts)
            # A model may repeat a call that has just succeeded.
            stutters = STUTTER in text and rounds == 1 and request.results[0][1]["ok"]
            if is_new or stutters:
                amount = {} if ask["tool"] == payouts.SHOP_CANCEL else {"amount": ask["amount"]}
                return call(f"prepare_{ask['tool']}", order_id=ask["order"], **amount)
            # So a late approval or a payout's end meets either agent.
            if zlib.crc32(ask["order"].encode()) % 2 and not is_delegate:
                return call(_TO_DESK)
        return f"Answer {next(self._answers)}."  # Numbered, so that a second turn cannot pass for the first.


def _known_as_paid(parts):
    orders, paid = {}, set()
    for part in parts:
        if proposed := part.get("functionCall"):
            orders[proposed["id"]] = proposed["args"].get("order_id")
        elif (answer := part.get("functionResponse")) and answer["response"]["ok"]:
            paid.update([orders[answer["id"]], *_PAID.findall(str(part))])
        paid.update(_NEWS.findall(str(part)))  # A delegate's result can be ok and bring news too.
    return paid
