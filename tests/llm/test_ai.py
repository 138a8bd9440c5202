import itertools
import json
import os
import pty
import threading
import time

import pytest

from support.provider import Http, Say
from support.shell import bash, finish, jsonl, run, start


def test_the_prompt_is_sent_as_written_with_stdin_after_it(any_wire):
    result = run("ai", "fix {this}", "--system", "Be brief.", "--max-tokens", 50, input="a {{diff}}\n")
    assert vars(result) == {"status": 0, "out": b"hello\n", "err": ""}
    [call] = any_wire.calls
    assert (call.texts, call.limit) == (["Be brief.", "fix {this}\n\na {{diff}}"], 50)


def test_text_on_stdin_is_the_prompt(provider):
    assert run("ai", input="line one\nline two\n").text == "hello\n"
    assert provider.calls[0].texts == ["line one\nline two"]


def test_text_streams_out_before_the_reply_ends(any_wire):
    seen = threading.Event()
    any_wire.script = lambda call: Say(
        "one two three four five six", edit_events=lambda e: [*e[:-3], seen.wait, *e[-3:]]
    )
    process = start("ai", "-n", "count")
    assert os.read(process.stdout.fileno(), 3) == b"one"
    seen.set()
    assert finish(process).text == " two three four five six\n"


def test_an_open_stdin_gets_a_hint_and_n_ignores_it(provider):
    ignoring = start("ai", "-n", "hi")
    assert ignoring.wait(60) == 0
    waiting = start("ai", "hi")
    assert b"-n" in waiting.stderr.readline()
    assert finish(waiting).text == "hello\n"


@pytest.mark.parametrize("flags", [["--json"], []])
def test_usage_is_the_providers_and_a_repeat_is_free(any_wire, flags):
    any_wire.script = lambda call: Say("12345678", input_tokens=1000, cache_read_tokens=400)
    run("ai", "hi", *flags)
    [logged] = run("pipebee", "history").records
    prices = {"compat": (0, 0, 0), "ollama": (0, 0, 0), "gemini": (0.25, 0.025, 1.5)}
    fresh, cached, output = prices.get(logged["model"].partition(":")[0], (0.1, 0.01, 0.5))
    usd = (600 * fresh + 400 * cached + 2 * output) / 1e6
    assert (logged["input_tokens"], logged["output_tokens"], logged["usd"]) == (1000, 2, pytest.approx(usd))
    again = {"text": "12345678", "model": logged["model"], "usd": 0, "input_tokens": 0, "output_tokens": 0}
    assert run("ai", "hi", "--json").records == [{**again, "cached": True}]
    assert any_wire.requests == 1


@pytest.mark.parametrize("flags", [["--json"], []])
@pytest.mark.parametrize(("stop", "cause"), [("length", "--max-tokens"), ("refusal", "did not answer")])
def test_a_cut_off_or_refused_reply_fails_and_is_not_cached(any_wire, stop, cause, flags):
    any_wire.script = lambda call: Say("partial", stop)
    result = run("ai", "hi", *flags)
    assert (result.status, cause in result.err) == (3, True)
    any_wire.script = lambda call: "whole"
    assert run("ai", "hi").text == "whole\n"


@pytest.mark.parametrize("ending", [[], [{"type": "error", "error": {"message": "overloaded"}}]])
def test_a_stream_that_breaks_fails_without_repeating_itself(any_wire, ending):
    any_wire.script = lambda call: Say("one two three four five six", edit_events=lambda events: events[:-3] + ending)
    result = run("ai", "hi")
    assert (result.status, result.text.count("one"), any_wire.requests) == (3, 1, 1)
    run("ai", "hi")
    assert any_wire.requests == 2


def test_a_stream_that_breaks_before_any_text_is_retried(any_wire):
    any_wire.script = lambda call: Say("hello", edit_events=(lambda events: []) if any_wire.requests == 1 else None)
    assert vars(run("ai", "hi")) == {"status": 0, "out": b"hello\n", "err": ""}


@pytest.mark.parametrize("flags", [[], ["-0"]])
def test_reasoning_never_reaches_the_output(provider, flags):
    provider.script = lambda call: "\n<think>let me\nsee</think>\n\nParis <think>"
    assert run("ai", "capital?", *flags).text[:-1] == "Paris <think>"


def test_an_empty_reply_is_a_failure(provider):
    provider.script = lambda call: "<think>only thoughts</think>"
    assert (run("ai", "hi").status, provider.requests) == (3, 3)


def test_escape_sequences_do_not_reach_a_terminal(provider):
    provider.script = lambda call: "a\x1b]0;title\x07b\x9bc"
    screen, terminal = pty.openpty()
    run("ai", "hi", stdout=terminal)
    assert os.read(screen, 999) == rb"a\u001b]0;title\u0007b\u009bc" + b"\r\n"
    assert run("ai", "hi").text == "a\x1b]0;title\x07b\x9bc\n"


def test_a_schema_is_described_enforced_checked_and_retried(any_wire):
    replies = iter(["Ada is 36", '{"name":"Ada","age":"old"}', '```json\n{"name": "Ada", "age": 36}\n```'])
    any_wire.script = lambda call: next(replies)
    assert run("ai", "who?", "--schema", "name:string,age:int").records == [{"name": "Ada", "age": 36}]
    first, _, last = any_wire.calls
    assert '"age":{"type":"integer"}' in first.texts[0]
    assert '"age": {"type": "integer"}' in json.dumps(first.body)
    assert "$.age" in last.prompt


def test_retries_for_a_schema_are_bounded(provider, tmp_path):
    (tmp_path / "s.json").write_text('{"type": "object", "properties": {"n": {"type": "integer", "minimum": 5}}}')
    provider.script = lambda call: {"n": 1}
    result = run("ai", "n?", "--schema", "s.json")
    assert (result.status, result.out, provider.requests) == (3, b"", 3)


def test_a_server_that_rejects_schemas_is_asked_without(provider):
    refusal = Http(400, {"error": {"message": "response_format is unavailable"}})
    provider.script = lambda call: refusal if "response_format" in call.body else {"n": 1}
    assert run("ai", "n?", "--schema", "n:int").records == [{"n": 1}]


def test_a_timeout_is_not_multiplied_by_retries(provider):
    provider.script = lambda call: threading.Event().wait(30)
    result = run("ai", "hi", "--timeout", 0.3)
    assert (result.status, "--timeout" in result.err, provider.requests) == (3, True, 1)


def test_keep_alive_comments_do_not_outlast_the_timeout(provider):
    endless = itertools.cycle([b": keep-alive\n\n", lambda: time.sleep(0.05)])
    provider.script = lambda call: Say("", edit_events=lambda events: itertools.islice(endless, 2000))
    assert "--timeout" in run("ai", "hi", "--timeout", 0.3).err


def test_a_true_count_that_lands_on_a_window_size_is_not_truncation(provider):
    result = run("ai", "--json", input="x" * 8192)
    assert (result.status, result.texts, provider.requests) == (0, ["hello"], 2)


def test_a_closed_standard_output_is_an_error_and_nothing_takes_its_place(provider):
    assert vars(bash("ai -n hi >&-")) == {"status": 2, "out": b"", "err": "ai: Bad file descriptor\n"}


def test_input_beyond_a_known_window_is_not_sent(provider, configure):
    configure("[ai.compat]\ncontext = 1000\n")
    result = run("ai", "summarize", input="word " * 2000)
    assert (result.status, "too long" in result.err, provider.requests) == (3, True, 0)


@pytest.mark.parametrize(("words", "read"), [(20_000, 1500), (4500, 4096)])
def test_a_server_that_truncates_silently_is_caught(provider, words, read):
    provider.script = lambda call: Say("a guess", input_tokens=read)
    result = run("ai", "--json", "summarize", input="word " * words)
    assert (result.status, result.out, "truncated" in result.err) == (3, b"", True)


def test_requests_are_answered_in_parallel_and_in_order(provider):
    together = threading.Barrier(8, timeout=60)
    provider.script = lambda call: (together.wait(), call.prompt.upper())[1]
    result = run("ai", input=jsonl({"id": number, "prompt": f"p{number}"} for number in range(16)))
    assert result.records == [{"id": number, "prompt": f"p{number}", "text": f"P{number}"} for number in range(16)]


def test_a_request_may_carry_its_own_settings(provider):
    provider.script = lambda call: {"n": 1}
    turns = [{"role": "system", "content": "S"}, {"role": "user", "content": "U"}]
    request = {"messages": turns, "model": "compat:other", "max_tokens": 77, "temperature": 0, "schema": "n:int"}
    assert run("ai", input=jsonl([request])).records == [{**request, "text": '{"n":1}', "data": {"n": 1}}]
    [call] = provider.calls
    assert (call.body["model"], call.limit, call.body["temperature"], call.texts[0][:3]) == ("other", 77, 0, "S\n\n")


def test_a_bad_request_fails_alone(provider):
    bad = [{"text": "x"}, {"prompt": ""}, {"messages": [1]}]
    bad += [{"prompt": "x", **setting} for setting in ({"max_tokens": "9"}, {"model": "nope"}, {"schema": "a:nope"})]
    result = run("ai", input=jsonl([*bad, {"prompt": "fine"}]))
    assert (result.status, result.texts, result.err.count("\n")) == (3, ["hello"], len(bad))


def test_equal_requests_are_asked_once(provider):
    assert run("ai", input=jsonl([{"prompt": "same"}] * 50)).texts == ["hello"] * 50
    assert provider.requests == 1
