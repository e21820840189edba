"""The chat. The journal says what has happened and the workflow what is open, so a restart resumes."""

import asyncio
import secrets
import shlex
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

from surecall.api.errors import ConfirmationRefused, InvalidMessage, StillWorking, SurecallError
from surecall.api.file_refs import excess
from surecall.api.files import File, references
from surecall.api.messages import Confirmation, Principal
from surecall.cli.dev.keyboard import Keyboard
from surecall.cli.dev.screen import Screen
from surecall.cli.dev.state_folder import Bookmarks
from surecall.cli.output import as_json
from surecall.client import Client
from surecall.journal.entries import MessageReceived

HELP = """\
/attach PATH  add an image or a PDF to your next message
/new          start another conversation
/help         show this
/quit         leave; Ctrl-C and Ctrl-D do too, and the next start carries on where you were
At a card, y or yes approves and n or no declines. Anything else is a message, and withdraws the card."""

_DECISIONS = {"y": True, "yes": True, "n": False, "no": False}
_POLL_SECONDS = 0.05


@dataclass
class Terminal:
    client: Client
    screen: Screen
    keyboard: Keyboard
    bookmarks: Bookmarks
    ui_url: str
    agent: str
    principal: Principal
    on_stand_in: bool
    greeting: str
    _typed_here: set[str] = field(default_factory=set)
    _attached: list[File] = field(default_factory=list)

    async def run(self, conversation: str | None) -> None:
        self._open(conversation or self.bookmarks.conversations.get(self._speaker))
        while True:
            cards = await self._open_cards()
            if cards:
                self.screen.card(cards[0], len(cards) - 1)
                if self.keyboard.drop_typed_ahead():
                    self.screen.say("What you typed before this card appeared was not sent.", "yellow")
            else:
                self.screen.say()
            line = await self.keyboard.line("approve? [y/n] " if cards else "you> ")
            if line is None or line == "/quit":
                if line is None:
                    self.screen.say()
                if cards:
                    self.screen.say("The card stays open until it expires. Start again to answer it.")
                return
            await self._obey(line, cards[0] if cards else None)

    @property
    def _speaker(self) -> str:
        # Gemini would refuse a transcript that holds the stand-in's signatures.
        return as_json([self.agent, self.principal.tenant, self.principal.user, self.on_stand_in])

    def _open(self, conversation: str | None) -> None:
        conversation, self._attached = conversation or f"chat-{secrets.token_hex(3)}", []
        self._chat = self.client.conversation(self.agent, conversation, principal=self.principal)
        workflow_id, who = self._chat.workflow_id, self.principal
        resumed = ", resumed" if workflow_id in self.bookmarks.seen else ""
        self.screen.fact(
            "Conversation", f"{conversation} with {self.agent}, as {who.user} of {who.tenant}{resumed}"
        )
        self.screen.fact(
            "Workflow", f"{self.ui_url}/namespaces/default/workflows/{quote(workflow_id, safe='')}"
        )
        self.screen.say(f"\n{self.greeting} /help lists the commands.".replace("\n ", "\n"), "dim")

    async def _obey(self, line: str, card: Confirmation | None) -> None:
        approve = _DECISIONS.get(line.lower())
        try:
            if card and approve is not None:
                await self._follow((self._chat.confirm if approve else self._chat.decline)(card.id))
            elif line == "/new":
                self._open(None)
            elif line.startswith("/attach "):
                self._attach(line.removeprefix("/attach "))
            elif line[:1] == "/" and line[1:].isalpha():
                self.screen.say(
                    HELP if line in ("/help", "/attach") else f"There is no command {line}.\n{HELP}"
                )
            elif line:
                self._typed_here.add(message_id := secrets.token_hex(8))
                await self._follow(self._chat.send(line, files=self._attached, message_id=message_id))
                self._attached = []
        except ConfirmationRefused as refusal:
            self.screen.say(f"Your answer did not count. {refusal}", "yellow")
        except SurecallError as error:
            self.screen.say(f"Error: {error}", "red")

    def _attach(self, typed: str) -> None:
        path = typed.strip()
        with suppress(ValueError):  # Then it is a path with spaces or an apostrophe, as typed.
            [path] = shlex.split(path)  # A terminal quotes a file that is dropped on it.
        files = [*self._attached, File.from_path(Path.home() / path[2:] if path[:2] == "~/" else path)]
        if too_much := excess(references(files)):
            raise InvalidMessage(f"That would make {too_much}. Send it with a later message.")
        self._attached = files
        self.screen.say(f"Your next message will have: {', '.join(file.name for file in files)}", "dim")

    async def _follow(self, request: Coroutine[Any, Any, object]) -> None:
        """Show what happens until `request` is answered."""
        answered = asyncio.create_task(request)
        try:
            with self.screen.console.status(""), suppress(StillWorking):
                while not answered.done():
                    await asyncio.wait([answered], timeout=_POLL_SECONDS)
                    await self._catch_up()
                answered.result()
        finally:
            answered.cancel()

    async def _open_cards(self) -> list[Confirmation]:
        """Wait until it is the user's move."""
        with self.screen.console.status(""):
            while True:
                state = await self._chat.state()
                await self._catch_up()
                now = datetime.now(UTC)
                if state.status != "working" and all(card.expires_at > now for card in state.confirmations):
                    break
                await asyncio.sleep(4 * _POLL_SECONDS)
        # Only now, so that a conversation which turns out to be somebody else's is not tried again.
        self.bookmarks.conversations[self._speaker] = self._chat.address.conversation_id
        self.bookmarks.save()
        return state.confirmations

    async def _catch_up(self) -> None:
        workflow_id, seen = self._chat.workflow_id, self.bookmarks.seen
        follower = await self.client.records.follower()
        entries = await follower.entries(workflow_id, self.principal.user, seen.get(workflow_id, 0))
        for entry in entries:
            if not (isinstance(entry, MessageReceived) and entry.about.message_id in self._typed_here):
                self.screen.entry(self.agent, entry)
        if entries:
            seen[workflow_id] = entries[-1].id or 0
            self.bookmarks.save()
