"""Removing credentials from text and JSON."""

import re

from surecall.core.model import Json

REDACTED = "[redacted]"
_BEARER = re.compile(r"(?i)\bbearer\s+[\w.~+/=-]{16,}")


def scrub_text(text: str) -> str:
    return _BEARER.sub(REDACTED, text)


def scrub(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: scrub(item) for key, item in value.items()}
    if isinstance(value, list):
        return [scrub(item) for item in value]
    return scrub_text(value) if isinstance(value, str) else value
