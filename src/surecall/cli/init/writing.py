"""Putting a project into a folder: all of it or none, and never over what is there."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from surecall.api.errors import ConfigurationError


def write_project(folder: Path, project: Mapping[str, bytes]) -> str:
    """Gives the name that the README got. A new repository often has a README and a .gitignore already."""
    files = dict(project)
    readme = "README.surecall.md" if os.path.lexists(folder / "README.md") else "README.md"
    files[readme] = files.pop("README.md")
    try:
        ignored = files.pop(".gitignore") if (folder / ".gitignore").is_file() else None
        _require_room(folder, files)
        with ExitStack() as undo:
            _create(folder, files, undo)
            if ignored:
                _append(folder / ".gitignore", ignored, undo)
            undo.pop_all()
    except OSError as error:
        raise ConfigurationError(
            f"Cannot write {error.filename or folder}: {error.strerror}. Nothing was changed. "
            "Mend that, or choose another folder."
        ) from None
    return readme


def _require_room(folder: Path, files: Mapping[str, bytes]) -> None:
    if folder.exists() and not folder.is_dir():
        raise ConfigurationError(f"{folder} is a file. Name a folder, new or existing.")
    names = sorted({Path(path).parts[0] for path in files})
    if taken := [name for name in names if os.path.lexists(folder / name)]:
        raise ConfigurationError(
            f"{folder} already has {', '.join(taken)}. Nothing was changed. Choose a new folder, and copy "
            "what you need from there."
        )


def _create(folder: Path, files: Mapping[str, bytes], undo: ExitStack) -> None:
    for path, data in files.items():
        file = folder / path
        for parent in reversed(file.parents):
            if not parent.exists():
                parent.mkdir()
                undo.callback(parent.rmdir)
        with file.open("xb") as output:
            undo.callback(file.unlink)
            output.write(data)


def _append(file: Path, lines: bytes, undo: ExitStack) -> None:
    """Without these lines, a commit would take .env and stored conversations along."""
    with file.open("ab") as output:
        undo.callback(os.truncate, file, output.tell())
        output.write(b"\n# Surecall\n" + lines)
