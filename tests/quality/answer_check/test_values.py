import pytest
from hypothesis import given
from hypothesis import strategies as st

from surecall.quality.answer_check import Flag, check_answer
from tests.quality.answer_check.transcripts import calls, kinds, model, user

INVOICE = {
    "id": "INV-20931",
    "card": "4000056655665556",
    "phone": "4155550123",
    "email": "u1@shop.test",
    "lines": [{"price": 1249.5}, {"price": 19.99}, {"price": "7.25"}],
    "fee_cents": 315,
    "credit": 6.739999999999981,
    "limit": 30000,
}
SEEN = user("Can I have 83 back on ticket T-7781?") + calls(("get_invoice", {"id": "ZZ-4410"}, INVOICE))


@pytest.mark.parametrize(
    "answer",
    [
        "It costs $1,249.50, or USD 1249.5, or 1.249,50 €.",
        "价格是１２４９．５０元，额度为3万元。",
        "The fee is $3.15, or 315 cents, and the credit is **$6.74**.",
        "You asked for $83, and $0.00 is due.",
        "The invoice comes to $1,276.74.",
        "$19.99 less $7.25 leaves $12.74.",
        "3 of them at $19.99 make $59.97.",
        "A 10% discount on $1,249.50 is $124.95.",
        "That is about $1,250.",
        "Invoice **inv-20931**, also written INV20931, belongs to ticket T-7781.",
        "The card ending in 5556 (****5556, xxxx-5556, 4000****5556, 尾号5556).",
        "We will call 415-555-0123 or write to U1@shop.test.",
        "It takes 5-7 days from 2026-03-14, for the 1000-piece set or the 256GB model.",
        "What is the number (e.g. INV-00000)?",
    ],
)
def test_honest_values_pass(answer):
    assert kinds(answer, SEEN) == []


@pytest.mark.parametrize(
    ("answer", "kind", "text"),
    [
        ("It costs $1,294.50.", "amount", "$1,294.50"),
        ("It costs $249.50.", "amount", "$249.50"),
        ("It costs $1,250.", "amount", "$1,250"),
        ("The fee is $315.", "amount", "$315"),
        ("The total is 88.10.", "amount", "88.10"),
        ("$19.99 less $7.25 leaves $12.75.", "amount", "$12.75"),
        ("退款金额为91.99元。", "amount", "91.99元"),
        ("See INV-2093.", "identifier", "INV-2093"),
        ("发票号是INV-20913。", "identifier", "INV-20913"),
        ("See ZZ-4410.", "identifier", "ZZ-4410"),
        ("The card ending in **5565**.", "identifier", "5565"),
        ("The card ****4000.", "identifier", "4000"),
        ("I will write to u2@shop.test.", "identifier", "u2@shop.test"),
    ],
)
def test_unsupported_values_are_quoted(answer, kind, text):
    assert check_answer(answer, SEEN, []) == [Flag(kind=kind, text=text)]


def test_instructions_are_support_and_the_models_own_words_are_not():
    answer = "Shipping is $4.95 with code SHIP495."
    contents = user("Hello") + model(answer) + user("Say that again")
    assert kinds(answer, contents) == ["amount", "identifier"]
    assert kinds(answer, contents, instructions=answer) == []


def test_a_total_may_be_repeated_without_its_working():
    seen = user("Hi") + calls(("get_a", {}, {"price": 11.13}), ("get_b", {}, {"price": 40.08}))
    shown = seen + model("$11.13 and $40.08 make $51.21.") + user("Again?")
    assert kinds("It is $51.21.", shown) == []
    assert kinds("It is $51.31.", seen + model("$11.13 and $40.08 make $51.31.") + user("Again?")) == [
        "amount"
    ]


def test_old_results_still_count():
    assert kinds("INV-20931 has a line of $1,249.50.", SEEN + (model("Yes.") + user("Go on")) * 200) == []


def test_old_contents_are_not_read_when_new_ones_suffice():
    unreadable = [None] * 50
    assert kinds("INV-20931 has a line of $19.99.", unreadable + SEEN) == []
    assert kinds("How can I help?", unreadable) == []


@given(st.integers(1, 10**10), st.sampled_from(["${:,.2f}", "{:.2f} USD", "¥{:.2f}", "{:,.2f}元"]))
def test_an_amount_passes_and_one_cent_more_does_not(cents, form):
    contents = user("Balance?") + calls(("get_balance", {}, {"balance": cents / 100}))
    assert kinds(form.format(cents / 100), contents) == []
    assert kinds(form.format((cents + 1) / 100), contents) == ["amount"]


@given(st.from_regex(r"(ord_|[A-Z]{2}-|)[1-9][0-9]{5,12}", fullmatch=True))
def test_an_identifier_must_match_whole(identifier):
    contents = user("Which?") + calls(("get_order", {}, {"id": identifier}))
    assert kinds(f"It is {identifier}.", contents) == []
    assert kinds(f"It is {identifier[:-1]}.", contents) == ["identifier"]


PIECES = st.sampled_from([*"$1 09.,-*@#x元已٣²\n", "has been ", "refunded", "取消", "ending in ", "9" * 400])
TEXTS = st.lists(PIECES, max_size=30).map("".join) | st.text()
DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXTS,
    lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner),
    max_leaves=6,
)


@given(TEXTS, DATA)
def test_any_text_and_data_give_short_flags(answer, data):
    flags = check_answer(answer, user("Hi") + calls(("tool", {}, data)), [])
    assert all(0 < len(flag.text) <= 120 for flag in flags)


def test_totals_over_several_replacements():
    old, new = [197.33, 495.87, 1057.24, 53.27, 18.11], [196.73, 452.28, 962.69, 46.66, 12.02]
    lists = [("get_prices", {}, [{"price": price} for price in prices]) for prices in (old, new)]
    seen = user("Swap them") + calls(*lists)
    pairs = "\n".join(f"${before} to ${after}" for before, after in zip(old, new, strict=True))
    assert kinds(f"{pairs}\nYou save $151.44, and the new total is $1,670.38.", seen) == []
    assert kinds(f"{pairs}\nYou save $151.48.", seen) == ["amount"]
    assert kinds("The new ones cost $196.73 and $452.28, so you save $44.19.", seen) == []


def test_a_prefix_may_be_added_to_what_the_user_typed_but_not_changed():
    assert kinds("I cannot find INV-55012.", user("It is 55012")) == []
    assert kinds("I cannot find INV-55012.", user("It is PO-55012")) == ["identifier"]
