"""The `surecall` command. Each command imports its libraries when it runs, so that all of them start fast."""

import atexit
import gc
from typing import Annotated

import typer

from surecall.api.errors import SurecallError
from surecall.cli import (
    approvals,
    audit,
    chat,
    check,
    controls,
    database,
    dev,
    evals,
    events,
    init,
    ledger,
    serve,
    show,
    worker,
)
from surecall.cli import report as measures
from surecall.cli.env_file import note_unread_setting
from surecall.cli.output import report

app = typer.Typer(
    help="Gemini function calling that is safe for work that moves money.",
    no_args_is_help=True,
    add_completion=False,
    # A traceback's locals would show keys and users' text.
    pretty_exceptions_enable=False,
)
for module in (
    init,
    dev,
    worker,
    serve,
    chat,
    show,
    measures,
    check,
    evals,
    approvals,
    controls,
    ledger,
    events,
    audit,
    database,
):
    app.add_typer(module.commands)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"surecall {version('surecall')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    context: typer.Context,
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    note_unread_setting(context.invoked_subcommand)


def main() -> None:
    atexit.register(gc.freeze)  # Or Python spends half a second at exit on collecting the libraries.
    try:
        app()
    except SurecallError as error:
        raise SystemExit(report(error)) from None
