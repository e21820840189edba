"""Finding the servers' programs, and fetching them once where they are not installed."""

import asyncio
import fcntl
import os
import shutil
import sys
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from pathlib import Path
from threading import Thread
from typing import Any, TypeVar

from surecall.api.errors import ConfigurationError

T = TypeVar("T")

TEMPORAL_PACKAGE = "temporalio-cli >=1.7"
POSTGRES_PACKAGE = "postgresql >=15"
COMPOSE_PACKAGE = "docker-compose >=2.32"
DEBIAN_POSTGRES = Path("/usr/lib/postgresql")
# PostgreSQL refuses to run as root, and the account it runs as cannot read root's home.
ROOT_CACHE = Path("/var/cache/surecall")
_CONDA_PLATFORMS = {"linux-64", "linux-aarch64", "osx-64", "osx-arm64"}


def temporal_binary() -> Path:
    """The `temporal` on PATH, else a copy in the user's cache folder."""
    if installed := shutil.which("temporal"):
        return Path(installed)
    return _fetch_once("Temporal", _user_cache() / "temporal", _install_temporal) / "temporal"


def postgres_binaries() -> Path:
    """The folder that holds `initdb` and `postgres`: on PATH, else Debian's newest, else a cached copy."""
    on_path = [Path(found).resolve()] if (found := shutil.which("postgres")) else []
    debian = sorted(DEBIAN_POSTGRES.glob("*/bin/postgres"), key=lambda path: -float(path.parts[-3]))
    for server in on_path + debian:
        if server.with_name("initdb").exists():
            return server.parent
    cache = ROOT_CACHE if os.geteuid() == 0 else _user_cache()
    return _fetch_once("PostgreSQL", cache / "postgresql", lambda to: _install(POSTGRES_PACKAGE, to))


def compose_binary() -> Path:
    """A cached `docker-compose`. One on PATH may be version 1, which reads another format."""
    prefix = _user_cache() / "compose"
    return _fetch_once("Docker Compose", prefix, lambda to: _install(COMPOSE_PACKAGE, to)) / "docker-compose"


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end, whether or not this thread already runs an event loop."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(asyncio.run(work))
        except BaseException as error:
            outcome.set_exception(error)

    Thread(target=run, daemon=True).start()  # A daemon, so that Ctrl-C does not wait for a download.
    return outcome.result()


def _user_cache() -> Path:
    default = Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")
    return Path(os.environ.get("XDG_CACHE_HOME") or default) / "surecall"


def _fetch_once(name: str, prefix: Path, install: Callable[[Path], Coroutine[Any, Any, None]]) -> Path:
    # Conda packages have their prefix written into them, so a marker stands in for an atomic rename.
    complete = prefix / ".complete"
    if complete.exists():
        return prefix / "bin"
    print(f"{name} is not installed. Fetching it, once, into {prefix} ...", file=sys.stderr, flush=True)
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with prefix.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                shutil.rmtree(prefix, ignore_errors=True)
                run_blocking(install(prefix))
                complete.touch()
    except Exception as error:
        raise ConfigurationError(
            f"Could not fetch {name} into {prefix}: {error}. Check the network and the disk and try again, "
            f"or install {name} yourself and put it on PATH."
        ) from error
    return prefix / "bin"


async def _install(package: str, prefix: Path) -> None:
    import rattler  # Slow to load, and needed once per machine.

    records = await rattler.solve(
        ["conda-forge"], [package], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())


async def _install_temporal(prefix: Path) -> None:
    from rattler import Subdir
    from temporalio.testing import WorkflowEnvironment

    if str(Subdir.current()) in _CONDA_PLATFORMS:
        await _install(TEMPORAL_PACKAGE, prefix)
        return
    # The SDK downloads only as part of starting a server.
    folder = prefix / "bin"
    folder.mkdir(parents=True)
    await (await WorkflowEnvironment.start_local(download_dest_dir=str(folder))).shutdown()
    next(folder.glob("temporal*")).rename(folder / "temporal")
