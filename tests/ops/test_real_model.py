"""The headline pipeline on a capable model, which is a 6 GB download."""

import os
from difflib import SequenceMatcher

import pytest

from support.shell import ROOT, bash, run

pytestmark = pytest.mark.interop

MODEL = "local:HuggingFaceTB/SmolLM3-3B:Q4_0"


@pytest.fixture(autouse=True)
def model(monkeypatch):
    online = {name: value for name, value in os.environ.items() if name != "HF_HUB_OFFLINE"}
    pulled = bash(f"pipebee pull {MODEL}", env=online, timeout=3600)
    if "cannot download" in pulled.err:
        pytest.skip(f"the hub did not give the model: {pulled.err}")
    assert pulled.status == 0, pulled.err
    monkeypatch.setenv("AI_MODEL", MODEL)


def test_the_headline_keeps_the_three_sections_and_shortens_each():
    sections = bash(f'cat {ROOT}/examples/docs/*.md | ai-filter "about caching"')
    headings = [text.partition("\n")[0] for text in sections.texts]
    assert headings == ["# Response caching", "## Clearing stale entries", "## Static files and the CDN"]
    summaries = run("ai-map", "summarize", input=sections.out).texts
    for section, summary in zip(sections.texts, summaries, strict=True):
        assert "cach" in summary.lower()
        assert len(summary) < len(section) * 2 / 3
        assert SequenceMatcher(None, section, summary, autojunk=False).find_longest_match().size < len(section) / 3
