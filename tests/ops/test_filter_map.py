import csv
import io
import json

import pytest

from support.provider import Say, each
from support.shell import ROOT, bash, jsonl, lines, run


def test_the_headline_pipeline(any_wire):
    any_wire.script = lambda call: each(
        (lambda text: "cache" in text) if "Yes or No" in call.texts[0] else (lambda text: text.partition("\n")[0])
    )(call)
    result = bash(f'cat {ROOT}/examples/docs/*.md | ai-filter "about caching" | ai-map "summarize"')
    assert result.texts == ["# Response caching", "## Clearing stale entries", "## Static files and the CDN"]
    assert (result.status, result.err, any_wire.requests) == (0, "", 10)


def test_filter_writes_the_original_bytes(provider):
    provider.script = each(lambda text: text != "no")
    kept = b'{ "text": "\\u00e9", "n": 1.10, "big": 123456789012345678901234567890 }\n{"text":"\\ud800 \xe2\x80\xa8"}\n'
    assert run("ai-filter", "x", input=b'{"text":"no"}\n' + kept).out == kept
    assert run("ai-filter", "x", "--invert", input=b'{"text":"no"}\n' + kept).out == b'{"text":"no"}\n'
    run("ai-filter", "y", "--pack", 2, input=kept)
    assert len(provider.calls[-1].prompt.splitlines()) == 1


def test_what_the_model_sees(provider):
    provider.script = each(lambda item: True)
    records = [{"text": "t", "a": 1, "b": {"c": 2}}, {"a": 3, "b": {"c": 4}, "embedding": [0.5]}]
    for flags in ([], ["-f", "b.c"], ["-f", "a", "-f", "b"]):
        for record in records:
            run("ai-filter", "x", "--no-cache", *flags, input=jsonl([record]))
    second = {"a": 3, "b": {"c": 4}}
    assert provider.items == ["t", second, "2", "4", {"a": 1, "b": {"c": 2}}, second]
    missing = run("ai-filter", "x", "-f", "z", input=jsonl(records))
    assert (missing.status, "no field 'z'; the records have text, a, b" in missing.err) == (2, True)


@pytest.mark.parametrize("answer", ["not true", "yes and no", "maybe", None, 0.5, [True]])
def test_only_a_whole_yes_or_no_counts(provider, answer):
    provider.script = each(lambda text: answer if text == "odd" else "Yes")
    for flags, kept in (([], ["a", "b"]), (["--invert"], [])):
        result = run("ai-filter", "x", *flags, input="a\nodd\nb\n")
        assert (result.status, result.texts, result.err[:19]) == (3, kept, "ai-filter: stdin:2:")


def test_quiet_answers_by_status_and_stops_early(provider):
    provider.script = each(lambda text: text == "3")
    assert vars(run("ai-filter", "-q", "x", input=lines(range(20_000)))) == {"status": 0, "out": b"", "err": ""}
    assert provider.requests == 4
    assert run("ai-filter", "-q", "x", input=lines(range(4, 500))).status == 1
    provider.script = lambda call: Say("", "refusal")
    assert run("ai-filter", "-q", "x", input="unknown").status == 3


def test_map_replaces_text_and_keeps_the_rest_in_order(provider):
    provider.script = each(str.upper)
    content = b'{"z":123456789012345678901234567890,"text":"a","y":"\\ud800"}\n{"text":"b"}\n'
    assert run("ai-map", "shout", input=content).out == content.replace(b'"a"', b'"A"').replace(b'"b"', b'"B"')
    assert run("ai-map", "shout", "--as", "loud", input="a\n").records == [{"text": "a", "loud": "A"}]
    assert run("ai-map", "shout", "--as", "loud", "-0", input="a\nb\n").out == b"A\0B\0"


def test_a_lone_or_long_record_goes_as_a_plain_prompt(provider):
    provider.script = each(len)
    long = "word " * 2000
    assert run("ai-map", "measure", input=f"{long}\n{long}!\n").texts == ["10000", "10001"]
    assert {call.prompt for call in provider.calls} == {
        f"Text: {long}{end}\n\nInstruction: measure" for end in ("", "!")
    }


def test_a_schema_adds_its_fields(any_wire):
    any_wire.script = each(lambda text: {"name": text, "age": 3})
    result = run("ai-map", "extract", "--schema", "name:string,age:int", input="a\nb\n")
    assert result.records == [{"text": text, "name": text, "age": 3} for text in "ab"]
    result = run("ai-map", "extract", "--schema", "name:string,age:int", "--as", "who", input="c\n")
    assert result.records == [{"text": "c", "who": {"name": "c", "age": 3}}]


@pytest.mark.parametrize("flags", [["--schema", "label:string"], ["--as", "label"]])
def test_a_users_field_is_never_overwritten(provider, flags):
    result = run(
        "ai-map", "x", *flags, input=jsonl([{"text": str(n)} for n in range(50)] + [{"text": "b", "label": 1}])
    )
    assert (result.status, result.out, "--as" in result.err, provider.requests) == (2, b"", True, 0)


def test_placeholders_expand_once(provider):
    provider.script = each(lambda item: "ok")
    records = jsonl([{"text": "{{x}} {lang}", "lang": "{text}"}, {"text": "b", "lang": "Dutch"}, {"text": "c"}])
    result = run("ai-map", 'into {lang}, like {"a": 1} or {{lang}}', "-j", 1, input=records)
    assert [call.prompt for call in provider.calls] == [
        'into {text}, like {"a": 1} or {lang}\n\n{{x}} {lang}',
        'into Dutch, like {"a": 1} or {lang}\n\nb',
    ]
    assert (result.status, "stdin:3: no field 'lang'" in result.err) == (3, True)


def test_placeholders_leave_the_other_named_fields_visible(provider):
    run("ai-map", "into {lang}", "-f", "title", "-f", "text", input=jsonl([{"text": "B", "title": "T", "lang": "fr"}]))
    assert provider.calls[0].prompt == 'into fr\n\n{"title":"T","text":"B"}'


def test_optional_and_undeclared_fields_of_a_schema(provider):
    provider.script = each(lambda text: {"a": 1, "c": 3})
    result = run("ai-map", "x", "-r", "--schema", '{"properties": {"a": {}, "b": {}}, "required": ["c"]}', input="t")
    assert (result.status, result.text) == (0, '{"a":1,"c":3}\n')


def test_csv_output_has_every_column_and_no_formulas(provider):
    provider.script = each(lambda text: True)
    records = [{"text": "=1+1", "n": -5}, {"text": "a,\n@b", "late": {"k": None}}, {"text": "@cmd"}]
    table = list(csv.reader(io.StringIO(run("ai-filter", "x", "--csv", input=jsonl(records)).text)))
    assert table == [["text", "n", "late"], ["'=1+1", "-5", ""], ["a,\n@b", "", '{"k":null}'], ["'@cmd", "", ""]]


def test_rejects_can_be_fed_back(provider, tmp_path):
    provider.script = lambda call: Say("", "refusal") if "bad" in call.prompt else each(str.upper)(call)
    records = [{"id": number, "text": "bad" if number == 5 else f"t{number}"} for number in range(20)]
    result = run("ai-map", "shout", "--rejects", "r.jsonl", input=jsonl(records))
    assert (result.status, len(result.records)) == (3, 19)
    assert run("ai-map", "shout", "--rejects", "r.jsonl", "r.jsonl").status == 2
    assert json.loads((tmp_path / "r.jsonl").read_text()) == records[5]
    provider.script = each(str.upper)
    assert run("ai-map", "shout", "r.jsonl").records == [{"id": 5, "text": "BAD"}]
    run("ai-map", "shout", "--rejects", "r.jsonl", input=jsonl(records))
    assert (tmp_path / "r.jsonl").read_text() == ""


def test_records_before_unreadable_input_are_still_answered(provider, tmp_path):
    provider.script = each(str.upper)
    (tmp_path / "good").write_text("a\nb\n")
    (tmp_path / "bad").write_bytes(b"caf\xe9\n")
    result = run("ai-map", "shout", "good", "bad")
    assert (result.status, result.texts, result.err[:14]) == (2, ["A", "B"], "ai-map: bad:1:")
