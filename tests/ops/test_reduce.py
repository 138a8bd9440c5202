import json
import re

import pytest

import pipebee
from support.provider import Say, tokens
from support.shell import jsonl, lines, run


def total(call):
    """Adds the numbers in the input, however they were grouped. Its notes are wordy, so the tree is deep."""
    values = [json.loads(line) for line in call.prompt.rpartition("\n\n")[2].split("\n")]
    result = str(sum(int(number) for value in values for number in re.findall(r"\d+", value)))
    return result + " pad" * 300 if "write notes" in call.prompt else result


def test_a_small_input_is_one_request(provider):
    provider.script = total
    assert (run("ai-reduce", "add", input="1\n2\n3\n").records, provider.requests) == ([{"text": "6"}], 1)


def test_every_record_counts_once_in_an_input_far_beyond_the_window(provider, configure):
    configure("[ai.compat]\ncontext = 2000\n")
    provider.script, provider.seconds = total, lambda tokens: 0.01
    planned = run("ai-reduce", "add", "--dry-run", input=lines(range(30_000)))
    result = run("ai-reduce", "add", "-r", input=lines(range(30_000)))
    assert (result.status, result.text) == (0, f"{sum(range(30_000))}\n")
    assert max(tokens(call.prompt) for call in provider.calls) < 1200
    assert (provider.most_in_flight > 4, sum("as notes" in call.prompt for call in provider.calls) > 10) == (True, True)
    assert int(re.search(r"(\d+) requests", planned.err)[1]) == pytest.approx(provider.requests, rel=0.4)


def test_a_record_longer_than_the_window_is_read_in_pieces(provider):
    provider.script = total
    assert list(pipebee.ai_reduce(["7 " * 30_000, "1"], "add")) == [{"text": "210001"}]


def test_by_gives_a_record_for_each_value_and_a_failure_costs_only_its_group(provider):
    records = [{"team": "bca"[number % 3], "text": str(number)} for number in range(9000)]
    provider.script = lambda call: Say("", "refusal") if '"4000"' in call.prompt else total(call)
    result = run("ai-reduce", "add", "--by", "team", input=jsonl([*records, {"text": "no team"}]))
    sums = [
        {"team": team, "text": str(sum(range(start, 9000, 3))), "count": 3000} for team, start in (("b", 0), ("a", 2))
    ]
    assert (result.status, result.records, result.err.count("\n")) == (3, sums, 2)


def test_a_schema_shapes_the_final_answer(provider):
    provider.script = lambda call: total(call) if "write notes" in call.prompt else {"sum": int(total(call))}
    assert list(pipebee.ai_reduce(map(str, range(5000)), "add", schema="sum:int")) == [{"sum": sum(range(5000))}]
