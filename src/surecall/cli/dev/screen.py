"""How the chat looks. Other people's text is indented, so that it cannot pass for a card or a prompt."""

from collections.abc import Sequence
from datetime import UTC, datetime

from rich.console import Console
from rich.text import Text

from surecall.api.messages import Confirmation, Turn, Write
from surecall.base_models import Json
from surecall.cli.chat import is_fault
from surecall.cli.dev.desk import Item, remedy
from surecall.cli.output import as_json
from surecall.journal.entries import (
    ApprovalChanged,
    AttemptFailed,
    CallAnswered,
    JournalEntry,
    MessageReceived,
    ModelResponded,
    ReadsPreloaded,
    Transferred,
    TurnEnded,
    WriteResolved,
)
from surecall.printable import inert, one_line
from surecall.rules import standard_results
from surecall.rules.sentences import ENGLISH, Sentences, fill

_CLIPPED_CHARACTERS = 200
_NO_FAILURES = {
    it.code
    for it in (standard_results.AWAITING_APPROVAL, standard_results.PENDING, standard_results.SIMULATED)
}


class Screen:
    def __init__(self) -> None:
        self.console = Console(soft_wrap=True)
        self.sentences: Sentences = ENGLISH

    def say(self, text: str = "", style: str = "") -> None:
        self._line("", "", text, style)

    def fact(self, name: str, value: str, style: str = "") -> None:
        self._line(f"{name:<14}", "bold", value, style)

    def entry(self, agent: str, entry: JournalEntry) -> None:
        tool = entry.about.tool or "Gemini"
        match entry:
            case MessageReceived(outcome="user" | "notice"):
                speaker = "you" if entry.outcome == "user" else "app"
                self._line(f"{speaker}> ", "dim", entry.message.text, "dim")
            case ModelResponded(outcome="calls"):
                self._speech(entry.agent or agent, entry.text)
                for call in entry.calls:
                    self._step("→", "cyan", f"{call.tool} {as_json(call.arguments)}")
            case ReadsPreloaded():
                for call in entry.calls:
                    self._step("→", "cyan", f"{call.tool} (preloaded)")
            case CallAnswered(outcome="OK") if entry.about.key:
                replayed = " (done before, and not repeated)" if entry.view.get("replayed") else ""
                self._step("✓", "green", f"{tool} OK{replayed}")
                self._line("    receipt ", "green", as_json(entry.view["data"]))
            case CallAnswered(outcome="OK"):
                self._step("✓", "green", f"{tool} OK {as_json(entry.view['data'])}")
            case CallAnswered() if entry.outcome in _NO_FAILURES:
                self._step("…", "yellow", f"{tool} {entry.outcome}")
            case Transferred():
                self._step("⇢", "magenta", f"{entry.agent} takes over from {entry.previous}")
            case ApprovalChanged() if entry.outcome != "requested":
                by, edit = f" by {entry.by}" if entry.by else "", as_json(entry.edit) if entry.edit else ""
                self._step("•", "cyan", f"{tool} {entry.outcome}{by} {edit}".strip())
            case WriteResolved(awaits_receipt=False):
                self.outcome(entry.write)
            case CallAnswered():
                self._step("✗", "red", f"{tool} {entry.outcome}: {entry.view['error']['message']}")
                self._cause(entry.cause)
            case AttemptFailed():
                self._step("↻", "yellow", f"{tool} {entry.outcome}")
                self._cause(entry.cause)
            case TurnEnded():
                self._turn(entry.turn.agent or agent, entry.turn)

    def card(self, card: Confirmation, others: int) -> None:
        minutes, seconds = divmod(max(round((card.expires_at - datetime.now(UTC)).total_seconds()), 0), 60)
        self._box("┃ ", "yellow", card.summary, card.warnings, card.plan)
        expiry = f"Expires at {card.expires_at.astimezone():%X}, in {minutes} min {seconds} s."
        self._line("┃ ", "yellow", expiry + (f" {others} more to decide." if others else ""), "dim")
        self._line("┃ ", "yellow", "y approves and n declines. A message instead withdraws it.", "dim")

    def request(self, item: Item) -> None:
        request, decider = item.request, item.decider
        self._box("║ ", "cyan", f"#{item.number} {request.summary}", request.warnings, request.plan)
        whom = f"{request.needed} more with the role {request.role}" if request.role else "the user"
        until = f"{request.expires_at.astimezone():%b %d %X}"
        lines = [f"Asked for by {request.requested_by}. Waits for {whom}, until {until}."]
        if decider is None:
            lines.append(remedy(request))
        elif request.role:
            edits = "".join(f"/edit {name}=VALUE, " for name in request.editable)
            lines.append(f"As {decider.user}: /approve, {edits}/deny REASON.")
        if request.requested_by == item.user:
            lines.append(f"As {item.user}: {'' if request.role else '/approve, '}/withdraw.")
        for line in lines:
            self._line("║ ", "cyan", one_line(line), "dim")

    def outcome(self, write: Write) -> None:
        said = self.sentences.of_write(write.state, write.summary)
        why = f" {fill(self.sentences.reason, reason=write.reason)}" if write.reason else ""
        self._line("  ! ", "bold green" if write.state == "succeeded" else "bold yellow", said + why)
        if write.receipt is not None:
            self._line("    receipt ", "green", as_json(write.receipt))

    def _box(self, edge: str, colour: str, title: str, warnings: Sequence[str], plan: Json) -> None:
        self.say()
        self._line(edge, colour, one_line(title), "bold")
        for warning in warnings:
            self._line(edge, colour, warning, "bold red")
        for name, value in (plan if isinstance(plan, dict) else {"plan": plan}).items():
            self._line(edge, colour, f"  {one_line(name)}: {as_json(value)}")

    def _turn(self, agent: str, turn: Turn) -> None:
        output = [] if turn.output is None else [as_json(turn.output)]
        self._speech(agent, "\n".join([*turn.notices, *output, turn.text]).strip())
        for citation in turn.citations:
            self._line("    source ", "cyan", str(citation), "dim")
        if is_fault(turn):
            self._line("  ! ", "bold red", f"The turn stopped ({turn.reason}). {turn.detail or ''}", "red")
        elif turn.status == "handed_off":
            self.say("Staff have this conversation, so the model is silent. /new starts another.", "dim")

    def _speech(self, agent: str, text: str) -> None:
        if text:
            self._line(f"{agent}> ", "bold magenta", text)

    def _step(self, mark: str, colour: str, text: str) -> None:
        text = one_line(text)
        clipped = text if len(text) <= _CLIPPED_CHARACTERS else f"{text[: _CLIPPED_CHARACTERS - 1]}…"
        self._line(f"  {mark} ", colour, clipped, "dim")

    def _cause(self, cause: str | None) -> None:
        """The end of a tool's traceback, which the model and the user never see."""
        if cause:
            self._line("    ", "", "\n".join(cause.strip().splitlines()[-4:]), "red")

    def _line(self, label: str, label_style: str, text: str, style: str = "") -> None:
        indented = inert(text).replace("\n", "\n" + " " * len(label))
        self.console.print(Text.assemble((inert(label), label_style), (indented, style)))
