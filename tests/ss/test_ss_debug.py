"""ss-debug, as an editor sees it."""

import json
import os
import threading
from pathlib import Path

import pytest

from support.dap import INITIALIZE, LOOP, adapter, refusal
from support.shell import is_running, run, wait_until


@pytest.fixture
def editor(provider):
    provider.script = lambda call: call.prompt.upper()
    with adapter() as editor:
        yield editor


def values(variables):
    return {name: variable["value"] for name, variable in variables.items()}


def test_stepping_over_in_and_out(editor):
    editor.begin(LOOP, stopOnEntry=True)
    assert editor.stop() == ("entry", 1)
    assert [editor.go("next")[1] for _ in range(5)] == [2, 3, 4, 2, 3]
    assert editor.go("stepIn") == ("step", 10)
    assert editor.stack() == [("%double", 10), ("(top level)", 3)]
    assert values(editor.inside(editor.scope())) == {"$total": "2", "$n": "2", "$twice": "2", "$x": "2"}
    assert "$x" not in editor.inside(editor.scope(frame=2))
    assert refusal(editor, "evaluate", expression="$x", frameId=2) == "$x is not set yet"
    assert editor.go("stepOut") == ("step", 4)
    editor.break_at(11)
    assert [editor.go("next") for _ in range(4)] == [("step", 2), ("step", 3), ("breakpoint", 11), ("step", 4)]
    assert editor.go("stepOut") == ("exited", 0)
    assert json.loads(editor.output("stdout")) == {"text": "12"}
    editor.event("terminated")
    editor.ask("disconnect")
    assert (editor.process.wait(60), editor.process.stderr.read()) == (0, b"")


def test_a_loop_over_a_call_calls_once_and_comes_back_to_its_head(editor, provider):
    editor.begin('for each $a in infer "- a\\n- b":\nfor each $b in []:\nend\nend\n$z = 1', stopOnEntry=True)
    assert [editor.stop()[1], *(editor.go("next")[1] for _ in range(5))] == [1, 2, 1, 2, 1, 5]
    assert provider.requests == 1


def test_breakpoints_move_to_a_statement_or_say_why_not(editor):
    points = [5, 7, 12, {"line": 3, "condition": "$n >"}, {"line": 3, "hitCondition": "often"}]
    placed = editor.begin("\ufeff" + LOOP.replace("\n", "\r\n"), points, stopOnEntry=True)
    assert [(each["line"], each["verified"]) for each in placed] == [(6, 1), (10, 1), (12, 0), (3, 0), (3, 0)]
    assert all(each["message"] for each in placed[2:])
    assert editor.break_at(1, path="other.ss")[0]["verified"] is False
    assert (editor.stop(), editor.go()) == (("entry", 1), ("breakpoint", 10))
    editor.break_at()
    assert editor.go() == ("exited", 0)


def test_conditions_hit_counts_and_log_messages(editor):
    points = [
        {"line": 2, "logMessage": "sum {$total} ${total} {$no}"},
        {"line": 3, "condition": "$n == 3"},
        {"line": 10, "hitCondition": "2"},
        {"line": 6, "condition": "$gone"},
    ]
    editor.begin(LOOP, points)
    assert (editor.stop(), editor.value("$n")) == (("breakpoint", 10), "2")
    editor.break_at(*points)  # as an editor does when any of them changes; the count goes on
    assert (editor.go(), editor.value("$n")) == (("breakpoint", 3), "3")
    assert editor.go() == ("breakpoint", 6)
    logged = [f"sum {total} {total} <$no is not set yet>" for total in (0, 2, 6, 12)]
    assert editor.output("console").splitlines() == [*logged, "the condition $gone: $gone is not set yet"]


def test_breakpoints_before_the_launch_through_a_link_and_with_lines_from_0(editor, provider):
    provider.script = lambda call: "$b = $a"
    Path("a.ss").write_text("$a = 1\n\ncopy $a into $b\n")
    Path("plain.ss").write_text("\n$a = 1\n")
    os.symlink("a.ss", "link.ss")
    editor.ask("initialize", linesStartAt1=False)
    assert [editor.break_at(0, path="plain.ss")[0][key] for key in ("verified", "line")] == [True, 1]
    [point] = editor.break_at(1, path="link.ss")
    assert (point["verified"], provider.requests) == (False, 0)
    editor.ask("configurationDone")
    editor.ask("launch", program="a.ss")
    assert editor.event("breakpoint")["breakpoint"]["message"] == "this is not the script that is being run"
    assert editor.event("breakpoint")["breakpoint"] == {"id": point["id"], "verified": True, "line": 2}
    assert editor.stop() == ("breakpoint", 2)


def test_nested_long_and_odd_values(editor):
    text, given = "line\n" * 1000 + "\x1b", {"a b": [None, 2**70], "list": list(range(5000)), "odd": "\ud800"}
    source = "input $o as json\ninput $t as string\n$j = '{\"k\": [true]}'\n$d = []\n"
    source += "for each $i in $o.list:\n$d = [$d]\nend\nreturn 1"
    editor.begin(source, [8], args=[given], inputs={"t": text})
    editor.stop()
    registers = editor.inside(editor.scope())
    fields = editor.inside(registers["$o"])
    assert values(editor.inside(fields["a b"])) == {"0": "null", "1": str(2**70)}
    assert ("evaluateName" in fields["a b"], fields["odd"]["value"]) == (False, '"\\ud800"')
    page = editor.inside(fields["list"], filter="indexed", start=4998, count=100)
    assert (fields["list"]["indexedVariables"], values(page)) == (5000, {"4998": "4998", "4999": "4999"})
    assert editor.inside(fields["list"], filter="named") == {}
    assert editor.value(page["4999"]["evaluateName"]) == "4999"
    assert values(editor.inside(registers["$j"])) == {"k": "[true]"}
    assert (len(registers["$t"]["value"]), registers["$d"]["value"]) == (1003, "[" * 1000 + "...")
    assert (editor.value("$t", "clipboard"), editor.value("$t", "repl")) == (text, text[:-1] + "\\u001b")
    assert editor.value("j.k", "hover") == editor.value("${j.k}", "hover") == "[true]"


def test_looking_spends_and_changes_nothing(editor, provider):
    calls = ['infer "x"', "%write out.txt 1", "[(%append $l 1)]", "1 and (%f)", "recommend '<from>$l</from>'"]
    placed = editor.begin(
        "$l = []\n$z = 1\ndef f:\n%write out.txt 1\nend",
        [{"line": 2, "logMessage": "{%f} {infer 'x'}"}, 2, *({"line": 2, "condition": call} for call in calls)],
    )
    assert [each["verified"] for each in placed[2:]] == [False] * len(calls)
    editor.stop()
    for context in ("hover", "watch", "repl"):
        for text in (*calls, "$l\n%f", "$l = %f", "write the list to out.txt"):
            refusal(editor, "evaluate", expression=text, context=context)
    for context in ("hover", "watch"):
        refusal(editor, "evaluate", expression="$l = [1]", context=context)
    assert (editor.value("$l"), provider.requests, os.path.exists("out.txt")) == ("[]", 0, False)


def test_setting_a_register(editor):
    editor.begin("$a = [1]\n$b = 0\n$c = 0\n%append $b 2\nreturn [$a, $b, $c]", [4])
    editor.stop()
    reference = editor.scope()["variablesReference"]
    assert editor.ask("setVariable", variablesReference=reference, name="$b", value="$a")["value"] == "[1]"
    assert editor.value('$c = "x"', "repl") == '"x"'
    inner = editor.inside(editor.scope())["$a"]["variablesReference"]
    assert "whole register" in refusal(editor, "setVariable", variablesReference=inner, name="0", value="5")
    editor.go()
    assert json.loads(editor.output("stdout")) == {"text": '[[1],[1,2],"x"]'}


@pytest.mark.parametrize("stops", [True, False])
def test_an_error(editor, stops):
    editor.ask("setExceptionBreakpoints", filters=["error"] * stops)
    editor.begin('def load $p:\n$t = %read $p\nend\n$a = infer "gone"\n%load $a\n%write out.txt 1')
    message = "a.ss:2: %read: GONE: No such file or directory (in %load, called at line 5)"
    if stops:
        assert (editor.stop(), editor.value("$p")) == (("exception", 2), '"GONE"')
        assert editor.stack() == [("%load", 2), ("(top level)", 5)]
        assert editor.ask("exceptionInfo", threadId=1)["description"] == message
        assert values(editor.inside(editor.scope(1)))["requests"] == "1"
        editor.ask("next", threadId=1)
    assert (editor.stop(), editor.output("stderr")) == (("exited", 3), f"{message}\n")
    assert not os.path.exists("out.txt")


def test_pause_waits_for_the_call_and_terminate_does_not(editor, provider):
    answer = threading.Semaphore(0)
    provider.script = lambda call: answer.acquire(timeout=60) and "done"
    editor.begin('$a = infer "one"\n$b = infer "two"\n%write out.txt 1')
    wait_until(lambda: provider.requests)
    assert refusal(editor, "stackTrace", threadId=1) == refusal(editor, "next") == "the script is not stopped"
    editor.ask("pause", threadId=1)
    answer.release()
    assert (editor.stop(), editor.value("$a")) == (("pause", 2), '"done"')
    editor.ask("continue", threadId=1)
    wait_until(lambda: provider.requests == 2)
    assert (editor.go("terminate"), os.path.exists("out.txt")) == (("exited", 130), False)
    answer.release()


def test_a_run_that_is_stuck_in_a_read_still_ends(editor):
    os.mkfifo("never")
    editor.begin("%read never")
    editor.event("output")
    assert editor.go("terminate") == ("exited", 130)


def test_what_is_printed_becomes_output_events_and_no_child_outlives_the_editor(editor):
    Path("noisy.py").write_text(
        "import os, sys, pipebee\nfrom pipebee.core.process import Child\nprint('loading')\n"
        "@pipebee.tool\ndef shout() -> int:\n"
        "    print('Content-Length: 2', repr(sys.stdin.read()), flush=True)\n"
        "    os.system('cat; echo child; echo oops >&2')\n"
        "    return Child(['sleep', '600'], None, None, None).pid\n"
    )
    editor.begin("import t from noisy.py\n$p = %t.shout\n%write /dev/stdout direct\n%print '\x1b[2J'\n$z = 1", [5])
    assert editor.stop() == ("breakpoint", 5)
    assert editor.output("stdout") == "Content-Length: 2 ''\nchild\ndirect"
    assert editor.output("stderr") == "loading\noops\n\\u001b[2J\n"
    pid = int(editor.value("$p"))
    editor.close()
    assert (editor.process.wait(60), is_running(pid)) == (0, False)


def test_wrong_requests_are_refused_and_the_session_goes_on(editor):
    Path("bad.ss").write_text("$a = 1\n$b = $c\n%nothing")
    Path("a.ss").write_text("input $x as number\n$y = $x")
    assert refusal(editor, "launch") == '"program" is missing'
    assert refusal(editor, "launch", program="a.ss", args="1") == '"args" must be a list'
    assert "No such file" in refusal(editor, "launch", program="gone.ss")
    assert '"cwd": gone' in refusal(editor, "launch", program="a.ss", cwd="gone")
    assert "maxCost" in refusal(editor, "launch", program="a.ss", maxCost=-1)
    assert "the input x is missing" in refusal(editor, "launch", program="a.ss")
    assert "bad.ss:2:6: $c is never set" in refusal(editor, "launch", program="bad.ss")
    assert [editor.event("output")["line"] for _ in range(2)] == [2, 3]
    assert "--debug-port" in refusal(editor, "attach")
    assert "not supported" in refusal(editor, "stepBack")
    editor.begin(args=[4], stopOnEntry=True)
    editor.stop()
    assert "one run" in refusal(editor, "launch", program="a.ss")
    assert "no reference 9" in refusal(editor, "variables", variablesReference=9)
    assert "no frame 2" in refusal(editor, "scopes", frameId=2)
    assert editor.go() == ("exited", 0)


@pytest.mark.parametrize(("flag", "asked"), [(0, 5), (5, 0)])
def test_the_lower_ceiling_holds(priced, flag, asked):
    with adapter("--max-cost", flag) as editor:
        editor.begin('$a = infer "x"', maxCost=asked)
        assert (editor.stop(), editor.go(), priced.requests) == (("exception", 1), ("exited", 4), 0)


def test_without_debugging_calls_go_together_in_the_folder_and_environment_given(editor, provider):
    together = threading.Barrier(2, timeout=30)
    provider.script = lambda call: str(together.wait() * 0)
    os.mkdir("sub")
    Path("a.ss").write_text('$a = infer "a"\n$b = infer "b"\n%write out.txt [$a, $b]')
    path = os.path.abspath("a.ss")
    editor.begin(points=[1], program=path, cwd="sub", env={"AI_API_KEY": "k"}, model="compat:other", noDebug=True)
    assert (editor.stop(), Path("sub/out.txt").read_text()) == (("exited", 0), '["0","0"]')
    assert (provider.calls[0].body["model"], provider.calls[0].headers["authorization"]) == ("other", "Bearer k")
    assert "2 requests" in editor.output("console")


@pytest.mark.parametrize(
    "data", [b"hello\n", b"Content-Length: 99999999999\r\n\r\n", b"Content-Length: 2\r\n\r\n[]", INITIALIZE[:-3]]
)
def test_what_is_not_the_protocol_is_one_line(data):
    result = run("ss-debug", input=data)
    assert (result.status, result.err.count("\n"), b"response" in result.out) == (2, 1, False)


def test_flags_that_cannot_be_debugged():
    assert "--each" in run("ss-vm", "-p", "a.ss", "--each", "--debug-port", 0).err
    assert "ss-vm --dry-run" in run("ss-debug", "--dry-run").err


def test_our_own_paths_keep_their_meaning_in_the_folder_of_a_launch(monkeypatch):
    os.mkdir("sub")
    for path, reply in ("mock.jsonl", "ours"), ("sub/mock.jsonl", "the folder's"):
        Path(path).write_text(json.dumps({"match": "", "reply": reply}))
    for name, value in ("AI_MOCK", "mock.jsonl"), ("AI_MODEL", "mock"), ("PIPEBEE_HOME", "home"):
        monkeypatch.setenv(name, value)
    with adapter() as editor:
        editor.begin('return infer "x"', program="../a.ss", cwd="sub")
        assert (editor.stop(), json.loads(editor.output("stdout"))) == (("exited", 0), {"text": "ours"})
    assert os.listdir("sub") == ["mock.jsonl"]
