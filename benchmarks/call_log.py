"""How the worker and the stand-in tell the driver what they did: a line of JSON each, appended to a file."""

import json
import os
from pathlib import Path
from typing import Any

FOLDER = "BENCHMARK_FOLDER"


class CallLog:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None

    @classmethod
    def of_this_process(cls, name: str) -> "CallLog":
        return cls(Path(os.environ.get(FOLDER, ".")) / name)

    def add(self, *entry: object) -> None:
        """Unbuffered, so that a killed process has lost nothing."""
        if self._descriptor is None:
            self._descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        os.write(self._descriptor, json.dumps(entry).encode() + b"\n")

    def read(self) -> list[Any]:
        self._path.touch()
        return [json.loads(line) for line in self._path.read_bytes().splitlines()]

    def take(self) -> list[Any]:
        """Read and empty it, while the writer is at rest."""
        entries = self.read()
        self._path.write_bytes(b"")
        return entries
