from decimal import Decimal

import pytest
from babel.numbers import format_currency, get_decimal_symbol
from hypothesis import given
from hypothesis import strategies as st

from surecall import Statement
from surecall.admin.statements import rows
from surecall.admin.statements.amounts import amount_of
from surecall.errors import InvalidMessage

KEY = "sc_" + "a" * 32
DECLARED = {
    "tools": ["pay"],
    "key_column": "Key",
    "reference_column": "Payment ID",
    "reference_fields": ["result.id"],
    "amount_column": "Amount",
    "amount_fields": ["plan.amount"],
}
HEADER = "Key,Payment ID,Amount\n"


def read(tmp_path, content, **changes):
    (file := tmp_path / "s.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return list(rows.read(Statement(file=file, **DECLARED | changes)))


@given(
    st.decimals(-(10**12), 10**12, places=2),
    st.sampled_from(["en_US", "de_DE", "fr_FR", "de_CH", "en_IN", "sv_SE", "pt_BR", "nl_NL", "zh_CN"]),
    st.sampled_from(["EUR", "USD", "GBP", "CHF"]),
    st.sampled_from(["standard", "accounting"]),
)
def test_an_amount_is_read_as_any_locale_writes_it(amount, locale, currency, style):
    text = format_currency(amount, currency, locale=locale, format_type=style)
    assert amount_of(text, None) == amount_of(text, get_decimal_symbol(locale)) == amount


@pytest.mark.parametrize(
    ("text", "decimal", "meant"),
    [
        ("1,234", ".", "1234"),
        ("1,234", ",", "1.234"),
        ("1.234", ",", "1234"),
        ("0.125", None, "0.125"),
        ("1,234,567", None, "1234567"),
        ("12.00-", None, "-12"),
        ("+.5", None, "0.5"),
        ("１２元", None, "12"),
    ],
)
def test_other_spellings(text, decimal, meant):
    assert amount_of(text, decimal) == Decimal(meant)


@pytest.mark.parametrize(
    "text", ["12.00 DR", "1,2,3", "1$2", "--1", "(-1)", "$", "-", "NaN", "1_000", "9" * 200]
)
def test_what_is_no_amount_is_refused(text):
    with pytest.raises(ValueError, match="not a number"):
        amount_of(text, None)


@pytest.mark.parametrize(
    ("content", "changes", "line"),
    [
        (f'\ufeff"Key",Payment ID,Amount\r\n{KEY},007,"1,234.50"\r\n\r\n,,\r\n', {}, 2),
        (f'sep=;\n"Konto\n\n AMOUNT ;payment  id;key;\n1.234,50 €;="007";{KEY.upper()};\n', {}, 5),
        (
            f"Key\tPayment ID\tAmount\r{KEY}\t'007\t-12.345\r".encode("utf-16"),
            {"encoding": "utf-16", "scale": -100, "decimal": "."},
            2,
        ),
        (f'Key,"Payment\nID",Amount\n{HEADER}{KEY}, 007, 1234.5\nTotal,,1234.5\n\n', {"footer_rows": 1}, 4),
    ],
)
def test_files_as_they_are_saved(tmp_path, content, changes, line):
    [row] = read(tmp_path, content, **changes)
    assert (row.line, row.key, row.reference, Decimal(row.amount)) == (line, KEY, "007", Decimal("1234.5"))


def test_a_row_without_an_amount_is_passed_over_unless_it_has_a_key(tmp_path):
    found = read(tmp_path, f"{HEADER}Thank you\n{KEY},p1,\n{KEY}-fee,p2,1")
    assert [(it.key, it.is_paid) for it in found] == [(None, False), (KEY, True), (None, True)]


@pytest.mark.parametrize(
    ("content", "changes", "cause"),
    [
        (f'{HEADER},p1,5\n,p2,"1,234"', {}, "Line 3: the amount '1,234' could .* --decimal"),
        (f"{HEADER},p1,12.50", {"decimal": ","}, "Line 2: .* with the decimal mark ','"),
        (f"{HEADER},p1,1,234.50", {}, "Line 2 has 4 cells"),
        (f"{HEADER},p1,1.2E+07", {}, "Line 2: the amount .* rounded"),
        (f"{HEADER},1.23457E+15,5", {}, "Line 2: a spreadsheet has rounded the reference"),
        (f'{HEADER},"p1,5\n,p2,6\n', {}, "line 2 .* quote"),
        (
            "Title\nKey;Payment;Amount\n",
            {},
            "has 'Payment ID'. The nearest line has 'Key', 'Payment', 'Amount'",
        ),
        ("Key,Payment ID,Amount,amount\n", {}, "Two columns are headed 'Amount'"),
        ("", {}, "empty"),
        (HEADER.encode("utf-16"), {}, "--encoding utf-16"),
        (HEADER.encode("utf-16-le"), {}, "NUL"),
        (HEADER, {"encoding": "nope"}, "no encoding 'nope'"),
        pytest.param("x" * 100_001, {}, "Line 1 has over", id="long line"),
        (HEADER, {"amount_fields": ["amount"]}, "must start with plan"),
        (HEADER, {"tools": "pay"}, "is a list"),
        (HEADER, {"reference_column": None}, "together"),
    ],
)
def test_a_refusal_names_its_cause(tmp_path, content, changes, cause):
    with pytest.raises(InvalidMessage, match=cause):
        read(tmp_path, content, **changes)
