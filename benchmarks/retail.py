"""The recorded conversations in the corpus's retail folder, and tools that give the recorded results."""

import json
import os
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.call_log import CallLog

CORPUS = "SURECALL_CORPUS"

calls, _repeats = CallLog.of_this_process("tools"), CallLog.of_this_process("repeats")


class RecordedError(Exception):
    """The tool refused this call in the recording."""


def _read(name: str) -> str:
    return (Path(os.environ[CORPUS]) / "retail" / name).read_text(encoding="utf-8")


@cache
def policy() -> str:
    return _read("policy.md")


@cache
def tools() -> list[dict[str, Any]]:
    declared: list[dict[str, Any]] = json.loads(_read("tools.json"))
    return declared


@cache
def conversations() -> dict[str, list[dict[str, Any]]]:
    """The turns of each, by its ID."""
    return {each["id"]: each["turns"] for each in map(json.loads, _read("conversations.jsonl").splitlines())}


def result_of(call: dict[str, Any]) -> Any:
    """The recording keeps a record as JSON text. A tool would return the object."""
    text = call.get("error") or call["output"]
    return json.loads(text) if text.startswith(("{", "[")) else text


class Backend:
    """A call that is made twice in a conversation gets its recorded results in order, in any process."""

    def __init__(self) -> None:
        self._results: dict[tuple[str, str, str], list[dict[str, Any]]] = defaultdict(list)
        for conversation, turns in conversations().items():
            for call in (call for turn in turns for each in turn["rounds"] for call in each["calls"]):
                self._results[conversation, call["name"], _canonical(call["args"])].append(call)

    def run(self, conversation: str, name: str, args: dict[str, Any]) -> Any:
        calls.add(name, conversation)
        results = self._results[key := (conversation, name, _canonical(args))]
        if len(results) > 1:
            _repeats.add(*key)
        recorded = results[_repeats.read().count(list(key)) - 1 if len(results) > 1 else 0]
        if "error" in recorded:
            raise RecordedError(recorded["error"])
        return result_of(recorded)


def _canonical(args: dict[str, Any]) -> str:
    return json.dumps(args, sort_keys=True)
