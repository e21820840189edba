"""The `surecall` command. Each command imports its libraries when it runs, so that all of them start fast."""

import typer

from surecall.cli import audit, chat, check, database, dev, evals, ledger, show, worker
from surecall.cli import report as measures
from surecall.cli.output import report
from surecall.core.errors import SurecallError

app = typer.Typer(
    help="Gemini function calling that is safe for work that moves money.",
    no_args_is_help=True,
    add_completion=False,
    # A traceback's locals would show keys and users' text.
    pretty_exceptions_enable=False,
)
for module in (dev, worker, chat, show, measures, check, evals, ledger, audit, database):
    app.add_typer(module.commands)


def main() -> None:
    try:
        app()
    except SurecallError as error:
        raise SystemExit(report(error)) from None
