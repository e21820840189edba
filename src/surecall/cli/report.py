"""`surecall report` and `surecall feedback`."""

from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from surecall.api.errors import InvalidMessage
from surecall.cli.audit import time_of
from surecall.cli.operator_options import AnyTenantOption, TenantOption, counted, moment, say, with_records
from surecall.cli.output import JsonOption, print_json
from surecall.cli.show import duration, labels_in_words

if TYPE_CHECKING:
    from surecall.quality.figures import AgentFigures, Cost, Figures, Ratio, Report, VersionFigures

commands = typer.Typer()

_NOT_MEASURED = "not measured"
_SOURCES = {
    "gemini": "answered by Gemini",
    "stand_in": "answered by a stand-in, so these are not Gemini's figures",
    "no_reply": "turns in which no model replied",
}


@commands.command()
def report(
    tenant: AnyTenantOption = None,
    agent: Annotated[str | None, typer.Option(help="Only this agent.")] = None,
    since: Annotated[str | None, typer.Option(help="ISO date or time. By default 7 days back.")] = None,
    until: Annotated[
        str | None, typer.Option(help="As --since, and itself left out. By default now.")
    ] = None,
    evals: Annotated[Path | None, typer.Option(help="An eval's JSON report, for its labels.")] = None,
    versions: Annotated[
        bool, typer.Option("--versions", help="Compare versions of the instructions, in place of tools.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Measure select, fill, execute and answer, for each agent, tool and schema version."""
    first, last = time_of("--since", since), time_of("--until", until)
    found = with_records(
        lambda records: records.report(tenant=tenant, agent=agent, since=first, until=last, evals=evals)
    )
    if as_json:
        print_json(found)
    else:
        _draw(found, by_version=versions)


@commands.command()
def feedback(
    agent: Annotated[str, typer.Argument(metavar="AGENT")],
    conversation: Annotated[str, typer.Argument(metavar="CONVERSATION")],
    message_id: Annotated[str, typer.Argument(metavar="MESSAGE_ID")],
    tenant: TenantOption,
    by: Annotated[str, typer.Option(help="Who says so, for the audit.")],
    right: Annotated[bool, typer.Option("--right", help="The answer was right.")] = False,
    wrong: Annotated[bool, typer.Option("--wrong", help="The answer was wrong.")] = False,
    tool: Annotated[list[str] | None, typer.Option(help="It should have called this. Repeatable.")] = None,
    no_tools: Annotated[bool, typer.Option("--no-tools", help="It should have called nothing.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Label a turn: whether its answer was right, and which tools it should have called."""
    if right and wrong:
        raise InvalidMessage("Give either --right or --wrong.")
    if tool and no_tools:
        raise InvalidMessage("Give either --tool or --no-tools.")
    verdict, tools = right if right or wrong else None, [] if no_tools else tool or None
    labels = with_records(
        lambda records: records.feedback(
            agent, conversation, message_id, tenant=tenant, by=by, right=verdict, tools=tools
        )
    )
    if as_json:
        print_json(labels)
    else:
        say(f"Recorded for message {message_id}: {labels_in_words(labels)}.")


def _draw(found: "Report", *, by_version: bool) -> None:
    whose = f"tenant {found.tenant}" if found.tenant else "every tenant"
    say(f"Turns that ended from {moment(found.since)} to {moment(found.until)}, for {whose}")
    if found.evals:
        say("Evals: ", found.evals)
    for agent in found.agents:
        _draw_agent(agent, with_evals=found.evals is not None, by_version=by_version)
    if not found.agents:
        say("There are none. Try an earlier --since, and check SURECALL_DATABASE_URL.")


def _draw_agent(agent: "AgentFigures", *, with_evals: bool, by_version: bool) -> None:
    say(f"\nAgent {agent.agent}, {_SOURCES[agent.source]}")
    for label, names in (("Models", agent.models), ("Judges", agent.judges)):
        if names:
            say(f"{label}: ", ", ".join(names))
    if by_version:
        for name, versions in groupby(agent.versions, lambda it: it.agent):
            _compare(name, list(versions))
        return
    _draw_figures("All tools", agent, with_evals)
    for tool in agent.tools:
        _draw_figures(f"{tool.tool}, version {tool.version or 'unknown'}", tool, with_evals)


def _compare(agent: str, versions: list["VersionFigures"]) -> None:
    """A column for each version, the oldest first."""
    columns = [
        [
            ("", "version", it.version or "unknown"),
            ("", "first turn", moment(it.first_at)),
            ("", "last turn", moment(it.last_at)),
            ("", "answered", _share(it.answered)),
            *_rows(it, with_evals=False),
        ]
        for it in versions
    ]
    widths = [max(len(str(value)) for _, _, value in column) for column in columns]
    say(f"\n  Answered by {agent}")
    for row in zip(*columns, strict=True):
        if any(value for _, _, value in row):
            cells = (f"{value or '-':<{width}}" for (_, _, value), width in zip(row, widths, strict=True))
            say(f"    {row[0][0]:<8} {row[0][1]:<39} {'   '.join(cells)}".rstrip())


def _draw_figures(title: str, it: "Figures", with_evals: bool) -> None:
    say(f"\n  {title}: {counted(it.calls, 'call')} in {counted(it.turns, 'turn')}")
    for stage, name, value in _rows(it, with_evals):
        if stage == "fill" and not it.turns:
            break  # Known only from labels, so there is nothing past selection.
        if value:
            say(f"    {stage:<8} {name:<39} {value}")


def _rows(it: "Figures", with_evals: bool) -> list[tuple[str, str, object]]:
    """Each figure's stage, name and value. One without a value is left out of the print."""
    p95 = it.p95_seconds is not None and f"{duration(it.p95_seconds)} ({counted(it.succeeded.of, 'call')})"
    rounds = it.rounds.of and f"{it.rounds.value:.2f} ({counted(it.rounds.of, 'turn')})"
    return [
        ("select", "accuracy, by feedback", _share(it.selection)),
        ("", "accuracy, in evals", with_evals and _share(it.selection_in_evals)),
        ("fill", "valid on the first pass", _share(it.first_pass_arguments)),
        ("execute", "succeeded", _share(it.succeeded)),
        ("", "timed out", _share(it.timed_out)),
        ("", "p95", p95 or _NOT_MEASURED),
        ("", "duplicate writes blocked", it.duplicates_blocked.of and _share(it.duplicates_blocked)),
        ("answer", "flagged by the check", _share(it.flagged)),
        ("", "wrong though tools succeeded: check", _share(it.wrong_by_check)),
        ("", "wrong though tools succeeded: judge", _share(it.wrong_by_judge)),
        ("", "wrong though tools succeeded: feedback", _share(it.wrong_by_feedback)),
        ("spend", "mean rounds", rounds or _NOT_MEASURED),
        ("", "cached input tokens", _share(it.cached)),
        ("", "turns", _cost(it.cost)),
        ("", "judge", it.judge_cost.priced.of and _cost(it.judge_cost)),
    ]


def _share(ratio: "Ratio") -> str:
    return f"{ratio.value:.1%} ({ratio.count:,} of {ratio.of:,})" if ratio.of else _NOT_MEASURED


def _cost(cost: "Cost") -> str:
    priced, turns = cost.priced.count, cost.priced.of
    if not turns:
        return _NOT_MEASURED
    if cost.dollars is None:
        return f"{cost.tokens:,} tokens, unpriced ({counted(turns, 'turn')})"
    unpriced = f", and {turns - priced:,} more unpriced" if priced < turns else ""
    digits = 6 if cost.dollars < 1 else 2
    return f"{cost.tokens:,} tokens, ${cost.dollars:,.{digits}f} ({counted(priced, 'turn')}{unpriced})"
