"""Calls overlap, and yet a run's outcome is that of -j 1."""

import random
import shutil
import threading
import time
import zlib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pipebee
from pipebee import RecordError, Script
from pipebee.ss.errors import RunError, Stopped
from support.shell import wait_until

TOOLS = """\
import pathlib, random, time, pipebee
@pipebee.tool(read_only=True)
def peek() -> int:
    time.sleep(random.random() / 500)
    return len(pathlib.Path("w/log").read_text())
@pipebee.tool
def poke(text: str) -> str:
    time.sleep(random.random() / 500)
    with open("w/log", "a") as file:
        file.write(text)
    return "poked"
"""
SIMPLE = [
    '$A = infer "say $B $L N"',
    '$A = infer "say N"',
    '%append $L (infer "say $A N")',
    '$L = infer "list $A N" as list',
    '$L = infer "list N" as list\n$kept = [$L]\nfor each $x in $kept:\n%append $x $A\n%print $x\nend\n%print $L',
    '$o = infer "object $B N" as {k: list}\n$L = $o.k',
    '$L = recommend "<from>$M</from><match>$A N</match><limit>2</limit>"',
    '$A = "$B."',
    "$A = $B == $A",
    "$A = $B and not $A",
    "$L = $M",
    "$L = [$A, $B]",
    "%append $L $A",
    "%append $L $M",
    '$A = %join $L ""',
    '$n = %add $n (infer "number $A N" as number)',
    "%write w/F $A",
    "%append_to_file w/F $L",
    '%print $A "$n"',
    "$A = %read w/F",
    "$L = %list_files w",
    "$A = %t.peek",
    '$A = %t.poke "$B"',
]
FAILING = ['$A = infer "fail N"', "$A = %read w/new", "$n = %add $n $A", "%write w $A", "$A = $B.k", "%write w/new $A"]


def program(rng):
    def line(text):
        choices = {"$A": "ab", "$B": "ab", "$L": "lm", "$M": "lm"}
        for hole, names in choices.items():
            text = text.replace(hole, f"${rng.choice(names)}")
        return text.replace("N", str(rng.randrange(99))).replace("/F", f"/{rng.choice(['log', 'other'])}")

    def block(size, depth, may_call):
        lines = []
        for _ in range(size):
            dice = rng.random()
            inner = lambda: block(rng.randint(1, 3), depth + 1, may_call)  # noqa: E731
            if dice < 0.08 and depth < 2:
                lines += [line("if $A:"), *inner(), "else:", *inner(), "end"]
            elif dice < 0.16 and depth < 1:
                lines += [line(rng.choice(["for each $A in $L:", "for each $A in [1, $B]:"])), *inner(), "end"]
            elif dice < 0.24 and may_call:
                lines.append(line("$A = %f $B $L"))
            else:
                lines.append(line(rng.choice(FAILING if dice > 0.94 else SIMPLE)))
        return lines

    start = ["import t from t.py", "$a = 1", "$b = 'b'", "$n = 0", "$l = [1]", "$m = []"]
    function = ["def f $a $l:", *block(3, 1, False), line("return $A"), "end"]
    return "\n".join([*start, *function, *block(rng.randint(3, 14), 0, True)])


def model(prompt):
    """The answer depends only on the prompt, and the time that it takes on chance."""
    time.sleep(random.random() / 250)
    number = zlib.crc32(prompt.encode()) % 1000
    if prompt.startswith("fail"):
        raise RecordError(f"no answer to {prompt}")
    answers = {"say": f"s{number}" if number % 3 else "no", "list": [number, "x"], "object": {"k": [number]}}
    return {**answers, "number": number}.get(prompt.partition(" ")[0], number % 2 == 0)


def outcome(script, jobs):
    shutil.rmtree("w", ignore_errors=True)
    Path("w").mkdir()
    for name in ("log", "other"):
        Path("w", name).touch()
    effects = []

    def note(event):
        if event["event"] == "call" and event["kind"] == "effect":
            effects.append((event["id"], event["name"], event["arguments"]))

    try:
        result = script.run(jobs=jobs, on_event=note, on_print=effects.append)
        ending = result.text, result.registers
    except RunError as error:
        ending = str(error)
    return ending, effects, {path.name: path.read_text() for path in Path("w").iterdir()}


def test_any_program_ends_as_it_does_with_one_job():
    Path("t.py").write_text(TOOLS)
    failures = []

    @settings(max_examples=200)
    @given(st.integers(0, 2**32), st.sampled_from([2, 32]))
    def check(seed, jobs):
        script = Script.decode(source := program(random.Random(seed)), strict=True)
        alone = outcome(script, 1)
        assert outcome(script, jobs) == alone, source
        failures.append(isinstance(alone[0], str))

    with pipebee.mock({"": model}):
        check()
    assert 0.1 < sum(failures) / len(failures) < 0.7  # both kinds of ending were compared


@pytest.mark.parametrize(
    "body",
    [
        "%append $all (infer 'a $n')",
        "$p = %t.peek\n$a = infer 'a $n $p'\n$b = infer 'b $a'\n%append $all (%f $b)",
        "$a = infer 'a $n'\n$j = %join [$a, $n]\n%append_to_file w/log $j\n%print $a",
        "$p = %t.peek\n$a = infer 'a $n $p'\n%print $a",
    ],
)
def test_nothing_but_a_decision_holds_up_a_loop(body):
    Path("t.py").write_text(TOOLS)
    together = threading.Barrier(20, timeout=30)
    source = f"import t from t.py\ndef f $x:\nreturn '<$x>'\nend\nfor each $n in {list(range(20))}:\n{body}\nend"
    with pipebee.mock({"^a": lambda prompt: str(together.wait()), "^b": "b"}):
        ending, _, _ = outcome(Script.decode(source), 20)
    assert not isinstance(ending, str)


def test_the_first_error_in_the_program_wins_and_no_later_effect_happens():
    second_failed = threading.Event()

    def fail(prompt):
        second_failed.wait(30) if prompt == "first" else second_failed.set()
        raise RecordError(prompt)

    with pipebee.mock({"": fail}), pytest.raises(RunError, match="script:2: infer: first"):
        Script.decode("%write before 1\n$a = infer first\n%write after 1\n$b = infer second\n$c = %add x y").run()
    assert (Path("before").exists(), Path("after").exists()) == (True, False)


@pytest.mark.parametrize("jobs", [1, 8])
@pytest.mark.parametrize(
    "rest", ["%write after $a", "def f $n:\nif $n:\n%f (%add $n -1)\n%f (%add $n -1)\nend\nend\n%f 99"]
)
def test_another_thread_can_stop_a_run(jobs, rest):
    events, released = [], threading.Event()
    with pipebee.mock({"": lambda prompt: released.wait(30)}):
        execution = Script.decode(f"$a = infer slow\n{rest}").prepare(jobs=jobs, on_event=events.append)
    threading.Thread(target=lambda: (wait_until(lambda: events), execution.stop())).start()
    with pytest.raises(Stopped):
        execution.run()
    released.set()
    assert ([event["event"] for event in events], Path("after").exists()) == (["call"], False)


def test_hooks_see_each_statement_and_the_place_of_an_error():
    source = (
        "def f $x:\n$y = %add $x.n (%add 1 1)\n%read gone\nend\n$o = infer 'o' as {n: int}\nif 0:\nelif 1:\n%f $o\nend"
    )
    seen, failed = [], []

    def on_error(machine, error):
        failed.append((machine.frames(), machine.evaluate("[$y, $o.n > 1]"), machine.evaluate("$o", 1), error.stack))

    with pipebee.mock({"o": {"n": 2}}), pytest.raises(RunError):
        Script.decode(source).run(on_statement=lambda m: seen.append((m.line, m.depth)), on_error=on_error)
    assert seen == [(5, 0), (6, 0), (7, 0), (8, 0), (2, 1), (3, 1)]
    frames = [("f", 3, {"o": {"n": 2}, "x": {"n": 2}, "y": 4}), ("", 8, {"o": {"n": 2}})]
    assert failed == [(frames, [4, True], {"n": 2}, [("f", 3), ("", 8)])]
