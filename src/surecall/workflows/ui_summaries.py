"""What the Temporal UI shows beside each activity and timer. Temporal allows Markdown in these."""

from collections.abc import Iterable

from surecall.api.messages import Message
from surecall.rules.schedule import PlannedCall


def quoted(text: str, limit: int = 64) -> str:
    """A code span, in which other people's text stays text."""
    plain = " ".join(text[: limit * 2].replace("`", "'").split())
    return f"`{plain if len(plain) <= limit else plain[: limit - 1] + '…'}`"


def of_call(call: PlannedCall, note: str | None = None) -> str:
    what = f"{quoted(call.tool)} {note}" if note else quoted(f"{call.tool} {call.arguments}", 130)
    return f"{what} · call {quoted(call.call_id, 36)}"


def of_message(message: Message) -> str:
    if message.from_staff:
        return f"Record {message.kind.replace('_', '-')} by {quoted(str(message.author))}"
    kind = "notice" if message.kind == "notice" else "message"
    names = ", ".join(file.name for file in message.files)
    said = [quoted(message.text, 100)] if message.text.strip() else []
    return " ".join([f"Gemini reads the {kind}", *said, *([f"with {quoted(names)}"] if names else [])])


def of_answers(outcomes: Iterable[tuple[PlannedCall, str]]) -> str:
    results = ", ".join(f"{call.tool}: {outcome}" for call, outcome in outcomes)
    return f"Gemini reads the result {quoted(results, 160)}"
