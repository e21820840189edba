"""The HTTP API: `serve` and `token`."""

from datetime import timedelta
from typing import Annotated

import typer

from surecall.api.errors import ConfigurationError
from surecall.cli.app_loader import AppArgument, load_app

commands = typer.Typer()


@commands.command()
def serve(
    app: AppArgument,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65_535, help="The port. 0 takes a free one.")] = 8000,
    agents: Annotated[
        list[str] | None, typer.Option("--agent", help="Serve only this agent. Can be repeated.")
    ] = None,
) -> None:
    """Serve APP's HTTP API and console until SIGTERM or Ctrl-C. Workers run separately."""
    from surecall.server.uvicorn_server import run

    names = [agent.name for agent in load_app(app).agents]
    if strange := set(agents or ()) - set(names):
        raise ConfigurationError(f"The app has no agent named {min(strange)!r}. It has: {', '.join(names)}.")
    run([name for name in names if name in (agents or names)], host, port)


@commands.command()
def token(
    tenant: Annotated[str, typer.Option(help="The caller's tenant.")],
    user: Annotated[str, typer.Option(help="The caller.")],
    operator: Annotated[bool, typer.Option("--operator", help="Add the operator's role.")] = False,
    roles: Annotated[list[str] | None, typer.Option("--role", help="Another role. Can be repeated.")] = None,
    minutes: Annotated[int, typer.Option(min=1, max=525_600, help="How long it lasts.")] = 60,
) -> None:
    """Print a token for the HTTP API, signed with SURECALL_JWT_SECRET."""
    from surecall.api.messages import Principal
    from surecall.api.validation import checked
    from surecall.server.tokens import sign
    from surecall.settings import Settings

    settings = Settings()
    every_role = [*(roles or ()), *([settings.operator_role] if operator else ())]
    principal = checked(Principal, tenant=tenant, user=user, roles=every_role)
    print(sign(settings, principal, timedelta(minutes=minutes)))
