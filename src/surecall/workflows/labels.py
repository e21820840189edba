"""What the Temporal UI shows beside each activity and timer. The UI renders these as Markdown."""

from collections.abc import Iterable

from surecall.core.messages import Message
from surecall.core.steps import PlannedCall


def quoted(text: str, limit: int = 64) -> str:
    """A code span, in which other people's text stays text."""
    plain = " ".join(text[: limit * 2].replace("`", "'").split())
    return f"`{plain if len(plain) <= limit else plain[: limit - 1] + '…'}`"


def of_call(call: PlannedCall, note: str | None = None) -> str:
    return f"{quoted(call.tool)} {note or quoted(call.arguments, 70)} · call {quoted(call.call_id, 36)}"


def of_message(message: Message) -> str:
    if message.from_staff:
        return f"Record {message.kind.replace('_', '-')} by {quoted(str(message.author))}"
    return f"Gemini reads {quoted(message.text, 100)}"


def of_answers(outcomes: Iterable[tuple[PlannedCall, str]]) -> str:
    return f"Gemini reads {quoted(', '.join(f'{call.tool}: {outcome}' for call, outcome in outcomes), 160)}"
