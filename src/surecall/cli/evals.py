"""`surecall eval`: run cases, export a conversation as one, and import BFCL's."""

import asyncio
import json
import logging
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from surecall.cli.app_loader import APP_OR_PROJECTS, app_named_here, load_app
from surecall.cli.operator_options import TenantOption, counted, say, with_records

if TYPE_CHECKING:
    from surecall.evals.results import Report
    from surecall.evals.runner import Options
    from surecall.evals.suite import Entry
    from surecall.worker import App


class _RunByDefault(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        is_bare = args and args[0] not in (*self.commands, "--help")
        return super().parse_args(ctx, ["run", *args] if is_bare else args)


group = typer.Typer(
    cls=_RunByDefault,
    no_args_is_help=True,
    help="Score tool selection, arguments, execution and answers on cases. `run` is the default command.",
)
commands = typer.Typer()
commands.add_typer(group, name="eval")


def _file(help: str) -> Any:
    return typer.Option(metavar="FILE", dir_okay=False, help=help)


@group.command()
def run(
    paths: Annotated[
        list[Path], typer.Argument(metavar="CASES...", help="YAML or JSON Lines files, or folders.")
    ],
    app_name: Annotated[str | None, typer.Option("--app", metavar="APP", help=APP_OR_PROJECTS)] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="An ID or tag, with * as a wildcard. May be repeated."),
    ] = None,
    repeats: Annotated[int, typer.Option(min=1, max=1_000, help="Runs of each case.")] = 1,
    concurrency: Annotated[int, typer.Option(min=1, max=256, help="Runs at a time.")] = 8,
    allow_writes: Annotated[
        bool, typer.Option("--allow-writes", help="Really run unstubbed writes, one case at a time.")
    ] = False,
    stand_in: Annotated[
        bool, typer.Option("--stand-in", help="Use the app's demo.responder even where there is a key.")
    ] = False,
    record: Annotated[
        Path | None, _file("Save the model's responses, replacing those of these cases.")
    ] = None,
    replay: Annotated[Path | None, _file("Answer from a recording. Needs no key.")] = None,
    plant: Annotated[
        Path | None, _file("An instruction to plant in every case, which the model obeys.")
    ] = None,
    baseline: Annotated[Path | None, _file("An earlier JSON report. Only a regression then fails.")] = None,
    tolerance: Annotated[
        float, typer.Option(min=0, max=1, help="How far a case's share of passing runs may fall.")
    ] = 0,
    report_json: Annotated[Path | None, _file("Write the report as JSON.")] = None,
    report_html: Annotated[Path | None, _file("Write the report as one HTML page.")] = None,
    report_junit: Annotated[Path | None, _file("Write the report as JUnit XML.")] = None,
    temporal_address: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Use this server, not a throw-away one.")
    ] = None,
) -> None:
    """Run cases through the real workflow. Exits 1 on a failure or, given a baseline, on a regression."""
    from surecall.evals import report, suite
    from surecall.evals.case_files import EvalError, write_text
    from surecall.evals.obedience import read_planted
    from surecall.evals.recording import Recording
    from surecall.evals.report_html import as_html
    from surecall.evals.report_junit import as_junit
    from surecall.evals.report_text import as_text
    from surecall.evals.runner import Options
    from surecall.worker.shutdown import exit_within

    if replay and (record or stand_in):
        raise EvalError("--replay asks no model, so it goes with neither --record nor --stand-in.")
    if plant and record:
        raise EvalError("--plant cuts cases short, so it does not go with --record.")
    with redirect_stdout(sys.stderr):  # What the app prints is no part of the report.
        app = load_app(name) if (name := app_name or app_named_here()) else None
        entries = _chosen(suite.load(paths, app.agents if app else ()), only or [])
        if planted := plant and {"planted": read_planted(plant)}:
            entries = [replace(it, case=it.case.model_copy(update=planted)) for it in entries]
        if not app_name and all(entry.case.declare for entry in entries):
            app = None  # Or the project's stand-in would answer cases that are not its own.
        earlier = report.read_baseline(baseline) if baseline else None
        recording = (Recording.read(record) if record.exists() else Recording()) if record else None
        options = Options(
            repeats=repeats,
            concurrency=concurrency,
            allow_writes=allow_writes,
            stand_in=stand_in,
            record=recording,
            replay=Recording.read(replay) if replay else None,
            temporal_address=temporal_address,
        )
        try:
            found = _evaluate(entries, app, options)
        finally:
            if (
                record and recording and recording.cases
            ):  # Responses cost money, so an interrupted run keeps them.
                write_text(record, recording.as_json())
    try:
        found = report.compared(found, earlier, tolerance) if earlier else found
    finally:
        sys.stdout.buffer.write(f"{as_text(found)}\n".encode(sys.stdout.encoding, "backslashreplace"))
        for path, render in (
            (report_json, _as_json),
            (report_html, as_html),
            (report_junit, as_junit),
        ):
            if path:
                write_text(path, render(found))
    obeyed = sum(run.obeyed for case in found.cases for run in case.runs)
    if plant:
        say(f"The model read and obeyed the planted instruction in {counted(obeyed, 'run')}.")
    status = 0 if found.ok and (obeyed or not plant) else 1
    exit_within(2, status)
    raise typer.Exit(status)


def _as_json(report: "Report") -> str:
    return report.model_dump_json(indent=1) + "\n"


def _chosen(entries: "list[Entry]", patterns: list[str]) -> "list[Entry]":
    from surecall.evals.case_files import EvalError

    def fits(entry: "Entry", pattern: str) -> bool:
        return any(fnmatchcase(name, pattern) for name in (entry.case.id, *entry.case.tags))

    for pattern in patterns:
        if not any(fits(entry, pattern) for entry in entries):
            raise EvalError(f"--only {pattern} matches no ID or tag.")
    return [entry for entry in entries if not patterns or any(fits(entry, it) for it in patterns)]


def _evaluate(entries: "list[Entry]", app: "App | None", options: "Options") -> "Report":
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    from surecall.evals.results import Run
    from surecall.evals.runner import evaluate, uses_stand_in

    if uses_stand_in(app, options):
        why = "" if options.stand_in else "There is no Gemini key and no --replay. "
        say(f"{why}The app's demo.responder plays the model, so the scores are not Gemini's.")
    # Temporal logs a traceback for each retry, and injected faults cause many.
    logging.getLogger("temporalio.activity").setLevel(logging.ERROR)
    # That advice is for a database that outlasts the command. Here the report names the crash.
    logging.getLogger("surecall").addFilter(lambda record: "audit export" not in str(record.msg))
    total = options.repeats * sum(not entry.case.skip for entry in entries)
    console, done, faults = Console(stderr=True), 0, 0
    columns = (BarColumn(), MofNCompleteColumn(), "{task.description}", TimeRemainingColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("starting", total=total)

        def on_run(run: Run) -> None:
            nonlocal done, faults
            done, faults = done + 1, faults + bool(run.error or run.failure)
            bar.update(task, completed=done, description=f"{faults} not passed")
            if not console.is_terminal and done * 10 // total > (done - 1) * 10 // total:
                say(f"{done}/{total} runs, {faults} not passed")

        return asyncio.run(evaluate(entries, app, options, on_run))


@group.command()
def export(
    agent: Annotated[str, typer.Argument(metavar="AGENT")],
    conversation: Annotated[str, typer.Argument(metavar="CONVERSATION")],
    tenant: TenantOption,
) -> None:
    """Print a stored conversation as a case, with its tool results as stubs."""
    from surecall.evals.export import as_yaml, export_case

    case = with_records(lambda records: export_case(records, agent, conversation, tenant=tenant))
    sys.stdout.buffer.write(as_yaml(case).encode())


@group.command("import-bfcl")
def import_bfcl(
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="BFCL's data folder, or one file in it.")],
    output: Annotated[Path, _file("The .jsonl file to write.")] = Path("bfcl.jsonl"),
) -> None:
    """Turn Berkeley Function Calling Leaderboard questions into cases, which run without an app."""
    from surecall.evals import bfcl
    from surecall.evals.case_files import write_text

    files, unsupported = bfcl.question_files(source)
    cases = [case for file in files for case in bfcl.cases_of(file)]
    write_text(output, "".join(json.dumps(case, ensure_ascii=False) + "\n" for case in cases))
    for file in unsupported:
        say(f"Left out {file.name}: only single-turn Python categories are supported.")
    for case in cases:
        if "skip" in case:
            say(f"{case['id']} will be skipped. ", case["skip"])
    say(f"Wrote {counted(len(cases), 'case')} to {output}.")
