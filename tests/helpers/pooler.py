"""A real PgBouncer in transaction mode, on loopback, in front of a `PostgresServer`."""

import os
import shutil
import weakref
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import sqlalchemy as sa

from surecall.devserver.postgres import PostgresServer, _unprivileged_account
from surecall.devserver.processes import LOOPBACK, Child, free_port


def on_port(url, port):
    return sa.make_url(url).set(port=port).render_as_string(hide_password=False)


@contextmanager
def pgbouncer(server_url, **settings):
    """Yields its port, which serves all of the server's databases. `settings` are PgBouncer's own."""
    if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("runs a real pooler; install pgbouncer")
    server, port = sa.make_url(server_url), free_port()
    with TemporaryDirectory(prefix="pgbouncer-") as name:
        folder, identity = Path(name), {}
        settings = {
            "listen_addr": LOOPBACK,
            "listen_port": port,
            "unix_socket_dir": "",
            "auth_type": "scram-sha-256",
            "auth_file": folder / "users",
            "pool_mode": "transaction",
            "max_client_conn": 300,
        } | settings
        lines = ["[databases]", f"* = host={LOOPBACK} port={server.port}", "[pgbouncer]"]
        lines += [f"{setting} = {value}" for setting, value in settings.items()]
        (folder / "pgbouncer.ini").write_text("\n".join([*lines, ""]))
        (folder / "users").write_text(f'"{server.username}" "{server.password}"\n')
        if account := _unprivileged_account():  # PgBouncer too refuses to run as root.
            for path in (folder, *folder.iterdir()):
                os.chown(path, account.pw_uid, account.pw_gid)
            identity = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
        child = Child([program, "pgbouncer.ini"], log=folder / "log", cwd=folder, **identity)
        try:
            child.wait_until(lambda: "process up" in (folder / "log").read_text(), "PgBouncer")
            yield port
        finally:
            child.kill()


class PooledPostgres(PostgresServer):
    """Its URLs lead to a pooler, which stays up while the server restarts."""

    _pooler_port = None

    def url(self, database="postgres"):
        direct = super().url(database)
        return on_port(direct, self._pooler_port) if self._child else direct

    def start(self):
        super().start()
        if self._pooler_port is None:
            stack = ExitStack()
            weakref.finalize(self, stack.close)
            # Fewer connections than one process opens, so that they change hands all the time.
            pooler = pgbouncer(super().url(), default_pool_size=5, server_login_retry=1)
            self._pooler_port = stack.enter_context(pooler)
        return self
