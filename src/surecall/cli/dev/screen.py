"""How the chat looks. Other people's text is indented, so that it cannot pass for a card or a prompt."""

from datetime import UTC, datetime

from rich.console import Console
from rich.text import Text

from surecall.api.messages import Confirmation, Turn
from surecall.cli.chat import is_fault
from surecall.cli.output import as_json
from surecall.journal.entries import (
    AttemptFailed,
    CallAnswered,
    JournalEntry,
    MessageReceived,
    ModelResponded,
    TurnEnded,
)
from surecall.printable import inert, one_line

_CLIPPED_CHARACTERS = 200


class Screen:
    def __init__(self) -> None:
        self.console = Console(soft_wrap=True)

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
                self._speech(agent, entry.text)
                for call in entry.calls:
                    self._step("→", "cyan", f"{call.tool} {as_json(call.arguments)}")
            case CallAnswered(outcome="OK") if entry.about.key:
                replayed = " (done before, and not repeated)" if entry.view.get("replayed") else ""
                self._step("✓", "green", f"{tool} OK{replayed}")
                self._line("    receipt ", "green", as_json(entry.view["data"]))
            case CallAnswered(outcome="OK"):
                self._step("✓", "green", f"{tool} OK {as_json(entry.view['data'])}")
            case CallAnswered():
                self._step("✗", "red", f"{tool} {entry.outcome}: {entry.view['error']['message']}")
                self._cause(entry.cause)
            case AttemptFailed():
                self._step("↻", "yellow", f"{tool} {entry.outcome}")
                self._cause(entry.cause)
            case TurnEnded():
                self._turn(agent, entry.turn)

    def card(self, card: Confirmation, others: int) -> None:
        minutes, seconds = divmod(max(round((card.expires_at - datetime.now(UTC)).total_seconds()), 0), 60)
        plan = card.plan if isinstance(card.plan, dict) else {"plan": card.plan}
        self.say()
        self._line("┃ ", "yellow", one_line(card.summary), "bold")
        for warning in card.warnings:
            self._line("┃ ", "yellow", warning, "bold red")
        for name, value in plan.items():
            self._line("┃ ", "yellow", f"  {one_line(name)}: {as_json(value)}")
        expiry = f"Expires at {card.expires_at.astimezone():%X}, in {minutes} min {seconds} s."
        self._line("┃ ", "yellow", expiry + (f" {others} more to decide." if others else ""), "dim")
        self._line("┃ ", "yellow", "y approves and n declines. A message instead withdraws it.", "dim")

    def _turn(self, agent: str, turn: Turn) -> None:
        self._speech(agent, "\n".join([*turn.notices, turn.text]).strip())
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
