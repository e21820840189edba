"""Starting everything that `surecall dev` runs, and stopping it again."""

import asyncio
import logging
import os
import secrets
import shlex
import signal
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

from surecall.admin import database
from surecall.api.errors import ConfigurationError
from surecall.api.messages import Principal
from surecall.api.validation import checked
from surecall.cli.app_loader import find_project, load_app, load_default
from surecall.cli.dev import typed_calls
from surecall.cli.dev.desk import Desk
from surecall.cli.dev.keyboard import Keyboard
from surecall.cli.dev.screen import Screen
from surecall.cli.dev.state_folder import Bookmarks, claimed, require_same_keys
from surecall.cli.dev.terminal import Terminal
from surecall.cli.dev.web import Web
from surecall.client import Client
from surecall.devserver.processes import LOOPBACK, is_free
from surecall.devserver.standin import GeminiStandIn
from surecall.devserver.temporal import TemporalServer
from surecall.gemini import environment
from surecall.server.codec import codec_app, listening
from surecall.settings import Settings
from surecall.worker import App, serving
from surecall.worker.shutdown import exit_within

_DEFAULT_PORT = 7233
_DATABASE = "SURECALL_DATABASE_URL"
# A model call or a read that is cut off runs again at the next start. Writes get the whole drain.
_GRACE = timedelta(seconds=0.5)
_SHUTDOWN_SECONDS = 5


@dataclass(frozen=True)
class Options:
    app: str | None
    agent: str | None
    conversation: str | None
    tenant: str | None
    user: str | None
    roles: list[str] | None
    state_dir: Path | None
    port: int
    ui_port: int
    http_port: int
    chat: bool


def run(options: Options) -> None:
    os.umask(0o077)
    folder = state_folder(options.state_dir, options.app)
    for number in _stop_signals():
        signal.signal(number, signal.default_int_handler)
    with ExitStack() as stack:
        stack.enter_context(claimed(folder))
        _require_ports(options)
        logging.basicConfig(filename=folder / "worker.log", format="%(asctime)s %(name)s %(message)s")
        status = asyncio.run(Stack(options, folder, stack).serve())
    exit_within(1, status)
    raise SystemExit(status)


def state_folder(given: Path | None, app: str | None) -> Path:
    """A project has one ledger, whichever of its folders `dev` is started in."""
    if given:
        return given.expanduser().absolute()
    project = find_project() if app is None else None
    return (project.folder if project else Path.cwd()) / ".surecall"


class Stack:
    """What it starts is stopped by `stack`."""

    def __init__(self, options: Options, folder: Path, stack: ExitStack) -> None:
        self.options, self.folder, self.screen = options, folder, Screen()
        with self.screen.console.status("Loading"):
            self.ignored = self._isolate()
            self.settings = Settings()
            self.app = load_default() if options.app is None else load_app(options.app)
            self.agent, self.principal = _agent(self.app, options.agent), _principal(self.app, options)
            here = {"tenant": self.principal.tenant}
            self.staff = [it.model_copy(update=here) for it in self.app.demo.staff]
            require_same_keys(folder, self.settings)
            database.upgrade(self.settings.database_url)
        self.temporal = TemporalServer(
            folder, port=options.port, ui_port=options.ui_port, codec_endpoint=self._serve_codec(stack)
        )
        # Each commit is on disk already, and an orderly shutdown would take seconds.
        stack.callback(self.temporal.kill)
        self.temporal.start()
        os.environ.update(self.temporal.environment)
        stack.enter_context(self.app.demo.services(folder))
        stack.enter_context(self.app.demo.receivers(folder))
        self.stand_in = None
        if not environment.has_credentials():
            responder = self.app.demo.responder or typed_calls.respond
            self.stand_in = stack.enter_context(GeminiStandIn(responder, record=False))
        # Last, so that it cannot take a port that one of the others needs.
        self.web = Web(folder, options.http_port, [self.principal, *self.staff], str(self.temporal.ui_url))
        stack.enter_context(self.web.listener)

    def _isolate(self) -> list[str]:
        """Keep this process, the app included, off any real cluster and its database."""
        ignored = [name for name in os.environ if name.startswith("TEMPORAL_") or name == _DATABASE]
        ignored = [name for name in ignored if os.environ.pop(name) not in ("", os.devnull)]
        os.environ["TEMPORAL_CONFIG_FILE"] = os.devnull
        os.environ["TEMPORAL_ADDRESS"] = f"{LOOPBACK}:{self.options.port}"
        os.environ[_DATABASE] = f"sqlite:///{self.folder / 'surecall.db'}"
        return sorted(ignored)

    def _serve_codec(self, stack: ExitStack) -> str | None:
        if (keyring := self.settings.keyring()) is None:
            return None
        token = secrets.token_urlsafe(24)
        origins = [f"http://{host}:{self.options.ui_port}" for host in (LOOPBACK, "localhost")]
        return f"{stack.enter_context(listening(codec_app(keyring, token, origins), LOOPBACK))}/{token}"

    async def serve(self) -> int:
        """Until the chat ends or a signal comes. Gives the exit status."""
        loop = asyncio.get_running_loop()
        signalled: asyncio.Future[int] = loop.create_future()

        def stop(number: int) -> None:
            if signalled.done():
                exit_within(0, 128 + number)
            else:
                signalled.set_result(128 + number)

        for number in _stop_signals():
            loop.add_signal_handler(number, stop, number)
        async with (
            self.stand_in.async_client() if self.stand_in else nullcontext() as gemini,
            serving(self.app, self.settings, gemini=gemini, graceful_shutdown_timeout=_GRACE) as client,
            self.web.serving(self.app, client),
        ):
            self._introduce()
            if self.options.chat:
                chatting = asyncio.create_task(self._chat(client))
                signalled.add_done_callback(lambda _: chatting.cancel())
                with suppress(asyncio.CancelledError):
                    await chatting
            else:
                self.screen.say("\nServing. Ctrl-C stops.")
                await signalled
            status = signalled.result() if signalled.done() and self.options.chat else 0
            exit_within(self.settings.drain_seconds + _SHUTDOWN_SECONDS, status)
            if signalled.done():
                with suppress(OSError):  # The terminal has hung up.
                    self.screen.say(
                        "\nStopping after any write in flight. A restart resumes the chat.", "dim"
                    )
        return status

    async def _chat(self, client: Client) -> None:
        demo = self.app.demo
        agent = next(it for it in self.app.agents if it.name == self.agent)
        self.screen.sentences = agent.sentences.of(self.principal)
        with Keyboard() as keyboard:
            terminal = Terminal(
                client,
                self.screen,
                keyboard,
                Bookmarks(self.folder),
                Desk(client, self.principal, self.staff),
                str(self.temporal.ui_url),
                self.agent,
                self.principal,
                on_stand_in=self.stand_in is not None,
                greeting=typed_calls.HOW if self.stand_in and not demo.responder else demo.greeting,
            )
            await terminal.run(self.options.conversation)

    def _introduce(self) -> None:
        screen = self.screen
        if self.stand_in:
            screen.fact("Model", "a stand-in. This is NOT Gemini: set GEMINI_API_KEY for that.", "yellow")
        else:
            own = next(agent.model for agent in self.app.agents if agent.name == self.agent)
            variable = "GOOGLE_VERTEX_BASE_URL" if environment.uses_vertex() else "GOOGLE_GEMINI_BASE_URL"
            host = urlsplit(os.environ.get(variable, "")).netloc.rpartition("@")[2]
            screen.fact("Model", f"{own or self.settings.model}, at {host or 'Google'}")
        screen.fact("Temporal", f"{self.temporal.address}, with its UI at {self.temporal.ui_url}")
        moved = self.options.http_port not in (0, self.web.listener.getsockname()[1])
        screen.fact(
            "API", self.web.url + (f", since port {self.options.http_port} is taken" if moved else "")
        )
        screen.fact("Console", self.web.console_link(self.principal))
        for member in self.staff:
            screen.fact("Staff console", f"{self.web.console_link(member)} as {member.user}")
        screen.fact("State", f"{self.folder}{', encrypted' if self.settings.encryption_keys else ''}")
        if self.ignored:
            screen.fact("Ignored", ", ".join(self.ignored), "yellow")
        if self.ignored or self.options.port != _DEFAULT_PORT or self.folder != Path.cwd() / ".surecall":
            names = ("TEMPORAL_ADDRESS", _DATABASE)
            screen.fact("To connect", " ".join(f"{name}={shlex.quote(os.environ[name])}" for name in names))


def _stop_signals() -> list[signal.Signals]:
    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([] if under_nohup else [signal.SIGHUP])]


def _require_ports(options: Options) -> None:
    if options.port == options.ui_port:
        raise ConfigurationError("Temporal and its UI need a port each. Change --port or --ui-port.")
    for option, port in (("--port", options.port), ("--ui-port", options.ui_port)):
        if not is_free(port):
            raise ConfigurationError(
                f"Port {port} is in use, perhaps by another Temporal. Stop the program that holds it "
                f"(`lsof -i :{port}` names it), or choose another with {option}."
            )


def _agent(app: App, wanted: str | None) -> str:
    names = [agent.name for agent in app.agents]
    if wanted not in (None, *names):
        raise ConfigurationError(f"The app has no agent named {wanted!r}. It has: {', '.join(names)}.")
    return wanted or names[0]


def _principal(app: App, options: Options) -> Principal:
    given = {"tenant": options.tenant, "user": options.user, "roles": options.roles or None}
    changed = {name: value for name, value in given.items() if value is not None}
    return checked(Principal, **app.demo.principal.model_dump() | changed)
