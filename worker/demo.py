"""What `surecall dev` needs to run the shop on one machine, with or without a Gemini key.

Without a key, `respond` answers in Gemini's place. It is a handful of keyword rules and not a model, but
like a model it knows only the request it is sent. A tool that you add is called when a message has the words
of its name, as "Gift wrap ORD_124" has those of `GiftWrap`. A real deployment needs nothing in this file.
"""

import json
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from activities.gateway.server import Gateway
from activities.gateway.webhooks import WebhookSender
from surecall import connect_blocking
from surecall.testing import Call, StandInRequest, call
from worker.receiver import Receiver

Json = dict[str, Any]

SUGGESTIONS = (
    'Try "List my orders", "Where is ORD_125?", "Refund 10 for ORD_123", "Cancel ORD_124", '
    '"Refund 120 for ORD_126", which needs a manager, "Pay 20 for ORD_125 to my bank", '
    '"Change the address of ORD_124 to 5 Oak Lane" or "I want to talk to a person".'
)

# A reply may name no order or amount that the conversation has not shown: the answer check would flag it.
_HELP = 'I did not follow. Say "List my orders", or name one to look up, refund, cancel or send elsewhere.'
_CANNOT_READ = "Your attachment arrived, but it takes Gemini to read one. Tell me in words what you need."
_TOOLS_WITH_RULES = {
    *("list_orders", "find_orders", "get_order_status", "ask_for_person", "add_order_note", "read_more"),
    *("prepare_refund", "prepare_bank_payout", "prepare_cancel_order", "prepare_change_address"),
}

_BY_STAFF = re.compile(r"\[(A|The) member of staff")
_ORDER = re.compile(r"\b(?:ORD[_ -]?|order #?)(\d+)\b", re.I)
_UNIT = re.compile(r"(?<=\d) ?(?:hour|day|week|month|item)s?")
_AMOUNT = re.compile(rf"(?<![\w.,])-?\$?\.?\d++(?:[.,]\d+)*+%?(?!\w|{_UNIT.pattern})")
_CLAUSE_BREAK = re.compile(
    r"(?:[,;.?]|\band|\bthen|\balso)\s+(?=(?:refund|pay|cancel|where|change|list)\b)", re.I
)
_BANK = "bank|payout|checking|savings"
_ITEM = rf"\b(?:my|the|find|search for)\s+(?:my |the )?(?!(?:orders?|{_BANK})\b)([a-z]{{3,}})"


@contextmanager
def services(state: Path) -> Iterator[None]:
    """Start the payment gateway and keep the shop's files in `state`, unless the settings name others."""
    with Gateway(state / "gateway.db") as gateway:
        defaults = {"SHOP_GATEWAY_URL": gateway.url, "SHOP_DATABASE_URL": f"sqlite:///{state / 'shop.db'}"}
        added = {name: value for name, value in defaults.items() if not os.environ.get(name)}
        os.environ.update(added)
        try:
            yield
        finally:
            for name in added:
                del os.environ[name]


@contextmanager
def receivers(state: Path) -> Iterator[None]:
    """Deliver the gateway's webhooks to the shop's receiver."""
    secret = secrets.token_hex(32)
    with (
        connect_blocking() as client,
        Receiver(client, secret) as receiver,
        Gateway(state / "gateway.db") as gateway,
        WebhookSender(gateway, receiver.url, secret),
    ):
        yield


def respond(request: StandInRequest) -> str | list[Call]:
    # What staff wrote is no request. After a hand-back, the customer's last message is.
    spoken = [it for it in request.contents if not _BY_STAFF.match(it["parts"][-1].get("text", ""))]
    request = StandInRequest(request.body | {"contents": spoken}, request.model)
    if request.mode != "NONE":
        made, offered = _calls_made(request), request.allowed or request.declarations
        calls = [wanted for wanted in _calls_for(request) if wanted not in made and wanted.name in offered]
        if calls:
            return calls
    if request.results:
        return "\n".join(_describe(name, response) for name, response in _worth_telling(request))
    if request.mode == "NONE":
        return "I cannot look anything up just now."
    opening = _CANNOT_READ if any("inlineData" in part for part in request.turn[0]["parts"]) else _HELP
    return "\n".join([opening, *(_usage(name, schema) for name, schema in _added_tools(request).items())])


def _added_tools(request: StandInRequest) -> dict[str, Json]:
    """The parameters of each tool that has no rule here."""
    return {
        name: declaration.get("parametersJsonSchema", {})
        for name, declaration in request.declarations.items()
        if name not in _TOOLS_WITH_RULES
    }


def _words(tool: str) -> list[str]:
    words = tool.removeprefix("prepare_").lower().split("_")
    return [word for word in words if word not in ("get", "order")] or words


def _usage(tool: str, schema: Json) -> str:
    arguments = ", ".join(f'"{name}": …' for name in schema.get("required", ()))
    return f"Or type: {' '.join(_words(tool))} {{{arguments}}}"


def _added_call(request: StandInRequest) -> Call | None:
    """Takes its arguments from JSON at the message's end, or else guesses them."""
    wish, rest = re.split(r"(?=\{)|:|$", request.user_text, maxsplit=1)
    tools, said = _added_tools(request), re.findall(r"[^\W_]+", wish.lower())
    named = [tool for tool in tools if set(_words(tool)) <= set(said)]
    if not named:
        return None
    tool = max(named, key=lambda tool: len(_words(tool)))
    if rest.startswith("{"):
        with suppress(ValueError):
            return Call(tool, json.loads(rest))
        return Call(tool, {})
    orders, texts = iter(_order_ids(wish)), iter([rest.strip()])
    numbers = iter(_amounts(_UNIT.sub("", wish)))
    guesses: Json = {}
    for name, schema in tools[tool].get("properties", {}).items():
        types = [option.get("type") for option in schema.get("anyOf", [schema])]
        source = orders if "order" in name else numbers if "number" in types or "integer" in types else texts
        if guess := next(source, None):
            guesses[name] = _as_number(guess) if source is numbers and "string" not in types else guess
    return Call(tool, guesses)


def _as_number(text: str) -> object:
    """What is no JSON number, such as 1,5, stays text for the schema to refuse."""
    with suppress(ValueError):
        return json.loads(text)
    return text


def _calls_made(request: StandInRequest) -> list[Call]:
    made = (part.get("functionCall") for content in request.turn for part in content["parts"])
    return [Call(past["name"], past.get("args", {})) for past in made if past]


def _calls_for(request: StandInRequest) -> Iterator[Call]:
    """Every call that the message asks for, given what this turn has learnt so far."""
    if added := _added_call(request):
        yield added
        return
    text = request.user_text
    known = [response["data"] for _, response in request.turn_results if response["ok"]]
    dictated = _search(r"\bnote\b[^:]*:\s*(.+)", text) or _search(r"\bnote\b.*?\b(?:that|saying) (.+)", text)
    for clause in [text] if dictated else _CLAUSE_BREAK.split(text):
        if not dictated and _search(r"\b(person|human|staff|someone|manager|agent)\b", clause):
            yield call("ask_for_person", reason=f"The customer wrote: {clause[:400]}")
        elif order_ids := _order_ids(clause.replace(dictated, "") if dictated else clause):
            yield from _order_calls(clause, order_ids, dictated, known)
        elif _search(r"\b(more|older|next)\b", clause) and (more := _next_page(request)):
            yield more
        elif _search(r"\b(orders|list)\b", clause) and not _search(r"\b(find|search)\b", clause):
            yield call("list_orders")
        elif _search(r"^\W*(yes|ok|okay|sure)\b", clause) and (withdrawn := _withdrawn_calls(request)):
            yield from withdrawn
        elif _search(r"\b(it|that|this)\b", clause) and (earlier := _earlier_request(request)):
            yield from _order_calls(clause, _order_ids(earlier), dictated, known)
        elif item := _search(_ITEM, clause):
            yield call("find_orders", item=item.removesuffix("s"))
            matches = [order["order_id"] for data in known for order in data.get("orders", ())]
            if len(matches) == 1:
                yield from _order_calls(clause, matches, dictated, known)
        elif _search(rf"\b(order|refund|cancel|address|{_BANK})\b", clause):
            yield call("list_orders")  # So that the customer can say which.


def _order_calls(clause: str, order_ids: list[str], note: str | None, known: list[Json]) -> Iterator[Call]:
    address = _search(r"\b(?:address|send|ship|deliver)\b.*?\bto (.+)", clause)
    amounts = _amounts(clause)
    asking = _search(r"\b(don'?t|do not|how much|status|where)\b", clause)
    to_bank = _search(rf"\b({_BANK})\b", clause) and (
        amounts or _search(r"\b(pay|payout|refund|money)\b", clause)
    )
    account = {"account": "savings"} if _search(r"\b(savings)\b", clause) else {}
    pay = partial(call, "prepare_bank_payout", **account) if to_bank else partial(call, "prepare_refund")
    for position, order_id in enumerate(order_ids):
        if note:
            yield call("add_order_note", order_id=order_id, note=note)
        elif address and not (asking or to_bank):
            yield call("prepare_change_address", order_id=order_id, address=address.rstrip(".?!"))
        elif _search(r"\b(cancel)\b", clause) and not asking:
            yield call("prepare_cancel_order", order_id=order_id)
        elif asking or not (to_bank or _search(r"\b(refund|money back)\b", clause)):
            yield call("get_order_status", order_id=order_id)
        elif amounts:
            yield pay(order_id=order_id, amount=amounts[min(position, len(amounts) - 1)])
        else:
            yield call("get_order_status", order_id=order_id)
            for data in known:
                if data.get("order_id") == order_id and float(data.get("refundable", 0)) > 0:
                    yield pay(order_id=order_id, amount=data["refundable"])


def _search(pattern: str, text: str) -> str | None:
    return found[1] if (found := re.search(pattern, text, re.I)) else None


def _amounts(text: str) -> list[str]:
    return [amount.replace("$", "") for amount in _AMOUNT.findall(_ORDER.sub("", text))]


def _order_ids(text: str) -> list[str]:
    return list(dict.fromkeys(f"ORD_{number}" for number in _ORDER.findall(text)))


def _parts_newest_first(request: StandInRequest) -> Iterator[Json]:
    """What the user's side sent before this turn: texts and function responses."""
    for content in reversed(request.contents[: -len(request.turn)]):
        if content["role"] == "user":
            yield from reversed(content["parts"])


def _earlier_request(request: StandInRequest) -> str | None:
    return next(
        (part["text"] for part in _parts_newest_first(request) if _order_ids(part.get("text", ""))), None
    )


def _withdrawn_calls(request: StandInRequest) -> list[Call]:
    """The actions whose confirmation the user has just typed over. They have to be proposed again."""
    previous = StandInRequest({"contents": request.contents[: -len(request.turn)]}, request.model)
    answered = zip(_calls_made(previous), previous.turn_results, strict=True)
    return [made for made, (_, response) in answered if response.get("error", {}).get("code") == "SUPERSEDED"]


def _next_page(request: StandInRequest) -> Call | None:
    for part in _parts_newest_first(request):
        if (answer := part.get("functionResponse")) and answer["name"] == "list_orders":
            page = answer["response"].get("data", {}).get("next_page")
            return call("list_orders", page=page) if page else None
    return None


# Surecall words these errors for a model, so they need rewording for a customer.
_APOLOGIES = {
    "AWAITING_APPROVAL": "A manager will look at that.",
    "DECLINED": "All right, I have not changed anything.",
    "EXPIRED": "That was not confirmed in time, so nothing was changed.",
    "HANDED_OFF": "I have passed this conversation to our staff.",
    "LIMIT_EXCEEDED": "That is more than I can pay back to you in one day. Ask for less, or ask tomorrow.",
    "NOT_AUTHORIZED": "I cannot find that order on your account.",
    "OUTCOME_UNKNOWN": "I do not know yet whether that went through. It is being checked.",
    "PAUSED": "Such changes are paused just now. Please ask again later.",
    "PENDING": "The bank has the request, and you will hear when the money arrives.",
    "SIMULATED": "That was a trial run.",
    "RESOURCE_BLOCKED": "An earlier change to that order is still open, so I did not make this one.",
}


def _worth_telling(request: StandInRequest) -> list[tuple[str, Json]]:
    """This turn's results, without the lookups that only led to another call."""
    calls = _calls_made(request)
    return [
        (name, response)
        for position, (name, response) in enumerate(request.turn_results)
        if not any(_leads_to(calls[position], later) for later in calls[position + 1 :])
    ]


def _leads_to(lookup: Call, later: Call) -> bool:
    if lookup.name == "get_order_status":
        return bool(lookup.args["order_id"] == later.args.get("order_id"))
    return lookup.name == "find_orders" and "order_id" in later.args


def _describe(tool: str, response: Json) -> str:
    match response:
        case {"error": {"code": code, "message": message}}:
            return _APOLOGIES.get(code, f"That did not work. {message}")
        case _ if tool not in _TOOLS_WITH_RULES:
            return (
                f"{tool.removeprefix('prepare_')} gave {json.dumps(response.get('data'), ensure_ascii=False)}"
            )
        case {"data": {"payment_id": _} as receipt}:
            return _describe_receipt(receipt)
        case {"data": {"order_id": order_id, "refund": receipt}} if receipt:
            return f"{order_id} is cancelled. {_describe_receipt(receipt)}"
        case {"data": {"order_id": order_id}} if tool == "prepare_cancel_order":
            return f"{order_id} is cancelled."
        case {"data": {"orders": orders} as page}:
            lines = ["{order_id}: {item}, ${total}, {status}".format_map(order) for order in orders]
            more = (
                ['There are more: name the item, or list your orders and say "more".']
                if page.get("next_page")
                else []
            )
            return "\n".join(lines + more) or "I found no such orders."
        case {"data": {"refundable": _} as order}:
            late = " I am sorry: it was due on {promised_on} and is late." if order["late"] else ""
            return ("{order_id} ({item}) is {status}." + late + " ${refundable} is refundable.").format_map(
                order
            )
        case {"data": {"order_id": order_id, "address": address}}:
            return f"{order_id} will be sent to {address}."
        case {"data": {"order_id": order_id, "note": note}}:
            return f"Noted on {order_id}: {note}"
    return str(response.get("summary") or json.dumps(response.get("data"), ensure_ascii=False))


def _describe_receipt(receipt: Json) -> str:
    return "I have refunded ${amount} for {order_id}. Your receipt is {payment_id}.".format_map(receipt)
