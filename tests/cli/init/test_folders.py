"""Where `surecall init` writes, and what it refuses."""

import re
import shlex
import subprocess
import sysconfig
import tomllib
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from surecall import ConfigurationError
from surecall.cli.init import contents, init
from surecall.cli.init.contents import project_files, project_name


@pytest.fixture(scope="module")
def project():
    return project_files("shop")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch, project):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(contents, "project_files", lambda name: project)  # Packing it takes a while.


def everything(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def steps(capsys):
    return re.findall(r"^  (.*)", capsys.readouterr().out, re.MULTILINE)


@pytest.mark.parametrize("name", ["a/b/new", "My shop's $HOME; *", "-x", "商店", "~draft", "gone/../new"])
def test_the_printed_cd_leads_to_the_project(name, capsys):
    init(Path(name))
    subprocess.run(["sh", "-c", f"{steps(capsys)[0]} && test -f worker/app.py"], check=True)


@pytest.mark.parametrize("name", [".", "empty", "link"])
def test_an_empty_folder_is_filled_in_place(name, tmp_path, project, capsys):
    Path("empty").mkdir()
    Path("link").symlink_to("empty")
    inode = Path(name).stat().st_ino
    init(Path(name))
    assert Path(name).stat().st_ino == inode
    assert project.items() <= everything(Path(name)).items()
    assert steps(capsys)[0].startswith("cd") == (name != ".")


def test_a_new_repository_keeps_its_files_and_ignores_the_secrets(capsys):
    subprocess.run(["git", "init", "--quiet"], check=True)
    Path("README.md").write_text("Mine")
    Path(".gitignore").write_text("*.log")
    init(Path())
    assert Path("README.md").read_text() == "Mine"
    assert Path("README.surecall.md").exists()
    assert "README.surecall.md shows" in capsys.readouterr().out
    private = ["a.log", ".env", ".surecall/shop.db"]
    asked = ["git", "check-ignore", *private, ".env.example", *map(str, Path("vendor").iterdir())]
    assert subprocess.check_output(asked, text=True).split() == private


@pytest.mark.parametrize("taken", ["worker", "pyproject.toml", "vendor"])
@pytest.mark.parametrize("make", [Path.mkdir, Path.touch, lambda path: path.symlink_to("nowhere")])
def test_nothing_is_written_where_a_name_is_taken(taken, make, tmp_path):
    make(tmp_path / taken)
    before = everything(tmp_path)
    with pytest.raises(ConfigurationError, match=f"already has {taken}. Nothing was changed"):
        init(Path())
    assert everything(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "cause"),
    [("file", "is a file"), ("file/below", "Not a directory"), ("a/" + "n" * 300, "too long")],
)
def test_an_impossible_folder_is_explained(name, cause, tmp_path):
    Path("file").write_text("Mine")
    with pytest.raises(ConfigurationError, match=cause):
        init(Path(name))
    assert everything(tmp_path) == {"file": b"Mine"}


@pytest.mark.parametrize("name", [".", "a/new"])
@pytest.mark.parametrize("fault", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_fault_midway_leaves_nothing(name, fault, tmp_path, monkeypatch):
    Path(".gitignore").write_text("*.log")
    plain = Path.open

    def failing(path, *arguments, **options):
        if path.name == "surecall.versions.json":
            assert path.with_name("Dockerfile").exists()
            raise fault
        return plain(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", failing)
    with pytest.raises((ConfigurationError, KeyboardInterrupt)):
        init(Path(name))
    assert everything(tmp_path) == {".gitignore": b"*.log"}


def test_an_environment_is_made_only_where_the_shell_lacks_the_commands(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"))
    init(Path("ready"))
    assert steps(capsys)[:2] == ["cd ready", "pytest"]
    monkeypatch.setenv("PATH", str(tmp_path))
    init(Path("bare"))
    assert [shlex.split(step)[1] for step in steps(capsys)[1:4]] == ["-m", ".venv/bin/activate", "install"]


@given(st.text())
@example("Surecall")
@example("-agent")
@example("x" * 49 + " y")
def test_any_folder_gives_a_name_that_pip_and_compose_accept(folder):
    assert re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*-agent", project_name(folder))


def test_the_project_has_its_own_name_and_no_path_of_this_machine(project, pytestconfig):
    assert tomllib.loads(project["pyproject.toml"].decode())["project"]["name"] == "shop-agent"
    assert b"\nname: shop-agent\n" in project["docker-compose.yml"]
    assert project_name("商店") != project_name("银行")
    assert [path for path, data in project.items() if bytes(pytestconfig.rootpath) + b"/" in data] == []


def test_the_image_is_built_from_the_projects_own_files(project):
    dockerfile = project["Dockerfile"].decode()
    copied = {
        name for line in re.findall(r"^COPY (?!--)(.*) \S+$", dockerfile, re.M) for name in line.split()
    }
    assert copied == {"requirements.txt", "constraints.txt", "vendor", "activities", "workflows", "worker"}
    assert copied <= {path.split("/")[0] for path in project}
    assert re.findall(r"pip install (.*)", dockerfile) == ["-r requirements.txt"]


def test_a_checkout_on_windows_keeps_the_script_runnable():
    init(Path())
    subprocess.run("git init -q && git add . && rm deploy/*", shell=True, check=True)
    subprocess.run(["git", "-c", "core.autocrlf=true", "checkout", "-q", "deploy"], check=True)
    assert b"\r" in Path("deploy/temporal-cloud.yml").read_bytes()
    assert b"\r" not in Path("deploy/make-env.sh").read_bytes()
