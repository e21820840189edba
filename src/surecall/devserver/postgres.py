"""A real PostgreSQL server of your own, as a child process."""

import os
import pwd
import secrets
import shutil
import signal
import sys
from pathlib import Path
from typing import Any, Literal, Self

import psycopg
from psycopg import sql

from surecall.api.errors import ConfigurationError
from surecall.devserver.binaries import postgres_binaries
from surecall.devserver.processes import LOOPBACK, Child, free_port, require_free

Shutdown = Literal["fast", "immediate"]

_SIGNALS = {"fast": signal.SIGINT, "immediate": signal.SIGQUIT}
_SETTINGS = (f"listen_addresses={LOOPBACK}", "unix_socket_directories=", "max_connections=300")


class PostgresServer:
    """Listens on loopback, asks for a random password, and keeps its data in `directory`."""

    def __init__(self, directory: Path, *, port: int | None = None) -> None:
        self.directory = directory
        self.port = port or free_port()
        self._home = directory / "postgres"
        self._log = directory / "postgres.log"
        self._child: Child | None = None

    @property
    def pid(self) -> int | None:
        return self._child.pid if self._child else None

    def url(self, database: str = "postgres") -> str:
        return (
            f"postgresql://postgres:{(self._home / 'password').read_text()}@{LOOPBACK}:{self.port}/{database}"
        )

    def create_database(self, template: str = "template1") -> str:
        """Make a database and give its URL. It is empty, unless `template` names another to copy."""
        name = f"db_{secrets.token_hex(6)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            names = map(sql.Identifier, (name, template))
            connection.execute(sql.SQL("CREATE DATABASE {} TEMPLATE {}").format(*names))
        return self.url(name)

    def start(self) -> Self:
        """Return once the server takes queries. Starting a running server does nothing."""
        if self._child and self._child.running:
            return self
        self.stop()
        require_free(self.port, "PostgreSQL")
        if not (self._home / "data").exists():
            self._initialise()
        settings = [f"--{setting}" for setting in (*_SETTINGS, f"port={self.port}")]
        child = self._run("postgres", "-D", "{home}/data", *settings)
        child.wait_until(self._ready, "PostgreSQL")
        self._child = child
        return self

    def stop(self, mode: Shutdown = "fast") -> None:
        """`immediate` is a crash: no checkpoint, and recovery at the next start."""
        if self._child:
            self._child.stop(_SIGNALS[mode], grace=30)
            self._child = None

    def restart(self, mode: Shutdown = "fast") -> None:
        self.stop(mode)
        self.start()

    def _initialise(self) -> None:
        self._home.mkdir(mode=0o700, parents=True, exist_ok=True)
        shutil.rmtree(self._home / "new", ignore_errors=True)
        (self._home / "password").write_text(secrets.token_hex(16))
        if account := _unprivileged_account():
            for path in (self._home, self._home / "password"):
                os.chown(path, account.pw_uid, account.pw_gid)
        options = ("--username=postgres", "--auth=scram-sha-256", "--encoding=UTF8", "--no-locale")
        with self._run("initdb", "--pgdata={home}/new", "--pwfile={home}/password", "-N", *options) as initdb:
            if initdb.process.wait() != 0:
                raise ConfigurationError(f"PostgreSQL's initdb failed:\n{self._log.read_text()[-2_000:]}")
        (self._home / "new").rename(self._home / "data")

    def _run(self, program: str, *arguments: str) -> Child:
        account = _unprivileged_account()
        identity: dict[str, Any] = (
            {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []} if account else {}
        )
        # Root's folders, pytest's among them, are closed to other accounts. An open descriptor lets
        # the server into its own folder without loosening those above it.
        descriptor = os.open(self._home, os.O_RDONLY)
        home = f"/proc/self/fd/{descriptor}" if account and sys.platform == "linux" else self._home.resolve()
        try:
            return Child(
                [postgres_binaries() / program, *(argument.format(home=home) for argument in arguments)],
                log=self._log,
                orphan_signal=signal.SIGQUIT,  # Unlike SIGKILL, this frees the shared memory.
                cwd="/",
                env={"PATH": os.defpath, "LC_ALL": "C"},
                pass_fds=[descriptor],
                **identity,
            )
        finally:
            os.close(descriptor)

    def _ready(self) -> bool:
        try:
            psycopg.connect(self.url(), connect_timeout=2).close()
        except psycopg.OperationalError:
            return False
        return True

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()


def _unprivileged_account() -> pwd.struct_passwd | None:
    """PostgreSQL refuses to run as root."""
    return pwd.getpwnam("nobody") if os.geteuid() == 0 else None
