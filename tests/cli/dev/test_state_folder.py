from pathlib import Path

from surecall.cli.dev.stack import state_folder


def test_a_project_keeps_one_state_whichever_of_its_folders_dev_starts_in(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text('[tool.surecall]\napp = "worker.app:app"\n')
    (below := tmp_path / "activities").mkdir()
    monkeypatch.chdir(below)
    assert state_folder(None, None) == tmp_path / ".surecall"
    assert state_folder(None, "other:app") == below / ".surecall"
    assert state_folder(Path("own"), None) == below / "own"
