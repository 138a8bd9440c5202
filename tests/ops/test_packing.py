"""Every record gets its own answer, once, in order, whatever the provider does."""

import json
import random
import socket
import threading
import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import pipebee
from pipebee.core import limits
from pipebee.core.errors import UsageError
from pipebee.llm.sending.throttle import Throttle
from pipebee.llm.types import RateLimited, Transient
from support.provider import DROP, Http, Say, each
from support.shell import bash, finish, lines, run, start, wait_until

WORDS = [f"w{number}" for number in range(2000)]


def unreliable(answer, share, seed, faults=("429", "500", "drop", "cut body", "cut JSON", "missing", "shuffled")):
    rng = random.Random(seed)

    def script(call):
        reply = each(answer)(call)
        fault = rng.choice(faults) if rng.random() < share else None
        broken = {"429": Http(429), "500": Http(500), "drop": DROP, "cut body": Http(200, b'{"choices":[{"mess')}
        if fault in broken or not call.items:
            return broken.get(fault, reply)
        pairs = list(reply.items())
        if fault == "missing":
            pairs.pop(rng.randrange(len(pairs)))
        if fault == "shuffled":
            rng.shuffle(pairs)
        return json.dumps(dict(pairs))[: -3 if fault == "cut JSON" else None]

    return script


def test_filter_with_30_percent_of_requests_failing(any_wire):
    any_wire.script = unreliable(lambda word: int(word[1:]) % 3 == 0, 0.3, 1)
    result = run("ai-filter", "x", input=lines(WORDS))
    assert (result.status, result.err, result.texts) == (0, "", WORDS[::3])


def test_map_with_30_percent_of_requests_failing(provider):
    provider.script = unreliable(str.upper, 0.3, 2)
    result = run("ai-map", "x", input=lines(WORDS))
    assert (result.status, result.err, result.texts) == (0, "", [word.upper() for word in WORDS])


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.text('ab\n"{}', max_size=4).filter(str.strip), max_size=60),
    st.integers(1, 9),
    st.integers(1, 5),
    st.integers(),
    st.booleans(),
)
def test_any_items_in_any_packs(provider, items, pack, jobs, seed, cache):
    def answer(text):
        return f"<{text}>"

    lossy = unreliable(answer, 0.3, seed, ("cut JSON", "missing", "shuffled"))
    provider.script = lambda call: (
        lossy(call) if call.items else answer(call.item if isinstance(call.item, str) else call.prompt[6:-16])
    )
    assert list(pipebee.ai_map(items, "x", pack=pack, jobs=jobs, cache=cache)) == list(map(answer, items))


def test_packs_are_full_and_requests_overlap_up_to_the_limit(provider):
    provider.script, provider.seconds = each(lambda word: True), lambda tokens: 0.1
    run("ai-filter", "x", "-j", 8, "--pack", 32, input=lines(WORDS))
    assert (provider.requests, provider.most_in_flight) == (63, 8)
    assert not any("response_format" in call.body for call in provider.calls)


def test_a_trickle_of_known_records_does_not_hold_a_pack_back(provider):
    provider.script = each(bool)
    process = start("ai-filter", "x", "--split", "lines", bufsize=0)
    wait_until(lambda: process.stdin.write(b"heartbeat\n") and provider.requests, seconds=30)
    assert finish(process).status == 0


def test_only_missing_answers_are_asked_again(provider):
    provider.script = lambda call: {key: True for key in call.items if provider.requests > 1 or key not in "37"}
    assert run("ai-filter", "x", "--pack", 10, input=lines(WORDS[:10])).texts == WORDS[:10]
    assert provider.items[10:] == ["w2", "w6"]


@pytest.mark.parametrize("reply", ['{"0":true,"1":false}', '{"1":false,"1":false,"2":false}', "[false,false]"])
def test_a_reply_whose_ids_cannot_be_trusted_is_not_used(provider, reply):
    provider.script = lambda call: reply if provider.requests == 1 else each(lambda word: True)(call)
    assert run("ai-filter", "x", "--pack", 2, input="a\nb\n").texts == ["a", "b"]


@pytest.mark.parametrize(
    "fault",
    [
        Http(400),
        Http(500, headers={"x-should-retry": "false"}),
        Say("", "refusal"),
        "prose",
        Http(429, {"error": "Request too large for m"}),
        Http(403, {"error": "Your input was flagged"}),
        Http(400, {"error": "bad input: my credit balance"}),
    ],
)
def test_one_poisonous_record_fails_alone(provider, fault):
    provider.script = lambda call: fault if "w7" in call.asked else each(lambda word: True)(call)
    result = run("ai-filter", "x", "--pack", 32, input=lines(WORDS[:64]))
    assert (result.status, result.texts, result.err.count("\n")) == (3, WORDS[:7] + WORDS[8:64], 1)
    assert provider.requests < 20


def test_a_model_that_thinks_first_is_given_room(provider):
    provider.script = lambda call: f"<think>{'hmm ' * 1000}</think>" + json.dumps(each(lambda word: True)(call))
    result = run("ai-filter", "x", input=lines(WORDS[:64]))
    assert (result.status, result.texts) == (0, WORDS[:64])


def test_a_model_that_never_answers_ends_the_run(provider):
    provider.script = lambda call: Http(400)
    result = run("ai-filter", "x", "-j", 2, input=lines(range(100_000)))
    assert (result.status, "no answer" in result.err.splitlines()[-1], provider.requests < 1000) == (2, True, True)


def test_retry_after_holds_every_worker(provider):
    together = threading.Barrier(4, timeout=60)
    limited_at = []

    def script(call):
        if len(limited_at) == 0 and together.wait() == 0:
            limited_at.append(time.monotonic())
            return Http(429, headers={"retry-after": "2"})
        if call in provider.calls[:4]:
            time.sleep(1)
        return each(lambda word: True)(call)

    provider.script = script
    assert run("ai-filter", "x", "-j", 4, "--pack", 32, input=lines(WORDS[:400])).texts == WORDS[:400]
    assert min(call.time for call in provider.calls[4:]) >= limited_at[0] + 2


@pytest.mark.parametrize(
    "reply",
    [
        Http(404),
        Http(429, headers={"retry-after": "3600"}),
        Http(429, {"error": {"code": "insufficient_quota"}}),
        Http(429, {"error": {"details": {"error_code": "enforced_spend_limit_reached"}}}),
    ],
)
def test_what_no_retry_can_mend_ends_the_run_at_once(provider, reply):
    provider.script = lambda call: reply
    result = run("ai-filter", "x", input=lines(range(100_000)))
    assert (result.status, result.err.count("\n"), provider.requests <= 32) == (2, 1, True)


def test_a_server_that_is_not_there(monkeypatch):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AI_BASE_URL", f"http://me:hunter2@127.0.0.1:{unused.getsockname()[1]}/v1")
        result = run("ai-filter", "x", "-m", "compat", input=lines(range(100_000)))
    assert (result.status, result.err.count("\n"), "cannot reach" in result.err) == (2, 1, True)
    assert "hunter2" not in result.err


def test_the_throttle_halves_once_for_a_burst_and_recovers():
    throttle = Throttle(32, clock=lambda: 10.0)
    for _ in range(20):
        throttle.failed(RateLimited("429"), sent_at=9.0, attempt=1, attempts=5)
    assert throttle.limit == 16
    for _ in range(20):
        throttle.succeeded()
    assert throttle.limit == 32


def test_the_throttle_gives_up_a_provider_that_only_fails():
    clock = iter(range(1000))
    throttle = Throttle(32, clock=lambda: next(clock))
    with pytest.raises(UsageError, match="down"):
        for _ in range(100):
            throttle.failed(Transient("500"), sent_at=0, attempt=1, attempts=5)


@pytest.mark.parametrize(("answer", "status"), [(True, 0), ("maybe", 3)])
def test_a_memory_cap_leaves_fewer_threads_and_the_same_result(provider, answer, status):
    provider.script, provider.seconds = each(lambda text: answer), lambda _: 0.02
    result = bash("ulimit -v 400000; seq 64 | timeout 60 ai-filter x -j 512 --pack 4")
    assert (result.status, len(result.records) + result.err.count("ai-filter: stdin:")) == (status, 64)


def test_a_reply_past_the_limit_is_not_bought_again(provider, monkeypatch):
    monkeypatch.setattr(limits, "REPLY_BYTES", 1000)
    provider.script = lambda call: "x" * 1000
    with pytest.raises(pipebee.RecordError, match="over the limit"):
        pipebee.ai("hi")
    assert provider.requests == 1


def test_a_long_record_fits_under_a_memory_cap(provider, tmp_path):
    text = 'a "é"\n' * 4_000_000
    (tmp_path / "long.txt").write_text(text)
    provider.script = lambda call: str(call.prompt == text.strip())
    result = bash("ulimit -v 280000; ai < long.txt")
    assert (result.status, result.text) == (0, "True\n")
