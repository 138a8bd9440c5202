"""Named services, the user's own servers, and the prefixes of embedding models."""

import types

import pytest

import pipebee
from pipebee.commands.model_checks import try_model
from pipebee.core.config import Config
from pipebee.llm import catalog, models
from pipebee.llm.sending import credentials
from pipebee.llm.spending import prices
from pipebee.llm.spending.budget import Ledger
from support import wires
from support.provider import Http, Say
from support.shell import run

VERTEX = "/v1/projects/p/locations/global/publishers/google"
ADDRESSES = {
    "openrouter": "https://openrouter.ai/api/v1",
    "azure": "https://r.openai.azure.com/openai/v1",
    "groq": "https://api.groq.com/openai/v1",
    "deepseek": "https://api.deepseek.com",
    "mistral": "https://api.mistral.ai/v1",
    "together": "https://api.together.xyz/v1",
    "bedrock": "https://bedrock-runtime.eu-west-1.amazonaws.com/anthropic",
    "bedrock:global.openai.gpt-6-luna": "https://bedrock-runtime.eu-west-1.amazonaws.com/openai/v1",
    "vertex": f"https://aiplatform.googleapis.com{VERTEX}",
}


def chosen(spec=None):
    return models.choose(Config(), "ai", spec)


@pytest.mark.parametrize("spec", ADDRESSES)
def test_each_service_has_its_address_and_a_price(monkeypatch, spec):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "https://r.openai.azure.com/")
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "p")
    model = chosen(spec)
    assert (model.base_url, prices.model_info(model, Config(), Ledger.open().store).price_known) == (
        ADDRESSES[spec],
        True,
    )


@pytest.mark.parametrize(
    ("name", "path", "like", "header"),
    [
        ("groq", "/openai/v1/chat/completions", "/v1/chat/completions", {"authorization": "Bearer k"}),
        ("azure", "/openai/v1/chat/completions", "/v1/chat/completions", {"api-key": "k"}),
        ("bedrock", "/anthropic/v1/messages", "/v1/messages", {"x-api-key": "k"}),
    ],
)
def test_each_service_gets_its_own_key_in_one_header(provider, monkeypatch, name, path, like, header):
    monkeypatch.setattr(wires, "chat_wire", {path: wires.chat_wire(like)}.get)
    monkeypatch.setenv(catalog.PROVIDERS[name].base_url_env, provider.url)
    monkeypatch.setenv(catalog.PROVIDERS[name].key_envs[0], "k")
    assert pipebee.ai("hi", model=name) == "hello"
    assert {name: value for name, value in provider.calls[0].headers.items() if value in ("k", "Bearer k")} == header


def test_vertex_renews_its_token(provider, monkeypatch):
    tokens = iter(range(99))
    found = types.SimpleNamespace(valid=False, refresh=lambda request: setattr(found, "token", f"t{next(tokens)}"))
    monkeypatch.setattr("google.auth.default", lambda scopes: (found, "p"))
    path = f"{VERTEX}/models/gemini-3.1-flash-lite:generateContent"
    monkeypatch.setattr(wires, "chat_wire", {path: wires.chat_wire("/v1beta/models/m:generateContent")}.get)
    for name, value in (("VERTEX_BASE_URL", provider.url), ("CLOUD_PROJECT", "p"), ("APPLICATION_CREDENTIALS", "f")):
        monkeypatch.setenv(f"GOOGLE_{name}", value)
    assert pipebee.ai("hi", model="vertex") == "hello"
    assert provider.calls[0].headers["authorization"] == "Bearer t1"


@pytest.mark.parametrize(
    ("spec", "variable"),
    [("azure", "AZURE_OPENAI_ENDPOINT"), ("bedrock", "AWS_REGION"), ("vertex", "GOOGLE_CLOUD_PROJECT")],
)
def test_a_missing_or_wrong_place_names_its_variable(monkeypatch, spec, variable):
    for value in ("", "a.b/c"):
        monkeypatch.setenv(variable, value)
        with pytest.raises(pipebee.UsageError, match=variable):
            chosen(spec)


def test_a_service_is_known_by_its_host_and_never_chosen_unasked(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "https://eu.api.openai.com/v1")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", ADDRESSES["bedrock"])
    monkeypatch.setenv("GROQ_API_KEY", "k")
    assert (chosen("openai").wire, chosen().provider) == ("responses", "local")
    assert "authorization" not in credentials.headers(chosen("anthropic"), "k")


def test_servers_of_ones_own(provider, configure, monkeypatch):
    configure(
        f'[ai.providers.lab]\nbase_url = "{provider.url}/v1"\napi_key_env = "LAB_KEY"\nmodel = "big"\n'
        f'[ai.providers.desk]\nbase_url = "{provider.url}?key=hidden"\nwire = "messages"\n'
    )
    monkeypatch.setenv("LAB_KEY", "lab")
    monkeypatch.setenv("AI_API_KEY", "compat")
    assert [pipebee.ask("hi", model=spec).model for spec in ("lab", "desk:small")] == ["lab:big", "desk:small"]
    sent = [(call.path, call.headers.get("authorization")) for call in provider.calls]
    assert sent == [("/v1/chat/completions", "Bearer lab"), ("/v1/messages", None)]
    assert models.choose_embedder(Config(), "lab:e").spec == "lab:e"
    assert "hidden" not in str(Config().shown([]))
    configure("[ai.providers.openai]\n")
    with pytest.raises(pipebee.UsageError, match="built in"):
        Config()


@pytest.mark.parametrize(
    ("name", "document", "query"),
    [
        ("ollama", "search_document: ", "search_query: "),
        ("gemini", "title: none | text: ", "task: search result | query: "),
    ],
)
def test_prefixes_are_used_except_with_vectors_made_without_them(provider, monkeypatch, name, document, query):
    for first, prefixes in ((f"{name}+plain", ("", "")), (name, (document, query))):
        provider.reset()
        run("ai-memory", "save", "-m", first, "--db", first, input="bees\n")
        assert run("ai-memory", "recall", "honey", "-m", name, "--db", first).texts == ["bees"]
        assert [call.texts for call in provider.calls] == [[f"{prefixes[0]}bees"], [f"{prefixes[1]}honey"]]
    assert "taskType" not in str(provider.calls[0].body)


def test_doctor_says_which_features_work(provider, monkeypatch):
    capitals = {"France": "Paris", "Japan": "Tokyo", "Italy": "Rome", "Spain": "Madrid"}

    def script(call):
        if call.items:
            return {key: capitals[country] for key, country in call.items.items()}
        if "tools" in call.body and len(call.turns) == 1:
            return Say("", calls=[("get_weather", {"city": "Oslo"})])
        return {"city": "Paris"} if "response_format" in call.body else "one two three four five six"

    def statuses():
        return {found["check"]: found["status"] for found in try_model(None, None)}

    monkeypatch.setenv("AI_EMBED_MODEL", "compat:e")
    provider.script, provider.embed = script, lambda call: [[1, 9 * ("honey" in text)] for text in call.texts]
    assert statuses() == dict.fromkeys(("streaming", "schema", "tool call", "pack", "embedding"), "ok")
    provider.script, provider.embed = lambda call: "I would rather not say", lambda call: Http(404)
    assert list(statuses().values()) == ["ok", "problem", "problem", "problem", "problem"]
