import sys

import pytest

import pipebee
from pipebee.core import config as configuration
from pipebee.core.config import Config
from pipebee.core.errors import UsageError
from pipebee.llm import catalog, models
from support.shell import run


def chosen(spec=None):
    return models.choose(Config(), "filter", spec)


def test_the_order_of_choice(monkeypatch, configure):
    seen = [chosen().provider]
    for variable in ("GEMINI_API_KEY", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(variable, "key")
        seen.append(chosen().provider)
    configure('[ai]\nmodel = "tiny"\n')
    seen.append(chosen().spec)
    configure('[ai]\nmodel = "tiny"\n[ai.routing]\nfilter = "ollama:a:7b"\n')
    seen.append(chosen().spec)
    monkeypatch.setenv("AI_MODEL", "mock")
    seen += [chosen().spec, chosen("openai:x").spec]
    assert seen == ["local", "gemini", "openai", "anthropic", "tiny", "ollama:a:7b", "mock", "openai:x"]


def test_configuration_knows_every_provider():
    assert set(configuration.PROVIDERS) == set(catalog.PROVIDERS)


def test_another_openai_address_gets_chat_completions(monkeypatch):
    assert chosen("openai").wire == "responses"
    monkeypatch.setenv("OPENAI_BASE_URL", "http://localhost:9/v1/")
    assert (chosen("openai").wire, chosen("openai").base_url) == ("chat", "http://localhost:9/v1")


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("0.0.0.0", "http://127.0.0.1:11434"),
        (":9", "http://127.0.0.1:9"),
        ("box", "http://box:11434"),
        ("https://box/", "https://box"),
    ],
)
def test_ollama_host(monkeypatch, host, url):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert chosen("ollama").base_url.removesuffix("/v1") == url


def test_a_vendors_key_never_goes_to_compat(provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-openai")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-anthropic")
    for spec in ("compat", "openai", "anthropic"):
        pipebee.ai("hi", model=spec)
    assert [call.headers.get("authorization") for call in provider.calls] == [
        None,
        "Bearer sk-openai",
        "Bearer sk-anthropic",
    ]


def test_a_key_file_is_found_beside_the_configuration(provider, configure, tmp_path):
    configure('[ai.compat]\napi_key_file = "key"\n')
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbfsk-file\r\n")
    assert run("ai", "hi", cwd="/").status == 0
    assert provider.calls[0].headers["authorization"] == "Bearer sk-file"
    (tmp_path / "key").write_text("sk-one\nsk-two\n")
    result = run("ai", "again")
    assert (result.status, "sk-" in result.err) == (2, False)


def test_a_missing_key_names_its_variable():
    with pytest.raises(UsageError, match="ANTHROPIC_API_KEY"):
        pipebee.ai("hi", model="anthropic")


def test_with_nothing_set_up_the_error_names_the_ways_out(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    for flags in ([], ["-m", "local"]):
        result = run("ai-filter", "x", *flags, input="a\n")
        assert (result.status, result.err.count("\n")) == (2, 1)
        assert all(way in result.err for way in ("key", "pipebee pull", "-m tiny"))


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(UsageError, match=r"pip install 'pipebee\[local\]'"):
        pipebee.ai("hi", model="tiny")


def test_nothing_is_read_from_the_working_folder(provider, tmp_path):
    for name in ("config.toml", "pipebee.toml", ".env", "click.py", "json.py"):
        (tmp_path / name).write_text("raise SystemExit(99)")
    assert run("ai", "hi").text == "hello\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[ai]\nmax_cost = 1", "did you mean max_cost_"),
        ('model = "x"', r"under \[ai\]"),
        ('[ai]\nmax_cost_run = "5"', "must be a number"),
        ("[ai]\nmax_cost_run = nan", "must be a number"),
        ('[ai.openai]\napi_key = "sk"', "api_key_file"),
        ("[ai", "not valid TOML"),
        ("[ai]\nmodel = \u201cmock\u201d", "left double quotation mark"),
        ("```toml\n[ai]\n```", "backticks"),
    ],
)
def test_a_wrong_configuration_names_the_cause(configure, text, cause):
    configure(text)
    with pytest.raises(UsageError, match=cause):
        Config()
