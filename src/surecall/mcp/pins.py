"""The committed copy of a server's declarations, which holds it to them across restarts."""

import json
from pathlib import Path
from typing import Any, NotRequired

from pydantic import TypeAdapter
from typing_extensions import TypedDict

from surecall.api.errors import ConfigurationError
from surecall.mcp.endpoint import Declarations
from surecall.tools import check_files


class _Declaration(TypedDict):
    description: NotRequired[str]
    inputSchema: dict[str, Any]
    outputSchema: NotRequired[dict[str, Any]]
    annotations: NotRequired[dict[str, Any]]


_FILE: TypeAdapter[Any] = TypeAdapter(dict[str, _Declaration])


def read(path: Path) -> Declarations:
    if not path.exists():
        raise ConfigurationError(
            f"There is no {path.absolute()}. Run `surecall check APP --record` to write it, and commit it."
        )
    declarations: Declarations = check_files.read(path, _FILE)
    return declarations


def write(path: Path, declarations: Declarations) -> None:
    # Within a tool the order stays the server's, since the model reads the parameters in it.
    check_files.write(path, json.dumps(dict(sorted(declarations.items())), indent=2, ensure_ascii=False))
