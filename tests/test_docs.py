import re
import runpy
import shutil
from pathlib import Path

import pytest

import statespeech as ss
from statespeech import corpus, plots, speech
from statespeech.speech import recognition, synthesis

ROOT = Path(__file__).parents[1]
PAGES = {page.relative_to(ROOT).as_posix(): page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]}


def program(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL))


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if program(page)])
def test_a_page_s_examples_run(name, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")  # on Windows, a link needs privileges
    (tmp_path / "examples.py").write_text(program(PAGES[name]), encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    assert runpy.run_path("examples.py")


@pytest.mark.parametrize("name", PAGES)
def test_a_page_s_links_lead_somewhere(name):
    links = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", PAGES[name].read_text(encoding="utf-8"))
    assert [link for link in links if not (PAGES[name].parent / link).exists()] == []


@pytest.mark.parametrize(
    "package", [ss, speech, synthesis, recognition, corpus, plots], ids=lambda package: package.__name__
)
def test_the_reference_lists_every_public_name(package):
    reference = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/reference/*api.md"))
    assert [name for name in package.__all__ if f"::: {package.__name__}.{name}\n" not in reference] == []


def test_the_theory_names_source_files_that_exist():
    paths = re.findall(r"`([\w/]+\.py)`", PAGES["docs/reference/theory.md"].read_text(encoding="utf-8"))
    assert paths
    assert [path for path in paths if not (ROOT / "statespeech" / path).exists()] == []
