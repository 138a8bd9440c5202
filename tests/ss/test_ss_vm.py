"""ss-vm as a command, and the example agents."""

import contextlib
import json
import os
import pty
import threading
import time
from pathlib import Path

import pytest

from support.plausible import plausible, write_samples
from support.provider import Http
from support.shell import BIN, bash, finish, jsonl, run, start, wait_until
from support.web import web_server


@pytest.fixture(autouse=True)
def echo(provider):
    provider.script = lambda call: Http(400) if "bad" in call.prompt else call.prompt.upper()


def vm(source, *arguments, **options):
    Path("a.ss").write_text(source)
    return run("ss-vm", "-p", "a.ss", *arguments, **options)


def test_through_the_pipe(provider):
    Path("a.ss").write_text(
        "input $a as string\ninput $n as number\noutput $b as string\n$b = infer $a $n\n%print '$b\x1b'"
    )
    result = bash("ss-decode a.ss | ss-vm --input a=x 2 --registers")
    assert result.records == [{"text": "X 2", "b": "X 2", "registers": {"a": "x", "n": 2, "prompt": "x", "b": "X 2"}}]
    assert result.err == "X 2\\u001b\n"
    result = bash("ss-decode a.ss | ss-vm y")
    assert (result.status, result.out, provider.requests) == (2, b"", 1)
    assert "the input n is missing" in result.err


def test_a_plain_script_loads_no_client():
    Path("a.ss").write_text('$x = "hi"')
    result = bash("export PYTHONPROFILEIMPORTTIME=1; ss-decode a.ss | ss-vm")
    assert result.texts == ["hi"]
    assert "pipebee.ss.language.lexer" in result.err
    assert "pipebee.llm" not in result.err
    assert "pydantic" not in result.err


@pytest.mark.parametrize("source", ["%read $prompt", "input $notes as file"])
def test_a_misspelt_path_gets_a_suggestion(source):
    Path("notes.txt").write_text("bees")
    Path("a.ss").write_text(source)
    result = bash("ss-vm -p a.ss note.txt")
    assert result.err.endswith("note.txt: No such file or directory; did you mean notes.txt?\n")


def test_a_terminal_gets_the_usage():
    ours, theirs = pty.openpty()
    result = finish(start("ss-vm", stdin=theirs), None)
    os.close(ours), os.close(theirs)
    assert (result.status, "usage: ss-decode FILE | ss-vm" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ("head -n -1", "cut off"),
        ("head -c -5", "not a whole JSON object"),
        ("sed s/add/adz/", "stdin:3: invalid IR: there is no function %adz"),
        ("""sed 's/"version":1/"version":2/'""", "version"),
        ("sed d", "there is no program"),
        ("(cat > /dev/null; cat a.ss)", "not IR"),
    ],
)
def test_unsound_ir_does_not_begin(edit, message):
    Path("a.ss").write_text("%write ran 1\n$x = %add 1 2\n")
    result = bash(f"ss-decode a.ss | {edit} | ss-vm")
    assert (result.status, result.out, Path("ran").exists(), message in result.err) == (2, b"", False, True)


def test_a_failed_call_is_never_a_value():
    result = vm("output $x as file: out\ndef f:\nreturn infer bad\nend\n$x = %f\n%write after $x")
    assert (result.status, result.out, result.err.count("\n"), sorted(Path().glob("[oa][uf]*"))) == (3, b"", 1, [])
    assert result.err.startswith("ss-vm: a.ss:3: infer: ")
    assert result.err.endswith("(in %f, called at line 5)\n")


def test_the_budget_holds(priced):
    priced.script = lambda call: "word " * 200
    result = vm(f"for each $n in {list(range(100))}:\n$x = infer $n\nend", "--max-cost", 0.1)
    assert (result.status, result.out) == (4, b"")
    assert 0 < priced.bill() <= 0.1


def test_events_progress_and_tokens(provider):
    result = vm("$a = infer abcd\n%write out $a\n$b = %read out", "--events", "-v")
    steps = [(each["event"], each.get("line")) for each in result.records]
    assert steps == [*((event, line) for line in (1, 2, 3) for event in ("call", "result")), ("done", None)]
    assert (result.records[1]["value"], result.records[1]["input_tokens"]) == ("ABCD", provider.input_tokens)
    assert "ss-vm: line 1: infer abcd\n" in result.err
    assert ["1", "infer", "1", "0", "1", "1"] in [line.split() for line in result.err.splitlines()]


def test_a_killed_run_goes_on_from_its_journal(provider):
    source = "for each $n in [a, b, c]:\n$x = infer $n\n%append_to_file log $x\nend"
    Path("a.ss").write_text(source)
    answer, released = provider.script, threading.Event()
    provider.script = lambda call: (call.prompt != "b" or released.wait(60)) and answer(call)
    flags = ["--journal", "j", "--no-cache"]
    with start("ss-vm", "-p", "a.ss", *flags) as killed:
        wait_until(lambda: Path("j").exists() and Path("j").read_text().count("\n") == 5 and provider.requests == 3)
        assert "another run" in vm(source, *flags).err
        killed.kill()
    released.set()
    with open("j", "a") as journal:
        journal.write('{"run":"","call":3,"val')
    for _ in range(2):
        assert vm(f"# a new comment\n{source}", *flags, "-j", 1).texts == ["C"]
        assert (Path("log").read_text(), provider.requests) == ("A\nB\nC\n", 4)
    for result, message in (
        (vm(source.replace("c]", "d]"), *flags), "the program has changed"),
        (vm(source, *flags, "other"), "the inputs have changed"),
        (vm(source, "--journal", "log"), "not a journal"),
    ):
        assert (result.status, message in result.err, Path("log").read_text()) == (2, True, "A\nB\nC\n")


def test_each_record_runs_at_once_with_effects_in_order(provider):
    together, answer = threading.Barrier(8, timeout=30), provider.script

    def last_first(call):
        together.wait()
        time.sleep((8 - int(call.prompt[-1])) / 100)
        return answer(call)

    provider.script = last_first
    source = "input $word as string\ninput $n as number\noutput $out as string\n"
    source += "$out = infer $word$n\n%append_to_file log $out"
    records = jsonl([*({"text": "bad" if n == 2 else "w", "n": n} for n in range(8)), {"text": "w"}])
    result = vm(source, "--each", "--journal", "j", "--rejects", "bad", input=records)
    good = [n for n in range(8) if n != 2]
    assert (result.status, result.records) == (3, [{"text": f"W{n}", "n": n, "out": f"W{n}"} for n in good])
    assert (result.err.startswith("ss-vm: stdin:3: a.ss:4: infer"), Path("bad").read_text().count("\n")) == (True, 2)
    provider.script = lambda call: "mended"
    assert len(vm(source, "--each", "--journal", "j", input=records).records) == 8
    assert Path("log").read_text().split() == [*(f"W{n}" for n in good), "mended"]


def test_each_loses_no_update_and_overwrites_no_field():
    Path("count").write_text("0")
    source = "output $n as json\n$n = %add (%read count) $prompt\n$wait = infer $n\n%write count $n"
    assert vm(source, "--each", "-r", input='"1"\n' * 9).text.split() == list("123456789")
    result = vm(source, "--each", input='{"text": "1", "n": 0}')
    assert (result.status, "--as" in result.err) == (2, True)
    assert vm(source, "--each", "--as", "r", input='{"text": "1", "n": 0}').records[0]["r"] == {"text": "10", "n": 10}


PEEK = "import pathlib, pipebee\n@pipebee.tool(read_only=True)\ndef peek(path: str) -> str:\n"
PEEK += "    return pathlib.Path(path).read_text()\n"
POKE = "@pipebee.tool\ndef poke(path: str, text: str) -> int:\n    return pathlib.Path(path).write_text(text)\n"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("$was = %read ./d/last\n%write d/last (infer '$prompt')", "- A B"),
        ("$was = %read d/last\n%write link (infer '$prompt')", "- A B"),
        ("$was = %t.peek d/last\n%write d/last (infer '$prompt')", "- A B"),
        ("$was = %read d/last\n%t.poke d/last (infer '$prompt')", "- A B"),
        ("$was = %join (%list_files d) ''\n$to = 'd/$prompt'\n%write $to (infer '$prompt')",
         "d/last d/ad/last d/ad/bd/last"),
        ("%write d/last $prompt\n$was = %read (%join [d/last] (infer '$prompt'))", "a b c"),
    ],
    ids=["spelt otherwise", "link", "tool reads", "tool writes", "listing", "late read"],
)  # fmt: skip
def test_each_reads_what_one_job_would(provider, body, expected):
    provider.script = lambda call: time.sleep(0.05) or call.prompt.upper()
    Path("t.py").write_text(PEEK + POKE)
    Path("d").mkdir()
    Path("d/last").write_text("-")
    Path("link").symlink_to("d/last")
    result = vm(f"import t from t.py\noutput $was as string\n{body}", "--each", "-r", input="a\nb\nc\n")
    assert result.text.split() == expected.split(), result.err


@pytest.mark.parametrize(
    "body",
    [
        "%print start\n$x = %read in/$prompt\n$a = infer $x\n%print $a",
        "$x = %read in/$prompt\nif infer '$x':\n$to = '$prompt.md'\n%write $to 1\nend",
        "$x = %read in/$prompt\n$a = infer $x\n%write out/$a.md 1",
        "import t from t.py\n$x = %read in/$prompt\n$y = %t.peek in/$prompt\n%print (infer '$y')",
    ],
    ids=["prints", "known path", "known folder", "read-only tool"],
)
def test_each_is_not_held_up_by_effects_that_a_read_cannot_see(provider, body):
    together = threading.Barrier(4, timeout=10)

    def when_all_have_come(call):
        with contextlib.suppress(threading.BrokenBarrierError):
            together.wait()
        return call.prompt

    provider.script = when_all_have_come
    Path("t.py").write_text(PEEK)
    Path("in").mkdir()
    for name in "abcd":
        Path("in", name).write_text(name)
    result = vm(body, "--each", input="a\nb\nc\nd\n")
    assert (result.status, together.broken) == (0, False), result.err


@pytest.mark.parametrize("written", ["", "tw", "two\n"])
def test_a_kill_in_the_middle_of_an_append_neither_repeats_nor_loses_it(written):
    source = "%append_to_file log one\n%append_to_file log two"
    vm(source, "--journal", "j")
    Path("j").write_text("".join(Path("j").read_text().splitlines(keepends=True)[:-1]))
    Path("log").write_text(f"one\n{written}")
    assert (vm(source, "--journal", "j").status, Path("log").read_text()) == (0, "one\ntwo\n")


def test_a_kill_in_the_middle_of_a_write_leaves_no_file_behind():
    source = "%write d/a 1\n%write d/a 2\n$x = %list_files d"
    vm(source, "--journal", "j")
    *kept, scratch, _, _, _ = Path("j").read_text().splitlines(keepends=True)
    Path("j").write_text("".join([*kept, scratch]))
    Path(json.loads(scratch)["scratch"]).write_text("2")
    assert vm(source, "--journal", "j").texts == ['["d/a"]']


def test_routes_follow_the_work_and_not_the_command(provider, configure, monkeypatch):
    monkeypatch.delenv("AI_MODEL")
    configure('[ai.routing]\nss = "compat:runs"\nss-decode = "compat:reads"\n')
    provider.script = lambda call: "$y = infer 'hi'"
    assert vm("say hi to them\nfor each $n in [1]:\n$x = infer $n\nend").status == 0
    assert [call.body["model"] for call in provider.calls] == ["reads", "runs", "runs"]
    assert "1 request to compat:runs" in run("ss-decode", "--check", "a.ss").err


def test_a_server_is_closed_while_the_model_finishes(provider):
    Path("t.py").write_text(f"{PEEK}import os\npathlib.Path('pid').write_text(str(os.getpid()))\n")

    def when_it_has_gone(call):
        wait_until(lambda: not Path("/proc", call.prompt).exists())
        return "gone"

    provider.script = when_it_has_gone
    assert vm(f'import t from "stdio:{BIN}/mcp-serve t.py"\n$p = %t.peek pid\n$a = infer $p').texts == ["gone"]


def test_each_ends_at_the_budget(priced):
    priced.script = lambda call: "word " * 200
    result = vm(
        "$x = infer $prompt\n%append_to_file log 1", "--each", "--max-cost", 0.1, input=jsonl(map(str, range(300)))
    )
    assert (result.status, priced.bill() <= 0.1) == (4, True)
    assert len(result.records) == (len(Path("log").read_text()) // 2 if Path("log").exists() else 0)


def test_a_server_starts_only_when_it_is_called():
    source = "import s from stdio:/no/such/server\nif $prompt:\n%s.tool\nend"
    assert vm(source, "no").status == 0
    result = vm(source, "yes")
    assert (result.status, result.err.startswith("ss-vm: a.ss:3: ")) == (2, True)


@pytest.fixture
def agents(provider, tmp_path):
    provider.script = plausible
    write_samples(tmp_path)


def test_the_shell_example_and_its_pipefail(agents, provider):
    result = bash("agents/inbox.sh 'I was charged twice'")
    assert (result.status, result.text.split()) == (
        0,
        ["text,reply,team,urgent", "some", "text,some", "text,billing,true"],
    )
    assert "billing team will call" in provider.calls[-1].prompt
    Path("agents/triage.ss").write_text("retrun 1")
    assert bash("agents/inbox.sh hello").status == 2


def test_the_example_that_extracts(agents):
    [record] = run("ss-vm", "-p", "agents/extract.ss", "docs").records
    assert [fact["path"] for fact in record["facts"]] == sorted(map(str, Path("docs").iterdir()))
    assert record["facts"][0]["topics"] == ["some text"]


def test_the_example_that_recommends(agents, provider):
    provider.script = judge_titles
    [record] = run("ss-vm", "-p", "agents/reading.ss", "bees", "agents/titles.txt").records
    assert [pick.split()[0] for pick in record["picks"]] == ["A", "How", "Polarised"]


def judge_titles(call):
    if "Is this text fiction" in call.texts[0]:
        return "Murder" in call.item
    if "measurable quantity" in call.texts[0]:
        return {"quantity": "relevance", "unit": "none", "first": "highest"}
    return plausible(call)


@pytest.mark.parametrize(
    "server",
    [
        f"{BIN}/mcp-serve stand_in.py",
        pytest.param('"$@" --ignore-robots-txt --allow-private-ips', marks=pytest.mark.interop),
    ],
    ids=["stand-in", "mcp-server-fetch"],
)
def test_the_research_example(agents, provider, server, tmp_path):
    Path("stand_in.py").write_text(
        "import urllib.request, pipebee\n@pipebee.tool(read_only=True)\ndef fetch(url: str, max_length: int) -> str:\n"
        "    return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read(max_length).decode()\n"
    )
    Path("uvx").write_text(f"#!/bin/sh\nexec {server}\n")
    Path("uvx").chmod(0o755)
    provider.script = lambda call: call.prompt
    with web_server(
        lambda handler, body: (200, {"content-type": "text/plain"}, f"Bees {handler.path[1:]}.".encode())
    ) as url:
        urls = json.dumps([f"{url}/dance", f"{url}/hum"])
        result = bash(f"PATH={tmp_path}:$PATH; ss-decode agents/research.ss | ss-vm 'What do bees do?' '{urls}'")
    assert (result.status, provider.requests) == (0, 3), result.err
    assert 0 < result.texts[0].index("Bees dance.") < result.texts[0].index("Bees hum.")


def test_each_reads_a_named_file_of_records_and_no_other():
    Path("in.jsonl").write_text('{"text": "a"}\n')
    Path("out.md").write_text("old\n")
    source = "input $path as string\ninput $word as string\n%write $path $word"
    assert (vm(source, "--each", "out.md", "in.jsonl").status, Path("out.md").read_text()) == (0, "a")
