"""The cache's rules, with the download replaced. Every other test uses what was really fetched."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from surecall import ConfigurationError
from surecall.devserver import binaries


@pytest.fixture
def downloads(monkeypatch, tmp_path):
    started = []

    async def download(prefix):
        started.append(prefix)
        (prefix / "bin").mkdir(parents=True)
        await asyncio.sleep(0.05)
        if (tmp_path / "offline").exists():
            raise OSError("no route")
        (prefix / "bin/temporal").touch()

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(binaries, "_install_temporal", download)
    return started


def test_the_program_on_path_wins(downloads, tmp_path):
    (tmp_path / "temporal").touch(mode=0o755)
    assert binaries.temporal_binary() == tmp_path / "temporal"
    assert downloads == []


def test_racing_callers_download_once(downloads, capsys):
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda _: binaries.temporal_binary().exists(), range(4)))
    assert len(downloads) == 1
    assert "Fetching" in capsys.readouterr().err


async def test_a_broken_download_is_explained_and_then_redone(downloads, tmp_path):
    (tmp_path / "offline").touch()
    with pytest.raises(ConfigurationError, match=r"no route.*put it on PATH"):
        binaries.temporal_binary()
    (tmp_path / "offline").unlink()
    assert binaries.temporal_binary().exists()
    assert len(downloads) == 2
