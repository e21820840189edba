"""`surecall check`: review an app's tools before launch."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from surecall.cli.app_loader import APP_OR_PROJECTS, app_named_here, load_app
from surecall.cli.operator_options import counted
from surecall.cli.output import JsonOption, print_json
from surecall.printable import inert

if TYPE_CHECKING:
    from surecall.lint import Finding

commands = typer.Typer()

VERSIONS_FILE = Path("surecall.versions.json")


@commands.command()
def check(
    app: Annotated[str | None, typer.Argument(metavar="[APP]", help=APP_OR_PROJECTS)] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="RULE:TOOL", help="Waive one finding. May be repeated.")
    ] = None,
    record: Annotated[bool, typer.Option("--record", help="Record each tool's version first.")] = False,
    versions_file: Annotated[
        Path | None,
        typer.Option("--versions", help=f"The recorded versions, which must exist. Else {VERSIONS_FILE}."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Find tools that are unsafe or unclear. Calls none of them, and exits 1 on a finding."""
    if not (app := app or app_named_here()):
        raise typer.BadParameter(
            "Give it as module:attribute, or run this from your project's folder.", param_hint="APP"
        )
    from surecall.lint import Waiver, review, versions
    from surecall.mcp.discovery import discover, servers_of

    waivers = [Waiver.parse(text) for text in ignore or ()]
    with redirect_stdout(sys.stderr):  # What the app prints on import is no part of the report.
        agents = load_app(app).every_agent
    discover(agents, record=record)
    found = [finding for agent in agents for finding in review(agent)]
    path, notes = versions_file or VERSIONS_FILE, []
    if record:
        versions.record(path, agents)
        notes.append(f"Recorded the versions in {path}. Commit it.")
        notes += [f"Pinned the MCP server in {it.pin}. Commit it." for it in servers_of(agents) if it.pin]
    elif versions_file or path.exists():
        recorded = versions.read(path)
        found += [finding for agent in agents for finding in versions.compare(agent, recorded)]
    else:
        notes.append(f"There is no {path}, so changes were not checked. Start one with --record.")
    notes += [f"--ignore {it} waives nothing. Remove it." for it in waivers if not any(map(it.covers, found))]
    waived = [finding for finding in found if any(waiver.covers(finding) for waiver in waivers)]
    standing = [finding for finding in found if finding not in waived]
    tools = sum(len(agent.tools) for agent in agents)
    if as_json:
        print_json(
            {"ok": not standing, "tools": tools, "findings": standing, "waived": waived, "notes": notes}
        )
    else:
        print(inert(_report(tools, standing, waived, notes).replace("check APP", f"check {app}")))
    raise typer.Exit(1 if standing else 0)


def _report(tools: int, standing: "list[Finding]", waived: "list[Finding]", notes: list[str]) -> str:
    lines = [f"{it.subject}: {it.rule}\n  {it.cause}\n  Fix: {it.remedy}\n" for it in standing]
    lines += [f"Waived {it.subject}: {it.rule}. {it.cause}" for it in waived]
    outcome = counted(len(standing), "finding") if standing else "no findings"
    return "\n".join([*lines, *notes, f"Checked {counted(tools, 'tool')}: {outcome}."])
