"""Reading YAML and JSON Lines into plain data that remembers its lines."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import yaml

from surecall.api.errors import SurecallError
from surecall.base_models import Json

MAX_FILE_BYTES = 50_000_000
MAX_ALIASED_VALUES = 200_000
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_GLUED_COMMENT = re.compile(r"[ \t]+#[^\s#]\S*")


class EvalError(SurecallError):
    code = "bad_eval"


def error_at(path: Path, line: int, cause: str) -> EvalError:
    return EvalError(f"{path}:{line}: {cause}")


class Fields(dict[str, Json]):
    """A mapping, with the line of each key."""

    def __init__(self, line: int) -> None:
        self.line = line
        self.lines: dict[str, int] = {}

    def put(self, name: str, value: Json, line: int) -> None:
        self[name], self.lines[name] = value, line


def line_of(data: Json, steps: Iterable[str | int], line: int) -> int:
    """The line of the deepest of `steps` that is there."""
    for step in steps:
        if isinstance(data, dict) and step in data:
            line = data.lines[str(step)] if isinstance(data, Fields) else line
            data = data[step]
        elif isinstance(data, list) and isinstance(step, int) and step < len(data):
            data = data[step]
            line = data.line if isinstance(data, Fields) else line
    return line


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise EvalError(f"{path} is larger than {MAX_FILE_BYTES // 10**6} MB. Split it.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise error_at(path, line, "this is not UTF-8. Save the file as UTF-8.") from None
    except OSError as error:
        raise EvalError(f"Cannot read {path}: {error.strerror}.") from None


def write_text(path: Path, text: str) -> None:
    """An older file is replaced only by a complete one."""
    target = path.resolve()
    is_stream = path.exists() and not path.is_file()
    draft = path if is_stream else target.with_name(f".{target.name}.part")
    try:
        draft.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
        if not is_stream:
            draft.replace(target)
    except OSError as error:
        raise EvalError(f"Cannot write {path}: {error.strerror}.") from None


def json_lines(path: Path) -> Iterator[tuple[int, Json]]:
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip():
            continue
        try:
            yield number, json.loads(line, object_pairs_hook=_without_duplicates)
        except json.JSONDecodeError as error:
            cause = f"{error.msg} at column {error.colno}. Each line must be one whole JSON object."
            raise error_at(path, number, cause) from None
        except ValueError as error:
            raise error_at(path, number, str(error)) from None
        except RecursionError:
            raise error_at(path, number, "this is nested too deeply.") from None


def _without_duplicates(pairs: list[tuple[str, Json]]) -> Json:
    fields: dict[str, Json] = {}
    for name, value in pairs:
        if name in fields:
            raise ValueError(_twice(name))
        fields[name] = value
    return fields


def _twice(name: str) -> str:
    return f"`{name}` is given twice. Keep one."


def yaml_documents(path: Path) -> Iterator[tuple[int, Json]]:
    text = read_text(path)
    reader = _YamlReader(path, text)
    try:
        for node in yaml.compose_all(text, Loader=yaml.BaseLoader):
            if (value := reader.value(node)) is not None:
                yield node.start_mark.line + 1, value
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        began = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        remedy = "Indent with spaces, and quote text that holds `: ` or starts with punctuation."
        raise error_at(path, line, f"{error.problem}{began}. {remedy}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise error_at(path, line, "this holds a control character. Save the file as UTF-8 text.") from None
    except RecursionError:
        raise error_at(path, reader.line, "this is nested too deeply, or contains itself.") from None


class _YamlReader:
    """YAML's own typing would turn `no` into false and `01234` into 668."""

    def __init__(self, path: Path, text: str) -> None:
        self._path, self._text = path, text
        self._values_left = len(text) + MAX_ALIASED_VALUES
        self.line = 1

    def value(self, node: yaml.Node) -> Json:
        self.line = node.start_mark.line + 1
        self._values_left -= 1
        if self._values_left < 0:
            raise error_at(self._path, self.line, f"aliases expand to over {MAX_ALIASED_VALUES:,} values.")
        if not node.tag.startswith("tag:yaml.org"):
            raise error_at(self._path, self.line, f"YAML reads `{node.tag}` as a tag. Quote the text.")
        if isinstance(node, yaml.MappingNode):
            return self._fields(node)
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else self._unquoted(node)
        return [self.value(item) for item in node.value]

    def _fields(self, node: yaml.MappingNode) -> Fields:
        fields, merged = Fields(node.start_mark.line + 1), []
        for key, held in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise error_at(self._path, line, "a key must be text. Quote text that holds braces.")
            if key.value in fields:
                raise error_at(self._path, line, _twice(key.value))
            value = self.value(held)
            others = value if isinstance(value, list) else [value]
            if key.value == "<<" and all(isinstance(other, Fields) for other in others):
                merged += others
            else:
                fields.put(key.value, value, line)
        for other in merged:
            for name in [name for name in other if name not in fields]:
                fields.put(name, other[name], other.lines[name])
        return fields

    def _unquoted(self, node: yaml.ScalarNode) -> Json:
        """A number only where writing it out gives the same text, so that nothing is lost."""
        text: str = node.value
        if text and (comment := _GLUED_COMMENT.match(self._text, node.end_mark.index)):
            cause = f"YAML would drop `{comment[0].strip()}`. Quote the text, or start a comment with `# `."
            raise error_at(self._path, node.end_mark.line + 1, cause)
        if _NUMBER.fullmatch(text) and json.dumps(number := json.loads(text)) == text:
            return number
        return _WORDS.get(text, text)
