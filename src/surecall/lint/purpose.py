"""Whether a tool does one thing, admits what it changes, and leaves identity and money to the right party."""

import re
from collections.abc import Iterator

from surecall.lint.fields import Field, fields_of
from surecall.lint.findings import Flaw, listed
from surecall.lint.vocabulary import (
    AMOUNT,
    CHANGES,
    CHANGES_ZH,
    LOOKED_AT,
    LOOKED_AT_ZH,
    MONEY,
    PAYS,
    PAYS_ZH,
    PEOPLE,
    READS,
    READS_ZH,
    has,
)
from surecall.redaction.field_names import words_of
from surecall.tools.argument_errors import names_identity
from surecall.tools.delegate_tool import DelegateTool
from surecall.tools.tool import Tool

_SELECTOR = re.compile(r"(?:action|operation|op|command|cmd|verb)(?: (?:type|name))?|操作")
_WEAK_SELECTOR = re.compile(r"method|mode|type|task|function|endpoint")
_PAYLOAD = re.compile(r"payload|data|params|parameters|args|arguments|kwargs|input")
_PROGRAM = re.compile(r"(?:raw )?(?:sql|shell|bash|python)(?: (?:query|statement|command|code|script))?")
_ANYTHING = "manage|handle|do|execute|exec|run|process|perform|dispatch|invoke"
_IDENTITY = re.compile(
    r"(?:(?:current|acting|authenticated|logged in|requesting) )?"
    r"(?:(?:user|customer|tenant|caller|actor|requester)(?: (?:id|uuid))?|uid)"
    r"|is (?:admin|staff|superuser)|(?:user|caller|actor) roles?|on behalf of|api key"
    r"|(?:access|auth|session|bearer) token|(?:用户|租户|客户)_?(?:编号|id)?"
)
_WRITES = f"{CHANGES}|{PAYS}"
_WRITE_PHRASE = re.compile(
    rf"(?:^(?:this (?:tool|function) )?|\b(?:and|then) )((?:{_WRITES}|change)s?)"
    rf"(?: (?:an?|the|it|them|its|their|one|all)\b)|^((?:{_WRITES})s?) (?!(?:{LOOKED_AT}|of|for|and)\b)"
    rf"|(?:^|并且?|然后)(?:为用户|为客户)?({CHANGES_ZH}|{PAYS_ZH})(?!{LOOKED_AT_ZH}|.{{0,4}}(?:{READS_ZH}))"
)
_MONEY_PHRASE = re.compile(
    r"(?:^|\b(?:and|then|will) )(?:refund|charge|pay|reimburse|debit)s? (?:an?|the|it|them|what|part|all)\b"
    r"|\b(?:be|is|are) (?:refunded|charged|debited|reimbursed)\b"
    r"|\b(?:send|move|transfer|wire|issue|grant)s? (?:\w+ ){0,2}(?:money|funds|refund|payout|store credit)\b"
    rf"(?! (?:{LOOKED_AT}|e-?mail|receipt|confirmation))"
    rf"|(?<![不会已未])(?:{PAYS_ZH})(?!的?(?:{LOOKED_AT_ZH}))"
)


def catch_all(tool: Tool) -> Iterator[Flaw]:
    fields = [field for field in fields_of(tool) if field.is_top]
    name = words_of(tool.short_name)
    has_payload = any(_PAYLOAD.fullmatch(field.words) and _takes_anything(field) for field in fields)
    causes = [
        f"The argument `{field.path}` chooses what the tool does"
        for field in fields
        if _selects(field, tool, has_payload) and not re.match(r"(?:log|record|track)\b", name)
    ]
    causes += [
        f"The argument `{field.path}` is a program that the model writes"
        for field in fields
        if _PROGRAM.fullmatch(field.words) and field.open_forms("string")
    ]
    if has_payload and has(_ANYTHING, name):
        causes.append("It has a general name and takes a payload of any shape")
    for cause in causes[:1]:
        yield Flaw(
            f"{cause}, so one schema, authorization and confirmation must cover every operation.",
            "Split it into one tool for each operation, with named and typed arguments.",
        )


def _takes_anything(field: Field) -> bool:
    return any(not form.get("properties") for form in field.open_forms("object", "string")) or any(
        not form.keys() & {"type", "enum", "properties"} for form in field.forms
    )


def _selects(field: Field, tool: Tool, has_payload: bool) -> bool:
    is_selector = bool(_SELECTOR.fullmatch(field.words))
    if not (is_selector or _WEAK_SELECTOR.fullmatch(field.words)):
        return False
    if not field.choices:
        # On a read, a lone `action` is usually a filter.
        is_general = tool.effect != "read" or has(_ANYTHING, words_of(tool.short_name))
        return bool(field.open_forms("string")) and (has_payload or (is_selector and bool(is_general)))
    changes = [
        choice
        for choice in map(str, field.choices)
        if re.match(rf"(?:{CHANGES}|refund)\b|{CHANGES_ZH}", words_of(choice) or choice)
    ]
    if tool.effect == "read" and not has(_ANYTHING, words_of(tool.short_name)):
        return False
    return len(field.choices) > 1 and (bool(changes) or (is_selector and has_payload))


def hidden_write(tool: Tool) -> Iterator[Flaw]:
    name = words_of(tool.short_name)
    if tool.effect != "read":
        # "add_to_list" and "get_or_create_cart" admit what they do. "get_refund" does not.
        verb = re.match(rf"(?:{READS})\b", name) or re.search(r"\b(?:get|lookup|fetch)\b", name)
        if verb and not has(f"{CHANGES}|and|or", name):
            yield Flaw(
                f"It changes data, but `{verb[0]}` in its name says that it only reads.",
                "Name it for what it changes, such as cancel_order, or declare it as a read if it is one.",
            )
    elif not (isinstance(tool, DelegateTool) or tool.transfers_to) and (
        sign := _sign_of_writing(name, tool.description.lower())
    ):
        yield Flaw(
            f"It is declared as a read, but {sign}. Reads are retried and run in parallel, with no ledger.",
            "Declare it as a write or an action. If it changes nothing, reword it to say what it looks up.",
        )


def _sign_of_writing(name: str, description: str) -> str | None:
    opening = re.split(r"[.;]\s|[。；\n]", description)[0]
    # A handoff changes nothing of the application's, and neither does arithmetic.
    if has(f"{PEOPLE}|numbers|integers", f"{name} {opening}") or "人工" in opening:
        return None
    verb = re.search(rf"\b(?:and|or|then) ({_WRITES})\b", name)
    if not verb and not has(f"{READS}|{LOOKED_AT}|can|is|has", name):
        verb = re.match(rf"({CHANGES})\b", name) or re.search(r"\b(create|delete|cancel|remove)\b", name)
        if not re.match(rf"(?:{READS}|return)s?\b|{READS_ZH}", opening):
            verb = verb or re.match(rf"({PAYS})\b", name)
    if verb:
        return f"its name says `{verb[1]}`"
    phrase = _WRITE_PHRASE.search(re.sub(r"\bsends? an? (?:\w+ ){0,2}(?:get request|query)", "", opening))
    return phrase and f"its description says `{phrase[phrase.lastindex or 0]}`"


def identity_parameter(tool: Tool) -> Iterator[Flaw]:
    found = [
        field.path
        for field in fields_of(tool)
        # A list of users is what is acted on, not who acts.
        if "[]" not in field.path and (_IDENTITY.fullmatch(field.words) or names_identity(field.path))
    ]
    if found:
        yield Flaw(
            f"The model supplies {listed(found)}, so a user can talk it into acting as somebody else.",
            "Remove it and use ctx.principal. If it names whom the caller acts on, say so, as in "
            "recipient_id, and check it in authorize=.",
        )


def unconfirmed_money(tool: Tool) -> Iterator[Flaw]:
    terms = tool.declared_terms
    if tool.effect == "read" or terms.always_asks or terms.limits or not (sign := _sign_of_money(tool)):
        return
    a_limit = 'limits=[Limit(1000, of="amount", within=timedelta(days=1))]'
    if tool.effect == "write":
        yield Flaw(
            f"It seems to move money ({sign}), and runs as soon as the model calls it.",
            f"Declare it as an action, so that the user confirms a stored plan first, or add {a_limit}.",
        )
    else:
        yield Flaw(
            f"It seems to move money ({sign}), has no limit, and its approvals can ask nobody.",
            f"Add {a_limit}, since many small calls add up. Or give approvals a fixed list of stages.",
        )


def _sign_of_money(tool: Tool) -> str | None:
    name, description, fields = words_of(tool.short_name), tool.description.lower(), fields_of(tool)
    context = " ".join([name, description, *(field.words for field in fields)])
    amounts = [field.path for field in fields if AMOUNT.search(field.words) and "price" not in field.words]
    if has("notes?|comments?|alerts?|reminders?|receipts?|emails?|tags?|methods?|drafts?", name):
        return None
    named = re.search(
        rf"^(?!transfer)(?:{PAYS}|checkout)\b|\b(?:refund|payout|payment|charge|withdrawal|money|funds)$"
        r"|\b(?:place order|top up|store credit)\b",
        name,
    )
    if named:
        return f"its name says `{named[0]}`"
    if amounts and has(f"{MONEY}|{PAYS}", context):
        return f"it takes {listed(amounts)}"
    if sources := [field.path for field in fields if field.words.startswith("payment method")]:
        return f"it takes {listed(sources)}"
    for sentence in re.split(r"[.;]\s|[。；]", description):
        if (phrase := _MONEY_PHRASE.search(sentence)) and not has("no|not|never|nothing", sentence):
            return f"its description says `{phrase[0]}`"
    return None
