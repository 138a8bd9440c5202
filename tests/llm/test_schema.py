import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipebee.core.errors import UsageError
from pipebee.llm.replies import AnswerFilter, parse_json, without_thinking
from pipebee.llm.schema import Schema, requires_all
from pipebee.llm.types import BadReply


def test_the_short_form():
    schema = Schema.parse("name, age:int?, tags:string[], mood:glad|sad")
    good = {"name": "a", "age": None, "tags": ["x"], "mood": "sad"}
    assert schema.check(good) == good
    assert requires_all(schema.portable)
    for bad in ({"age": 1.5}, {"age": True}, {"tags": [1]}, {"mood": "not_so_glad"}, {"extra": 1}):
        with pytest.raises(BadReply):
            schema.check(good | bad)


@pytest.mark.parametrize(
    "spec",
    [
        "",
        "a:strnig",
        "a,a",
        "absent.json",
        "{broken",
        {"type": "nope"},
        {"name": "string"},
        {"$ref": "http://127.0.0.1:1/s"},
    ],
)
def test_a_wrong_schema_is_refused(spec):
    with pytest.raises(UsageError):
        Schema.parse(spec)


def test_vendors_get_closed_objects_without_bounds():
    document = {
        "properties": {"minimum": {"$ref": "#/definitions/n"}},
        "definitions": {"n": {"oneOf": [{"type": "integer", "minimum": 1}]}},
    }
    assert Schema(document).portable == {
        "type": "object",
        "properties": {"minimum": {"$ref": "#/$defs/n"}},
        "$defs": {"n": {"anyOf": [{"type": "integer"}]}},
        "additionalProperties": False,
    }
    assert not requires_all(Schema(document).portable)


@pytest.mark.parametrize("spec", ["anything:object", "anything:list"])
def test_a_schema_that_closing_would_change_is_only_described(spec):
    assert Schema.parse(spec).portable is None


@pytest.mark.parametrize("text", ['{"a": "```"}', 'Sure!\n```json\n{"a": "```"}\n```', 'Here: {"a": "```"}. Done.'])
def test_json_is_found_in_a_reply(text):
    assert parse_json(text) == {"a": "```"}


@pytest.mark.parametrize("text", ['{"a": {"b": 1}', '{"a": 1} or {"a": 2}', '{"a": NaN}', '[{"a": 1}, {"a"', ""])
def test_a_broken_reply_is_not_guessed_at(text):
    with pytest.raises(BadReply):
        parse_json(text)


@given(st.lists(st.sampled_from(["<think>", "</think>", "<", "think", ">", "</", "a", " ", "\n"]), max_size=8))
def test_reasoning_is_dropped_alike_however_the_text_is_cut(pieces):
    answer = AnswerFilter()
    assert "".join(map(answer.feed, pieces)) + answer.finish() == without_thinking("".join(pieces))


@pytest.mark.parametrize(
    ("spec", "same"),
    [
        ("name string, age int", "name:string,age:int"),
        ("name str; price number\ntags list of strings", "name:string,price:number,tags:string[]"),
        ("name, age=int, full name str", "name:string,age:int,full name:string"),
        ("mood glad|sad, age int?", "mood:glad|sad,age:int?"),
        ("age?: int, n: Optional[int], m: int | null", "age:int?,n:int?,m:int?"),
        ("mood:enum(glad, sad), tags:array<string>", "mood:glad|sad,tags:string[]"),
        ("ok:true|false", "ok:bool"),
    ],
)
def test_other_spellings_of_the_short_form(spec, same):
    assert Schema.parse(spec).document == Schema.parse(same).document


def test_a_field_may_be_described():
    assert Schema.parse("age int: in years, bio: a short life").document["properties"] == {
        "age": {"type": "integer", "description": "in years"},
        "bio": {"type": "string", "description": "a short life"},
    }


@pytest.mark.parametrize("spec", ["name, phone number", "name string, age integr"])
def test_a_doubtful_spelling_is_refused(spec):
    with pytest.raises(UsageError):
        Schema.parse(spec)


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        ("1|2|3", [2], [4, "2", True]),
        ("0|0.5|1", [0, 0.5], [2]),
        ("1|2|unknown|null", [1, "unknown", None], [3, "null"]),
        ('"1"|"2"', ["2"], [2]),
        ("3.9|3.10", ["3.9", "3.10"], [3.1]),
        ("1..5", [1, 5], [0, 6, 2.5]),
        ("(1|2)[]", [[2, 1]], [[3]]),
        ("text|list", ["list"], [[]]),
        ("none|low", ["none"], [None]),
    ],
)
def test_choices_keep_their_types(kind, good, bad):
    schema = Schema.parse(f"score:{kind}")
    assert requires_all(schema.portable)
    for value in good:
        assert schema.check({"score": value}) == {"score": value}
    for value in bad:
        with pytest.raises(BadReply):
            schema.check({"score": value})
