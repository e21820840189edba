"""The servers of a deployment: `worker` and `codec`."""

import os
import re
import signal
from typing import Annotated

import typer

from surecall.api.errors import ConfigurationError
from surecall.cli.app_loader import AppArgument

commands = typer.Typer()

_TOKEN = re.compile(r"[\w.~=+-]{24,}", re.ASCII)
_ORIGIN = re.compile(r"https?://[\w.:\[\]-]+")


@commands.command()
def worker(
    app: AppArgument,
    processes: Annotated[
        int, typer.Option(min=1, max=256, help="How many worker processes to run. Each uses one core.")
    ] = 1,
) -> None:
    """Serve APP until SIGTERM or Ctrl-C, then finish what is in flight."""
    from surecall.cli import worker_processes

    if processes > 1:
        raise typer.Exit(worker_processes.run_several(app, processes))
    worker_processes.run_one(app)


@commands.command()
def codec(
    ui_origin: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="A Temporal UI that may call. Can be repeated.")
    ] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65_535, help="The port to listen on.")] = 8081,
) -> None:
    """Decode encrypted history for the Temporal UI and CLI."""
    from surecall.server.codec import codec_app, listening
    from surecall.settings import Settings

    if (keyring := Settings().keyring()) is None:
        raise ConfigurationError("There are no keys. Set SURECALL_ENCRYPTION_KEYS as the workers have it.")
    if not _TOKEN.fullmatch(token := os.environ.get("SURECALL_CODEC_TOKEN", "").strip()):
        raise ConfigurationError(
            "Callers need a token. Set SURECALL_CODEC_TOKEN to 24 or more random letters and digits, "
            "such as `openssl rand -hex 32` prints."
        )
    origins = [origin.rstrip("/").lower() for origin in ui_origin or ()]
    for origin in origins:
        if not _ORIGIN.fullmatch(origin):
            raise ConfigurationError(f"--ui-origin is {origin!r}. Write it as in http://localhost:8233.")

    stop_signals = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, stop_signals)
    with listening(codec_app(keyring, token, origins), host, port) as url:
        print(f"Codec endpoint at {url}", flush=True)
        signal.sigwait(stop_signals)
