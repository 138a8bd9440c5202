"""Default settings lose no record, show the model nothing unasked, and pay for nothing twice."""

import threading

import pytest

import pipebee
from support.plausible import plausible
from support.provider import Say, each
from support.shell import finish, jsonl, lines, run, start, wait_until

WORDS = [f"w{number}" for number in range(2000)]
JUDGES = [["ai-filter", "x"], ["ai-map", "x"], ["ai-classify", "--into", "a,b"], ["ai-sort", "x"]]


@pytest.fixture(autouse=True)
def lexical(provider, monkeypatch):
    monkeypatch.setenv("AI_EMBED_MODEL", "mock")
    provider.script = plausible


@pytest.mark.parametrize(
    "fields",
    [
        {"device": ["phone", "case"], "device_model": "Pixel 9"},
        {"readings": [1.5, 2.5], "readings_model": "TX-2"},
        {"embedding": "an iframe"},
    ],
)
def test_a_users_fields_are_not_taken_for_an_embedding(fields):
    record = jsonl([{"text": "It broke.", **fields}])
    assert run("ai-chunk", input=record).records[0].items() >= fields.items()
    assert run("ai-search", "broke", "-f", "text", input=record).records[0].items() >= fields.items()


def test_our_own_vector_under_another_name_is_left_out():
    embedded = run("ai-embed", "--as", "vector", input="It broke.\n").out
    assert run("ai-chunk", input=embedded).records[0].keys() == {"text", "chunk", "start", "end"}


def test_blank_records_are_not_duplicates(provider):
    records = [{"id": 1, "text": ""}, {"id": 2, "text": ""}, {"id": 3, "text": " "}, {"id": 4, "text": None}]
    assert run("ai-dedupe", input=jsonl(records)).records == records
    assert [record["group"] for record in pipebee.ai_dedupe(records, groups=True)] == [1, 2, 3, 4]
    assert [record["match"] for record in pipebee.ai_join(records, "same", records, left=True)] == [None] * 4
    assert provider.requests == 0


@pytest.mark.parametrize("command", [*JUDGES, ["ai-reduce", "x"], ["ai-dedupe"]], ids=lambda command: command[0])
@pytest.mark.parametrize("odd", [{"text": None}, {}], ids=["null", "absent"])
def test_a_record_without_text_does_not_show_its_other_fields(provider, command, odd):
    run(*command, input=jsonl([{**odd, "ssn": "078-05"}, {"text": "a b", "ssn": "1"}, {"text": "a c", "ssn": "2"}]))
    assert provider.requests
    assert "ssn" not in str([call.body for call in provider.calls])


@pytest.mark.parametrize("command", JUDGES, ids=lambda command: command[0])
def test_a_blank_record_is_named_and_not_judged(command):
    result = run(*command, input=jsonl([{"text": "a"}, {"text": ""}]))
    assert (result.status, "stdin:2: nothing to show the model: text is empty" in result.err) == (3, True)


@pytest.mark.parametrize("command", [*JUDGES, ["ai-reduce", "x"], ["ai-dedupe"], ["ai-embed"]], ids=lambda c: c[0])
def test_a_misspelt_field_stops_the_run_once(provider, command):
    result = run(*command, "-f", "titel", input=jsonl({"title": word, "year": 1} for word in WORDS))
    assert (result.status, provider.requests) == (2, 0)
    assert result.err == f"{command[0]}: stdin: no field 'titel'; the records have title, year; did you mean title?\n"


def test_placeholders_are_filled_in_criteria_and_hints(provider):
    record = jsonl([{"text": "I like it", "brand": "not {x}"}])
    assert len(run("ai-filter", "mentions {brand}", input=record).records) == 1
    assert provider.calls[-1].prompt == "Text: I like it\n\nDoes this text mention not {x}?"
    run("ai-classify", "--into", "a,b", "by its view of {brand}", input=record)
    assert "by its view of not {x}" in provider.calls[-1].prompt
    run("ai-filter", "mentions {{brand}}", input=record)
    assert provider.calls[-1].prompt.endswith("mention {brand}?")
    refused = run("ai-sort", "by {brand}", input=record)
    assert (refused.status, "-f" in refused.err) == (2, True)


def test_reduce_names_files_and_counts_groups(provider, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.txt").write_text(f"{name}1\n{name}2\n")
    run("ai-reduce", "x", "a.txt", "b.txt")
    assert provider.calls[0].prompt.endswith('From the file "a.txt":\n"a1"\n"a2"\nFrom the file "b.txt":\n"b1"\n"b2"')
    records = [{"text": "t", "tags": tags} for tags in (["x", "y"], ["z"], ["y", "x"])]
    groups = run("ai-reduce", "x", "--by", "tags", input=jsonl(records)).records
    assert [(group["tags"], group["count"]) for group in groups] == [(["x", "y"], 2), (["z"], 1)]


def refusing(word, answer):
    return lambda call: Say("", "refusal") if word in call.prompt else each(answer)(call)


def test_a_refused_row_of_a_joins_file_fails_alone(provider, tmp_path):
    provider.script = refusing("poison", lambda pair: pair["a"] == pair["b"])
    (tmp_path / "others.txt").write_text("pear\npoison\nplum\n")
    result = run("ai-join", "same", "others.txt", "--left", input="pear\nfig\nplum\n")
    assert [record["match"] and record["match"]["text"] for record in result.records] == ["pear", None, "plum"]
    assert (result.status, result.err.count("\n"), "others.txt:2" in result.err) == (3, 1, True)


def test_a_refused_record_does_not_fail_its_later_neighbours(provider):
    provider.script = refusing("poison", lambda pair: False)
    assert run("ai-dedupe", input="red poison\nred fox\n").texts == ["red poison", "red fox"]


def test_a_rerun_with_many_refused_records_finishes(provider):
    provider.script = lambda call: (
        Say("", "refusal") if any(item[-1] == "7" for item in call.asked) else plausible(call)
    )
    words = [f"w{number}" for number in range(3000)]
    for _ in range(2):
        result = run("ai-map", "x", "--pack", 1, "--max-failures", 300, input=lines(words))
        assert (result.status, len(result.records)) == (0, 2700)


def test_a_hanging_record_costs_two_timeouts_at_most(provider):
    provider.script = lambda call: threading.Event().wait(20) if "w7" in call.asked else each(bool)(call)
    result = run("ai-filter", "x", "--pack", 32, "--timeout", 3, input=lines(WORDS[:32]))
    assert (result.status, len(result.records)) == (3, 31)
    assert provider.items.count("w7") == 2


def test_output_limits_follow_the_answers_and_a_long_one_still_comes_whole(provider):
    provider.script = each(lambda word: "long " * 500 if word == "w60" else "ok")
    result = run("ai-map", "x", "-j", 1, input=lines(WORDS[:61]))
    assert result.texts == ["ok"] * 60 + [("long " * 500).strip()]
    assert max(call.limit for call in provider.calls[:4]) < 300
    assert max(call.limit for call in provider.calls[4:60]) < 50


def test_two_identical_runs_at_once_pay_once(provider, tmp_path):
    both_started, answer = threading.Event(), each(str.upper)
    provider.script = lambda call: both_started.wait(60) and answer(call)
    (tmp_path / "in").write_text(lines(WORDS[:50]))
    first = start("ai-map", "x", "-j", 4, "in")
    wait_until(lambda: provider.in_flight == 4)
    second = start("ai-map", "x", "-j", 8, "in")
    wait_until(lambda: provider.in_flight > 4)
    both_started.set()
    assert finish(first).texts == finish(second).texts == [word.upper() for word in WORDS[:50]]
    assert sorted(provider.items) == sorted(WORDS[:50])


def test_a_limit_asks_about_little_more_than_its_results(provider):
    assert run("ai-classify", "--into", "a,b", "--limit", 5, input=lines(WORDS)).texts == WORDS[:5]
    assert sorted(provider.items) == WORDS[:5]
    provider.reset()
    provider.script = each(lambda word: word.endswith("9"))
    assert list(pipebee.ai_filter(WORDS, "x", limit=3)) == ["w9", "w19", "w29"]
    assert provider.requests <= 40
    provider.reset()
    provider.script = each(lambda pair: False)
    assert list(pipebee.ai_dedupe([f"word {word}" for word in WORDS], limit=2)) == ["word w0", "word w1"]
    assert provider.requests == 1


def test_a_sample_is_in_order_and_follows_its_seed(provider):
    first, again, other = (
        run("ai-filter", "x", "--sample", 9, "--seed", seed, input=lines(WORDS)) for seed in (1, 1, 2)
    )
    assert first.texts == again.texts == sorted(first.texts, key=WORDS.index) != other.texts
    assert len(first.texts) == 9
    assert provider.requests <= 18


def test_a_few_records_with_text_do_not_make_the_rest_fail():
    events = [{"event": "start"}, {"event": "say", "text": "hello"}, {"event": "stop"}]
    assert run("ai-filter", "x", input=jsonl(events)).records == events
