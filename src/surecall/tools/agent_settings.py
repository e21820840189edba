"""Refusing an agent's settings where they are of the wrong kind."""

from datetime import timedelta
from typing import Any

from pydantic import TypeAdapter, ValidationError

from surecall.api.errors import DefinitionError
from surecall.api.messages import Name
from surecall.api.mode import Mode
from surecall.rules.budget import Budget
from surecall.tools.binding import named_parameters_of, require_positional


def is_name(name: object) -> bool:
    try:
        return TypeAdapter(Name).validate_python(name, strict=True) is not None
    except ValidationError:
        return False


def check_settings(agent: Any, version: str | None) -> None:
    """Until this has passed, an attribute of `agent` can be of any type."""
    if not is_name(agent.name):
        raise DefinitionError("an agent's name must be 1 to 200 printable characters")
    for setting, kind, example in (
        ("mode", Mode, "Mode.auto()"),
        ("budget", Budget, "Budget(rounds=20)"),
        ("conversation_budget", Budget | None, "Budget(dollars=2)"),
        ("model", str | None, "a model's name"),
        ("trust_files", bool, "True or False"),
        ("reading_time", timedelta, "timedelta(seconds=3)"),
        ("fallback_message", str, "a sentence for the user"),
        ("handoff_message", str, "a sentence for the user"),
    ):
        value = getattr(agent, setting)
        if not isinstance(value, kind) or (isinstance(value, str) and not value.strip()):
            raise DefinitionError(f"agent {agent.name}: {setting} is {value!r}; pass {example}")
    if version is not None and not is_name(version):
        raise DefinitionError(f"agent {agent.name}: version must be 1 to 200 printable characters")
    if not timedelta() <= agent.reading_time <= timedelta(days=1):
        raise DefinitionError(f"agent {agent.name}: reading_time must be between zero and one day")
    if not isinstance(agent.instructions, str):
        require_positional(agent.instructions, f"agent {agent.name}: instructions", "principal")
    if agent.client is not None:
        require_positional(agent.client, f"agent {agent.name}: client", "principal")
    if agent.authorize is not None:
        named_parameters_of(agent.authorize, f"agent {agent.name}: authorize")
    for setting in ("choose_mode", "hand_off_when"):
        if (hook := getattr(agent, setting)) is not None:
            require_positional(hook, f"agent {agent.name}: {setting}", "principal", "progress")
