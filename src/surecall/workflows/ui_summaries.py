"""What the Temporal UI shows beside each activity and timer, and as current details. All are Markdown."""

from collections.abc import Iterable, Sequence

from surecall.api.approvals import ApprovalDecision
from surecall.api.messages import Confirmation, Message
from surecall.rules.schedule import PlannedCall
from surecall.workflows.payloads import DelegateRequest, WriteStanding


def quoted(text: str, limit: int = 64) -> str:
    """A code span, in which other people's text stays text."""
    plain = " ".join(text[: limit * 2].replace("`", "'").split())
    return f"`{plain if len(plain) <= limit else plain[: limit - 1] + '…'}`"


def of_call(call: PlannedCall, note: str | None = None) -> str:
    what = f"{quoted(call.tool)} {note}" if note else quoted(f"{call.tool} {call.arguments}", 130)
    return f"{what} · call {quoted(call.call_id, 36)}"


def of_wait(owner: str, card: Confirmation) -> str:
    """A summary has no room for the warnings themselves, which are in `of_cards`."""
    warned = " · with a warning" if card.warnings else ""
    return f"Wait for {quoted(owner)} to confirm {quoted(card.summary, 100)}{warned}"


def of_cards(cards: Sequence[Confirmation]) -> str:
    lines = []
    for card in cards:
        lines.append(f"- Waiting for confirmation: {quoted(card.summary, 100)}")
        lines += [f"  - Warning: {quoted(warning, 200)}" for warning in card.warnings]
    return "\n".join(lines)


def of_message(message: Message) -> str:
    if message.from_staff:
        return f"Record {message.kind.replace('_', '-')} by {quoted(str(message.author))}"
    kind = "notice" if message.kind == "notice" else "message"
    names = ", ".join(file.name for file in message.files)
    said = [quoted(message.text, 100)] if message.text.strip() else []
    return " ".join([f"Gemini reads the {kind}", *said, *([f"with {quoted(names)}"] if names else [])])


def of_delegate(asked: DelegateRequest) -> str:
    what = "goes on with" if asked.is_resumed else "is asked"
    return f"{quoted(asked.agent, 32)} {what} {quoted(asked.arguments, 130)}"


def of_request(asked: DelegateRequest) -> str:
    return (
        "Resume the request"
        if asked.is_resumed
        else f"Gemini reads the request {quoted(asked.arguments, 130)}"
    )


def of_answers(outcomes: Iterable[tuple[PlannedCall, str]]) -> str:
    results = ", ".join(f"{call.tool}: {outcome}" for call, outcome in outcomes)
    return f"Gemini reads the result {quoted(results, 160)}"


def of_decision(decision: ApprovalDecision | None) -> str:
    if decision is None:
        return "Refuse a malformed decision"
    what = "edit" if decision.edit else "approval" if decision.approve else "denial"
    return f"Judge the {what} by {quoted(decision.principal.user)}"


def of_write_wait(standing: WriteStanding) -> str:
    request = standing.approval
    if request is None:
        return "Wait for the provider" if standing.state == "pending" else "Wait to try again"
    if request.state == "approved":
        return f"Wait until {quoted(request.summary, 100)} can be committed"
    who = f"{request.needed} × {quoted(request.role)}" if request.role else quoted(request.requested_by)
    return f"Wait for {who} to approve {quoted(request.summary, 100)}"


def of_write(standing: WriteStanding) -> str:
    if (request := standing.approval) is None:
        return f"- State: {quoted(standing.state)}"
    lines = [
        f"{of_write_wait(standing)}, until {request.expires_at:%Y-%m-%d %H:%M} UTC",
        f"Requested by {quoted(request.requested_by)} in conversation {quoted(request.conversation_id)}",
        f"Approved by: {', '.join(map(quoted, request.approved_by)) or 'nobody yet'}",
        *(f"Warning: {quoted(warning, 200)}" for warning in request.warnings),
        f"Signal `decide` with `approval_id` {quoted(request.id)}, `principal` and `approve`",
    ]
    return "\n".join(f"- {line}" for line in lines)
