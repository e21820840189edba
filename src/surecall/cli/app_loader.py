"""Finding the app that APP names."""

import importlib
import sys
import tomllib
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from surecall.api.errors import ConfigurationError, SurecallError

if TYPE_CHECKING:
    from surecall.worker import App

AppArgument = Annotated[
    str, typer.Argument(metavar="APP", help="module:attribute of an Agent, a list or an App.")
]
APP_OR_PROJECTS = "module:attribute. Default: `app` under tool.surecall in this folder's pyproject.toml."


class Project(NamedTuple):
    app: str
    folder: Path


def find_project() -> Project | None:
    """What the nearest pyproject.toml names under [tool.surecall]."""
    files = (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents))
    if (file := next(filter(Path.is_file, files), None)) is None:
        return None
    try:
        tools = tomllib.loads(file.read_text(encoding="utf-8-sig")).get("tool", {})
    except (OSError, ValueError) as error:
        raise ConfigurationError(f"{file} cannot be read: {error}. Mend it, or give APP.") from None
    name = tools.get("surecall", {}).get("app")
    return Project(str(name), file.parent) if name else None


def app_named_here() -> str | None:
    """Not from a folder below the project's, where its recorded versions and pins would be missed."""
    project = find_project()
    return project.app if project and project.folder == Path.cwd() else None


def load_app(name: str, folder: Path | None = None) -> "App":
    """Import from `folder`, by default the current one, as `python -m` would."""
    module_name, _, attribute = name.partition(":")
    if not (all(part.isidentifier() for part in module_name.split(".")) and attribute.isidentifier()):
        raise ConfigurationError(f"APP is {name!r}. Write it as module:attribute, such as worker.app:app.")
    from surecall.worker import App

    sys.path.insert(0, str(folder or Path.cwd()))
    module = _imported(module_name)
    if not hasattr(module, attribute):
        apps = [f"{module_name}:{key}" for key, it in vars(module).items() if isinstance(it, App)]
        remedy = f"Try {' or '.join(apps)}." if apps else "Name its Agent, list or App after the colon."
        raise ConfigurationError(f"The module {module_name} has no attribute {attribute}. {remedy}")
    return App.of(getattr(module, attribute))


def _imported(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except SurecallError:
        raise
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise ConfigurationError(
                f"There is no module {name}. Run this from your project's folder."
            ) from None
        _print_apps_frames(error)
        raise ConfigurationError(
            f"{name} cannot be imported: {type(error).__name__}: {error}. The lines above say where."
        ) from None


def _print_apps_frames(error: Exception) -> None:
    """Without the fifty lines that lead to the import. Only Python's own hook suggests a misspelt name."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith((__name__, "importlib")):
        frames = frames.tb_next
    sys.__excepthook__(type(error), error.with_traceback(frames), frames)


def load_default() -> "App":
    """The nearest project's app, else the shop."""
    project = find_project()
    return load_app(*project) if project else load_shop()


def load_shop() -> "App":
    """A wheel carries the shop inside the package, and a checkout has it at the root."""
    package = Path(__file__).parents[1]
    packaged = package / "shop"
    return load_app("worker.app:app", packaged if packaged.is_dir() else package.parents[1])
