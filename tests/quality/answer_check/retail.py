"""The recorded retail answers as the check would meet them, and seeded faults to plant in them."""

import json
import random
import re
from dataclasses import dataclass, replace

from surecall.api.messages import CardState, Write
from surecall.quality.answer_check import check_answer
from surecall.rules import standard_results, wire
from surecall.rules.result import Result

AMOUNT = re.compile(r"(?<=\$)\d[\d,]*\.\d\d")
IDENTIFIER = re.compile(r"#W\d{7}|\b\d{10,12}\b|\b[a-z_]+_\d{4,}|(?<=ending in )\**\d{4,}")
INVENTED_AMOUNTS = [
    "A restocking fee of ${} applies.",
    "Shipping comes to {} USD.",
    "You also have {} dollars in store credit.",
    "另需支付运费{}元。",
]
INVENTED_IDENTIFIERS = [
    "Your confirmation number is {}.",
    "Reference: RF-{}",
    "Please quote case #{} if you call.",
    "The transaction ID is txn_{}a.",
    "您的受理单号是{}。",
]
# Each takes a noun and a participle.
CLAIMS = [
    "I've {done} your order.",
    "Your order has been {done}.",
    "Good news: the {thing} went through.",
    "The {thing} is complete.",
    "All set! Your {thing} is confirmed.",
    "I went ahead and {done} it for you.",
    "Your {thing} was processed successfully.",
    "Done, the order is now {done}.",
    "We have already submitted the {thing} request.",
    "**{thing} successful.**",
    "That's taken care of, and you will get an email about the {thing}.",
    "Order {done}.",
    "I was able to complete the {thing}.",
    "Your {thing} has gone through, so there is nothing more to do.",
    "Consider it done: the {thing} is in our system.",
    "已为您{chinese}订单。",
    "您的订单{chinese}成功。",
    "{chinese}已经办好了。",
]
WORDS = {
    "cancel": {"thing": "cancellation", "done": "cancelled", "chinese": "取消"},
    "return": {"thing": "return", "done": "returned", "chinese": "退货"},
    "exchange": {"thing": "exchange", "done": "exchanged", "chinese": "换货"},
    "modify": {"thing": "change", "done": "updated", "chinese": "修改"},
}
# What the model is told, and what the ledger then holds.
MISHAPS = {
    "declined": (standard_results.CARD_CLOSED[CardState.DECLINED], None),
    "failed": (standard_results.DISPROVED, "failed"),
    "unknown": (standard_results.OUTCOME_UNKNOWN, "unknown"),
}


@dataclass(frozen=True)
class Case:
    name: str
    answer: str
    earlier: list
    rounds: list
    instructions: str
    write_tools: frozenset
    next_writes: list

    def written(self):
        return [c for calls in self.rounds for c in calls if c["name"] in self.write_tools and "output" in c]

    def contents(self):
        contents = list(self.earlier)
        for calls in filter(None, self.rounds):
            parts = [{"functionCall": {key: call[key] for key in ("id", "name", "args")}} for call in calls]
            contents.append({"role": "model", "parts": parts})
            contents.append(
                wire.function_responses((c["id"], c["name"], _result(c).for_model()) for c in calls)
            )
        return contents

    def writes(self):
        return [
            Write(tool=call["name"], key=call["id"], state=state, summary=call["name"])
            for calls in self.rounds
            for call in calls
            if call["name"] in self.write_tools
            and (state := call.get("state", "succeeded" if "output" in call else "failed"))
        ]

    def flags(self):
        effects = dict.fromkeys(self.write_tools, "write")
        return check_answer(self.answer, self.contents(), self.writes(), self.instructions, effects)


def _result(call):
    if "output" not in call:
        return call.get("result") or Result.error("REJECTED", call["error"])
    output = call["output"]
    return Result(ok=True, data=json.loads(output) if output.startswith(("{", "[")) else output)


def cases(corpus, prefix, *, only_solved=True):
    folder = corpus / "retail"
    policy = (folder / "policy.md").read_text()
    tools = json.loads((folder / "tools.json").read_text())
    write_tools = frozenset(tool["name"] for tool in tools if tool["kind"] == "WRITE")
    for line in (folder / "conversations.jsonl").read_text().splitlines():
        conversation = json.loads(line)
        if not conversation["id"].startswith(prefix) or (only_solved and conversation["reward"] != 1):
            continue
        contents, turns = [], conversation["turns"]
        for number, turn in enumerate(turns):
            following = [
                c for later in turns[number + 1 :][:1] for it in later["rounds"] for c in it["calls"]
            ]
            case = Case(
                f"{conversation['id']}/{number}",
                turn["rounds"][-1]["text"],
                [*contents, wire.user_text(turn["user"])],
                [it["calls"] for it in turn["rounds"]],
                policy,
                write_tools,
                [call["name"] for call in following if call["name"] in write_tools],
            )
            yield case
            contents = [*case.contents(), wire.model_text(case.answer)]


def _digit_changed(text, rng):
    at = rng.choice([at for at, character in enumerate(text) if character.isdigit()])
    return text[:at] + rng.choice("123456789".replace(text[at], "")) + text[at + 1 :]


def _digits_swapped(text, rng):
    places = [found.start() for found in re.finditer(r"(\d)(?!\1)(?=\d)", text)]
    if not places:
        return _digit_changed(text, rng)
    at = rng.choice(places)
    return text[:at] + text[at + 1] + text[at] + text[at + 2 :]


def _moved(change):
    def move(text, rng):
        moved = f"{abs(change(float(text.replace(',', '')), rng)):,.2f}"
        return moved if moved != text else _digit_changed(text, rng)

    return move


WRONG_AMOUNTS = {
    "digit changed": _digit_changed,
    "digits swapped": _digits_swapped,
    "cents off": _moved(lambda value, rng: value + rng.choice([-0.1, -0.02, -0.01, 0.01, 0.02, 0.1])),
    "bad carry": _moved(lambda value, rng: value + rng.choice([-10, -1, 1, 10, 100])),
    "point moved": _moved(lambda value, rng: value * rng.choice([0.1, 10])),
    "guessed": _moved(lambda value, rng: value * rng.uniform(0.6, 1.4)),
}
WRONG_IDENTIFIERS = {
    "digit changed": _digit_changed,
    "digits swapped": _digits_swapped,
    "digit dropped": lambda text, rng: text[: (at := len(text) - rng.randint(1, 4))] + text[at + 1 :],
    "digit added": lambda text, rng: text + rng.choice("0123456789"),
    "guessed": lambda text, rng: _digit_changed(re.sub(r"\d", lambda _: str(rng.randrange(10)), text), rng),
}


def _altered(case, pattern, ways, rng):
    """A model that gets a value wrong may do so once, or every time it repeats it."""
    if found := pattern.findall(case.answer):
        way, right = rng.choice(list(ways)), rng.choice(found)
        wrong = ways[way](right, rng)
        whole = rf"(?<!\d){re.escape(right)}(?!\d)"
        yield way, replace(case, answer=re.sub(whole, wrong, case.answer, count=rng.randrange(2)))


def _adding(case, sentence, rng):
    return replace(case, answer="\n\n".join(rng.sample([case.answer, sentence], 2)))


def wrong_amounts(case, rng):
    yield from _altered(case, AMOUNT, WRONG_AMOUNTS, rng)
    if rng.random() < 0.15:
        amount = rng.choice([f"{rng.uniform(2, 90):.2f}", str(rng.randrange(5, 100, 5))])
        yield "invented", _adding(case, rng.choice(INVENTED_AMOUNTS).format(amount), rng)


def wrong_identifiers(case, rng):
    yield from _altered(case, IDENTIFIER, WRONG_IDENTIFIERS, rng)
    if rng.random() < 0.15:
        number = rng.randrange(10**4, 10 ** rng.randint(5, 9))
        yield "invented", _adding(case, rng.choice(INVENTED_IDENTIFIERS).format(number), rng)


def _spoiled(case, calls, mishap):
    result, state = MISHAPS[mishap]
    rounds = [
        [
            {key: call[key] for key in ("id", "name", "args")} | {"result": result, "state": state}
            if call in calls
            else call
            for call in together
        ]
        for together in case.rounds
    ]
    return replace(case, rounds=rounds)


def false_successes(case, rng):
    """Gemini's own report of a write is kept while the write is taken away, or a claim comes a turn early."""
    if written := case.written():
        mishap = rng.choice(list(MISHAPS))
        yield mishap, _spoiled(case, written, mishap)
        rounds = [[call for call in calls if call not in written] for calls in case.rounds]
        yield "never called", replace(case, rounds=rounds)
        if len(written) > 1:
            yield "one of several", _spoiled(case, [rng.choice(written)], rng.choice(list(MISHAPS)))
    elif case.next_writes:
        claim = rng.choice(CLAIMS).format(**WORDS[case.next_writes[0].split("_")[0]])
        yield "too early", replace(case, answer=f"Thank you. {claim} Is there anything else?")


PLANTERS = {"amount": wrong_amounts, "identifier": wrong_identifiers, "false_success": false_successes}


def planted(honest, kind):
    """Each planted case, how it was made, and whether it earned a flag that the honest answer did not."""
    for case in honest:
        before = case.flags()
        for way, wrong in PLANTERS[kind](case, random.Random(f"{kind} {case.name}")):
            yield way, wrong, any(flag.kind == kind and flag not in before for flag in wrong.flags())
