"""Nothing in the manual is unrun, unlinked or left out."""

import re
from functools import cache
from importlib import import_module
from pathlib import Path

import pytest
import yaml
from typer.main import get_command

import surecall
from docs import api_reference
from surecall import Settings
from surecall.cli import app
from tests.manual.exceptions import RUN_ELSEWHERE
from tests.manual.pages import PAGES, ROOT, blocks
from tests.manual.running import must_run, promised_by

NOT_FOR_THIS_TEST = {"js", "json", "mermaid", "pyi", "text", "yaml"}


def read(page):
    return PAGES[page].read_text(encoding="utf-8")


@cache
def run_here():
    modules = [import_module(f"tests.manual.{file.stem}") for file in Path(__file__).parent.glob("test_*.py")]
    tests = [it for module in modules for name, it in vars(module).items() if name.startswith("test_")]
    return {it for test in tests for it in promised_by(test)}


def not_run_here(page, language):
    return must_run(page, language) - run_here()


def test_every_block_is_run_or_excused():
    places = {
        (page, it.language) for page in PAGES for it in blocks(page) if it.language not in NOT_FOR_THIS_TEST
    }
    assert {it for place in places - RUN_ELSEWHERE.keys() for it in not_run_here(*place)} == set()


@pytest.mark.parametrize(("page", "language"), RUN_ELSEWHERE)
def test_a_page_has_only_the_blocks_that_another_test_runs(page, language):
    file, count = RUN_ELSEWHERE[page, language]
    assert page in (ROOT / file).read_text(encoding="utf-8")
    assert len(not_run_here(page, language)) == count


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", read(page)):
        file = PAGES[page].parent / target if target else PAGES[page]
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", read(file.name), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings]


def test_the_readme_links_every_page():
    linked = set(re.findall(r"([\w-]+\.md)\)", read("README.md")))
    assert PAGES.keys() - linked == {"README.md"}


def test_each_setting_has_one_row_with_its_default():
    shown = []
    for names, defaults in re.findall(r"^\| (`SURECALL_.*?) \| (.*?) \|", read("settings.md"), re.MULTILINE):
        names, defaults = re.findall(r"SURECALL_(\w+)", names), defaults.replace("`", "").split(", ")
        shown += zip(names, defaults * len(names) if len(defaults) == 1 else defaults, strict=True)
    assert sorted(name for name, _ in shown) == sorted(name.upper() for name in Settings.model_fields)
    for name, default in shown:
        if (actual := Settings.model_fields[name.lower()].default) not in (None, ()):
            assert default == str(actual).lower(), name


def test_the_api_reference_is_up_to_date():
    assert read("api.md") == api_reference.page(), "run `make reference`"


def test_the_api_reference_has_every_exported_name():
    assert set(surecall.__all__) <= set(re.findall(r"^### (\w+)", read("api.md"), re.MULTILINE))


@pytest.mark.parametrize("page", ["architecture.md", "contributing.md"])
def test_the_files_that_a_page_names_exist(page):
    named = re.findall(r"`([\w/]+(?:/|\.py))`", read(page))
    assert named
    assert [it for it in named if not ((ROOT / it).exists() or (ROOT / "src/surecall" / it).exists())] == []


def test_contributors_are_told_of_every_make_target():
    targets = re.search(r"^\.PHONY: (.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)[1].split()
    assert sorted(re.findall(r"^\| `make (\w+)`", read("contributing.md"), re.MULTILINE)) == sorted(targets)


def test_every_command_is_listed():
    listed = set(re.findall(r"[\[ ]`([a-z]+)", read("cli.md").partition("\n## ")[0]))
    assert get_command(app).commands.keys() <= listed


def test_every_alert_says_what_to_do():
    [group] = yaml.safe_load((ROOT / "monitoring/alerts.yml").read_text())["groups"]
    listed = re.findall(r"^\| `(Surecall\w+)`", read("operations.md"), re.MULTILINE)
    assert sorted(listed) == sorted(rule["alert"] for rule in group["rules"])


@pytest.mark.parametrize("page", PAGES)
def test_surecall_is_never_installed_by_name(page):
    assert not re.search(r"pip install[^`\n]* ['\"]?surecall\b", read(page))
