"""The state folder: one `dev` at a time, and where its chat left off."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from surecall.admin.database import resealed
from surecall.api.errors import ConfigurationError
from surecall.settings import Settings


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Two Temporal servers on one file would corrupt it. The lock ends with the process, however it ends."""
    with ExitStack() as stack:
        try:
            if not folder.exists():
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                (folder / ".gitignore").write_text("*\n")
            lock = stack.enter_context((folder / "dev.lock").open("a+"))
        except OSError as error:
            raise ConfigurationError(
                f"Cannot keep state in {folder}: {error.strerror}. Choose another --state-dir."
            ) from None
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.seek(0)
            raise ConfigurationError(
                f"Another `surecall dev` (process {lock.read()}) is using {folder}. Stop it, or give this "
                "one its own --state-dir, --port and --ui-port."
            ) from None
        lock.truncate(0)
        print(os.getpid(), end="", file=lock, flush=True)
        yield


def require_same_keys(folder: Path, settings: Settings) -> None:
    """Without the key of the last start, every open workflow would jam on its own history."""
    probe = folder / "key-check"
    sealed = probe.read_text() if probe.exists() else ""
    try:
        probe.write_text(resealed(settings, sealed))
    except ConfigurationError as error:
        raise ConfigurationError(f"{error} Or start afresh with another --state-dir.") from None


class _Places(BaseModel):
    conversations: dict[str, str] = {}
    """The latest conversation of each speaker."""
    seen: dict[str, int] = {}
    """For each workflow, the last journal entry that was shown."""


class Bookmarks:
    def __init__(self, folder: Path) -> None:
        self._file = folder / "chat.json"
        self._places = _Places()
        # Without the file the chat starts anew, and `--conversation` still finds the old one.
        with suppress(FileNotFoundError, ValidationError):
            self._places = _Places.model_validate_json(self._file.read_bytes())
        self.conversations, self.seen = self._places.conversations, self._places.seen

    def save(self) -> None:
        draft = self._file.with_suffix(".new")
        draft.write_text(self._places.model_dump_json(), encoding="utf-8")
        draft.replace(self._file)
