"""The JSON files that `surecall check --record` writes."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from surecall.api.errors import ConfigurationError
from surecall.base_models import describe

T = TypeVar("T")


def read(path: Path, form: TypeAdapter[T]) -> T:
    try:
        return form.validate_python(json.loads(path.read_bytes()))
    except OSError as error:
        cause = error.strerror
    except ValidationError as error:
        cause = describe(error)
    except (ValueError, RecursionError) as error:
        cause = f"it is not JSON: {error}"
    raise ConfigurationError(
        f"{path} cannot be read ({cause}). Restore it from version control, or write a new one with "
        "--record once it is out of the way."
    )


def write(path: Path, text: str) -> None:
    draft = path.with_name(f"{path.name}.new")
    try:
        draft.write_bytes(f"{text}\n".encode())
        draft.replace(path)
    except OSError as error:
        raise ConfigurationError(f"{path} cannot be written ({error.strerror}). Check its folder.") from None
