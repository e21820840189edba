"""`surecall db` and `surecall keys`."""

import typer

from surecall.cli.operator_options import counted, moment, say, with_records
from surecall.cli.output import JsonOption, print_json

commands = typer.Typer()
db = typer.Typer(help="The database.", no_args_is_help=True)
keys = typer.Typer(help="Encryption keys.", no_args_is_help=True)
commands.add_typer(db, name="db")
commands.add_typer(keys, name="keys")


@db.command()
def upgrade(as_json: JsonOption = False) -> None:
    """Create or migrate the tables at SURECALL_DATABASE_URL. Safe to run from several processes at once."""
    from surecall.admin.database import upgrade
    from surecall.settings import Settings

    database, before, after = upgrade(Settings().database_url)
    if as_json:
        print_json({"database": database, "before": before, "after": after})
    elif before == after:
        say(f"{database} is at schema {after} already.")
    elif before:
        say(f"Upgraded {database} from schema {before} to {after}.")
    else:
        say(f"Created the tables in {database}, at schema {after}.")


@db.command()
def index(as_json: JsonOption = False) -> None:
    """Bring the search index up to date, newest entries first. Safe beside workers, and to interrupt."""
    entries = with_records(lambda records: records.index())
    if as_json:
        print_json({"entries": entries})
    else:
        say(f"The search index is complete. Journal entries added: {entries:,}.")


@keys.command()
def new() -> None:
    """Print a new entry for SURECALL_ENCRYPTION_KEYS."""
    from surecall.keyring import Keyring

    print(Keyring.generate())


@keys.command()
def rotate(as_json: JsonOption = False) -> None:
    """Re-encrypt stored content under the first key, and say which keys are still needed."""
    done = with_records(lambda records: records.rotate_keys())
    if as_json:
        print_json(done)
        return
    say(f"Re-encrypted {counted(done.rewritten, 'value')} under {done.current_key_id}. In use:")
    for use in done.in_use:
        newest = f", the newest from {moment(use.newest_audit_row)}" if use.newest_audit_row else ""
        name = use.key_id or "(not encrypted)"
        say(f"  {name}: {counted(use.values, 'value')}, {counted(use.audit_rows, 'audit row')}{newest}")
    if any(use.values and use.key_id != done.current_key_id for use in done.in_use):
        say(
            f"A worker still writes under another key. Give it {done.current_key_id} first, and rotate again."
        )
    say("Keep an old key while it is listed here, or any Temporal history or backup was written under it.")
