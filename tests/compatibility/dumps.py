"""Databases as SQL text. Recorders import this under an earlier release, so it uses only public names."""

import gzip
import inspect
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import psycopg

from surecall.testing import PostgresServer

RECORDINGS = Path(__file__).with_name("recordings")
KEYS = "fixture:" + "A" * 43 + "="


def dump(database_url):
    if database_url.startswith("sqlite"):
        with closing(sqlite3.connect(database_url.removeprefix("sqlite:///"))) as database:
            return "\n".join(database.iterdump())
    program = inspect.getmodule(PostgresServer).postgres_binaries() / "pg_dump"
    command = [program, "--inserts", "--no-owner", "--no-privileges", database_url]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    # Comments name the server's build, and the backslash commands are psql's own.
    return "\n".join(line for line in lines if line and not line.startswith(("--", "\\")))


def restore(database_url, sql, changes=""):
    """With every card still open, however old the recording is."""
    still_open = "UPDATE surecall_confirmations SET expires_at = '2100-01-01 00:00:00.000000';"
    if database_url.startswith("sqlite"):
        with closing(sqlite3.connect(database_url.removeprefix("sqlite:///"))) as database:
            database.executescript(f"{sql}\n{still_open}{changes}")
    else:
        with psycopg.connect(database_url) as database:
            database.execute(f"{sql}\nSET search_path = public; SET TIME ZONE 'UTC'; {still_open}{changes}")


def save(file, text):
    assert not file.exists(), "never change an earlier recording"
    file.write_bytes(gzip.compress(text.encode(), mtime=0))


def text_of(file):
    return gzip.decompress(file.read_bytes()).decode()
