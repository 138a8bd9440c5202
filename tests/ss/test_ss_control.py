"""Failures, jumps, operators, defaults, and scripts that are imported or are tools."""

import json
from pathlib import Path

import pytest

from pipebee import BudgetError, Script, UsageError
from pipebee.ss.errors import RunError
from pipebee.ss.tool import script_tool
from support.provider import Http, Say
from support.shell import BIN, run


def text_of(source, *arguments, **options):
    Path("program.ir").write_text(Script.decode(source, strict=True).ir)
    return Script.load("program.ir").run(*arguments, **options).text


@pytest.fixture(autouse=True)
def echo(provider):
    provider.script = lambda call: Http(400) if "bad" in call.prompt else call.prompt.upper()


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("[1 + 2 * 3, (1 + 2) * 3, 7 - 2 - 1, 7 / 2, 6 / 3, 0.1 + 0.2, '4' * -1.5, 1 + 1 == 2]",
         [7, 9, 4, 3.5, 2, 0.3, -6, True]),
        ("['ell' in 'hello', 'E' in 'hello', 2 in $l, 4 not in $l, 'a' in $o, not 'z' in $o]",
         [True, False, *[True] * 4]),
        ("['Re: x' starts with 'Re:', 'x?' ends with '?', 'x' ends with 'y']", [True, True, False]),
        ("[$o[$k].b, $l[-1], $l[0], $o.z?, $o.z?.y, $o.a.b?, $l[7]?, '${o[$k].b}', %add($l[1], $l[2])]",
         [5, 3, 1, None, None, 5, None, "5", 5]),
        ("[(%length $l) - 1, (%length 'né'), (%length $o), (%lower 'AB')]", [2, 2, 1, "ab"]),
        ("[(%split 'a,,b' ','), (%split ' a  b'), (%split '' ',')]", [["a", "", "b"], ["a", "b"], []]),
        ("[(%slice $l 1), (%slice 'hello' 0 -1), (%slice $l 0 9)]", [[2, 3], "hell", [1, 2, 3]]),
    ],
    ids=range(7),
)  # fmt: skip
def test_an_expression(expression, expected):
    assert json.loads(text_of(f"$l = [1, 2, 3]\n$o = {{a: {{b: 5}}}}\n$k = 'a'\nreturn {expression}")) == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("try:\n$x = infer ok\nelse:\n$x = 0\nend", "OK"),
        ("try:\n$x = infer bad\n%write late 1\nelse:\nreturn $error starts with 'infer: '\nend", "true"),
        ("$a = infer one\ntry:\n$x = $a + 1\nelse:\n$x = 'caught'\nend", "caught"),
        ("def f:\nfor each $i in [1]:\nfail 'no $i'\nend\nend\n"
         "for each $n in [1, 2]:\ntry:\n%f\nelse:\n%append $l '$n $error'\nend\nend", '["1 no 1","2 no 1"]'),
        ("try:\ntry:\nfail 'a'\nelse:\nfail '$error b'\nend\nelse:\nreturn $error\nend", "a b"),
        ("for each $a in [1, 2]:\nfor each $b in [1, 2, 3, 4]:\nif $b == 1:\ncontinue\nelif $b == 3:\nbreak\nend\n"
         "%append $l [$a, $b]\nend\nend", "[[1,2],[2,2]]"),
        ("$o = {a: [1]}\n$k = 'a'\n$l = $o[$k]\n%append $l 2\nreturn $o", '{"a":[1]}'),
    ],
    ids=range(7),
)  # fmt: skip
def test_control(source, expected):
    assert [text_of(source, jobs=jobs) for jobs in (1, 4)] == [expected] * 2
    assert not Path("late").exists()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("$a = infer bad\ntry:\n$b = infer $a\nelse:\n%write late 1\nend", "script:1: infer"),
        ("for each $n in [1, 2]:\ntry:\nif $n == 1:\ncontinue\nend\nbreak\nelse:\n%write late 1\nend\nend\nfail 'x'",
         ":11: x"),
        ("def f:\ntry:\nreturn 1\nelse:\n%write late 1\nend\nend\n%f\nfail 'x'", ":9: x"),
        ("$x = 'a'\n$y = $x.length", "use %length"),
        ("$x = 1e300 * 1e300", "too large"),
        ("$x = 1 / 0", "division by zero"),
        ("$x = 'a' + 'b'", "join text"),
        (f"$x = 3\nfor each $n in {[0] * 99}:\n$x = $x * $x\nend", "too large"),
    ],
    ids=range(8),
)  # fmt: skip
def test_a_failure_outside_a_try_is_not_caught(source, message):
    with pytest.raises(RunError, match=message):
        text_of(source)
    assert not Path("late").exists()


@pytest.mark.parametrize("call", ["infer hi", "%t.ask"])
def test_a_budget_stop_is_never_caught(priced, call):
    Path("t.toml").write_text(f'[tools.ask]\ncommand = ["{BIN}/ai", "hi"]')
    with pytest.raises(BudgetError):
        text_of(f"import t from t.toml\ntry:\n{call}\nelse:\n$x = 1\nend", max_cost=1e-9)


def test_a_journal_takes_the_same_path_again():
    source = "try:\n$x = %read f\n$y = infer $x\nelse:\n$y = infer other\nend"
    assert text_of(source, journal="j") == "OTHER"
    Path("f").write_text("there")
    assert text_of(source, journal="j") == "OTHER"


def test_defaults_and_a_model_for_one_prompt(provider):
    source = "input $a as string\ninput $n as number = 3\ninput $j as json = {k: 'v'}\ninput $f as file = null\n"
    assert text_of(source + "return [$n, $j, $f]", "x") == '[3,{"k":"v"},null]'
    assert text_of(source + "return $n", "x", "0") == "0"
    Path("a.ss").write_text(source := "$a = infer 'a' using 'compat:small'\n$b = infer '$a'")
    text_of(source)
    assert [call.body["model"] for call in provider.calls] == ["small", "m"]
    assert "1 request to compat:small" in run("ss-vm", "-p", "a.ss", "--dry-run").err


def test_a_records_text_does_not_replace_a_default():
    Path("a.ss").write_text("input $a as string\ninput $b as string = 'kept'\nreturn '$a $b'")
    records = '{"text": "one"}\n{"a": "two", "text": "other"}\n'
    assert run("ss-vm", "-p", "a.ss", "--each", input=records).texts == ["one kept", "two kept"]


HELPER = """#!/usr/bin/env -S ss-vm -p
# Shout a word.
input $word as string
input $end as string = "!"
output $loud as string
$loud = infer $word$end
def twice $n:
    %append_to_file log $n
    return $n * 2
end
"""


def test_an_imported_script_and_its_functions(provider):
    Path("length.ss").write_text(HELPER)
    source = "import length.ss\nreturn [(%length a), (%length(word: b, end: '?')), (%length.twice 4)]"
    assert [text_of(source, journal="j", cache=False) for _ in range(2)] == ['["A!","B?",8]'] * 2
    assert (provider.requests, Path("log").read_text()) == (2, "4\n")
    Path("loop.ss").write_text("import loop.ss\n%loop")
    for call, message in (("%length", "needs its input word"), ("%length.twise 1", "mean twice"), ("%loop", "itself")):
        with pytest.raises(UsageError, match=message):
            text_of(f"import length.ss\nimport loop.ss\n%write late 1\n{call}")
    assert not Path("late").exists()


def test_a_script_as_a_tool():
    Path("shout.ss").write_text(HELPER)
    tool = script_tool("shout.ss")
    assert (tool.name, tool.description, tool.parameters["required"]) == ("shout", "Shout a word.", ["word"])
    assert tool.call({"word": "hi"}).text == "HI!"
    assert [tool.call(given).is_error for given in ({}, {"word": "bad"})] == [True, True]
    Path("cat.ss").write_text("input $f as file\nreturn $f")
    Path(".env").write_text("SECRET")
    assert script_tool("cat.ss").call({"f": "shout.ss"}).text == HELPER
    assert "hidden" in script_tool("cat.ss").call({"f": ".env"}).text


def test_a_script_is_served():
    Path("shout.ss").write_text(HELPER)
    served = f"stdio:{BIN}/mcp-serve shout.ss"
    assert [tool["name"] for tool in run("mcp-call", served).records] == ["shout"]


def test_a_model_calls_a_script(provider):
    Path("shout.ss").write_text(HELPER)
    replies = iter([Say("", calls=[("shout", {"word": "hi"})]), "HI!", "done"])
    provider.script = lambda call: next(replies)
    assert run("ai", "--tool", "shout.ss", "go").status == 0
    assert (provider.calls[1].prompt, provider.calls[2].body["messages"][-1]["content"]) == ("hi!", "HI!")
