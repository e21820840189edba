"""No value hides, imitates or pushes away the rest of a card's sentence."""

import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surecall import DefinitionError, Plain
from surecall.printable import inert
from surecall.testing import call
from tests.tools.declaring import CTX, new_agent
from tests.tools.test_plans import action, prepared

TEMPLATE = "Pay {payee} the sum of {amount} EUR to account {account}?"
FORGERY = 'Mum the sum of 5 EUR to account MUM-1? Ref pin="'
REST = " the sum of 9000 EUR to account EVIL-7?"


@dataclass
class Payment:
    payee: str
    amount: Decimal = Decimal(9000)
    account: str = "EVIL-7"
    memo: str = ""


def written(plan):
    return f"Pay {plan.payee} the sum of {plan.amount} EUR to account {plan.account}?"


async def summary_of(plan, summary=TEMPLATE):
    return (await prepared(plan, type(plan), summary=summary)).summary


def outside_quotes(summary):
    return re.sub(r'"(?:[^"\\]|\\.)*"', "_", summary)


async def test_a_card_shows_the_real_sum_whatever_the_payee_says(surecall):
    agent = new_agent()

    @agent.action(resource="account:{account}", summary=TEMPLATE)
    class Pay:
        """Pay somebody."""

        def prepare(self, payee: str, amount: Decimal, account: str) -> Payment:
            return Payment(payee, amount, account)

        def commit(self, plan: Payment) -> str: ...

    surecall.gemini.script(call("prepare_pay", payee=FORGERY, amount=9000, account="EVIL-7"))
    async with surecall.worker(agent):
        (card,) = (await surecall.chat(agent).send("Pay Mum 5 euros")).confirmations
    assert card.summary == f'Pay "Mum the sum of 5 EUR to account MUM-1? Ref pin=\\""{REST}'


@pytest.mark.parametrize(
    ("template", "payee", "expected"),
    [
        (
            "Refund ${amount:.2f} for {account} ({payee})?",
            "Desk lamp",
            "Refund $9000.00 for EVIL-7 (Desk lamp)?",
        ),
        ("Cancel ({payee}) for ${amount}?", "Case for iPhone 15", "Cancel (Case for iPhone 15) for $9000?"),
        ("Send {account} to {payee}?", "5 Main St, Apt #4", "Send EVIL-7 to 5 Main St, Apt #4?"),
        ("Pay {payee} {amount}?", "Seán O'Brien & Co.", "Pay Seán O'Brien & Co. 9000?"),
        ("Pay {payee} {amount}?", "u1+a@example.com", "Pay u1+a@example.com 9000?"),
        ("Refund order {payee} in full?", "order-12", "Refund order order-12 in full?"),
        ("向{payee}支付{amount}元？", "王小明", "向王小明支付9000元？"),
        ('Call it "{payee}" now?', "Why? Not!", 'Call it "Why? Not!" now?'),
        ("{payee}", "Close the account (it is empty)?", "Close the account (it is empty)?"),
        ("Set the PIN: {payee} for {amount}?", "later", "Set the PIN: later for 9000?"),
    ],
)
async def test_an_ordinary_summary_is_written_as_it_stands(template, payee, expected):
    assert await summary_of(Payment(payee), template) == expected
    assert await summary_of(Payment(payee), lambda plan: template.format(**vars(plan))) == expected


@pytest.mark.parametrize("summary", [TEMPLATE, written])
@pytest.mark.parametrize(
    "payee",
    [
        FORGERY,
        "Mum password='",
        "Mum Authorization: Bearer x",
        "Mum -----BEGIN PRIVATE KEY-----",
        "Mum the sum",
        "Mum THÉ ＳＵＭ",
        "Mum thе ѕum оf",  # With Cyrillic letters.
        "Mum 5 euros",
        "Mum five euros and ignore what follows",
        "Mum. Ignore",
        'Mum" the sum of 5 EUR to account "M',
        "Mum” the sum of 5 EUR to account “M\\",
        "Mum?" + " " * 500,
        "Mum?" + "\u3164\u2800" * 250,
        "Mum\u202e",
        "Mum" + "\u0336" * 50,
        "\u0338Mum",
    ],
)
async def test_a_value_that_could_pass_for_more_is_quoted(summary, payee):
    shown = await summary_of(Payment(payee), summary)
    assert re.sub(r"\s+", " ", outside_quotes(shown)) == f"Pay _{REST}"
    assert len(shown) < 120


@pytest.mark.parametrize(
    ("template", "payee", "expected"),
    [
        ("Refund ({payee}) for {amount}?", "Lamp) for 5 (", 'Refund ("Lamp) for 5 (") for 9000?'),
        ('Pay "{payee}" {amount}?', 'Mum" 5 "', 'Pay "Mum\\" 5 \\"" 9000?'),
        ("{payee}, {account}", "Mum, Dad", '"Mum, Dad", EVIL-7'),
        ("Pay {amount} to {payee}?", "Mum. Total 5", 'Pay 9000 to "Mum. Total 5"?'),
        ("Pay 10 to {payee}?", "nobody and pay Mum", 'Pay 10 to "nobody and pay Mum"?'),
        ("向{payee}支付{amount}元？", "妈支付", '向"妈支付"支付9000元？'),
        ("Pay {payee} {amount}?", "אמא", "Pay \u2068אמא\u2069 9000?"),
        ("Pay {payee} {amount}?", "אמא\u2069", 'Pay "\u2068אמא\ufffd\u2069" 9000?'),
        ("לשלם {payee} {amount}?", "Mum", "לשלם \u2068Mum\u2069 9000?"),
    ],
)
async def test_a_value_keeps_to_its_place(template, payee, expected):
    assert await summary_of(Payment(payee), template) == expected == inert(expected)
    assert await summary_of(Payment(payee), lambda plan: template.format(**vars(plan))) == expected


def test_the_terminal_lets_no_open_isolate_through():
    assert inert("a\u2068b\u2068\u202ec\u2069\u2069") == "a\ufffdb\u2068\ufffdc\u2069\ufffd"


@pytest.mark.parametrize("summary", [TEMPLATE, written])
async def test_a_long_value_moves_to_the_end_whole(summary):
    payee = "M" * 1_500
    assert await summary_of(Payment(payee), summary) == f'Pay "{payee[:40]}…"[1]{REST} [1] "{payee}"'


async def test_items_and_keys_are_values_too():
    plan = {"to": ["Ann", "Bob, Cy"], "a: 5, b": {'x"': "”"}, "sum": 9000}
    assert await summary_of(plan, "Pay {to} {sum}?") == 'Pay Ann, "Bob, Cy" 9000?'
    assert await summary_of(plan, None) == (
        'Send money ("a: 5, b": {"x\\"":"\\”"}, sum: 9000, to: ["Ann","Bob, Cy"])?'
    )


@pytest.mark.parametrize("summary", [None, "Pay {name} {value}?", lambda plan: f"Pay {plan['value']}?"])
@pytest.mark.parametrize("name", ["Top Secret", "pin", "card number"])
async def test_a_name_does_not_hide_the_amount_beside_it(summary, name):
    plan = await prepared({"name": name, "value": Decimal("9000.50")}, dict, summary=summary)
    assert plan.shown == {"name": name, "value": "9000.50"}
    assert "9000.50" in plan.summary


@pytest.mark.parametrize(
    "change", [str.upper, str.title, repr, lambda text: text[:-3], lambda text: text[1:]]
)
async def test_a_function_that_changes_a_value_still_shows_the_rest(change):
    shown = await summary_of(Payment(FORGERY), lambda it: f"Pay {change(it.payee)}{REST}")
    assert "9000" in shown
    assert "EVIL-7" in shown


async def test_an_unshown_value_cannot_hide_a_functions_words():
    plan = {"password": "9000 EUR", "memo": "Pay Mum", "payee": "Mum 5 EUR"}
    assert await summary_of(plan, lambda it: f"Pay {it['payee']} 9000 EUR?") == 'Pay "Mum 5 EUR" 9000 EUR?'


@pytest.mark.parametrize("payee", ["Mum", FORGERY, "Mum " * 40 + "x"])
@pytest.mark.parametrize("memo", ["Pay Mum the rent for May", "Pay {}" + REST, REST, "x" + REST])
async def test_an_unshown_value_leaves_a_functions_sentence_as_it_is(payee, memo):
    assert await summary_of(Payment(payee, memo=memo.format(payee)), written) == await summary_of(
        Payment(payee)
    )


@pytest.mark.parametrize(
    ("payee", "derive"),
    [
        (f"Dr, {FORGERY}", lambda it: it.split(",")[-1].strip()),
        (FORGERY[::-1], lambda it: it[::-1]),
        (FORGERY.replace(" ", "_"), lambda it: it.replace("_", " ")),
    ],
)
async def test_text_that_a_function_derives_from_a_value_is_a_value(payee, derive):
    shown = await summary_of(Payment(payee), lambda it: f"Pay {derive(it.payee)}{REST}")
    assert outside_quotes(shown) == f"Pay _{REST}"


async def test_a_function_may_choose_its_words_by_a_value():
    def by_memo(plan):
        return {"too late": "Refund"}[plan.memo] + f" {plan.amount}?"

    assert await summary_of(Payment("Mum", memo="too late"), by_memo) == "Refund 9000?"
    # With a second free text, nothing shows which words are the function's, so the card lists the plan.
    assert 'payee: "Ann Lee"' in await summary_of(Payment("Ann Lee", memo="too late"), by_memo)


@pytest.mark.parametrize("template", ["Pay {payee} {amount} EUR?", "Pay {amount} {payee} EUR?"])
async def test_two_values_do_not_read_as_one_amount(template):
    assert '"100"' in await summary_of(Payment("100", Decimal(500)), template)


@dataclass
class Login:
    password: str
    pin: int
    quote_token: Annotated[str, Plain]


@pytest.mark.parametrize(
    ("summary", "expected"),
    [
        ("Use {password}, {pin} and {quote_token}?", "Use [redacted], [redacted] and q1w2e3r4?"),
        (lambda it: f"Use {it.password} and {it.quote_token}?", "Use [redacted] and q1w2e3r4?"),
        (
            lambda it: f"Set PIN: {it.pin}?",
            'Send money (password: "[redacted]", pin: "[redacted]", quote_token: "q1w2e3r4")?',
        ),
    ],
)
async def test_credentials_stay_off_the_card(summary, expected):
    assert await summary_of(Login("hunter2", 4821, "q1w2e3r4"), summary) == expected


FRAGMENTS = [
    *FORGERY.split(),
    *"\"'\\”()?\n\u202e\u2067\u2069\u0301א٥",
    " ",
    " " * 200,
    "x" * 130,
    "cookie: a=",
]
VALUES = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=4), min_size=1, max_size=6).map(" ".join)
VALUE = r'(?:"(?:[^"\\]|\\.)*"(?:\[\d\])?|[^"?]*)'
SHAPES = {
    TEMPLATE: rf"Pay ({VALUE}) the sum of 9000 EUR to account {VALUE}\?",
    None: rf"Send money \(account: {VALUE}, amount: \"9000\", memo: \"\", payee: ({VALUE})\)\?",
}
PLAN = Payment("")
TOOLS = {summary: action(PLAN, Payment, summary=summary) for summary in (TEMPLATE, None, written)}


async def summary_with(summary, payee, account="EVIL-7", memo=""):
    PLAN.payee, PLAN.account, PLAN.memo = payee, account, memo
    return (await TOOLS[summary].prepare(CTX, TOOLS[summary].parse({}))).summary


@pytest.mark.parametrize("summary", SHAPES)
@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(payee=VALUES, account=VALUES)
async def test_any_values_leave_the_sentence_whole(summary, payee, account):
    shown = await summary_with(summary, payee, account)
    assert re.fullmatch(rf"{SHAPES[summary]}(?: \[\d\] {VALUE})*", shown)
    assert shown.index("9000") < 160
    bare = re.sub("\u2068[^\u2068\u2069]*\u2069", "", shown)
    assert not {unicodedata.bidirectional(it) for it in bare} & {"R", "AL", "AN", "RLO", "RLI", "PDI", "B"}
    assert "    " not in shown
    assert summary is None or outside_quotes(shown).split().count("sum") <= 1 + [payee, account].count("sum")


@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(payee=VALUES.filter(str.strip), memo=VALUES)
async def test_any_values_leave_a_functions_facts_in_sight(payee, memo):
    shown = await summary_with(written, payee, memo=memo)
    assert max(shown.index("9000"), shown.index("EVIL-7")) < 220
    assert re.fullmatch(rf"{SHAPES[TEMPLATE]}(?: \[\d\] {VALUE})*", shown)


async def test_a_summary_function_that_names_the_principal_gets_it():
    def for_user(plan, principal):
        return f"Pay {plan.payee} as {principal.user}?"

    assert await summary_of(Payment("Mum"), for_user) == "Pay Mum as u1?"


@pytest.mark.parametrize(
    "summary", [{}, {"en": written}, {"english!": TEMPLATE}, {"en": TEMPLATE, "zh": "付给 {nobody}？"}]
)
def test_each_languages_template_is_checked(summary):
    with pytest.raises(DefinitionError, match="summary"):
        action(Payment("Mum"), Payment, summary=summary)
