"""The audit trail as JSON Lines, or as CSV for a spreadsheet."""

import codecs
import csv
import io
import re
from collections.abc import AsyncIterable, AsyncIterator, Iterable
from typing import Literal

from pydantic_core import to_json

from surecall.base_models import Json
from surecall.journal.audit import AuditRecord

Format = Literal["jsonl", "csv"]

# Excel's limit is 32,767 UTF-16 units, and past it a cell spills into the rows below.
MAX_CELL_CHARACTERS = 16_000
_CUT = " [cut: the JSON Lines export has it all]"
_FIELDS = [name for name in AuditRecord.model_fields if name != "detail"]
# Each column takes the first of its paths that the event's detail has.
_FROM_DETAIL = {
    "text": ("message.text", "turn.text", "text"),
    "proposed": ("calls",),
    "schema": ("verdicts.schema",),
    "authorization": ("verdicts.authorization",),
    "rules": ("verdicts.rules",),
    "confirmation_id": ("card.id", "confirmation_id", "request.id"),
    "card": ("card.summary", "request.summary"),
    "plan": ("card.plan", "request.plan"),
    "by": ("decision.principal.user", "by", "message.author"),
    "approve": ("decision.approve",),
    "reason": ("reason", "view.error.message", "turn.reason", "cause"),
    "raw_result": ("raw",),
    "model_view": ("view",),
    "receipt": ("receipt.data",),
}
_PATHS = [[path.split(".") for path in paths] for paths in _FROM_DETAIL.values()]
COLUMNS = [*_FIELDS, *_FROM_DETAIL, "detail"]

_FORMULA = r"[\s\ufeff\0]*[-=+@＝＋－＠]|['\t\r\n]"
# A spreadsheet rounds long numbers, drops leading zeros, and reads 1E5, 3-4 or MAR1 as a number or a date.
_NUMBER_OR_DATE = (
    r"(?![1-9]\d{0,10}\Z)[\s$€£¥(.]*\d[\d\s.,:/%)e+-]*\Z"
    r"|[\d /-]*(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)"
    r"(?:r?uary|ch|il|e|y|ust|t|(?:t?em|o)?ber)?[ /-]?\d[\d ,/-]*\Z"
)
_NOT_TEXT = re.compile(f"{_FORMULA}|{_NUMBER_OR_DATE}", re.IGNORECASE)


async def encoded(records: AsyncIterable[AuditRecord], format: Format) -> AsyncIterator[bytes]:
    """One piece for each record, and for CSV one more. Nothing comes before the first read has worked."""
    # Without the byte-order mark, Excel reads UTF-8 in the machine's own code page.
    header = codecs.BOM_UTF8 + csv_line(COLUMNS) if format == "csv" else b""
    async for record in records:
        if header:
            yield header
            header = b""
        yield csv_line(_cells(record)) if format == "csv" else to_json(record) + b"\n"
    if header:
        yield header


def csv_line(cells: Iterable[str]) -> bytes:
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_ALL).writerow(cells)
    return line.getvalue().encode()


def _cells(record: AuditRecord) -> list[str]:
    fields = [getattr(record, name) for name in _FIELDS[2:]]
    found = [_first(record.detail, paths) for paths in _PATHS]
    return [str(record.id), record.at.isoformat(), *map(cell, (*fields, *found, record.detail))]


def _first(detail: Json, paths: list[list[str]]) -> Json:
    for path in paths:
        value = detail
        for name in path:
            if not isinstance(value, dict) or (value := value.get(name)) is None:
                break
        else:
            return value
    return None


def cell(value: Json, cut: str = _CUT) -> str:
    """A leading apostrophe marks what a spreadsheet would otherwise run or rewrite."""
    if value is None or value == []:
        return ""
    text = value if isinstance(value, str) else to_json(value).decode()
    if len(text) > MAX_CELL_CHARACTERS:
        text = text[:MAX_CELL_CHARACTERS] + cut
    return f"'{text}" if _NOT_TEXT.match(text) else text
