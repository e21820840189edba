"""The chat. The journal says what has happened and the workflow what is open, so a restart resumes."""

import asyncio
import secrets
import shlex
from collections.abc import Coroutine
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

from surecall.api.errors import (
    ApprovalRefused,
    ConfirmationRefused,
    InvalidMessage,
    StillWorking,
    SurecallError,
)
from surecall.api.file_refs import excess
from surecall.api.files import File, references
from surecall.api.messages import Confirmation, Principal
from surecall.cli.dev.desk import COMMANDS, Desk
from surecall.cli.dev.keyboard import Keyboard
from surecall.cli.dev.screen import Screen
from surecall.cli.dev.state_folder import Bookmarks
from surecall.cli.output import as_json
from surecall.client import Client
from surecall.journal.entries import ApprovalChanged, JournalEntry, MessageReceived, WriteResolved

HELP = """\
/attach PATH      add an image, a PDF, a recording or a text file to your next message
/requests         show the requests that wait for approval; of several, name one as in /approve #2
/approve          approve one, as whoever's turn it is: a member of staff, or the user
/edit NAME=VALUE  approve one with a change, as staff
/deny REASON      deny one, as staff
/withdraw         take one back, as the user
/new              start another conversation
/help             show this
/quit             leave; Ctrl-C and Ctrl-D do too, and the next start carries on where you were
At a card, y or yes approves and n or no declines. Anything else is a message, and withdraws the card."""

_DECISIONS = {"y": True, "yes": True, "n": False, "no": False}
_POLL_SECONDS = 0.05
_NEWS_SECONDS = 0.5


@dataclass
class Terminal:
    client: Client
    screen: Screen
    keyboard: Keyboard
    bookmarks: Bookmarks
    desk: Desk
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
            for item in await self.desk.news():
                self.screen.request(item)
            if cards:
                self.screen.card(cards[0], len(cards) - 1)
                if self.keyboard.drop_typed_ahead():
                    self.screen.say("What you typed before this card appeared was not sent.", "yellow")
            else:
                self.screen.say()
            line = await self._line("approve? [y/n] " if cards else "you> ")
            if line is None or line == "/quit":
                if line is None:
                    self.screen.say()
                if cards:
                    self.screen.say("The card stays open until it expires. Start again to answer it.")
                return
            await self._obey(line, cards[0] if cards else None)

    async def _line(self, prompt: str) -> str | None:
        """Late outcomes and new requests are shown while nothing is typed."""
        typed = asyncio.create_task(self.keyboard.line(prompt))
        try:
            while not (await asyncio.wait([typed], timeout=_NEWS_SECONDS))[0]:
                items, entries = await self.desk.news(), await self._unseen()
                if items or any(isinstance(it, WriteResolved | ApprovalChanged) for it in entries):
                    with nullcontext() if typed.done() else self.keyboard.interrupting(prompt):
                        self._show(entries)
                        for item in items:
                            self.screen.request(item)
            return typed.result()
        finally:
            typed.cancel()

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
        approve, (command, _, rest) = _DECISIONS.get(line.lower()), line.partition(" ")
        try:
            if card and approve is not None:
                await self._follow((self._chat.confirm if approve else self._chat.decline)(card.id))
            elif command in COMMANDS:
                await self._follow(self._decide(command, rest.strip()))
            elif line == "/requests":
                self.desk.forget_shown()
                if not await self.desk.waiting():
                    self.screen.say("No request is waiting.")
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
        except (ConfirmationRefused, ApprovalRefused) as refusal:
            self.screen.say(f"Your answer did not count. {refusal}", "yellow")
        except SurecallError as error:
            self.screen.say(f"Error: {error}", "red")

    async def _decide(self, command: str, rest: str) -> None:
        request, address = await self.desk.obey(command, rest), self._chat.address
        # This conversation's journal tells of its own.
        if (request.agent, request.conversation_id) != (address.agent, address.conversation_id):
            self.screen.outcome(request.write)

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
        self._show(await self._unseen())

    async def _unseen(self) -> list[JournalEntry]:
        workflow_id, follower = self._chat.workflow_id, await self.client.records.follower()
        return await follower.entries(
            workflow_id, self.principal.user, self.bookmarks.seen.get(workflow_id, 0)
        )

    def _show(self, entries: list[JournalEntry]) -> None:
        for entry in entries:
            if not (isinstance(entry, MessageReceived) and entry.about.message_id in self._typed_here):
                self.screen.entry(self.agent, entry)
        if entries:
            self.bookmarks.seen[self._chat.workflow_id] = entries[-1].id or 0
            self.bookmarks.save()
