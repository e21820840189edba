"""Where an MCP server is, and what it has declared."""

import os
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from surecall.api.errors import DefinitionError
from surecall.base_models import JsonObject

Values = Mapping[str, str] | Callable[[], Mapping[str, str] | Awaitable[Mapping[str, str]]]
Declarations = dict[str, JsonObject]
"""What a server says of each tool, by the tool's name."""


class Endpoint:
    def __init__(
        self,
        name: str,
        *,
        url: str | None = None,
        headers: Values | None = None,
        command: Sequence[str | os.PathLike[str]] | None = None,
        env: Values | None = None,
        cwd: str | os.PathLike[str] | None = None,
        pin: str | os.PathLike[str] | None = None,
        send_principal: bool = False,
    ) -> None:
        if not isinstance(name, str) or not re.fullmatch(r"[\w.-]{1,64}", name):
            raise DefinitionError('an MCP server\'s first argument is a short name, such as "billing"')
        if problem := _problem(url, headers, command, env, cwd):
            raise DefinitionError(f"MCP server {name}: {problem}")
        self.name = name
        self.url = url and url.strip()
        self.command = [os.fspath(word) for word in command or ()]
        self.credentials: Values = headers or env or {}
        self.cwd = cwd and Path(cwd)
        self.pin = None if pin is None else Path(pin)
        self.send_principal = send_principal
        self.declarations: Declarations | None = None
        """As they were first read. They hold for as long as the process lives."""


def _problem(url: object, headers: object, command: object, env: object, cwd: object) -> str | None:
    """Never quotes a value, since any of them may hold a credential."""
    if (url is None) == (command is None):
        return "give either url= or command="
    if not all(given is None or isinstance(given, Mapping) or callable(given) for given in (headers, env)):
        return "headers and env are dicts, or functions that return one"
    if url is None:
        words = command if isinstance(command, list | tuple) else ()
        if not words or not all(isinstance(word, str | os.PathLike) for word in words):
            return 'command is a list of words, such as ["python", "server.py"]; no shell reads it'
        return None if headers is None else "headers are for a url; give a command its credentials in env="
    try:
        parts = urlsplit(str(url).strip())
        is_web = isinstance(url, str) and parts.scheme in ("http", "https") and parts.hostname
    except ValueError:
        is_web = False
    if not is_web:
        return "url must be text like https://billing.example/mcp"
    if "@" in parts.netloc:
        return "the url holds a credential, and URLs get logged; put it in headers="
    return None if env is None and cwd is None else "env and cwd are for a command; a url takes headers="
