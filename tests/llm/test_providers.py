"""Reasoning, prompt caching, vendors' options and quirks, routing, and the catalogue."""

import json

import pytest

import pipebee
from pipebee import models, ping
from pipebee.core.config import OPERATIONS, Config
from pipebee.llm.client import Client, Settings
from pipebee.llm.models import choose
from pipebee.llm.sending.calls import RouteCall
from pipebee.llm.types import RouteReply
from support.provider import Http, Say, each
from support.shell import run
from support.wired import every_wire, use

LONG = "Follow the house style. " * 300
TOO_LONG = Http(400, {"error": "the input length exceeds the context length"})


@every_wire
def test_reasoning_is_kept_apart_and_cached(provider, spec):
    use(provider, spec)
    provider.script = lambda call: Say("Paris", thinking="It must be \x1b Paris.")
    shown = {"status": 0, "out": b"Paris\n", "err": "It must be \\u001b Paris.\n"}
    assert vars(run("ai", "-n", "capital?", "--thinking")) == shown
    for refresh in (False, True):
        answer = pipebee.ask("capital?", thinking=True, refresh=refresh)
        assert (answer.text, answer.thinking, answer.cached) == ("Paris", "It must be \x1b Paris.", not refresh)
    assert (pipebee.ask("capital?").thinking, list(pipebee.ai_stream("again"))) == (None, ["Paris"])
    asked = [any(word in json.dumps(call.body) for word in ('"think', '"reasoning')) for call in provider.calls]
    assert asked == [True, True, False, False]


def test_reasoning_in_tags_is_shown_and_none_at_all_is_noted(provider):
    provider.script = lambda call: "<think>hmm</think>Paris" if call.prompt == "a" else "Paris"
    assert vars(run("ai", "-n", "a", "--thinking")) == {"status": 0, "out": b"Paris\n", "err": "hmm\n"}
    result = run("ai", "--thinking", input='{"prompt": "b"}')
    assert (result.records[0]["thinking"], "no reasoning" in result.err) == ("", True)


def test_older_claude_models_think_by_budget(provider):
    for name in ("claude-haiku-4-5", "claude-sonnet-4-20250514", "claude-opus-4-7", "claude-haiku-5-5"):
        pipebee.ai("hi", model=f"anthropic:{name}", thinking=True)
    assert [call.body["thinking"]["type"] for call in provider.calls] == ["enabled", "enabled", "adaptive", "adaptive"]


@pytest.mark.parametrize(("spec", "mark"), [("anthropic", "cache_control"), ("openai", "prompt_cache_breakpoint")])
def test_a_long_system_prompt_is_cached_by_the_provider_and_priced_so(provider, spec, mark):
    use(provider, spec)
    says = iter([{"cache_write_tokens": 1800}, {"cache_read_tokens": 1800}, {}])
    provider.script = lambda call: Say("1234", input_tokens=2000, **next(says))
    costs = [pipebee.ask(prompt, system=system).usd for prompt, system in (("a", LONG), ("b", LONG), ("c", "Short."))]
    assert costs == pytest.approx([(200 * 0.1 + 1800 * rate + 0.5) / 1e6 for rate in (0.125, 0.01, 0.1)])
    assert [mark in json.dumps(call.body) for call in provider.calls] == [True, True, False]
    provider.script = lambda call: Http(400, {"error": f"unknown {mark}"}) if mark in json.dumps(call.body) else "ok"
    assert pipebee.ai("d", system=LONG) == "ok"


def test_an_hours_caching_costs_more(provider):
    usage = {"output_tokens": 0, "cache_creation_input_tokens": 1000}
    usage["cache_creation"] = {"ephemeral_1h_input_tokens": 1000}
    body = {"content": [{"type": "text", "text": "a"}], "stop_reason": "end_turn", "usage": usage}
    provider.script = lambda call: Http(200, body)
    assert pipebee.ask("hi", model="anthropic").usd == pytest.approx(1000 * 0.2 / 1e6)


@pytest.mark.parametrize(
    ("spec", "group", "outer"),
    [("compat:m", None, "user"), ("gemini", "generationConfig", "serviceTier"), ("ollama", "options", "keep_alive")],
)
def test_options_go_where_the_vendor_wants_them_and_into_the_cache_key(provider, spec, group, outer):
    use(provider, spec)
    provider.script = each(bool)
    run("ai-filter", "x", "--option", "seed=7", "--option", f"{outer}=a=b", "--option", "a.b=[1]", input="a\n")
    body = provider.calls[0].body
    assert (body.get(group, body)["seed"], body.get(group, body)["a"], body[outer]) == (7, {"b": [1]}, "a=b")
    assert provider.calls[0].limit
    for seed in (7, 8):
        list(pipebee.ai_filter(["a"], "x", options={"seed": seed, outer: "a=b", "a": {"b": [1]}}))
    assert provider.requests == 2


def test_options_join_the_body_on_another_route(provider):
    def send(http):
        http("POST", "/chat/completions", json={"messages": [{"content": "hi"}]})
        return RouteReply(None)

    with Client("image", Settings(options={"style.ink": "red"})) as client:
        client.execute(RouteCall(client.endpoint(client.model()), send))
    assert provider.calls[0].body["style"] == {"ink": "red"}


@pytest.mark.parametrize("option", ["max_tokens=9", "options.num_predict=-1", "truncate=true", "seed", "a={", "a..b=1"])
def test_options_cannot_undo_the_guards(provider, option):
    result = run("ai", "-n", "hi", "--option", option)
    assert (result.status, result.err.count("\n"), provider.requests) == (2, 1, 0)


@pytest.mark.parametrize("stream", [True, False])
def test_gemini_is_asked_to_go_on_and_each_round_is_paid_for(provider, stream):
    use(provider, "gemini")
    provider.script = lambda call: Say("\nand two.") if "continuationToken" in call.body else Say("One ", more="dA==")
    text = "".join(pipebee.ai_stream("hi", max_tokens=50)) if stream else pipebee.ai("hi", max_tokens=50)
    assert (text, [call.limit for call in provider.calls]) == ("One \nand two.", [50, 49])
    provider.reset()
    assert pipebee.ask("more").usd == pytest.approx((provider.input_tokens * 0.25 + provider.output_tokens * 1.5) / 1e6)
    provider.script = lambda call: Say("more", more="dA==")
    with pytest.raises(pipebee.RecordError, match="limit of 20 tokens"):
        pipebee.ai("for ever", max_tokens=20)


def test_geminis_own_ways_to_refuse(provider):
    use(provider, "gemini")
    provider.script = lambda call: Http(200, {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}})
    with pytest.raises(pipebee.RecordError, match="prohibited_content"):
        pipebee.ai("hi")
    later = Http(429, {"error": {"message": "quota", "details": [{"retryDelay": "1.2s"}]}})
    provider.script = lambda call: later if provider.requests == 2 else "hello"
    assert pipebee.ai("hi") == "hello"
    assert provider.calls[2].time - provider.calls[1].time >= 1.2


def test_ollamas_window_is_widened_only_when_it_must_be(provider):
    use(provider, "ollama")

    def window(call):
        return call.body["options"].get("num_ctx")

    provider.script = lambda call: TOO_LONG if len(call.prompt) // 4 > (window(call) or 4096) else "ok"
    assert list(pipebee.ai_map(["a", "b" * 20_000, "c" * 20_000], "x", pack=1, jobs=1)) == ["ok"] * 3
    assert [window(call) for call in provider.calls] == [None, None, 16384, 16384]
    assert {(call.body["truncate"], call.body["shift"]) for call in provider.calls} == {(False, False)}
    with pytest.raises(pipebee.RecordError, match=r"ai\.ollama\.context"):
        pipebee.ai("d" * 200_000)
    use(provider, "ollama", "context = 2048\n")
    provider.reset()
    provider.script = lambda call: Say("half", "length", input_tokens=2040)
    with pytest.raises(pipebee.RecordError, match="window filled"):
        pipebee.ai("hi")
    assert [window(call) for call in provider.calls] == [2048]


def test_every_operation_has_a_route(configure):
    routed = [name for name in OPERATIONS if "-" not in name]
    configure("[ai.routing]\n" + "".join(f'{name} = "openai:{name}"\n' for name in [*routed, "ss-web"]))
    asked = [*routed, "ss-web", "ss-vm", "skep-run"]
    assert [choose(Config(), name).name for name in asked] == [*routed, "ss-web", "ss", "skep"]


def test_the_catalogue_is_paged_and_priced(provider):
    use(provider, "anthropic")
    pages = {
        "/v1/models?": {"data": [{"id": "old", "lifecycle": "retired"}], "has_more": True, "last_id": "old"},
        "/v1/models?after_id=old": {"data": [{"id": "claude-opus-5-6", "max_input_tokens": 9}], "has_more": False},
        "/v1beta/models?": {"models": [], "nextPageToken": "t"},
        "/v1beta/models?pageToken=t": {"models": [{"name": "models/gemini-4-carbon"}]},
        "/api/tags?": {"models": [{"name": "gemma4:latest"}]},
    }
    provider.catalogue = lambda call: Http(200, pages[f"{call.path}?{call.query}"])
    opus, carbon, gemma = run("pipebee", "models", "anthropic", "gemini", "ollama").records
    rates = {"input": 4, "output": 20, "cache_read": 0.2, "cache_write": 5}
    assert opus == {"model": "anthropic:claude-opus-5-6", **rates, "context": 9}
    assert [(each["model"], each["output"]) for each in (carbon, gemma)] == [
        ("gemini:gemini-4-carbon", 20),
        ("ollama:gemma4:latest", 0),
    ]
    assert models("anthropic") == [opus]


def test_one_provider_that_fails_does_not_hide_the_others(provider):
    use(provider, "compat:m")
    provider.catalogue = lambda call: Http(401) if call.path == "/api/tags" else Http(200, {"data": [{"id": "m"}]})
    result = run("pipebee", "models")
    assert (result.status, [each["model"] for each in result.records]) == (3, ["compat:m"])
    assert "ollama answered 401" in result.err


def test_with_nothing_set_up_there_is_no_catalogue():
    assert run("pipebee", "models").status == 2


def test_ping_tries_each_model_in_use_once(provider, monkeypatch):
    use(provider, "", '[ai]\nmodel = "gemini"\n[ai.routing]\nmap = "openai"\nsort = "gemini"\nimage = "openai:i"\n')
    provider.script = lambda call: Http(401) if call.path == "/v1/responses" else Say("OK", "length")
    assert "model for map" in run("pipebee", "doctor").text
    result = run("pipebee", "doctor", "--ping")
    good, bad = (each for each in result.records if each["check"] == "ping")
    assert (good["status"], good["latency_ms"] >= 0, bad["status"], "key" in bad["text"]) == (
        "ok",
        True,
        "problem",
        True,
    )
    assert (result.status, provider.requests) == (1, 2)
    assert (ping()["model"], provider.requests) == (good["model"], 3)
    monkeypatch.setenv("AI_MODE", "mock-only")
    with pytest.raises(pipebee.UsageError, match="mock"):
        ping()
