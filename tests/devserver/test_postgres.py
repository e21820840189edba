import psycopg
import pytest

from surecall.testing import PostgresServer


def test_commits_survive_both_kinds_of_restart(tmp_path):
    with PostgresServer(tmp_path / "a folder") as server:
        url = server.create_database()
        for mode in ("fast", "immediate"):
            with psycopg.connect(url) as connection:
                connection.execute(f"CREATE TABLE {mode} AS SELECT 'é' AS kept")
            server.restart(mode)
            with psycopg.connect(url) as connection:
                assert connection.execute(f"SELECT kept FROM {mode}").fetchall() == [("é",)]
    assert (tmp_path / "a folder/postgres.log").read_text().count("automatic recovery") == 1


def test_it_listens_on_loopback_and_wants_its_password(postgres_server):
    with psycopg.connect(postgres_server.create_database()) as connection:
        assert connection.execute("SHOW listen_addresses").fetchone() == ("127.0.0.1",)
    with pytest.raises(psycopg.OperationalError, match="password"):
        psycopg.connect(postgres_server.url(), password="wrong")
