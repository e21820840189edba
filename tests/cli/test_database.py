import json
import multiprocessing
from contextlib import closing

import pytest

from surecall.devserver.processes import free_port
from surecall.keyring import Keyring
from surecall.store import schema_version
from surecall.store.database import Database
from tests.helpers.commands import CommandLine


async def test_upgrade_says_what_it_did(database_url, monkeypatch, capsys):
    cli = CommandLine(monkeypatch, capsys, database_url)
    assert "Created the tables in" in (await cli("db", "upgrade")).out
    for scheme in ("postgres", "postgresql+asyncpg"):
        odd = database_url.replace("postgresql:", f"{scheme}:").replace("sqlite:", "sqlite+aiosqlite:")
        monkeypatch.setenv("SURECALL_DATABASE_URL", f" {odd}\n")
        assert "already" in (await cli("db", "upgrade")).out


def upgrade_together(urls, barrier, results):
    for url in urls:
        barrier.wait(120)
        try:
            with closing(Database(url)) as database:
                results.put((url, schema_version.upgrade(database)[0] or "created"))
        except Exception as error:
            results.put((url, f"failed: {error!r}"))


def test_concurrent_upgrades_create_the_tables_once(postgres_server, tmp_path):
    urls = [postgres_server.create_database(), *(f"sqlite:///{tmp_path}/{n}/new.db" for n in range(8))]
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    barrier, results = context.Barrier(3), context.Queue()
    processes = [context.Process(target=upgrade_together, args=(urls, barrier, results)) for _ in range(3)]
    for process in processes:
        process.start()
    ended = [results.get(timeout=150) for _ in range(3 * len(urls))]
    for process in processes:
        process.join()
    assert [it for _, it in ended if it.startswith("failed")] == []
    assert sorted(url for url, it in ended if it == "created") == sorted(urls)


@pytest.mark.parametrize("password", ["qqq%40zzz", "qqq@zzz", "qqq/zzz#?:", "qqq zzz%", "qqq@zzz/a@zzz"])
async def test_a_password_is_never_printed(password, monkeypatch, capsys):
    cli = CommandLine(monkeypatch, capsys, f"postgres://u:{password}@127.0.0.1:{free_port()}/shop")
    ran = await cli("db", "upgrade", "--json")
    assert (ran.status, json.loads(ran.out)["error"]["code"]) == (1, "database_unavailable")
    assert "@127.0.0.1" in ran.err
    assert not any(part in ran.out + ran.err for part in ("qqq", "zzz"))


async def test_an_unusable_database_is_named_and_left_alone(tmp_path, monkeypatch, capsys):
    (notes := tmp_path / "notes.txt").write_text("not a database, " * 99)
    for url, why in [
        (f"sqlite:///{notes}", "file is not a database"),
        (f"sqlite:///{tmp_path}", "unable to open"),
        ("sqlite://", "in-memory"),
        ("mysql://u@127.0.0.1/x", "not supported"),
        ("shop.db", "cannot be read"),
        (f"postgresql+asyncpg://u@127.0.0.1:{free_port()}/x?nonsense=1", "nonsense"),
    ]:
        ran = await CommandLine(monkeypatch, capsys, url)("db", "upgrade")
        assert (ran.status, why in ran.err) == (1, True), ran.err
    assert notes.read_text() == "not a database, " * 99


async def test_a_new_key_is_one_that_rotate_takes(tmp_path, monkeypatch, capsys):
    cli = CommandLine(monkeypatch, capsys, f"sqlite:///{tmp_path}/s.db")
    await cli("db", "upgrade")
    assert "is not set" in (await cli("keys", "rotate")).err
    entry = (await cli("keys", "new")).out
    monkeypatch.setenv("SURECALL_ENCRYPTION_KEYS", entry)
    assert f"0 values under {Keyring.parse(entry).current_id}" in (await cli("keys", "rotate")).out
