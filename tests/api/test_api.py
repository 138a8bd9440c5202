import datetime
import inspect
import itertools
import sqlite3
import subprocess
import sys

import pydantic
import pytest

import pipebee
from pipebee import api
from support.provider import Say, each
from support.shell import BIN


def test_the_exports_are_listed_and_lazy():
    assert pipebee.__all__ == api.__all__
    code = "import pipebee, sys; print(*sys.modules)"
    assert (
        "pipebee.api" not in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    )


def test_ask_stream_and_schema(priced):
    priced.script = lambda call: "one two three four"
    assert list(pipebee.ai_stream("count")) == ["one two", " three ", "four"]
    assert pipebee.ai("count") == "one two three four"
    answer = pipebee.ask("count", {"to": 4})
    assert (priced.calls[1].prompt, answer.usd) == ('count\n\n{"to":4}', pytest.approx((4 * 10 + 5 * 50) / 1e6))

    class Person(pydantic.BaseModel):
        name: str

    priced.script = lambda call: {"name": "Ada"}
    assert pipebee.ai("who?", schema="name") == {"name": "Ada"}
    assert pipebee.ai("who?", schema=Person) == Person(name="Ada")


def test_an_answer_that_a_pydantic_model_rejects_is_asked_for_again(provider):
    class Event(pydantic.BaseModel):
        at: datetime.datetime

    provider.script = lambda call: {"at": "yesterday" if provider.requests == 1 else "2027-01-02T00:00:00"}
    assert pipebee.ai("when?", schema=Event, timeout=float("inf")).at.year == 2027


def test_operators_are_lazy_and_chain(provider):
    judge, wrap = each(lambda text: text.endswith("0")), each("<{}>".format)
    provider.script = lambda call: judge(call) if "round" in call.texts[0] else wrap(call)
    endless = map(str, itertools.count())
    results = pipebee.ai_map(pipebee.ai_filter(endless, "round", jobs=2), "wrap", jobs=2)
    assert provider.requests == 0
    assert list(itertools.islice(results, 3)) == ["<0>", "<10>", "<20>"]
    results.close()
    assert int(next(endless)) < 10_000


def test_items_come_back_as_they_were_given(provider):
    provider.script = each(lambda item: True)
    items = [{"text": "a"}, "b"]
    assert [id(item) for item in pipebee.ai_filter(items, "x")] == [id(item) for item in items]
    provider.script = each(str.upper)
    assert list(pipebee.ai_map(items, "x")) == [{"text": "A"}, "B"]
    assert items[0] == {"text": "a"}


def test_input_is_read_in_the_callers_thread():
    rows = sqlite3.connect(":memory:").execute("SELECT 'a' UNION SELECT 'b'")
    with pipebee.mock({"a": True, "": False}):
        assert list(pipebee.ai_filter((text for (text,) in rows), "x")) == ["a"]


def test_a_failed_item_raises_in_its_place_or_goes_to_on_error(provider):
    provider.script = lambda call: Say("", "refusal") if "bad" in call.prompt else each(str.upper)(call)
    results = pipebee.ai_map(["a", "bad", "c"], "x")
    assert next(results) == "A"
    with pytest.raises(pipebee.RecordError, match="item 2"):
        next(results)
    failed = []
    assert list(pipebee.ai_map(["a", "bad", "c"], "x", on_error=lambda item, error: failed.append(item))) == ["A", "C"]
    assert failed == ["bad"]


def test_mocks_take_callables_and_nest(provider):
    with pipebee.mock({"^outer": "O"}), pipebee.mock([(str.isdigit, lambda text: text * 2)]):
        assert list(pipebee.ai_map(["12", "outer"], "x")) == ["1212", "O"]
        with pytest.raises(pipebee.RecordError, match="no mock rule"):
            pipebee.ai("other")
    assert provider.requests == 0
    with pipebee.mock({"^outer": "O"}, only=False):
        assert [pipebee.ai("outer"), pipebee.ai("other")] == ["O", "hello"]
    assert pipebee.ai("outer") == "hello"


def test_a_budget_covers_calls_iterators_and_children(priced):
    priced.script = each(lambda text: "x" * 400)
    with pipebee.budget(0.05) as outer, pipebee.budget(10):
        pipebee.ai("first")
        subprocess.run([BIN / "ai", "-n", "second"], env=outer.env, check=True, capture_output=True)
        assert outer.spent == pytest.approx(priced.bill())
        later = pipebee.ai_map(map(str, range(1000)), "pad")
    with pytest.raises(pipebee.BudgetError):
        list(later)
    assert priced.bill() <= 0.05


@pytest.mark.parametrize(
    "options", [{"jobs": 0}, {"jobs": -1}, {"pack": 0}, {"max_cost": -1}, {"timeout": -1}, {"max_tokens": -5}]
)
def test_wrong_options_are_refused_at_the_call(options):
    with pytest.raises(pipebee.UsageError):
        pipebee.ai_map(["a"], "x", **options)


def test_a_string_is_not_a_list_of_items():
    with pytest.raises(TypeError):
        pipebee.ai_filter("abc", "x")


def test_a_cost_can_be_told_before_and_after(priced):
    guess = pipebee.estimate("word " * 400)
    assert (guess["input_tokens"], guess["usd"] >= 0.005, priced.requests) == (500, True, 0)
    pipebee.ai("hello")
    assert [day["usd"] for day in pipebee.cost()] == [each["usd"] for each in pipebee.history()]
    assert pipebee.cost()[0]["usd"] == pytest.approx(priced.bill())
    assert pipebee.history(clear=True) == []
    pipebee.cache(clear=True)
    pipebee.ai("hello")
    assert priced.requests == 2


def test_one_item_matches_or_not():
    with pipebee.mock({"won": True, "": False}):
        assert [pipebee.ai_match(text, "is spam") for text in ("You have won", "Hello")] == [True, False]


@pytest.mark.parametrize("options", [{"temperature": -5}, {"temperature": float("nan")}, {"max_turns": 1.5}])
def test_a_wrong_value_is_refused_by_its_keyword(options, provider):
    [keyword] = options
    with pytest.raises(pipebee.UsageError, match=f"^{keyword}=.* is not a "):
        pipebee.ai("hello", **options)
    assert provider.requests == 0


def test_options_are_parameters_of_the_function():
    parameters = list(inspect.signature(pipebee.ai_classify).parameters)
    assert parameters[:3] == ["items", "into", "hint"]
    assert {"as_", "jobs", "attach"} <= set(parameters)
    with pytest.raises(TypeError, match="dry_run"):
        pipebee.ai_map(["a"], "x", dry_run=True)
    with pipebee.mock({"": True}):
        assert list(pipebee.ai_filter(items=["a"], criterion="x")) == ["a"]
