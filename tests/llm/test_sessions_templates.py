from pathlib import Path

import pytest

import pipebee
from support.provider import Say, each
from support.shell import ROOT, jsonl, run


def test_a_session_remembers_its_turns_system_and_model(provider):
    assert run("ai", "--continue", "hi").status == 2
    run("ai", "--session", "a", "-s", "Be brief.", "-m", "compat:other", "one")
    run("ai", "--session", "b", "aside")
    run("ai", "--session", "a", "two")
    provider.script = lambda call: Say("", "refusal")
    assert run("ai", "--continue", "lost").status == 3
    provider.script = lambda call: "bye"
    run("ai", "--continue", input="three")
    last = provider.calls[-1]
    assert (last.texts, last.body["model"]) == (["Be brief.", "one", "hello", "two", "hello", "three"], "other")
    assert [(each["session"], each["messages"]) for each in run("pipebee", "sessions").records] == [("b", 2), ("a", 6)]


def test_export_import_and_reset(provider):
    provider.script = lambda call: "five" if call.prompt == "5.0" else Say("", calls=[("add", {"a": 2, "b": 3})])
    run("ai", "--session", "a", "-s", "S", "--tool", ROOT / "examples/tools.py", "add")
    exported = run("ai", "--session", "a", "--export")
    assert [each["role"] for each in exported.records] == ["system", "user", "assistant", "tool", "assistant"]
    assert run("ai", "--session", "b", "--import", "-", input=exported.out).status == 0
    assert run("ai", "--session", "b", "--import", "-", input=exported.out).status == 2
    assert run("ai", "--session", "b", "--import", "-", "--reset", input='{"role": "x"}').status == 2
    assert run("ai", "--session", "b", "--export").out == exported.out
    provider.script = lambda call: "ok"
    pipebee.ai("and now?", session="b")
    assert provider.calls[-1].texts == ["S", "add", "five", "and now?"]
    for left_out in (2, 3):  # a call without its result, and a result without its call
        unpaired = jsonl(record for index, record in enumerate(exported.records) if index != left_out)
        assert run("ai", "--session", "c", "--import", "-", input=unpaired).status == 2
    run("ai", "--session", "a", "--reset", "--count-tokens", "hi")
    assert run("ai", "--session", "a", "--export").out == exported.out
    run("ai", "--session", "a", "--reset", input="afresh")
    assert provider.calls[-1].texts == ["afresh"]
    run("ai", "--session", "a", "--reset")
    assert run("ai", "--session", "a", "--export").status == 2


def test_a_template_is_filled_once_and_the_users_own_comes_first(provider, tmp_path):
    run("ai", "-t", "translate", "to={text}", input="a {to}")
    assert provider.calls[-1].prompt.startswith("Translate the following into {text},")
    assert provider.calls[-1].prompt.endswith("\n\na {to}")
    (folder := tmp_path / "config/pipebee/templates").mkdir(parents=True)
    (folder / "translate.toml").write_text('system = "You are {who}."\nprompt = "<{text}>"\nschema = "n:int"')
    provider.script = lambda call: {"n": 1}
    assert pipebee.ai("words", template="translate", values={"who": "Bo"}) == {"n": 1}
    assert (provider.calls[-1].texts[0][:11], provider.calls[-1].prompt) == ("You are Bo.", "<words>")


def test_compare_gives_a_winner_a_reason_and_scores(provider):
    provider.script = lambda call: {"reason": "r", "scores": {"a": 1, "b": 2}, "winner": "b"}
    assert run("ai", "-t", "compare", "a=tea", "b=coffee").records[0]["winner"] == "b"


@pytest.mark.parametrize(
    ("words", "cause"),
    [(["compare", "a=1"], "b=VALUE"), (["sumarize"], "summarize?"), (["summarize", "wrods=9"], "words?")],
)
def test_a_wrong_use_of_a_template_names_the_cause(provider, words, cause):
    result = run("ai", "-t", *words, input="text")
    assert (result.status, cause in result.err, provider.requests) == (2, True, 0)


def test_map_takes_a_template(provider):
    provider.script = each(str.upper)
    Path("in").write_text("a\nb\n")
    assert run("ai-map", "-t", "summarize", "words=5", "in").texts == ["A", "B"]
    assert "at most 5 words" in provider.calls[0].prompt


def test_counting_tokens_sends_nothing(provider):
    assert (run("ai", "--count-tokens", input="word " * 800).text, provider.requests) == ("1000\n", 0)
