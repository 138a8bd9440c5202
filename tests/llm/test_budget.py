import threading

import pytest

from pipebee.core.config import Config
from pipebee.llm import models
from pipebee.llm.spending import prices
from pipebee.llm.spending.budget import Ledger
from pipebee.llm.types import Usage
from support.plausible import plausible
from support.provider import DROP, Http, Say, each
from support.shell import BIN, bash, finish, jsonl, lines, run, start, wait_until

WORDS = [f"message number {number}" for number in range(3000)]


def greedy(call):
    """Uses all the output that it is allowed."""
    return "x" * (call.limit * 4)


def test_a_run_stops_at_its_ceiling_and_resumes(priced):
    priced.script, priced.seconds = each(bool), lambda tokens: 0.01
    result = run("ai-filter", "x", "--pack", 32, "--max-cost", 0.2, input=lines(WORDS))
    assert (result.status, result.err.count("\n"), "--max-cost $0.20" in result.err) == (4, 1, True)
    assert 0.19 < priced.bill() <= 0.2
    assert sorted(result.texts) == sorted(priced.items)
    assert result.texts == sorted(result.texts, key=WORDS.index)
    assert run("ai-filter", "x", "--pack", 32, input=lines(WORDS)).texts == WORDS
    assert len(priced.items) == len(WORDS)


def test_simultaneous_requests_cannot_pass_the_ceiling(priced):
    priced.script, priced.seconds = greedy, lambda tokens: 0.05
    result = run("ai", "--max-tokens", 200, "--max-cost", 0.05, input=jsonl({"prompt": word} for word in WORDS[:64]))
    assert result.status == 4
    assert 0.04 < priced.bill() <= 0.05


def test_input_that_takes_a_token_a_byte_stays_under_the_ceiling(priced):
    priced.script = lambda call: Say("ok", input_tokens=len(call.prompt.encode()))
    run("ai", "--max-cost", 0.1, input=jsonl({"prompt": f"{number}" + "𝒳" * 300} for number in range(64)))  # noqa: RUF001
    assert 0.08 < priced.bill() <= 0.1


def test_a_request_waits_for_those_in_flight(priced):
    priced.seconds = lambda tokens: 0.02
    result = run("ai", "--max-tokens", 1000, "--max-cost", 0.12, input=jsonl({"prompt": word} for word in WORDS[:20]))
    assert (result.status, len(result.records), priced.most_in_flight) == (0, 20, 2)
    assert {call.limit for call in priced.calls} == {1000}


def test_a_small_budget_buys_a_small_answer(priced):
    assert run("ai", "hi", "--max-cost", 0.003).text == "hello\n"
    priced.script = lambda call: "long " * 1000
    assert run("ai", "more", "--max-cost", 0.003).status == 4
    assert (run("ai", "none", "--max-cost", 0).status, priced.requests) == (4, 2)


def test_one_ledger_holds_many_processes_and_nests(priced, tmp_path):
    priced.script, priced.seconds = greedy, lambda tokens: 0.05
    loop = 'for n in 1 2 3 4 5 6 7 8; do PIPEBEE_HOME=home$n ai -n --max-tokens 200 --max-cost 9 "q$n" & done; wait'
    result = bash(f"pipebee budget 0.05 -- pipebee budget 100 -- bash -c '{loop}'")
    assert result.status == 4
    assert 0.04 < priced.bill() <= 0.05


def test_budget_passes_on_the_status_and_shows_what_is_left(priced):
    assert run("pipebee", "budget", 1, "--", "sh", "-c", "exit 7").status == 7
    shown = bash("pipebee budget 1 -- sh -c 'ai -n hi > /dev/null; pipebee budget'").records
    assert shown == [{"budget": "pipebee budget", "usd": 1, "spent": pytest.approx(priced.bill())}]


@pytest.mark.parametrize("setting", ["max_cost_run", "max_cost_day"])
def test_either_explicit_budget_replaces_the_defaults(priced, configure, setting):
    configure(f"[ai]\n{setting} = 0\n{priced.prices}")
    refused = run("ai", "one")
    assert (refused.status, setting in refused.err) == (4, True)
    assert run("ai", "two", "--max-cost", 1).status == 0
    assert run("pipebee", "budget", 1, "--", BIN / "ai", "three").status == 0


def test_the_day_ceiling_stops_a_loop(priced, configure):
    configure(f"[ai]\nmax_cost_day = 0.025\n{priced.prices}")
    priced.script = greedy
    statuses = [run("ai", f"q{number}", "--max-tokens", 200).status for number in range(4)]
    assert (statuses[:2], statuses[-1], priced.bill() <= 0.025) == ([0, 0], 4, True)


def test_a_dead_process_counts_as_spent_and_holds_nobody_up(priced, configure):
    configure(f"[ai]\nmax_cost_day = 0.06\n{priced.prices}")
    priced.script = lambda call: threading.Event().wait(60) if call.prompt == "hang" else "hello"
    doomed = start("ai", "-n", "hang", "--max-tokens", 1000)
    wait_until(lambda: priced.requests)
    waiting = start("ai", "-n", "hi", "--max-tokens", 1000)
    doomed.kill()  # and not reaped: a zombie is dead too
    assert finish(waiting).text == "hello\n"
    assert priced.calls[1].limit < 200
    assert run("pipebee", "budget").records[0]["spent"] > 0.05


@pytest.mark.parametrize(
    ("first", "counted"), [(Http(500), False), (Http(429), False), (DROP, True), (Say("hi", report_usage=False), True)]
)
def test_a_request_of_unknown_cost_counts_at_its_worst(priced, first, counted):
    priced.script = lambda call: first if priced.requests == 1 else "hello"
    assert run("ai", "hi", "--max-tokens", 1000).status == 0
    assert (run("pipebee", "budget").records[0]["spent"] > 0.05) == counted


def test_a_model_that_charges_for_input_alone_is_held_to_the_ceiling(provider, configure):
    configure('[ai.prices."compat:e"]\ninput = 10\noutput = 0\n')
    result = run("ai-embed", "-m", "compat:e", "--max-cost", 0.03, input=lines(WORDS))
    assert (result.status, 0.02 < provider.input_tokens * 10 / 1e6 <= 0.03, len(result.records) > 100) == (
        4,
        True,
        True,
    )


@pytest.mark.parametrize(
    "command",
    [
        ["ai-reduce", "x", "--by", "text", "--as", "sum"],
        ["ai-dedupe", "--groups"],
        ["ai-join", "x", "in"],
        ["ai-filter", "x", "--approx", 0.9],
    ],
    ids=lambda command: command[0],
)
def test_operators_that_work_in_rounds_write_what_was_finished(priced, command, tmp_path, monkeypatch):
    monkeypatch.setenv("AI_EMBED_MODEL", "mock")
    priced.script = plausible if command[0] != "ai-join" else each(lambda pair: pair["a"] == pair["b"])
    (tmp_path / "in").write_text(lines(WORDS[:600]))
    result = run(*command, "--max-cost", 0.03, "-j", 1, input=lines(WORDS[:600]))
    assert (result.status, 0 < len(result.records) < 600, priced.bill() <= 0.03) == (4, True, True)


def test_a_loopback_model_is_free(provider):
    assert run("ai", "hi", "--max-cost", 0, "--json").records[0]["usd"] == 0


def facts(spec):
    config = Config()
    return prices.model_info(models.choose(config, "ai", spec), config, Ledger.open().store)


def test_an_unknown_price_counts_high_unless_declared_free(monkeypatch, configure):
    monkeypatch.setenv("AI_BASE_URL", "https://models.example/v1")
    unknown = facts("compat:new")
    assert (unknown.price_known, unknown.usd(Usage(10**6, 10**6))) == (False, 60)
    assert run("ai", "hi", "-m", "compat:new", "--dry-run").err.count("price unknown") == 1
    configure('[ai.prices."compat:new"]\ninput = 0\noutput = 0\n')
    assert facts("compat:new").free


def test_listed_prices_have_tiers_and_are_remembered(monkeypatch):
    haiku = facts("anthropic:claude-haiku-5-5")
    assert [haiku.usd(Usage(count)) for count in (100_000, 200_000)] == [0.01, 0.1]
    monkeypatch.delattr(prices, "_look_up")
    assert facts("anthropic:claude-haiku-5-5") == haiku


@pytest.mark.parametrize("provider_name", ["anthropic", "openai", "gemini"])
def test_every_default_model_has_a_price(provider_name):
    assert facts(provider_name).price_known
