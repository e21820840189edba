"""The committed record of each tool's version, which makes a changed declaration a deliberate one."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from surecall.base_models import Json
from surecall.lint.findings import Finding, Rule, listed
from surecall.tools import check_files as recorded_file
from surecall.tools.agent import Agent
from surecall.tools.canonical_json import digest
from surecall.tools.tool import Tool

_REMEDY = "If that is intended, run `surecall check APP --record` and commit the file."


class Entry(BaseModel):
    """Beside the version, a digest of each part, so that a change can be named."""

    version: str
    effect: str
    description: str
    parameters: dict[str, str]
    result: str


Recorded = dict[str, dict[str, Entry]]
_FILE = TypeAdapter(Recorded)


def read(path: Path) -> Recorded:
    return recorded_file.read(path, _FILE)


def record(path: Path, agents: Sequence[Agent]) -> None:
    """The entries of other agents stay, since several apps can share a folder."""
    recorded = (read(path) if path.exists() else {}) | {agent.name: _entries(agent) for agent in agents}
    text = json.dumps(_FILE.dump_python(recorded), indent=2, sort_keys=True, ensure_ascii=False)
    recorded_file.write(path, text)


def compare(agent: Agent, recorded: Recorded) -> Iterator[Finding]:
    before, now = recorded.get(agent.name, {}), _entries(agent)
    for name in sorted(before.keys() | now.keys()):
        if name not in before:
            cause = "It is new, and has no recorded version."
        elif name not in now:
            cause = "It is recorded, but no longer declared."
        elif before[name] != now[name]:
            cause = f"It differs from version {before[name].version}: {_changes(before[name], now[name])}."
        else:
            continue
        yield Finding(Rule.UNRECORDED_VERSION, agent.name, name, cause, _REMEDY)


def _entries(agent: Agent) -> dict[str, Entry]:
    return {name: _entry(tool) for name, tool in agent.tools.items()}


def _entry(tool: Tool) -> Entry:
    required = tool.parameters.get("required", ())
    return Entry(
        version=tool.version,
        effect=tool.effect,
        description=_short(tool.description),
        parameters={
            name: _short([schema, name in required])
            for name, schema in tool.parameters.get("properties", {}).items()
        },
        result=_short(tool.shaper.schema),
    )


def _short(value: Json) -> str:
    return digest(value)[:8]


def _changes(before: Entry, now: Entry) -> str:
    old, new = before.parameters, now.parameters
    changes = [
        f"the {part} changed"
        for part in ("effect", "description", "result")
        if getattr(before, part) != getattr(now, part)
    ]
    for verb, names in (
        ("added", new.keys() - old.keys()),
        ("removed", old.keys() - new.keys()),
        ("changed", {name for name in old.keys() & new.keys() if old[name] != new[name]}),
    ):
        changes += [f"parameter {verb}: {listed(sorted(names))}"] if names else []
    return "; ".join(changes) or "the plan, the summary, a hidden field or a constraint changed"
