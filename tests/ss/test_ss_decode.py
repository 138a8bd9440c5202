"""ss-decode: errors, vibe lines and forecasts; and that no text or IR breaks the readers."""

import contextlib
import json
import random
import re
from pathlib import Path

import pytest

from pipebee import PipebeeError, Script
from pipebee.ss import reference
from pipebee.ss.errors import DecodeError
from pipebee.ss.language import ir
from pipebee.ss.language.decode import decode
from pipebee.ss.language.lexer import tokens
from pipebee.ss.language.listing import disassemble
from support.shell import ROOT, bash, run

SCRIPTS = [
    *(path.read_text() for path in sorted((ROOT / "examples/agents").glob("*.ss"))),
    *re.findall(r"<<'SS'\n(.*?)^SS$", reference(), re.DOTALL | re.MULTILINE),
]


def test_several_errors_with_carets_and_no_ir(provider):
    Path("a.ss").write_text('$question = 1\n\t$a = infer "Why:\n $qustion"\n%wirte a b\n%add 1\nretrun $a\n')
    result = run("ss-decode", "a.ss")
    assert (result.status, result.out, provider.requests) == (2, b"", 0)
    assert result.err.startswith(
        'ss-decode: a.ss:3:2: $qustion is never set; did you mean $question?\n     $qustion"\n     ^\n'
    )
    assert re.findall(r"a\.ss:(\d+:\d+)", result.err) == ["3:2", "4:1", "5:1", "6:1"]


@pytest.mark.parametrize(
    ("source", "place", "message"),
    [
        ('$x = "open\n$y = 1', "1:6", "never closed"),
        ("$x = [1,\n$y = 1", "1:6", "never closed"),
        ("$x = \u201chi\u201d", "1:6", "typographic quote"),
        ("$x = hello there", "1:6", "quote text"),
        ("x = 1\n%print $x", "1:1", "did you mean $x"),
        ("$x = 1 +2", "1:8", "a space on each side"),
        ("if $prompt contains 'a':\nend", "1:12", "PART in TEXT"),
        ("if $prompt startswith 'a':\nend", "1:12", "starts with"),
        ("$x = %len $prompt", "1:6", "%length"),
        ("$x = %length $prompt - 1", "1:6", "needs brackets"),
        ("try:\n$x = 1\nend", "1:1", "no else"),
        ("try:\n$x = 1\nexcept:\n$x = 2\nend", "3:1", "try:, else:"),
        ("if $prompt.startswith('a'):\nend", "1:4", "no methods"),
        ("break", "1:1", "in no loop"),
        ("fail", "1:5", "why"),
        ("input $n as number = 'a'", "1:22", "is a number"),
        ("input $n as json = [$prompt]", "1:20", "register"),
        ("$x = infer 'a' using '$prompt'", "1:22", "no register"),
        ("$x = 1" + " + 1" * 999, "1:204", "nested"),
        ("if 1\nend", "1:5", "expected ':'"),
        ("if 1 = 1:\nend", "1:6", "=="),
        ("if it rains take a coat\nend", "1:4", "expected a value"),
        ("for each $x in [1]:", "1:1", "has no end"),
        ("if 1:\nelse:\nelse:\nend", "3:1", "follows no if"),
        ("if 1:\nendif", "2:1", "did you mean end"),
        ("fro each $x in [1]:\n%print $x\nend", "1:1", "did you mean for"),
        ("Return the answer", "1:1", "did you mean return"),
        ('print("hi")', "1:1", "%print"),
        ("}", "1:1", "neither"),
        ("end", "1:1", "closes nothing"),
        ("def f $a:\nend\n%f", "3:1", "takes 1 argument, not 0"),
        ("def f:\n$in = 1\nend\nreturn $in", "4:8", "only inside %f"),
        ("def f:\nend\ndef f:\nend", "3:1", "already declared"),
        ("%web.get 1", "1:1", "nothing is imported as web"),
        ("import a from ftp://b\n%a.c", "1:15", "cannot import"),
        ("output $x as string", "1:8", "never set"),
        ("$x = infer 'a' as bol", "1:19", "did you mean bool"),
        ("$x = recommend << END\n<from>a</from>", "1:16", "never closed"),
        ("$x = recommend << END\n<from>a</from>\n<mtach>b</mtach>\nEND", "3:1", "did you mean match"),
        ("$x = recommend '<limit>1</limit>'", "1:17", "needs a <from>"),
        ("$x = recommend '<from>a</from><matches>(</matches>'", "1:31", "regular expression"),
        ("$x = recommend '<rule id=a extends=b/><rule id=b><extends>a</extends></rule>'", "1:17", "cycle: a > b > a"),
        ("$x = " + "[" * 9999, "1:56", "nested"),
        ("tell me a joke", "1:1", "vibe"),
    ],
    ids=lambda value: value[:30],
)
def test_one_mistake_is_one_problem(source, place, message):
    with pytest.raises(DecodeError) as caught:
        decode(source)
    [problem] = caught.value.problems
    assert f"{problem.line}:{problem.column}" == place
    assert message in problem.message


@pytest.mark.parametrize("source", SCRIPTS, ids=range(len(SCRIPTS)))
def test_a_script_as_people_save_it(source):
    saved = "\ufeff" + source.rstrip().replace("    ", "\t").replace("\n", " \r\n" if '"\n' not in source else "\r\n")
    assert decode(saved) == decode(source)
    for token in tokens(source):
        assert (source + "\n").split("\n")[token.line - 1][token.column - 1 :].startswith(token.text.split("\n")[0])


def test_a_vibe_line_is_rewritten_shown_and_marked(provider):
    provider.script = lambda call: "```ss\n$n = %add $a 1\n%print $n\n```"
    Path("a.ss").write_text("$a = 2\nadd one to $a, call it $n and print it's value\nreturn $n")
    result = run("ss-decode", "a.ss")
    assert "a.ss:2: vibe line read as: $n = %add $a 1\n" in result.err
    assert [(each["line"], "vibe" in each) for each in result.records[1:-1]] == [(1, 0), (2, 1), (2, 1), (3, 0)]
    assert run("ss-vm", "-r", input=result.out).text == "3\n"
    assert [run("ss-decode", "a.ss", *flags).status for flags in (["--strict"], ["--dry-run", "--no-cache"])] == [2, 0]
    assert provider.requests == 1


@pytest.mark.parametrize(
    "reply", ["%write x 1", "%s.drop", "if 1:\n$x = 1\nend", "import a.md", "return 1", "I would not"]
)
def test_a_rewrite_cannot_do_more_than_its_line_says(provider, reply):
    provider.script = lambda call: reply
    with pytest.raises(DecodeError, match="script:2:1: the model's rewrite is refused"):
        Script.decode("import s from uvx://s\nlook up bees with %s.find")


def test_check_warns_of_calls_in_loops(priced):
    Path("a.ss").write_text(
        "def f:\n$a = infer 'a'\n$b = infer 'b'\nend\n$l = [1, 2, 3]\n"
        "for each $x in $l:\nfor each $y in [1, 2]:\n%f\nend\n"
        "end\nfor each $x in $prompt:\n$c = infer 'c'\nend\n$d = infer 'd'"
    )
    result = run("ss-decode", "--check", "a.ss")
    known, unknown = result.err.splitlines()
    assert (result.status, result.out) == (0, b"")
    assert re.search(r"a\.ss:8: warning: .* 12 requests .* about \$0\.24", known)
    assert "a.ss:12: warning" in unknown
    result = run("ss-vm", "-p", "a.ss", "--dry-run")
    assert (result.status, result.out, priced.requests) == (0, b"", 0)
    assert "13 requests" in result.err


def test_the_ir_is_written_byte_for_byte_as_it_was_released():
    stored = ROOT / "tests/stored/0.1.0"
    released = (stored / "program.ir").read_text()
    assert Script(ir.read(released, "ir")).ir == released
    assert Script.load(stored / "program.ss").ir.splitlines()[1:] == released.splitlines()[1:]


def test_disassembly():
    listing = bash("""echo 'if $prompt > 1:\n$x = infer "a $prompt" as bool\nend' | ss-decode --disassemble""").text
    assert listing.splitlines()[1:4] == [
        "; input $prompt as string",
        "0000    1  IF     ($prompt > 1)",
        '0001    2    INFER  "a ${prompt}" as bool -> $x',
    ]


def test_no_text_breaks_the_decoder():
    rng, decoded = random.Random(1), 0
    pieces = [*"$%\"'\\#:=,.<>()[]{}\n\t\0é", "${", "->", " infer ", " as ", " not ", "end", "<<", "/>", "1e999", "²"]
    pieces += [token.text for source in SCRIPTS for token in tokens(source)]
    for _ in range(3000):
        text = rng.choice(SCRIPTS)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(pieces) + text[at + rng.choice([0, 0, 1, 5]) :]
        with contextlib.suppress(DecodeError):
            script = Script(decode(text))
            assert ir.read(script.ir, "ir") == script.program, text
            assert list(disassemble(script.program))
            decoded += 1
    assert decoded > 300


def test_no_ir_breaks_the_machine(monkeypatch):
    monkeypatch.setenv("AI_MODEL", "mock")
    rng, ran = random.Random(2), 0
    sources = [source for source in SCRIPTS if "import" not in source]
    programs = [json.dumps(decode(source).records()) for source in sources]
    junk = [
        None,
        True,
        -1,
        2**70,
        1.5,
        "",
        "x",
        "END",
        "ELSE",
        "HALT",
        "add",
        [],
        {},
        [[]],
        ["reg"],
        ["const", 1],
        ["or"],
    ]
    for _ in range(1500):
        node = records = json.loads(rng.choice(programs))
        while isinstance(child := node[key := rng.choice(_keys(node))], list | dict) and child and rng.random() < 0.8:
            node = child
        if rng.random() < 0.3:
            del node[key]
        else:
            node[key] = rng.choice(junk)
        with contextlib.suppress(PipebeeError):
            script = Script(ir.read("\n".join(map(json.dumps, records)), "ir"))
            ran += 1
            script.run(*["."] * len(script.inputs))
    assert ran > 100


def _keys(node):
    return list(node) if isinstance(node, dict) else range(len(node))
