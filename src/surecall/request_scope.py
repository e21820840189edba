"""Which request the running code works for. Spans, logs and the audit trail take their IDs from here."""

import re
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from surecall.base_models import JsonObject
from surecall.rules import idempotency

_TRACEPARENT = re.compile(r"00-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})")


class Parent(NamedTuple):
    """A span of the caller's, in hexadecimal."""

    trace_id: str
    span_id: str
    flags: str


def parent_of(traceparent: str | None) -> Parent | None:
    """A malformed header is ignored, as W3C Trace Context says. It must never cost a turn."""
    found = _TRACEPARENT.fullmatch(traceparent) if traceparent else None
    return Parent(*found.groups()) if found else None


@lru_cache(maxsize=1024)
def derived_trace_id(workflow_id: str, message_id: str) -> str:
    """For a message that came without a trace. Every worker and every attempt finds the same."""
    return idempotency.fingerprint("trace", workflow_id, message_id)


@dataclass(slots=True)
class Scope:
    workflow_id: str
    message_id: str | None = None
    sender: Parent | None = None
    """The request that brought the message."""
    decider: Parent | None = None
    """The request that brought the decision, where one is being handled."""
    call_id: str | None = None
    tool: str | None = None
    contents: Sequence[JsonObject] = ()
    """What the model was sent, which shows whether a call corrects an earlier one."""

    @property
    def trace_id(self) -> str | None:
        if self.message_id is None:
            return self.decider.trace_id if self.decider else None
        return self.sender.trace_id if self.sender else derived_trace_id(self.workflow_id, self.message_id)


SCOPE: ContextVar[Scope | None] = ContextVar("surecall_scope", default=None)
