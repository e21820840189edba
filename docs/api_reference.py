"""Writes reference/api.md from the source's signatures and docstrings. `make reference` runs it."""

from collections.abc import Iterator
from pathlib import Path
from textwrap import indent

import griffe

PAGE = Path(__file__).parent / "reference" / "api.md"
SOURCE = Path(__file__).parent.parent / "src"

INTRODUCTION = """\
# Python API

<!-- Generated from the source by `make reference`. Change the docstrings, not this page. -->

This page lists Surecall's public names, with their signatures and docstrings. For examples, see
[tools](../how-to/tools.md), [writes](../how-to/writes.md) and [backends](../how-to/backend.md). Other pages
describe the [options of every tool](../how-to/tools.md#tool-options), the
[options of writes](../how-to/writes.md#options-of-writes-and-actions), each field of
[`Settings`](settings.md), and the [pytest fixture](../how-to/testing.md).
"""

# Each name is under `surecall`. After a colon come the members that users may rely on; without one, all are.
SECTIONS = {
    "Declaring agents and tools": [
        "Agent: read write action add_tool mcp transfer verify",
        "App: agents workflows activities lifespan demo on_event deps",
        "worker.Demo",
        "Context",
        "anyone",
        "Retry: attempts backoff",
        "Outcome",
        "Mode: auto any none validated",
        "Budget: rounds calls time tokens dollars",
        "Progress: calls spent failed_turns succeeded",
        "McpServer: call opened",
        "RemoteWorkflow: read reconcile",
        "RemoteActivity:",
    ],
    "Approvals, limits and pending writes": ["User", "Role", "Limit", "Origins", "Pending", "Reference"],
    "Marking results": ["Hidden", "Masked", "Plain", "Untrusted", "Sum", "Range"],
    "Exceptions that a tool raises": ["Rejected:", "NotApplied", "HandOff"],
    "Calling from a backend": [
        "connect",
        "Client: conversation run records approvals controls aclose",
        "client.Chat: send receive present notify confirm decline stream stream_decision events cancel"
        " hand_off reply hand_back state",
        "client.records.Records: transcript conversations search find index file writes written_tools write"
        " resolve settle acknowledge"
        " import_history audit report feedback erase_conversation erase_user prune rotate_keys"
        " handoffs labels compare undelivered unsubscribe ping aclose",
        "client.approvals.Approvals",
        "client.controls.Controls",
        "connect_blocking",
        "BlockingClient: conversation run records approvals controls close",
        "BlockingChat:",
    ],
    "Sending events": ["OutboundEvent", "Webhook:"],
    "Statements": [
        "Statement: file tools amount_column amount_fields key_column reference_column reference_fields"
        " currency_column currency_fields status_column paid_statuses all_paid"
        " scale decimal encoding footer_rows",
        "api.statement.Comparison",
        "api.statement.Difference",
    ],
    "Requests and answers": [
        "Principal",
        "Turn",
        "TextTurn",
        "Confirmation",
        "ApprovalRequest",
        "api.controls.Control",
        "api.messages.Write",
        "api.messages.Flag",
        "Citation: url host title",
        "PastMessage",
        "File: from_path",
        "FileRef",
    ],
    "Running workers and servers": [
        "Settings:",
        "worker.serving",
        "worker.run",
        "SurecallPlugin:",
        "server.api_router",
        "server.create_app",
        "server.console.console_router",
        "workflows.send_notice",
        "workflows.run_agent",
        "workflows.Conversation: after_turn",
    ],
}
_MADE_BY_SURECALL = ("Chat", "BlockingChat", "BlockingClient", "Conversation", "Approvals", "Controls")
_STARS = {griffe.ParameterKind.var_positional: "*", griffe.ParameterKind.var_keyword: "**", None: ""}
_WIDTH = 106


def page() -> str:
    package = griffe.load("surecall", search_paths=[SOURCE])
    events = [name for name in map(str, package["events"].exports) if name != "Event"]
    sections = SECTIONS | {
        "Events": [f"events.{name}" for name in events],
        "Errors": [*(f"errors.{name}" for name in package["errors"].exports), "McpError"],
    }
    parts = [INTRODUCTION.rstrip()]
    for title, entries in sections.items():
        parts.append(f"## {title}")
        for entry in entries:
            parts.extend(_entry(package, entry))
    return "\n\n".join(parts) + "\n"


def _entry(package: griffe.Object | griffe.Alias, entry: str) -> Iterator[str]:
    path, colon, chosen = entry.partition(":")
    found = _target(package[path])
    if found.is_module:  # `serving` is both a module and the function in it.
        found = _target(found[found.name])
    yield f"### {found.name}"
    module = f"surecall.{path}".rpartition(".")[0]
    signature = "" if isinstance(found, griffe.Attribute) else f"\n\n{_signature(found)}"
    yield _code(f"from {module} import {found.name}{signature}")
    yield _docstring(found, required=True)
    if not isinstance(found, griffe.Class):
        return
    names = chosen.split() if colon else [name for name in found.members if not name.startswith("_")]
    members = [_target(found.members[name]) for name in names]
    if fields := [_field(it) for it in members if isinstance(it, griffe.Attribute) and _is_field(it)]:
        yield "\n".join(fields)
    for method in (it for it in members if isinstance(it, griffe.Function)):
        yield f"#### {found.name}.{method.name}"
        yield _code(_signature(method))
        yield _docstring(method, required=True)


def _target(member: griffe.Object | griffe.Alias) -> griffe.Object:
    return member.final_target if isinstance(member, griffe.Alias) else member


def _is_field(attribute: griffe.Attribute) -> bool:
    """Leaves out what a constructor merely stores."""
    return attribute.annotation is not None or "class-attribute" in attribute.labels


def _field(attribute: griffe.Attribute) -> str:
    kind = f": {attribute.annotation}" if attribute.annotation else ""
    value = str(attribute.value or "")
    if isinstance(attribute.value, griffe.ExprCall) and value.startswith("Field("):
        value = next((str(it) for it in attribute.value.arguments if "=" not in str(it)), "")
    default = f" = {value}" if value else ""
    about = _docstring(attribute).replace("\n", "\n  ")
    return f"- `{attribute.name}{kind}{default}`{' — ' if about else ''}{about}"


def _signature(found: griffe.Object) -> str:
    if isinstance(found, griffe.Function):
        returns = f" -> {found.returns}" if found.returns else ""
        keyword = "async def" if "async" in found.labels else "def"
        decorators = "".join(f"@{it.value}\n" for it in found.decorators if "workflow." not in str(it.value))
        return decorators + _call(f"{keyword} {found.name}", found, returns)
    assert isinstance(found, griffe.Class)
    is_error = found.module.name == "errors"
    head = f"class {found.name}({', '.join(map(str, found.bases))})" if is_error else f"class {found.name}"
    constructor = found.all_members.get("__init__")
    is_shown = "dataclass" not in found.labels and found.name not in _MADE_BY_SURECALL
    if is_shown and constructor and isinstance(function := _target(constructor), griffe.Function):
        return f"{head}:\n{indent(_call('def __init__', function, ''), '    ')}"
    return head


def _call(head: str, function: griffe.Function, tail: str) -> str:
    parameters = [it for it in function.parameters if it.name not in ("self", "cls")]
    shown: list[str] = []
    for parameter in parameters:
        kind = parameter.kind
        if kind is griffe.ParameterKind.keyword_only and not any(it.startswith("*") for it in shown):
            shown.append("*")
        stars = _STARS.get(kind, "")
        annotation = f": {parameter.annotation}" if parameter.annotation else ""
        default = f" = {parameter.default}" if parameter.default is not None and not stars else ""
        shown.append(f"{stars}{parameter.name}{annotation}{default}")
    if len(line := f"{head}({', '.join(shown)}){tail}") <= _WIDTH:
        return line
    return f"{head}(\n" + "".join(f"    {it},\n" for it in shown) + f"){tail}"


def _docstring(found: griffe.Object, *, required: bool = False) -> str:
    """With its `Args` section as a list."""
    if found.docstring is None:
        if required:
            raise ValueError(f"{found.path} is in the API reference, and needs a docstring")
        return ""
    parts = []
    for section in found.docstring.parse("google", warnings=False):
        if isinstance(section, griffe.DocstringSectionParameters):
            lines = (f"- `{it.name}` — {it.description}".replace("\n", "\n  ") for it in section.value)
            parts.append("\n".join(lines))
        else:
            parts.append(str(section.value))
    return "\n\n".join(parts)


def _code(text: str) -> str:
    return f"```pyi\n{text}\n```"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
