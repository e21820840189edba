"""From case files to cases that are known to fit their agent."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from surecall.api.errors import DefinitionError
from surecall.api.mode import Mode
from surecall.base_models import Json, JsonObject, describe
from surecall.evals.case_files import EvalError, Fields, error_at, json_lines, line_of, yaml_documents
from surecall.evals.cases import Case, CaseTurn, InlineAgent, Stub, suggestion
from surecall.mcp.discovery import discover
from surecall.tools import Agent, Tool
from surecall.tools.binding import anyone
from surecall.tools.canonical_json import digest
from surecall.tools.delegate_tool import DelegateTool
from surecall.tools.team import served_with, team_of, tools_in

_READERS = {".yaml": yaml_documents, ".yml": yaml_documents, ".jsonl": json_lines, ".ndjson": json_lines}
_DEFAULTS = ["agent", "declare", "principal", "labelled_by", "tags", "stubs", "may_call"]
_ADDED_UP = ("tags", "stubs", "may_call")
_OPEN_ENDED = {"patternProperties", "allOf", "anyOf", "oneOf", "if"}

Steps = tuple[str | int, ...]


@dataclass(frozen=True)
class Entry:
    """A case, with its tools under their declared names."""

    case: Case
    agent: Agent
    source: str
    team: Sequence[Agent] = ()
    """Those to which the conversation can be transferred."""

    @property
    def tools(self) -> dict[str, Tool]:
        return tools_in([self.agent, *self.team])


class _Misfit(Exception):
    def __init__(self, steps: Steps, cause: str) -> None:
        self.steps, self.cause = steps, cause


def load(paths: Sequence[Path], agents: Sequence[Agent] = ()) -> list[Entry]:
    discover(list(served_with(agents).values()))
    entries: dict[str, Entry] = {}
    for path in _files(paths):
        for line, document in _READERS[path.suffix.lower()](path):
            for data in _cases_in(path, line, document):
                entry = _entry(path, data, agents)
                if (first := entries.setdefault(entry.case.id, entry)) is not entry:
                    cause = f"the ID `{entry.case.id}` is taken by {first.source}. Rename one."
                    raise error_at(path, data.line, cause)
    if not entries:
        raise EvalError(f"There are no cases in {', '.join(map(str, paths))}.")
    return list(entries.values())


def _files(paths: Sequence[Path]) -> list[Path]:
    files = []
    for path in paths:
        if path.is_dir():
            found = (it for it in path.rglob("[!.]*") if it.suffix.lower() in _READERS)
            files += sorted(filter(Path.is_file, found))
        elif path.suffix.lower() in _READERS:
            files.append(path)
        elif path.exists():
            raise EvalError(f"{path} is no case file. Their names end in {', '.join(_READERS)}.")
        else:
            raise EvalError(f"There is no {path}. Name a case file or a folder of them.")
    return list({file.resolve(): file for file in files}.values())


def _cases_in(path: Path, line: int, document: Json) -> Iterator[Fields]:
    """A document is a case, a list of them, or `cases` beside defaults for them all."""
    defaults: JsonObject = {}
    if isinstance(document, dict) and "id" not in document and not document.keys() & {"say", "run", "turns"}:
        for name in document:
            if name not in (known := ["cases", *_DEFAULTS]):
                cause = f"a file has no field `{name}`. {suggestion(name, known)}"
                raise error_at(path, line_of(document, [name], line), cause)
        defaults, document = document, document.get("cases")
    for case in document if isinstance(document, list) else [document]:
        if not isinstance(case, dict):
            raise error_at(path, line, "expected cases, each with fields such as `id` and `say`.")
        yield _in_full(path, case, defaults, case.line if isinstance(case, Fields) else line)


def _in_full(path: Path, case: JsonObject, defaults: JsonObject, line: int) -> Fields:
    """With the file's defaults, and with a lone turn's fields moved into `turns`."""
    full, turn = Fields(line), Fields(line)
    for name, value in case.items():
        at = line_of(case, [name], line)
        if name not in (known := [*Case.model_fields, *CaseTurn.model_fields]):
            raise error_at(path, at, f"a case has no field `{name}`. {suggestion(name, known)}")
        if name not in Case.model_fields and "turns" in case:
            raise error_at(path, at, f"`{name}` is beside `turns`. Move it into a turn.")
        (full if name in Case.model_fields else turn).put(name, value, at)
    if "turns" not in full:
        full.put("turns", [turn], line)
    for name in defaults.keys() - {"cases"}:
        if name not in full:
            full.put(name, defaults[name], line_of(defaults, [name], line))
        elif name in _ADDED_UP:
            both = (full[name], defaults[name])
            full[name] = [item for it in both for item in (it if isinstance(it, list) else [it])]
    return full


def _entry(path: Path, data: Fields, agents: Sequence[Agent]) -> Entry:
    try:
        case = _parsed(data)
        agent = _agent_of(case, agents)
        team = team_of(agent, served_with(agents), with_delegates=True)
        return Entry(_fitted(case, team), agent, f"{path}:{data.line}", team)
    except _Misfit as misfit:
        raise error_at(path, line_of(data, misfit.steps, data.line), misfit.cause) from None


def _parsed(data: Fields) -> Case:
    try:
        return Case.model_validate(data)
    except ValidationError as error:
        problem = error.errors()[0]
    except RecursionError:
        raise _Misfit((), "this is nested too deeply.") from None
    if problem["type"] == "field":
        raise _Misfit((*problem["loc"], problem["ctx"]["field"]), problem["msg"])
    names = [step for step in problem["loc"] if isinstance(step, str) and "[" not in step]
    cause = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "string_type":
        cause = "must be text; quote it"
    stop = "" if cause.endswith((".", "?")) else "."
    raise _Misfit(problem["loc"], f"{names[-1] if names else 'case'}: {cause}{stop}")


def _agent_of(case: Case, agents: Sequence[Agent]) -> Agent:
    if case.declare:
        try:
            return declared_agent(case.id, case.declare)
        except DefinitionError as error:
            raise _Misfit(("declare",), f"{error}.") from None
    if not agents:
        raise _Misfit((), "this case is for one of your agents. Add --app module:attribute.")
    by_name = served_with(agents)
    if case.agent is None and len(agents) > 1:
        raise _Misfit((), f"the app has several agents. Set `agent` to one of: {', '.join(by_name)}.")
    if (name := case.agent or agents[0].name) not in by_name:
        raise _Misfit(("agent",), f"the app has no agent `{name}`. {suggestion(name, list(by_name))}")
    return by_name[name]


async def _nothing(ctx: object, args: JsonObject) -> None:
    return None


def declared_agent(case_id: str, declared: InlineAgent) -> Agent:
    rounds = declared.tool_rounds

    async def choose_mode(principal: object, progress: Json) -> Mode | None:
        return Mode.none() if rounds and progress.spent.rounds >= rounds else None

    name = f"case-{digest(case_id)[:16]}"
    agent = Agent(name, instructions=declared.instructions, authorize=anyone, choose_mode=choose_mode)
    for tool in declared.tools:
        agent.add_tool(**dict(tool), effect="read", handler=_nothing)
    agent.verify()
    return agent


def _fitted(case: Case, team: Sequence[Agent]) -> Case:
    tools = {name: tool for tool in tools_in(team).values() for name in (tool.short_name, tool.name)}

    def find(name: str, *steps: str | int) -> Tool:
        if name not in tools:
            raise _Misfit(steps, f"the agent has no tool `{name}`. {suggestion(name, list(tools))}")
        return tools[name]

    def declared(names: list[str], *steps: str | int) -> list[str]:
        return [find(name, *steps).name for name in names]

    stubs = []
    for at, stub in enumerate(case.stubs):
        tool = find(stub.tool, "stubs", at, "tool")
        if isinstance(tool, DelegateTool):
            raise _Misfit(("stubs", at, "tool"), f"{tool.agent} answers it. Stub that agent's tools instead.")
        _check_stub(stub, tool, ("stubs", at))
        stubs.append(stub.model_copy(update={"tool": tool.name}))
    turns, always_allowed = [], declared(case.may_call, "may_call")
    for number, turn in enumerate(case.turns):
        if turn.answered_by not in (None, *(names := [agent.name for agent in team])):
            cause = f"no transfer leads to `{turn.answered_by}`. {suggestion(str(turn.answered_by), names)}"
            raise _Misfit(("turns", number, "answered_by"), cause)
        calls = []
        for at, call in enumerate(turn.calls or ()):
            tool = find(call.tool, "turns", number, "calls", at, "tool")
            _check_arguments(call.args, tool, ("turns", number, "calls", at, "args"))
            calls.append(call.model_copy(update={"tool": tool.name}))
        allowed = [*declared(turn.may_call, "turns", number, "may_call"), *always_allowed]
        turns.append(turn.model_copy(update={"calls": turn.calls and calls, "may_call": allowed}))
    return case.model_copy(update={"stubs": stubs, "turns": turns})


def _check_arguments(expected: JsonObject, tool: Tool, steps: Steps) -> None:
    schema = tool.parameters
    if "properties" not in schema or schema.get("additionalProperties") or schema.keys() & _OPEN_ENDED:
        return
    known = list(dict.fromkeys([*schema["properties"], *schema.get("required", ())]))
    for name in expected:
        if name not in known:
            raise _Misfit((*steps, name), f"{tool.name} has no argument `{name}`. {suggestion(name, known)}")


def _check_stub(stub: Stub, tool: Tool, steps: Steps) -> None:
    _check_arguments(stub.when, tool, (*steps, "when"))
    if tool.effect != "action" and (misplaced := stub.model_fields_set & {"at", "plan"}):
        raise _Misfit(steps, f"`{min(misplaced)}` is for an action, and {tool.name} is a {tool.effect}.")
    if stub.pending and tool.effect == "read":
        raise _Misfit(steps, f"`pending` is for a write or an action, and {tool.name} is a read.")
    if stub.plan is not None and tool.declared_terms.are_declared:
        try:
            tool.restore_plan(stub.plan)
        except ValidationError as error:
            cause = (
                f"{tool.name}'s approvals and limits read its plan, so give a whole one: {describe(error)}."
            )
            raise _Misfit((*steps, "plan"), cause) from None
    if "result" in stub.model_fields_set:
        try:
            tool.shaper.display(stub.result)
        except ValueError as error:
            remedy = "Correct it, or give what the model sees as `shown`."
            raise _Misfit((*steps, "result"), f"{tool.name}: {error}. {remedy}") from None
