"""Every sh, python and toml block in the manual runs."""

import re
import sys

import pytest

from pipebee.core.config import Config
from support.plausible import plausible, write_samples
from support.shell import ROOT, bash

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)


@every_page
def test_examples_run(page, provider, tmp_path):
    provider.script = plausible
    write_samples(tmp_path)
    for text in blocks(page, "toml"):
        (tmp_path / "example.toml").write_text(text)
        assert Config("example.toml").values
    for script in blocks(page, "sh"):
        result = bash(f"set -e\n{script}")
        assert result.status == 0, (script, result.err)
    if code := "\n".join(blocks(page, "python")):
        (tmp_path / "example.py").write_text(code)
        result = bash(f"{sys.executable} example.py")
        assert result.status == 0, result.err


@every_page
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []
