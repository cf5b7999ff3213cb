"""The examples in the docs and the notebooks run as they stand."""

import re
import tomllib
from pathlib import Path

import pytest

import wineclass as wc

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def get_name(path):
    return path.name


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLE.search(p.read_text("utf-8"))], ids=get_name
)
def test_doc_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variables = {}
    for example in EXAMPLE.findall(page.read_text("utf-8")):
        exec(example, variables)
    assert len(variables) > 1


@pytest.mark.parametrize("page", PAGES, ids=get_name)
def test_doc_links_resolve(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=get_name)
def test_doc_anchors_name_headings(page):
    for target, anchor in re.findall(r"\]\(([\w/.-]*)#([^)]+)\)", page.read_text("utf-8")):
        text = (page.parent / (target or page.name)).read_text("utf-8").lower()
        headings = re.findall(r"(?m)^#+ (.*)", text)
        assert anchor in [re.sub(r"[^\w -]", "", name).replace(" ", "-") for name in headings]


@pytest.mark.parametrize("page", PAGES, ids=get_name)
def test_doc_commands_avoid_what_powershell_lacks(page):
    """Windows PowerShell has no && and no line continuation by backslash, and , is an operator."""
    commands = re.findall(r"(?m)^(?:wineclass|python|pip|uv) .*", page.read_text("utf-8"))
    assert [command for command in commands if re.search(r"&&|\\$| ,( |$)", command)] == []


def test_api_page_lists_every_public_name():
    names = re.findall(r"`(?:wc\.)?(\w+)`", (ROOT / "docs/api.md").read_text("utf-8"))
    assert set(wc.__all__) - set(names) == set()


def test_source_references_existing_pages():
    sources = [*ROOT.glob("wineclass/**/*.py"), *ROOT.glob("benchmarks/*.py")]
    text = "".join(path.read_text("utf-8") for path in [*sources, *ROOT.glob("dashboards/*.ipynb")])
    targets = set(re.findall(r"docs/[\w-]+\.md", text))
    assert targets
    assert [target for target in targets if not (ROOT / target).exists()] == []


def test_every_image_is_referenced():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    assert [path for path in ROOT.glob("docs/images/*") if f"images/{path.name}" not in text] == []


def test_package_metadata_and_changelog_have_the_same_version():
    metadata = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    versions = re.findall(r"(?m)^## (\d.*)", (ROOT / "CHANGELOG.md").read_text("utf-8"))
    assert metadata["project"]["version"] == versions[0] == wc.__version__
