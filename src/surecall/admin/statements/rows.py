"""Reading a statement's file, a row at a time. The declared headers say where the table starts."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO

from surecall.admin.statements.amounts import ROUNDED, amount_of
from surecall.api.errors import InvalidMessage
from surecall.api.statement import Statement

_DELIMITERS = ",;\t|"
_LINES_BEFORE_HEADER = 100
_LONGEST_LINE = 100_000
_KEY = re.compile(r"sc_[0-9a-f]{32}")


class Row(NamedTuple):
    line: int
    key: str | None
    reference: str | None
    amount: str | None
    currency: str | None
    is_paid: bool
    user: str | None = None
    conversation_id: str | None = None


def read(statement: Statement) -> Iterator[Row]:
    file = Path(statement.file).expanduser()
    try:
        with file.open(encoding=statement.encoding, newline="") as text:
            yield from _rows(_lines(text), statement)
    except OSError as error:
        raise InvalidMessage(f"Cannot read {file}: {error.strerror}.") from None
    except UnicodeError:
        raise InvalidMessage(
            f"{file} is not text in {statement.encoding}. Save it as CSV in UTF-8, or give its encoding, "
            "as in --encoding utf-16, cp1252 or gb18030."
        ) from None
    except LookupError:
        raise InvalidMessage(f"There is no encoding {statement.encoding!r}. Try utf-8 or cp1252.") from None


def _lines(text: TextIO) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: text.readline(_LONGEST_LINE + 1), ""), 1):
        if len(line) > _LONGEST_LINE:
            raise InvalidMessage(f"Line {number:,} has over {_LONGEST_LINE:,} characters. Give a CSV file.")
        if "\0" in line:
            raise InvalidMessage(
                f"Line {number:,} has a NUL character. Save the file as CSV, or try --encoding utf-16-le."
            )
        yield line.removeprefix("\ufeff")


def _rows(lines: Iterator[str], statement: Statement) -> Iterator[Row]:
    top = list(islice(lines, _LINES_BEFORE_HEADER))
    start, delimiter, header = _header(top, statement)
    places = {role: header.index(_name(it)) for role, it in statement.columns.items()}
    paid = set(map(_name, statement.paid_statuses))
    held: deque[tuple[int, list[str]]] = deque()
    for record in _records(chain(top[start:], lines), delimiter, start):
        held.append(record)
        if len(held) <= statement.footer_rows:
            continue
        line, cells = held.popleft()
        if any(map(str.strip, cells[len(header) :])):
            raise InvalidMessage(
                f"Line {line:,} has {len(cells)} cells, and the header has {len(header)}. "
                f"Put quotes around each value that holds {delimiter!r}."
            )
        found = {role: _value(cells[at]) if at < len(cells) else "" for role, at in places.items()}
        if _name(found["amount"]) != header[places["amount"]]:  # Joined exports repeat the header.
            yield _row(line, found, statement, paid)


def _header(top: list[str], statement: Statement) -> tuple[int, str, list[str]]:
    """The count of lines up to the header's end, the delimiter, and the header's names."""
    wanted, nearest = {_name(it): it for it in statement.columns.values()}, (0, list[str]())
    for start in range(len(top)):
        for delimiter in _DELIMITERS:
            reader = csv.reader(top[start : start + 10], delimiter=delimiter, skipinitialspace=True)
            try:
                cells = next(reader)
            except csv.Error:
                continue
            names = list(map(_name, cells))
            if wanted.keys() <= set(names):
                if twice := [wanted[it] for it in wanted if names.count(it) > 1]:
                    raise InvalidMessage(f"Two columns are headed {twice[0]!r}. Rename one of them.")
                return start + reader.line_num, delimiter, names
            nearest = max(nearest, (len(wanted.keys() & names), cells), key=lambda it: (it[0], len(it[1])))
    missing = [it for name, it in wanted.items() if name not in map(_name, nearest[1])]
    seen = ", ".join(repr(it[:40]) for it in nearest[1][:30])
    raise InvalidMessage(
        f"No header in the first {_LINES_BEFORE_HEADER} lines has {', '.join(map(repr, missing))}. "
        + (f"The nearest line has {seen}. Check the columns' names." if seen else "The file is empty.")
    )


def _records(lines: Iterable[str], delimiter: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    """Those that are not blank, each with its first line's number."""
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True), skipped + 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InvalidMessage(
            f"The row at line {line:,} is not CSV: {error}. Look for a stray or missing quote."
        ) from None


def _row(line: int, cells: dict[str, str], statement: Statement, paid: set[str]) -> Row:
    amount, key, reference = None, cells.get("key", "").lower(), cells.get("reference")
    has_key = _KEY.fullmatch(key)
    is_paid = _name(cells["status"]) in paid if paid else bool(cells["amount"] or has_key)
    if is_paid and cells["amount"]:
        try:
            amount = str(amount_of(cells["amount"], statement.decimal) * statement.scale)
        except ValueError as problem:
            raise InvalidMessage(f"Line {line:,}: the amount {cells['amount'][:40]!r} {problem}") from None
    if not has_key and reference and ROUNDED.fullmatch(reference):
        raise InvalidMessage(
            f"Line {line:,}: a spreadsheet has rounded the reference to {reference}. "
            "Use the file as the provider sent it, or import that column as text."
        )
    currency = cells.get("currency", "").upper() or None
    return Row(
        line,
        key if has_key else None,
        reference or None,
        amount,
        currency,
        is_paid,
        cells.get("user") or None,
        cells.get("conversation") or None,
    )


def _value(cell: str) -> str:
    """Without the marks by which banks make a spreadsheet keep a number as text."""
    text = cell.strip()
    if text.startswith('="') and text.endswith('"'):
        return text[2:-1].strip()
    return text[1:] if text.startswith(("'", "`")) else text


def _name(cell: str) -> str:
    return " ".join(cell.split()).casefold()
