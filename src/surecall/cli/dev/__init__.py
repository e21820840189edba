"""`surecall dev`: Temporal, its UI, a worker, the API, the console and a chat, in one command."""

from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def dev(
    app: Annotated[
        str | None,
        typer.Argument(
            metavar="[APP]",
            help="module:attribute. Default: `app` under tool.surecall in pyproject.toml, else the shop.",
        ),
    ] = None,
    agent: Annotated[str | None, typer.Option(help="Whom to talk to. By default, the first agent.")] = None,
    conversation: Annotated[str | None, typer.Option(help="By default, the one you last had.")] = None,
    tenant: Annotated[str | None, typer.Option(help="By default, that of the app's demo.")] = None,
    user: Annotated[str | None, typer.Option(help="By default, that of the app's demo.")] = None,
    roles: Annotated[list[str] | None, typer.Option("--role", help="The user's. Can be repeated.")] = None,
    state_dir: Annotated[
        Path | None, typer.Option(help="Where everything is kept. Default: the project's .surecall.")
    ] = None,
    port: Annotated[int, typer.Option(min=1, max=65_535, help="Temporal's port.")] = 7233,
    ui_port: Annotated[int, typer.Option(min=1, max=65_535, help="The Temporal UI's port.")] = 8233,
    http_port: Annotated[
        int,
        typer.Option(min=0, max=65_535, help="The API's and the console's port. If it is taken, another."),
    ] = 8234,
    chat: Annotated[bool, typer.Option(help="With --no-chat, only serve.")] = True,
) -> None:
    """Run APP on a local Temporal server, and chat with it. Ctrl-C loses nothing."""
    from surecall.cli.dev.stack import Options, run

    run(Options(app, agent, conversation, tenant, user, roles, state_dir, port, ui_port, http_port, chat))
