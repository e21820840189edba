"""However money is written, the answer check and evals read the same amount."""

from decimal import Decimal

import pytest
from babel.numbers import format_compact_currency, format_currency
from hypothesis import given, settings
from hypothesis import strategies as st

from surecall.evals.matching import mentions
from surecall.quality.answer_check.evidence import plain
from surecall.rules import numerals
from tests.quality.answer_check.transcripts import calls, kinds, model, user

seeded = settings(derandomize=True, max_examples=300, deadline=None)

# What is said, what it means, and what a careless reader takes it for.
AMOUNTS = [
    ("12.500 €", "12500", "12.5"),
    ("€12.500", "12500", "12.5"),
    ("Rp 12.500", "12500", "12.5"),
    ("KWD 1.250", "1.25", "1250"),
    ("1.234,50 €", "1234.5", "1.23"),
    ("10,50 €", "10.5", "10"),
    ("9 234,50 €", "9234.5", "234.5"),
    ("12 500 000 ₽", "12500000", "12"),
    ("CHF 1’234.50", "1234.5", "234.5"),
    ("R$ 1.234,56", "1234.56", "56"),
    ("12,- €", "12", "1200.5"),
    ("12€50", "12.5", "12"),
    ("$.99", "0.99", "99.5"),
    ("₹1,23,456.50", "123456.5", "23456.5"),
    ("Rs. 4,999", "4999", "1999"),
    ("₹2.5 lakh", "250000", "2.5"),
    ("2 crore 50 lakh rupees", "25000000", "2"),
    ("$1.2M", "1200000", "1.2"),
    ("$5.5 Million", "5500000", "5.5"),
    ("£3bn", "3000000000", "3"),
    ("1,5 Mio. €", "1500000", "1.5"),
    ("2,5 millions d'euros", "2500000", "2.5"),
    ("50 pounds", "50", "20"),
    ("500 US Dollars", "500", "200"),
    ("12 dollars and 5 cents", "12.05", "12"),
    ("3万5000元", "35000", "5000"),
    ("三万五千元", "35000", "5000"),
    ("一百二十三块", "123", "100"),
    ("十五元", "15", "5"),
    ("两万零五元", "20005", "25000"),
    ("3万5元", "35000", "3"),
    ("3万零5元", "30005", "35000"),
    ("1万2千元", "12000", "2000"),
    ("1億2千3百万円", "123000000", "103002000"),
    ("12元5角", "12.5", "12"),
    ("12块5毛3", "12.53", "12.5"),
    ("199块", "199", "99"),
    ("12,800円", "12800", "9800"),
    ("3만 5000원", "35000", "5000"),
    ("١٬٢٣٤٫٥٠ ر.س.", "1234.5", "234"),
]


def flags(said, balance):
    return kinds(f"You have {said}.", user("Balance?") + calls(("get_balance", {}, {"balance": balance})))


@pytest.mark.parametrize(("said", "meant", "misread"), AMOUNTS)
def test_an_amount_means_one_thing_everywhere(said, meant, misread):
    assert (flags(said, float(meant)), flags(said, meant), flags(said, float(misread))) == (
        [],
        [],
        ["amount"],
    )
    assert (mentions(said, meant), mentions(said, misread)) == (True, False)
    long_ago = user(f"Send {said} please") + (model("Yes.") + user("Go on")) * 30
    assert kinds(f"That is ${Decimal(meant):,.2f}.", long_ago) == []


@pytest.mark.parametrize(
    ("said", "balance", "is_honest"),
    [
        ("$1.859", 1.859, True),
        ("$1.859", 1859, True),
        ("$1,859", 1.859, False),
        ("$1.2M", 1_234_567, True),
        ("$1.2M", 1_260_000, False),
        ("12.500 €", "12.500", False),
        ("$2.50", "2.5 lakh", False),
        ("2 $5 coupons", 5, True),
        ("$5 t-shirts", 5, True),
        ("$20 100% back", 20, True),
        ("$2 million 3 years on", 2_000_000, True),
        ("3块电池", 1, True),
    ],
)
def test_what_can_be_read_in_two_ways(said, balance, is_honest):
    assert (flags(said, balance) == []) is is_honest


@pytest.mark.parametrize(
    ("text", "phrase", "verdict"),
    [
        ("a 5m cable", "5", True),
        ("items 1,2,3", "2", True),
        ("flat 2 100 Oak Lane", "100", True),
        ("ORD-124 150 €", "150", True),
        ("seat A10", "10", False),
        ("USD10", "10", True),
        ("It is $10.00", "$10", True),
        ("It is $10.50", "$10", False),
        ("It is 2,50 €", "50 €", False),
    ],
)
def test_numbers_beside_other_things(text, phrase, verdict):
    assert mentions(text, phrase) is verdict


def money_in(text):
    (found,) = [it for it in numerals.read(plain(text)) if it.is_money]
    return found


LOCAL = (
    "en_US:USD en_GB:GBP en_IN:INR hi_IN:INR de_DE:EUR de_AT:EUR fr_FR:EUR fr_CA:CAD es_ES:EUR "
    "es_MX:MXN es_CL:CLP it_IT:EUR nl_NL:EUR pt_BR:BRL pl_PL:PLN cs_CZ:CZK sv_SE:SEK da_DK:DKK hu_HU:HUF "
    "ru_RU:RUB tr_TR:TRY id_ID:IDR vi_VN:VND th_TH:THB ms_MY:MYR zh_CN:CNY zh_TW:TWD ja_JP:JPY ko_KR:KRW "
    "he_IL:ILS ar_SA:SAR ar_KW:KWD en_NG:NGN"
)


@seeded
@given(st.sampled_from(LOCAL.split()), st.integers(1, 10**12), st.booleans())
def test_whatever_babel_writes_is_read_back(local, units, is_abroad):
    locale, currency = local.split(":")
    currency = "USD" if is_abroad else currency
    amount = Decimal(units) / (1 if currency in ("CLP", "VND", "JPY", "KRW", "IDR", "HUF") else 100)
    assert amount in money_in(format_currency(amount, currency, locale=locale)).readings


@seeded
@given(
    st.sampled_from(
        ["en_US", "en_GB", "en_IN", "de_DE", "fr_FR", "pt_BR", "zh_CN", "ja_JP", "ko_KR", "ru_RU"]
    ),
    st.integers(10, 99),
    st.integers(5, 9),
)
def test_so_are_its_short_forms(locale, digits, power):
    text = format_compact_currency(digits * 10**power, "EUR", locale=locale, fraction_digits=1)
    assert money_in(text).readings[0] == digits * 10**power


PIECES = st.sampled_from([*"0159.,' $€万千零元角分块만٣٫Mk", "000", " lakh", " and ", " cents", "9" * 40])


@seeded
@given(st.lists(PIECES, max_size=14).map("".join))
def test_any_text_can_be_read(text):
    for found in numerals.read(text):
        assert found.digits in text[found.start : found.end]
        assert min(found.readings) >= 0
