"""The ledger as CSV for a spreadsheet."""

import codecs
from collections.abc import AsyncIterator, Awaitable, Callable

from surecall.admin.export import cell, csv_line
from surecall.admin.operator_ledger import WriteRecord
from surecall.api.page import Page

_TIMES = ("claimed_at", "updated_at")
_FIELDS = (
    "key",
    "state",
    "incidents",
    "agent",
    "tool",
    "summary",
    "user",
    "conversation_id",
    "resource",
    "reference",
    "approved_by",
    "settled_by",
    "reason",
    "attempts",
    "erased",
    "arguments",
    "plan",
    "receipt",
)
_CUT = " [cut: `surecall ledger show` has it all]"


async def encoded(
    page: Page[WriteRecord], following: Callable[[str], Awaitable[Page[WriteRecord]]]
) -> AsyncIterator[bytes]:
    """A piece for each page. The caller reads the first, so that a refusal comes before any of the file."""
    yield codecs.BOM_UTF8 + csv_line((*_TIMES, *_FIELDS))
    while True:
        yield b"".join(map(_line, page.items))
        if page.next is None:
            return
        page = await following(page.next)


def _line(write: WriteRecord) -> bytes:
    times = (getattr(write, name).isoformat() for name in _TIMES)
    return csv_line((*times, *(cell(getattr(write, name), _CUT) for name in _FIELDS)))
