"""--batch, against both vendors' routes."""

import os
import re
import signal
import threading
from pathlib import Path

import pytest

import pipebee
from support.batches import Batches
from support.provider import DROP, Http, Say, each
from support.shell import finish, jsonl, lines, run, start, wait_until

ITEMS = [f"item {number}" for number in range(100)]
SEVENS = [item for item in ITEMS if "7" in item]
PRICES = "".join(f"[ai.prices.{name}]\ninput = 10\noutput = 50\n" for name in ("anthropic", "openai"))
FILTER = ("ai-filter", "has a seven", "--batch", "--pack", 32)
CHECKED = FILTER[:3]
both_vendors = pytest.mark.parametrize("batches", ["anthropic", "openai"], indirect=True)


@pytest.fixture
def batches(request, provider, configure, monkeypatch):
    provider.script = each(lambda item: "7" in item)
    provider.half_bill = lambda: pytest.approx((provider.input_tokens * 10 + provider.output_tokens * 50) / 2e6)
    configure(f'{PRICES}[ai.openai]\nwire = "responses"\n')
    with Batches(provider) as server:
        monkeypatch.setenv("AI_MODEL", getattr(request, "param", "anthropic"))
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        yield server


def spent():
    return sum(record["usd"] for record in run("pipebee", "cost").records)


def kill_when(condition, *command, input=ITEMS):
    with start(*command) as process:
        process.stdin.write(lines(input).encode())
        process.stdin.close()
        wait_until(condition)
        process.send_signal(signal.SIGKILL)


@both_vendors
def test_packs_go_in_one_job_at_half_price_and_fill_the_cache(batches, provider):
    result = run(*FILTER, input=lines([*ITEMS, "item 7"]))
    assert (result.status, result.texts) == (0, [*SEVENS, "item 7"])
    assert ([len(job.entries) for job in batches.jobs], spent()) == ([4], provider.half_bill())
    assert batches.jobs[0].id in result.err
    assert run("ai-filter", "has a seven", "--pack", 32, input=lines(ITEMS)).texts == SEVENS
    assert provider.requests == 4


@both_vendors
@pytest.mark.parametrize("flags", [(), ("--no-cache",)])
def test_a_killed_run_is_collected_and_counted_once_even_if_the_input_changed(batches, provider, flags):
    batches.ready.clear()
    kill_when(lambda: batches.polls, *FILTER, *flags)
    batches.ready.set()
    result = run(*FILTER, *flags, input=lines(["new 7", *ITEMS[:0:-1]]))
    assert result.texts == ["new 7", *SEVENS[::-1]]
    assert (sorted(provider.items), spent()) == (sorted([*ITEMS, "new 7"]), provider.half_bill())
    run(*FILTER, "--refresh", input="item 1\n")
    assert len(batches.jobs) == 3


@pytest.mark.parametrize(("packs_well", "job_sizes"), [(True, [100, 29]), (False, [100, 29, 113, 900])])
def test_by_default_a_sample_goes_first_and_packs_are_checked_against_it(batches, provider, packs_well, job_sizes):
    many, judge = [f"item {number}" for number in range(1000)], provider.script
    provider.script = lambda call: judge(call) if packs_well or not call.items else dict.fromkeys(call.items, False)
    assert run(*CHECKED, "--max-cost", 1000, input=lines(many)).texts == [item for item in many if "7" in item]
    assert [len(job.entries) for job in batches.jobs] == job_sizes


def test_checked_packs_of_a_killed_run_are_collected(batches):
    many = [f"item {number}" for number in range(1000)]
    batches.on_job = lambda job: batches.ready.clear() if len(batches.jobs) == 2 else None
    kill_when(lambda: len(batches.jobs) == 2, *CHECKED, input=many)
    batches.ready.set()
    assert run(*CHECKED, input=lines(many)).texts == [item for item in many if "7" in item]
    assert len(batches.jobs) == 2


@both_vendors
def test_a_job_whose_id_never_arrived_is_found_again(batches):
    killed = threading.Event()
    batches.on_job = lambda job: killed.wait(60)
    kill_when(lambda: batches.jobs, *FILTER)
    killed.set()
    assert (run(*FILTER, input=lines(ITEMS)).texts, len(batches.jobs)) == (SEVENS, 1)


@both_vendors
def test_broken_connections_cost_nothing(batches):
    batches.intercept = lambda method, path, reply: (
        DROP if batches.seen.count((method, path)) == 1 and path != "/v1/files" else reply
    )
    assert (run(*FILTER, input=lines(ITEMS)).texts, len(batches.jobs)) == (SEVENS, 1)


def test_two_runs_at_once_share_a_job(batches, provider):
    batches.ready.clear()
    runs = [start(*FILTER) for _ in range(2)]
    for process in runs:
        process.stdin.write(lines(ITEMS).encode())
        process.stdin.close()
        process.stdin = None
    assert all(b"batch" in process.stderr.readline() for process in runs)
    batches.ready.set()
    assert [finish(process, None).texts for process in runs] == [SEVENS, SEVENS]
    assert (len(batches.jobs), spent()) == (1, provider.half_bill())


@both_vendors
def test_a_record_that_is_refused_fails_alone(batches, provider):
    shout = each(lambda item: f"{item}\u2028!")
    provider.script = lambda call: Http(400) if re.search(r"item 3\b", call.prompt) else shout(call)
    result = run("ai-map", "shout", "--batch", input=lines(ITEMS[:20]))
    assert (result.status, result.texts) == (3, [f"{item}\u2028!" for item in ITEMS[:20] if item != "item 3"])
    assert "stdin:4: the batch did not answer: scripted failure" in result.err


@both_vendors
def test_what_expired_is_sent_again_and_what_was_cancelled_is_not(batches):
    batches.on_job = lambda job: setattr(job, "outcome", ["expired", "cancelled", "completed"][len(batches.jobs) - 1])
    stopped = run(*FILTER, input=lines(ITEMS))
    assert (stopped.status, stopped.texts, len(batches.jobs)) == (2, SEVENS[:4], 2)
    assert "cancelled; run again" in stopped.err
    assert run(*FILTER, input=lines(ITEMS)).texts == SEVENS


@pytest.mark.parametrize("batches", ["openai"], indirect=True)
def test_a_job_that_fails_says_why_and_gives_its_reservation_back(batches):
    batches.on_job = lambda job: setattr(job, "outcome", "failed")
    with pipebee.budget(1) as scope, pytest.raises(pipebee.UsageError, match="Enqueued token limit"):
        list(pipebee.ai_filter(ITEMS, "has a seven", batch=True))
    assert scope.spent == 0


@pytest.mark.parametrize("batches", ["openai"], indirect=True)
def test_a_job_over_the_token_limit_is_sent_as_smaller_ones(batches):
    items = [f"item {number}" for number in range(8)]
    batches.on_job = lambda job: setattr(job, "outcome", "too large" if len(job.entries) > 3 else "completed")
    assert list(pipebee.ai_filter(items, "has a seven", batch=True, pack=1)) == ["item 7"]
    assert [len(job.entries) for job in batches.jobs] == [8, 4, 2, 2, 2, 2]
    batches.on_job = lambda job: setattr(job, "outcome", "too large")
    with pytest.raises(pipebee.UsageError, match="other batches"):
        list(pipebee.ai_filter(["a", "b"], "has a seven", batch=True, pack=1))


def test_a_small_budget_is_spent_in_several_jobs_and_never_passed(batches, provider):
    many = [f"item {number}" for number in range(1000)]
    result = run(*FILTER, "--max-cost", 0.1, input=lines(many))
    assert (result.status, len(batches.jobs) > 1, 0.06 < spent() <= 0.1) == (4, True, True)
    assert result.texts == [item for item in many[: len(provider.items)] if "7" in item]
    assert spent() == provider.half_bill()


@both_vendors
def test_requests_are_matched_by_id_and_corrected(batches, provider):
    provider.script = lambda call: {"n": 1} if "Try again" in call.prompt else call.prompt.upper()
    requests = [{"prompt": "a"}, {"prompt": "b", "schema": "n:int"}, {"nothing": 1}, {"prompt": "a"}, {"prompt": "c"}]
    result = run("ai", "--batch", "--json", input=jsonl(requests))
    assert (result.status, result.texts) == (3, ["A", '{"n":1}', "A", "C"])
    assert sum(record["usd"] for record in result.records) == provider.half_bill()
    assert [len(job.entries) for job in batches.jobs] == [3, 1]


def test_part_of_the_input_does_not_use_up_the_job(batches, provider):
    provider.script = lambda call: call.prompt.upper()
    requests = jsonl({"prompt": word} for word in "abc").splitlines()
    batches.ready.clear()
    kill_when(lambda: batches.polls, "ai", "--batch", input=requests)
    batches.ready.set()
    assert run("ai", "-n", "--batch", "b").text == "B\n"
    assert run("ai", "--batch", input=lines(requests)).texts == ["A", "B", "C"]
    assert (len(batches.jobs), spent()) == (1, provider.half_bill())


def test_answers_share_the_budget_and_one_that_needs_more_gets_it(batches, provider):
    provider.script = lambda call: Say("word " * (2000 if call.prompt == "item 5" else 1))
    answers = list(pipebee.ai_requests(ITEMS, batch=True, max_cost=3, report=lambda line: None))
    assert [len(answer["text"].split()) for answer in answers] == [1] * 5 + [2000] + [1] * 94
    assert [len(job.entries) for job in batches.jobs] == [100, 1]


def test_attachments_go_too(batches, provider, tmp_path):
    for name in ("a7", "b"):
        (tmp_path / f"{name}.txt").write_text(f"holds {name}")
    provider.script = lambda call: "holds a7" in call.prompt
    result = run(*CHECKED, "-a", "text", input="a7.txt\nb.txt\nnone.txt\na7.txt\n")
    assert (result.status, result.texts, provider.requests) == (3, ["a7.txt", "a7.txt"], 2)


@pytest.mark.parametrize("command", [FILTER, ("ai", "--batch", "hello")])
def test_a_dry_run_shows_the_discount(batches, command):
    full, half = (
        float(run(*words, "--dry-run", input=lines(ITEMS)).err.partition("about $")[2].split()[0])
        for words in ([word for word in command if word != "--batch"], command)
    )
    assert (half, batches.seen) == (pytest.approx(full / 2, rel=0.05), [])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("-m", "anthropic"), "batches are unavailable"),
        (("-m", "openai"), "batches are unavailable"),
        (("-m", "compat:m"), "has no batches"),
        (("-m", "anthropic", "--tool", "read_file"), "cannot go with tools"),
    ],
)
def test_without_batches_nothing_is_bought_at_full_price(provider, flags, message):
    result = run("ai", "-n", "--batch", *flags, "hello")
    assert (result.status, message in result.err, provider.requests) == (2, True, 0)


def test_an_earlier_job_of_the_same_size_is_not_taken_for_one_whose_id_was_lost(batches, provider):
    run(*FILTER, input="item 1\n", env={**os.environ, "PIPEBEE_HOME": "elsewhere"})
    provider.reset()
    batches.on_job = lambda job: setattr(job, "created", job.created + 60)
    batches.intercept = lambda method, path, reply: DROP if method == "POST" else reply
    assert run(*FILTER, input="item 7\n").texts == ["item 7"]
    assert (len(batches.jobs), spent()) == (2, provider.half_bill())


@pytest.mark.parametrize("reply", [Http(503), Http(429), Http(200, b"<html>")])
def test_a_service_that_is_down_from_the_start_ends_the_run_and_the_next_works(batches, reply):
    batches.route = lambda *request: reply
    result = run(*FILTER, input="item 7\n")
    assert (result.status, "batches are unavailable" in result.err, result.err.count("\n")) == (2, True, 1)
    del batches.route
    assert run(*FILTER, input="item 7\n").texts == ["item 7"]


def test_the_last_of_a_budget_is_not_spent_in_ever_smaller_jobs(batches):
    result = run(*FILTER, "--max-cost", 2, input=lines(range(40_000)))
    assert (result.status, "too little for another batch" in result.err, 1.8 <= spent() <= 2) == (4, True, True)
    assert len(batches.jobs[-1].entries) > 1


def test_one_models_reservation_does_not_stop_another_model(batches, provider):
    provider.script = lambda call: call.prompt.upper()
    requests = [{"prompt": item, "model": name} for name in ("anthropic", "openai") for item in ITEMS[:20]]
    result = run("ai", "--batch", input=jsonl(requests))
    assert (result.status, len(result.records), len(batches.jobs)) == (0, 40, 2)


@pytest.mark.parametrize("is_other_done", [False, True])
def test_what_waited_for_the_budget_is_not_sent_if_another_run_has_sent_it(batches, provider, is_other_done):
    many = [f"item {number}" for number in range(300)]
    Path("many.txt").write_text(lines(many))
    batches.ready.clear()
    with start(*FILTER, "--max-cost", 0.15, "many.txt") as short, start(*FILTER) as other:
        assert b"the rest wait" in short.stderr.readline()
        wait_until(lambda: batches.polls)
        if is_other_done:
            short.send_signal(signal.SIGSTOP)
        batches.on_job = lambda job: batches.ready.set()
        answered = finish(other, lines(many))
        short.send_signal(signal.SIGCONT)
        assert finish(short).texts == answered.texts == [item for item in many if "7" in item]
    assert (sorted(provider.items), spent()) == (sorted(many), provider.half_bill())


def test_a_rerun_with_only_refused_records_left_finishes(batches, provider):
    provider.script = lambda call: Http(400) if re.search(r"item [345]\b", call.prompt) else "fine"
    for _ in range(2):
        failed = []
        done = pipebee.ai_map(ITEMS[:8], "x", batch=True, pack=1, on_error=lambda item, _, to=failed: to.append(item))
        assert (len(list(done)), failed) == (5, ITEMS[3:6])
