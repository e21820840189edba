"""`surecall init`: write a project to start from."""

import os
import shlex
import shutil
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from surecall.printable import inert

commands = typer.Typer()

_INSTALL = "pip install -r requirements.txt pytest pytest-asyncio"
_TRY = ("pytest", "surecall eval evals", "surecall check", "surecall dev")


@commands.command()
def init(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A new or existing folder, or . for this one.")
    ],
) -> None:
    """Write a working project: the sample shop, with a test, an eval and a Compose file."""
    from surecall.cli.init.contents import project_files
    from surecall.cli.init.writing import write_project

    folder = Path(os.path.expanduser(folder))  # noqa: PTH111  # Path's own raises on a name like ~draft.
    place = Path(os.path.realpath(folder))
    readme = write_project(place, project_files(place.name))
    steps = [] if place == Path.cwd() else [f"cd {_as_argument(folder)}"]
    if not _is_ready():
        steps += [f"{shlex.quote(sys.executable)} -m venv .venv", ". .venv/bin/activate", _INSTALL]
    lines = [
        f"Wrote a project in {place}. Try it, with or without a Gemini key:\n",
        *(f"  {step}" for step in (*steps, *_TRY)),
        f"\n{readme} shows how to add an action of your own, and how to deploy.",
    ]
    print(inert("\n".join(lines)))


def _as_argument(folder: Path) -> str:
    return shlex.quote(f"./{folder}" if str(folder).startswith(("-", "+")) else str(folder))


def _is_ready() -> bool:
    """Whether the shell finds this installation's `surecall` and `pytest`, in any folder."""
    scripts = Path(sysconfig.get_path("scripts"))
    on_path = all(shutil.which(name) == str(scripts / name) for name in ("surecall", "pytest"))
    return on_path and find_spec("pytest_asyncio") is not None
