"""What the tests of the media commands share."""

import pytest

from support.media import MediaServer


@pytest.fixture
def server(monkeypatch, configure):
    """The stand-in behind every vendor's address, each with its own key. `settings(text)` adds configuration."""
    with MediaServer() as started:
        for name, address in (("OPENAI", f"{started.url}/v1"), ("ANTHROPIC", started.url), ("AI", f"{started.url}/v1")):
            monkeypatch.setenv(f"{name}_BASE_URL", address)
        for name in ("OPENAI", "ANTHROPIC", "AI", "GEMINI"):
            monkeypatch.setenv(f"{name}_API_KEY", f"key-of-{name.lower()}")
        started.settings = lambda text: configure(f'{text}\n[ai.gemini]\nbase_url = "{started.url}/v1beta"\n')
        started.settings("")
        yield started
