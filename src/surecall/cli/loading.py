"""Finding the app that APP names."""

import importlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from surecall.core.errors import ConfigurationError

if TYPE_CHECKING:
    from surecall.worker import App

AppArgument = Annotated[
    str, typer.Argument(metavar="APP", help="module:attribute of an Agent, a list or an App.")
]


def load_app(name: str, folder: Path | None = None) -> "App":
    """Import from `folder`, by default the current one, as `python -m` would."""
    from surecall.worker import App

    module_name, _, attribute = name.partition(":")
    if not (all(part.isidentifier() for part in module_name.split(".")) and attribute.isidentifier()):
        raise ConfigurationError(f"APP is {name!r}. Write it as module:attribute, such as worker.app:app.")
    sys.path.insert(0, str(folder or Path.cwd()))
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        raise ConfigurationError(
            f"There is no module {module_name}. Run this from your project's folder."
        ) from None
    if not hasattr(module, attribute):
        raise ConfigurationError(f"The module {module_name} has no attribute {attribute}.")
    return App.of(getattr(module, attribute))


def load_shop() -> "App":
    """A wheel carries the shop inside the package, and a checkout has it at the root."""
    package = Path(__file__).parents[1]
    packaged = package / "shop"
    return load_app("worker.app:app", packaged if packaged.is_dir() else package.parents[1])
