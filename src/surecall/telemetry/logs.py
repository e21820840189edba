"""Log lines that carry the same IDs as spans and the audit trail."""

import json
import logging
from collections.abc import Sequence
from datetime import UTC, datetime

from opentelemetry import trace

from surecall.journal.entries import ApprovalChanged, CallAnswered, JournalEntry
from surecall.redaction.scrub import scrub_text
from surecall.request_scope import SCOPE

STANDARD_ATTRIBUTES = frozenset([*vars(logging.makeLogRecord({})), "message", "asctime"])

_events = logging.getLogger("surecall.events")


def current_ids() -> dict[str, str]:
    scope = SCOPE.get()
    if scope is None:
        return {}
    span = trace.get_current_span()
    ids = {
        "trace_id": scope.trace_id,
        "span_id": f"{span.get_span_context().span_id:016x}" if span.is_recording() else None,
        "workflow_id": scope.workflow_id,
        "message_id": scope.message_id,
        "call_id": scope.call_id and scrub_text(scope.call_id),
        "tool": scope.tool,
    }
    return {name: value for name, value in ids.items() if value}


def log_events(events: Sequence[JournalEntry]) -> None:
    """One line for each committed journal entry, without its detail."""
    for event in events:
        fields = {
            "event": event.KIND,
            "outcome": event.outcome,
            "trace_id": event.trace_id,
            "workflow_id": event.about.address.workflow_id,
            "message_id": event.about.message_id,
            "response_id": event.response_id,
            "call_id": event.about.call_id,
            "tool": event.about.tool and event.about.tool[:200],
            "ledger_key": event.about.key,
            "seconds": event.seconds if isinstance(event, CallAnswered) else None,
            "limit": event.limit if isinstance(event, CallAnswered) else None,
            "role": event.role if isinstance(event, ApprovalChanged) else None,
        }
        _events.info(event.KIND, extra={name: value for name, value in fields.items() if value is not None})


def log_to_stderr(log_format: str) -> None:
    """For a process that is Surecall's own. Handlers that the application has set up stay."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if log_format == "json" else TextFormatter())
    logging.basicConfig(handlers=[handler])
    logging.getLogger("surecall").setLevel(logging.INFO)


class TextFormatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s %(message)s")

    def formatMessage(self, record: logging.LogRecord) -> str:
        line = super().formatMessage(record)
        known = ((name, vars(record).get(name)) for name in ("tool", "trace_id"))
        return " ".join([line, *(f"{name}={value}" for name, value in known if value)])


class JsonFormatter(logging.Formatter):
    """One object a line, in ASCII, with every `extra` field."""

    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = record.exc_text or self.formatException(record.exc_info)
        if record.stack_info:
            line["stack"] = record.stack_info
        for name, value in vars(record).items():
            if name not in STANDARD_ATTRIBUTES:
                line.setdefault(name, value)
        return json.dumps(line, default=lambda value: scrub_text(str(value)), skipkeys=True)
