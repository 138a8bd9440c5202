"""Deadlines, pacing, and what a provider's errors mean."""

import contextlib
import os
import socket
import threading
import time

import pytest

import pipebee
from pipebee.core import jsonio
from pipebee.core.config import Config
from pipebee.llm import models
from pipebee.llm.client import Client, Settings
from pipebee.llm.replies import parse_json
from pipebee.llm.sending import executor
from pipebee.llm.sending.connections import Connections
from pipebee.llm.sending.pacer import Pacer
from pipebee.llm.sending.throttle import Throttle
from pipebee.llm.types import Message, Reply, Request
from support.provider import Http, Say, each
from support.wired import use

HELLO = Request((Message("user", "hi"),), 100)


@pytest.mark.parametrize("number", ["3.10", "1e400", "1E5", "0.10", "12345678901234567890.5", "2.5"])
def test_a_number_keeps_its_spelling(provider, number):
    assert jsonio.as_text(parse_json(f'{{"1": {number}}}')["1"]) == number
    provider.script = lambda call: "{" + ",".join(f'"{key}": {number}' for key in call.items) + "}"
    for _ in ("asked", "cached"):
        assert list(pipebee.ai_map(["a", "b"], "version?", pack=2)) == [number] * 2


@pytest.mark.parametrize(
    ("start", "keep_alive"),
    [
        (b"", b"HTTP/1.1 102 Processing\r\n\r\n"),
        (b"HTTP/1.1 200 OK\r\nx-wait: ", b"."),
        (b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n\r\n", b" "),
    ],
)
def test_no_keep_alive_outlasts_the_timeout(monkeypatch, start, keep_alive):
    def serve():
        connection, _ = listener.accept()
        with connection, contextlib.suppress(OSError):
            connection.recv(65536)
            connection.sendall(start)
            for _ in range(600):
                connection.sendall(keep_alive)
                time.sleep(0.05)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        monkeypatch.setenv("AI_BASE_URL", f"http://127.0.0.1:{listener.getsockname()[1]}")
        started = time.monotonic()
        with (
            Client("ai", Settings("compat:m", timeout=0.3)) as client,
            pytest.raises(pipebee.RecordError, match="--timeout"),
        ):
            client.send(client.model(), HELLO)
    assert time.monotonic() - started < 15


def test_long_waits_are_reported_once(provider, monkeypatch):
    monkeypatch.setattr(executor, "SLOW_REPLY_SECONDS", 0.05)
    monkeypatch.setattr(executor, "LONG_WAIT_SECONDS", 0)
    lines, said_slow = [], threading.Event()

    def script(call):
        said_slow.wait(30)
        return Http(429, headers={"retry-after": "0.4"}) if provider.requests < 3 else "ok"

    provider.script = script
    with Client("ai", Settings(report=lambda line: (lines.append(line), said_slow.set()))) as client:
        assert client.send(client.model(), HELLO).text == "ok"
    assert [line.split()[0] for line in lines] == ["still", "waiting"]


@pytest.mark.parametrize(
    "error",
    [
        {"message": "Blocked", "code": "content_policy_violation"},
        {"message": "Your request was rejected by our safety system"},
        {"message": "Content violates usage guidelines"},
    ],
)
def test_a_content_policy_403_fails_only_its_record(provider, error):
    provider.script = lambda call: Http(403, {"error": error})
    with pytest.raises(pipebee.RecordError, match=error["message"]):
        pipebee.ai("hi")


def test_an_unexplained_403_blames_the_key_only_until_it_has_worked(provider):
    provider.script = lambda call: "ok" if provider.requests == 2 else Http(403, b"<html>Forbidden</html>")
    with pytest.raises(pipebee.UsageError, match="check the key"):
        pipebee.ai("hi")
    with Client("ai", Settings()) as client:
        client.send(client.model(), HELLO)
        with pytest.raises(pipebee.RecordError):
            client.send(client.model(), HELLO)


def in_stream(event):
    return Say("", edit_events=lambda events: [event])


@pytest.mark.parametrize(
    "reply",
    [
        Http(429, {"error": {"message": "No more", "code": "credit_balance_exhausted"}}),
        Http(429, {"error": {"message": "No more", "code": "project_spend_limit_exceeded"}}),
        Http(
            429, [{"error": {"message": "No more", "details": [{"violations": [{"quotaId": "RequestsPerDay-Free"}]}]}}]
        ),
        Http(400, {"error": {"message": "You have reached your specified API usage limits. No more"}}),
        in_stream({"type": "error", "error": {"message": "No more", "code": "insufficient_quota"}}),
        in_stream({"type": "error", "message": "No more", "code": "credit_balance_exhausted"}),
        in_stream(
            {"type": "response.failed", "response": {"error": {"message": "No more", "code": "insufficient_quota"}}}
        ),
    ],
)
def test_exhausted_credit_ends_the_run_at_once(provider, reply):
    use(provider, "openai")
    provider.script = lambda call: reply
    with pytest.raises(pipebee.UsageError, match="No more; check the account's credit"):
        list(pipebee.ai_stream("hi"))
    assert provider.requests == 1


def test_a_rate_limit_is_not_exhausted_credit(provider):
    limited = Http(429, {"error": {"message": "Slow down", "code": "rate_limit_exceeded"}})
    provider.script = lambda call: limited if provider.requests == 1 else "ok"
    assert pipebee.ai("hi") == "ok"


@pytest.mark.parametrize(("spec", "remedy"), [("gemini", "gemini-3.5-flash-lite"), ("openai", "pipebee models openai")])
def test_a_retired_default_says_what_to_use(provider, spec, remedy):
    provider.script = lambda call: Http(404)
    with pytest.raises(pipebee.UsageError, match=remedy):
        pipebee.ai("hi", model=spec)


def test_only_a_paid_or_queueing_model_starts_slowly(provider):
    with Client("ai", Settings()) as client:
        free, paid, ollama = (client.endpoint(client.model(spec)) for spec in ("compat:m", "anthropic", "ollama"))
    assert [each.throttle.limit for each in (free, paid, ollama)] == [32, 4, 2]
    for _ in range(4):
        paid.throttle.succeeded()
    assert paid.throttle.limit == 8
    assert [ollama.was_queued(Reply("", busy_seconds=3), seconds, 600) for seconds in (3.5, 9)] == [False, True]


def test_a_timeout_in_a_queue_is_told_from_a_hang():
    throttle = Throttle(32, clock=lambda: 100.0)
    for _ in range(4):
        throttle.succeeded(0.1)
    assert not throttle.shorten_queue(10)
    for seconds in (6, 9):
        throttle.succeeded(seconds)
    assert throttle.shorten_queue(10)
    throttle.succeeded(1)
    assert throttle.limit == 3


def test_requests_are_paced_by_the_stated_limits():
    now = [0.0]
    pacer = Pacer(lambda: now[0])
    stated = {"limit": "6000", "remaining": "1000", "reset": "50s"}
    pacer.read_headers({f"x-ratelimit-{name}-tokens": value for name, value in stated.items()})
    assert [pacer.take(800, 100), pacer.take(800, 100)] == [0, 6]
    now[0] = 6
    assert pacer.take(800, 100) == 0
    pacer.read_headers({"anthropic-ratelimit-requests-limit": "2", "anthropic-ratelimit-requests-remaining": "0"})
    assert pacer.take(1, 0) == pytest.approx(30)


def test_a_batch_over_the_tokens_of_a_minute_is_split(provider, configure, monkeypatch):
    monkeypatch.setattr("pipebee.llm.sending.pacer._MINUTE", 0.01)
    configure(f'[ai.voyage]\nbase_url = "{provider.url}/v1"\n')
    limited, embed = Http(429, {"detail": "You will have reduced rate limits of 3 RPM and 10K TPM."}), provider.embed
    provider.embed = lambda call: limited if sum(map(len, call.texts)) > 40_000 else embed(call)
    monkeypatch.setenv("AI_EMBED_MODEL", "voyage")
    assert len(list(pipebee.ai_embed([f"{number} " + "abc " * 200 for number in range(100)]))) == 100
    assert sum(sum(map(len, call.texts)) > 40_000 for call in provider.calls) == 1


@pytest.mark.parametrize(
    ("spec", "listing"),
    [
        ("ollama:m", lambda version: {"models": [{"name": "m:latest", "digest": version}]}),
        ("compat:m", lambda version: {"data": [{"id": "a.gguf", "created": time.time(), "meta": {"size": version}}]}),
    ],
)
def test_a_replaced_model_is_asked_again_and_one_that_is_down_is_not(provider, spec, listing):
    provider.script = each(lambda item: f"answer {provider.requests}")
    answers = []
    for version in ("a", "a", "b", None, "a"):
        provider.catalogue = lambda call, version=version: Http(200, listing(version)) if version else Http(503)
        answers.append(pipebee.ai("hi", model=spec)[-1])
    assert answers == ["1", "1", "2", "2", "1"]


def test_a_replaced_file_or_hub_revision_has_another_identity(tmp_path, monkeypatch):
    def identity(spec):
        with Client("ai", Settings()) as client:
            return client.identity(models.choose(Config(), "ai", spec))

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    before_download = identity("local:a/b")
    seen = []
    for age, revision in enumerate(("one", "three")):
        folder = tmp_path / "models--a--b/snapshots" / revision
        folder.mkdir(parents=True)
        for path in (folder / "b-Q4_K_M.gguf", tmp_path / "model.safetensors", tmp_path / "m.gguf"):
            path.write_text(revision)
        os.utime(folder, (age, age))
        seen.append([identity(f"local:{name}") for name in ("a/b", f"{tmp_path}:Q4_0", "./m.gguf")])
    assert seen[0][0] == before_download
    assert all(old != new for old, new in zip(*seen, strict=True))


def test_a_wrong_certificate_or_proxy_variable_is_named(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "gopher://user:secret@127.0.0.1:9")
    with pytest.raises(pipebee.UsageError, match=r"ALL_PROXY.*socks5") as caught:
        Connections("http://example.invalid")._new_client()
    assert "secret" not in str(caught.value)
    monkeypatch.setenv("SSL_CERT_FILE", "missing.pem")
    with pytest.raises(pipebee.UsageError, match=r"SSL_CERT_FILE=missing\.pem: No such file"):
        Connections("https://127.0.0.1")
