"""The manual stays true: its links lead somewhere, and its examples run."""

import os
import re
import shlex
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest

import tailflower
from strategies.base.resolving import resolve_strategy
from tailflower.comparison.arms import make_arms
from tailflower_core.config.settings import Config

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_config_key_is_documented():
    manual = "".join(
        (ROOT / f"docs/{name}.md").read_text() for name in ("configuration", "rounds", "testing")
    )
    schema = Config.model_json_schema()
    sections = [schema, *(v for k, v in schema["$defs"].items() if k not in ("Schema", "Column"))]
    keys = {key for section in sections for key in section["properties"]}
    assert [key for key in keys if not re.search(rf"\b{key}\b", manual)] == []


def test_the_testing_pages_tests_pass_in_a_users_project(tmp_path):
    (tmp_path / "test_mine.py").write_text(blocks("docs/testing.md", "python")[0])
    shown = subprocess.check_output([sys.executable, "-m", "pytest"], cwd=tmp_path, text=True)
    assert "2 passed" in shown


def test_the_own_model_and_strategy_examples_learn(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for code in blocks("docs/extending.md", "python"):
        (tmp_path / code.split()[1]).write_text(code)
    for line in blocks("docs/extending.md", "console"):
        changes = [*shlex.split(line)[3::2], "workers=1"]
        assert tailflower.simulate(changes=changes, quiet=True).test["accuracy"] > 0.8


@pytest.mark.parametrize(("table", "runs"), [("cifar10", 24), ("cifar100", 24), ("clients", 16)])
def test_the_posters_comparisons_have_valid_arms(tmp_path, table, runs):
    stand_in = tmp_path / "tailflower"
    stand_in.write_text("#!/bin/sh\nprintf '%s\\t' \"$@\"; echo")
    stand_in.chmod(0o755)
    path = {"PATH": f"{tmp_path}:{os.defpath}"}
    calls = subprocess.check_output([ROOT / f"examples/poster/{table}.sh"], env=path, text=True)
    configs = []
    for call in calls.splitlines():
        _, config, *options = call.split("\t")
        vary = [value for option, value in pairwise(options) if option == "--vary"]
        configs += [resolve_strategy(arm.config) for arm in make_arms(config, vary, [])]
    assert len({config.model_dump_json() for config in configs}) == runs
    assert {config.relabel.composition for config in configs} == {"published"}
