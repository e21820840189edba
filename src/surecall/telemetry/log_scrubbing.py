"""Keeping credentials out of the worker's logs, and putting the IDs of its work in."""

import logging
import re
import traceback
from collections.abc import Mapping
from functools import cache
from typing import Any

from surecall.redaction.scrub import REDACTED, scrub, scrub_text
from surecall.telemetry.logs import STANDARD_ATTRIBUTES, current_ids

_NUMBER_FORMAT = re.compile(r"(?<!%)(%(?:\(\w+\))?)[\d.]*[dif]")


@cache
def scrub_logs() -> None:
    """Scrub every log record of this process before any handler, present or future, sees it."""
    # No supported hook does as much: a logger's filters miss its children's records, a handler's miss later
    # handlers, `setLoggerClass` misses earlier loggers, and the record factory runs before `extra` is added.
    make_record = logging.Logger.makeRecord

    def make_scrubbed_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        _scrub_message(record)
        _scrub_traceback(record)
        extra = {name: value for name, value in vars(record).items() if name not in STANDARD_ATTRIBUTES}
        vars(record).update(current_ids() | _scrub_entries(extra))
        return record

    logging.Logger.makeRecord = make_scrubbed_record  # type: ignore[method-assign]


def _scrub_message(record: logging.LogRecord) -> None:
    """Keeps the number and types of `args` where it can, because formatters such as uvicorn's unpack them."""
    if isinstance(record.msg, dict):
        record.msg = scrub(record.msg)
    if isinstance(record.args, Mapping):
        record.args = _scrub_entries(record.args)
    elif isinstance(record.args, tuple):
        record.args = tuple(map(_scrub_argument, record.args))
    if (message := _formatted(record)) is None:
        # A number that became text no longer suits "%d".
        record.msg = _NUMBER_FORMAT.sub(r"\1s", str(record.msg))
        if (message := _formatted(record)) is None:
            # The handler reports the faulty call, quoting its template and arguments.
            record.msg = scrub_text(record.msg)
            return
    # Some secrets show only once template and arguments are joined, as in ("password=%s", value).
    if (scrubbed := scrub_text(message)) != message:
        record.msg, record.args = _without_secrets(record, scrubbed)


def _formatted(record: logging.LogRecord) -> str | None:
    try:
        return record.getMessage()
    except Exception:
        return None


def _scrub_entries(entries: Mapping[str, object]) -> dict[str, object]:
    """One at a time, so that an entry that cannot be read, such as a cycle, costs only itself."""
    result: dict[str, object] = {}
    for name, value in entries.items():
        entry = scrub({name: value})
        result |= entry if isinstance(entry, dict) else {name: REDACTED}
    return result


def _scrub_argument(argument: object) -> object:
    if isinstance(argument, BaseException):
        scrubbed = scrub_text(text := "".join(traceback.format_exception_only(argument)).strip())
        return argument if scrubbed == text else scrubbed
    return scrub(argument)


def _without_secrets(record: logging.LogRecord, message: str) -> tuple[str, tuple[object, ...]]:
    """A template that prints `message`, and as many arguments as before, less those it no longer shows."""
    if not record.args or not isinstance(record.args, tuple):
        return message, ()
    args = tuple(
        argument if isinstance(argument, str | int | float) and str(argument) in message else REDACTED
        for argument in record.args
    )
    return message.replace("%", "%%") + "%.0s" * len(args), args


def _scrub_traceback(record: logging.LogRecord) -> None:
    if record.stack_info:
        record.stack_info = scrub_text(record.stack_info)
    if not isinstance(record.exc_info, tuple) or record.exc_info[1] is None:
        return
    text = "".join(traceback.format_exception(*record.exc_info)).rstrip("\n")
    if (scrubbed := scrub_text(text)) != text:
        # Some handlers render `exc_info` themselves, so they get an exception that holds only clean text.
        record.exc_text = scrubbed
        record.exc_info = (ScrubbedError, ScrubbedError(scrubbed), None)


class ScrubbedError(Exception):
    """Stands in a log record for an exception whose traceback held a credential."""
