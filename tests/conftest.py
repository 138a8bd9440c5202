import os

import pytest
from hypothesis import settings

from support.provider import Provider
from support.shell import SETTING_PREFIXES

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # the test workers already fill the cores

settings.register_profile("repeatable", deadline=None, derandomize=True, database=None)
settings.load_profile("repeatable")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees the developer's keys, configuration or state, and none downloads anything."""
    for name in [name for name in os.environ if name.startswith(SETTING_PREFIXES)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIPEBEE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def provider(monkeypatch):
    """The stand-in, as the default model and behind every vendor's address."""
    with Provider() as server:
        monkeypatch.setenv("AI_MODEL", "compat:m")
        monkeypatch.setenv("AI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", server.url)
        monkeypatch.setenv("OLLAMA_HOST", server.url)
        yield server


@pytest.fixture
def configure(tmp_path, monkeypatch):
    def write(text):
        (tmp_path / "config.toml").write_text(text)
        monkeypatch.setenv("AI_CONFIG", str(tmp_path / "config.toml"))

    return write


@pytest.fixture
def priced(provider, configure):
    """The stand-in at 10 and 50 USD a million tokens. `bill()` is what it would charge."""
    provider.prices = '[ai.prices."compat:m"]\ninput = 10\noutput = 50\n'
    provider.bill = lambda: (provider.input_tokens * 10 + provider.output_tokens * 50) / 1e6
    configure(provider.prices)
    return provider


@pytest.fixture(params=["compat:m", "anthropic", "openai", "gemini", "ollama"])
def any_wire(request, provider, configure, monkeypatch):
    """The stand-in, reached through each adapter in turn."""
    configure('[ai.openai]\nwire = "responses"\n')
    monkeypatch.setenv("AI_MODEL", request.param)
    return provider
