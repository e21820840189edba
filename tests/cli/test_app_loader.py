"""Which app `surecall dev` runs when it is given none."""

import sys

import pytest

from surecall import ConfigurationError
from surecall.cli.app_loader import load_default


@pytest.fixture
def metadata(tmp_path, monkeypatch):
    (tmp_path / "below").mkdir()
    monkeypatch.chdir(tmp_path / "below")
    monkeypatch.setattr(sys, "path", [*sys.path])
    return tmp_path / "pyproject.toml"


def test_the_projects_app_is_found_from_a_folder_below_it(metadata):
    metadata.write_text('[tool.surecall]\napp = "named_in_pyproject:agent"', encoding="utf-8-sig")
    source = 'from surecall import Agent\nagent = Agent("mine", instructions="Help.")'
    metadata.with_name("named_in_pyproject.py").write_text(source)
    assert [agent.name for agent in load_default().agents] == ["mine"]


def test_another_kind_of_project_gets_the_shop(metadata):
    metadata.write_text('[project]\nname = "other"')
    assert [agent.name for agent in load_default().agents] == ["support"]


def test_a_broken_file_does_not_fall_back_to_the_shop(metadata):
    metadata.write_text("[tool.surecall")
    with pytest.raises(ConfigurationError, match=r"pyproject\.toml cannot be read"):
        load_default()
