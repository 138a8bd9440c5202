"""Reaching the stand-in through a named adapter, and files to attach."""

import os
from pathlib import Path

import pytest

from support.shell import ROOT

SAMPLES = ROOT / "tests/samples"
PNG, PDF = ((SAMPLES / name).read_bytes() for name in ("bee.png", "lease.pdf"))
CITED = (
    {
        "type": "char_location",
        "cited_text": "No pets.",
        "document_index": 1,
        "start_char_index": 7,
        "end_char_index": 15,
    },
    {
        "type": "page_location",
        "cited_text": "Rent is\ndue.",
        "document_index": 0,
        "start_page_number": 2,
        "end_page_number": 3,
    },
)
every_wire = pytest.mark.parametrize("spec", ["compat:m", "anthropic", "openai", "gemini", "ollama"])


def use(provider, spec, settings=""):
    """Make `spec`, at the stand-in, the model of this test. The `provider` fixture undoes it."""
    addresses = "".join(f'[ai.{name}]\nbase_url = "{provider.url}"\n' for name in ("gemini", "ollama"))
    path = Path(os.environ["XDG_CONFIG_HOME"], "pipebee/config.toml")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'[ai.openai]\nwire = "responses"\n{addresses}{settings}')
    os.environ["AI_MODEL"] = spec
