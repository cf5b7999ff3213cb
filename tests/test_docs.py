"""The examples in the docs and the notebooks run as they stand."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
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
