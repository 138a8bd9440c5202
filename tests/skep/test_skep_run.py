"""skep-run: its events, minds, limits and ready-made cells."""

import os
import signal
import sys
import threading
from pathlib import Path

import pytest

from support.bees import DONE, dispatch, do, of_kind
from support.plausible import plausible
from support.provider import Http
from support.shell import BIN, ROOT, bash, finish, is_running, jsonl, run, start, wait_until

DOCS = ["--dir", ROOT / "examples/docs"]


def scripted(cell, decisions, *flags, **options):
    """Run one bee through `decisions`. Returns what it observed, errors included."""
    queen = [{"cell": "queen", **each} for each in (dispatch(cell), DONE)]
    own = [{"bee": "1.1", **each} for each in (*decisions, DONE)]
    Path("script.jsonl").write_text(jsonl([*queen, *own, DONE]))
    result = run("skep-run", "goal", "--mind", "script:script.jsonl", *flags, **options)
    assert (result.status, result.err) == (0, "")
    scripted.events = result.records
    return [event["text"] for event in result.records if event["event"] in ("observe", "error")]


def exec_mind(code):
    Path("mind.py").write_text(f"import json, os, sys\nDONE = {DONE}\n{code}")
    return ["--mind", f"exec:{sys.executable} mind.py"]


def breeding(call):
    """A model that sends more bees whenever it can."""
    return dispatch("files", 3) if 'name="queen"' in call.prompt else do("delegate", goals=["more"] * 3)


def test_events_tell_the_whole_run_on_any_provider(any_wire):
    any_wire.script = plausible
    result = run("skep-run", *DOCS, "a goal")
    events = result.records
    kinds = "enter view action spawn enter view action observe view action resolve view action resolve"
    assert (result.status, [event["event"] for event in events]) == (0, kinds.split())
    assert {(event["bee"], event["parent"]) for event in events} == {("1", None), ("1.1", "1")}
    assert [event["text"] for event in of_kind(events, "view")] == [call.prompt for call in any_wire.calls]
    assert events[0]["version"] == 1
    assert events[0]["keys"] == ["read"]
    assert events[-1]["text"] == "some text"
    assert events[-1]["usage"]["output_tokens"] == any_wire.output_tokens
    bodies = jsonl(call.body for call in any_wire.calls)
    assert '"anyOf"' in bodies
    assert ('"const"' in bodies) is False
    assert ('"$ref"' in bodies) is False


def test_usage_adds_up_to_the_bill_and_siblings_ask_together(priced):
    together = threading.Barrier(4, timeout=60)  # a paid model starts with few in flight

    def script(call):
        if 'name="queen"' in call.prompt:
            return DONE if "<results>" in call.prompt else dispatch("files", 32)
        together.wait()
        return DONE

    priced.script = script
    result = run("skep-run", *DOCS, "goal", "--max-cost", 50)
    assert (result.status, priced.requests) == (0, 34)
    assert result.records[-1]["usage"]["usd"] == pytest.approx(priced.bill())


def test_the_last_usage_has_cut_off_replies_and_what_actions_and_their_processes_spend(priced):
    Path("cells.py").write_text(
        "import subprocess, pipebee\nfrom pipebee.skep import Cell\nroom = Cell('room')\n@room.action\ndef spend():\n"
        f"    pipebee.ask('here')\n    subprocess.run(['{BIN}/ai', '-n', 'there'], check=True)\n"
    )
    replies = iter(["too long " * 100, dispatch("room"), do("spend"), "a", "b", DONE, DONE])
    priced.script = lambda call: next(replies)
    result = run("skep-run", "goal", "--cells", "cells.py", "--max-tokens", 100)
    assert result.status == 0
    assert priced.requests == 7
    assert len(of_kind(result.records, "error")) == 1
    assert result.records[-1]["usage"]["usd"] == pytest.approx(priced.bill())


def test_a_route_picks_the_model(provider, configure, monkeypatch):
    monkeypatch.delenv("AI_MODEL")
    configure('[ai]\nmodel = "compat:other"\n[ai.routing]\nskep = "ollama:routed"\n')
    provider.script = lambda call: DONE
    assert (run("skep-run", *DOCS, "goal").status, provider.calls[0].body["model"]) == (0, "routed")


def test_raw_prints_the_summary_and_a_failed_queen_is_status_1(provider):
    replies = iter(
        ["I would rather not", '```json\n{"action":"resolve","args":{"outcome":"failed","summary":"no"}}```']
    )
    provider.script = lambda call: next(replies)
    assert vars(run("skep-run", *DOCS, "-r", "goal")) == {"status": 1, "out": b"no\n", "err": ""}
    assert "not valid JSON" in provider.calls[1].prompt


@pytest.mark.parametrize(
    ("variable", "flags", "model"),
    [("compat:a", [], "a"), ("llama3:8b", [], "llama3:8b"), ("a", ["-m", "compat:b"], "b")],
)
def test_skep_model_is_honoured(provider, monkeypatch, variable, flags, model):
    provider.script = lambda call: DONE
    monkeypatch.setenv("SKEP_MODEL", variable)
    assert (run("skep-run", *DOCS, "goal", *flags).status, provider.calls[0].body["model"]) == (0, model)


def test_a_mock_decides_and_a_dry_run_sends_nothing(priced, monkeypatch):
    result = run("skep-run", *DOCS, "goal", "--dry-run")
    assert result.status == 0
    assert result.out == b""
    assert "1 request" in result.err
    Path("mock.jsonl").write_text(jsonl([{"match": "<goal>goal", "reply": DONE}]))
    monkeypatch.setenv("AI_MOCK", "mock.jsonl")
    assert (run("skep-run", *DOCS, "goal", "-r").text, priced.requests) == ("done\n", 0)


def test_endless_spawning_stops_at_the_trees_depth_count_and_steps(provider):
    provider.script = breeding
    result = run("skep-run", *DOCS, "goal", "--max-depth", 2, "--max-bees", 14, "--max-steps", 60)
    bees = [event["bee"] for event in of_kind(result.records, "enter")]
    assert result.status == 1
    assert provider.requests == 60
    assert len(bees) == 13
    assert max(bee.count(".") for bee in bees) == 2
    errors = " ".join(event["text"] for event in of_kind(result.records, "error"))
    assert ("only 2 deep" in errors, "only 14 bees" in errors, "60 steps" in result.records[-1]["text"]) == (True,) * 3


def test_endless_spawning_stops_at_the_budget(priced):
    priced.script = breeding
    result = run("skep-run", *DOCS, "goal", "--max-cost", 0.2, "--max-tokens", 100)
    assert result.status == 4
    assert result.err.count("\n") == 1
    assert 0.1 < priced.bill() <= 0.2
    assert len(of_kind(result.records, "enter")) == len(of_kind(result.records, "resolve")) > 4
    assert (result.records[-1]["bee"], "budget" in result.records[-1]["text"]) == ("1", True)


@pytest.mark.parametrize(
    ("flags", "role", "writes"),
    [([], None, False), (["--keys", "write"], "scout", False), (["--keys", "worker"], None, True)],
)
def test_a_read_only_bees_grandchild_cannot_write(flags, role, writes):
    os.mkdir("work")
    steps = {
        "1": dispatch("files", role=role),
        "1.1": do("delegate", goals=["on"]),
        "1.1.1": do("delegate", goals=["on"]),
        "1.1.1.1": do("write", path="new.txt", text="x"),
    }
    Path("script.jsonl").write_text(jsonl({"bee": bee, **each} for bee, step in steps.items() for each in (step, DONE)))
    result = run("skep-run", "--dir", "work", "goal", "--mind", "script:script.jsonl", *flags)
    assert result.status == 0
    assert os.path.exists("work/new.txt") == writes
    assert ("write is locked" in result.text) == (not writes)


def test_a_rejected_key_ends_the_run(provider):
    provider.script = lambda call: Http(401)
    result = run("skep-run", *DOCS, "goal")
    assert result.status == 2
    assert provider.requests == 1
    assert result.records[-1]["outcome"] == "failed"


def test_a_closed_pipe_and_an_interrupt_are_silent(provider):
    out, into = os.pipe()
    os.close(out)
    result = run("skep-run", *DOCS, "goal", stdout=into)
    assert result.status == 141
    assert result.err == ""
    assert provider.requests == 0
    provider.script = lambda call: breeding(call) if 'name="queen"' in call.prompt else threading.Event().wait(60)
    process = start("skep-run", *DOCS, "goal", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_until(lambda: provider.requests == 4)
    process.send_signal(signal.SIGINT)
    result = finish(process)
    assert result.status == 130
    assert result.err == ""
    assert provider.requests == 4


def test_an_exec_mind_may_answer_out_of_order_and_ends_with_the_run():
    mind = exec_mind(f"""
def say(decision): print(json.dumps(decision), flush=True)
assert list(json.loads(input())) == ["bee", "goal", "view", "actions"]
print(os.getpid(), file=sys.stderr)
print("no JSON", flush=True)
assert "not one line of JSON" in input()
say({dispatch("files", 3)})
for turn in reversed([json.loads(input()) for _ in range(3)]):
    say({{"bee": turn["bee"], "action": "resolve", "args": {{"outcome": "succeeded", "summary": turn["goal"]}}}})
input()
say(DONE)
__import__("time").sleep(60)
""")
    result = run("skep-run", *DOCS, "goal", *mind)
    summaries = {event["bee"]: event["text"] for event in of_kind(result.records, "resolve")}
    assert summaries == {"1.1": "goal 1", "1.2": "goal 2", "1.3": "goal 3", "1": "done"}
    assert not is_running(int(result.err.split()[-1]))


def test_an_exec_mind_may_be_a_pipeline_and_siblings_may_fill_its_pipes():
    _, mind = exec_mind("""
for turn in map(json.loads, sys.stdin):
    answer = {"action": "resolve", "args": {"outcome": os.environ["OUTCOME"], "summary": turn["goal"]}}
    bees = [{"cell": "files", "goal": f"{n} " * 20_000} for n in range(1, 41)] if turn["bee"] == "1" else []
    if bees and "<results" not in turn["view"]:
        answer = {"action": "dispatch", "args": {"bees": bees}}
    print(json.dumps(answer), flush=True)
""")
    result = run("skep-run", *DOCS, "1", "--mind", mind.replace("exec:", "exec:tee log | OUTCOME=succeeded "))
    resolved = of_kind(result.records, "resolve")
    assert result.status == 0
    assert len(resolved) == 41
    assert Path("log").read_text().count("\n") == 42
    assert all(event["text"].split()[0] == event["bee"].split(".")[-1] for event in resolved)


@pytest.mark.parametrize(
    ("code", "flags", "complaint"),
    [
        ("sys.exit('no licence')", [], "ended with status 1"),
        ("input(); input()", ["--timeout", 0.3], "flush each line"),
        ("__import__('time').sleep(60)", ["--timeout", 0.3], "silent for 0.3 s"),
        ("input(); print(json.dumps({'bee': '7', **DONE}))", [], "which had not asked"),
    ],
)
def test_a_broken_exec_mind_is_status_2(code, flags, complaint):
    result = run("skep-run", *DOCS, "a goal longer than a pipe holds " * 3000, *exec_mind(code), *flags)
    assert result.status == 2
    assert complaint in result.err
    assert result.records[-1]["event"] == "resolve"


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ([], "somewhere to go"),
        (["--dir", "absent"], "absent: there is no such folder"),
        (["--cells", "bad.py"], "bad.py:2: NameError"),
        (["--cells", "empty.py"], "has no Cell"),
        (["--records", "bad.jsonl"], "bad.jsonl:2: not valid JSON"),
        ([*DOCS, "--mind", "script:bad.jsonl"], "bad.jsonl:1: a line is"),
        ([*DOCS, "--mind", "anthropic"], "named with -m"),
        ([*DOCS, "--mind", "exec:./absent"], "cannot run ./absent"),
        ([*DOCS, "--mind", "exec:cat", "--dry-run"], "cannot go with --mind"),
        ([*DOCS, "--context", "user"], "not key=value"),
    ],
)
def test_a_wrong_call_is_one_line_and_costs_nothing(provider, flags, complaint):
    Path("bad.py").write_text("\nnonsense\n")
    Path("empty.py").write_text("")
    Path("bad.jsonl").write_text('{"a": 1}\n{"a": \n{"a": 3}\n')
    result = run("skep-run", "-r", "goal", *flags)
    assert result.status == 2
    assert result.out == b""
    assert result.err.count("\n") == 1
    assert provider.requests == 0
    assert complaint in result.err


def test_a_files_cells_get_the_context_and_cannot_print_into_the_events():
    Path("cells.py").write_text(
        "import os\nfrom pipebee.skep import Cell\nROLES = {'clerk': ['file']}\nroom = Cell('room')\n"
        "@room.action(locks='file')\ndef who(ctx):\n    os.system('echo noise')\n    return dict(ctx.context)\n"
    )
    Path("script.jsonl").write_text(jsonl([{"cell": "queen", **dispatch("room")}, do("who")]))
    flags = ["--keys", "clerk", "--context", "id=007", "--context", "n:=7"]
    result = run("skep-run", "goal", "--cells", "cells.py", "--mind", "script:script.jsonl", *flags)
    assert (of_kind(result.records, "observe")[0]["text"], result.err) == ('{"id":"007","n":7}', "noise\n")


def test_nothing_outside_a_folder_is_read_or_written(tmp_path):
    os.makedirs("work/.git")
    os.makedirs("work-too")
    Path("work-too/private.txt").write_text("secret\n")
    os.symlink("../work-too/private.txt", "work/link.txt")
    os.symlink("../work-too", "work/door")
    os.symlink("../work-too/new.txt", "work/dangling")
    paths = ["../work-too/private.txt", str(tmp_path / "work-too/private.txt"), "link.txt", "door/private.txt"]
    tries = [do("browse", path="door"), do("browse", path=".."), do("write", path="dangling", text="x")]
    for path in paths:
        tries += [do("read", path=path), do("grep", pattern=".", path=path), do("write", path=path, text="x")]
        tries += [do("edit", path=path, old="s", new="x")]
    decisions = [each for attempt in tries for each in (attempt, do("grep", pattern="secre[t]"))]
    seen = scripted(
        "files", [*decisions, do("write", path=".git/config", text="x")], "--dir", "work", "--keys", "write"
    )
    assert all("is outside" in text for text in seen[:-1:2])
    assert (set(seen[1::2]), "is hidden" in seen[-1]) == ({"No line matches."}, True)
    assert (os.listdir("work-too"), Path("work-too/private.txt").read_text()) == (["private.txt"], "secret\n")


def test_a_folder_is_searched_paged_and_edited():
    os.makedirs("work/sub")
    os.mkfifo("work/pipe")
    Path("work/sub/dos.txt").write_bytes(b"\xef\xbb\xbfone\r\nTwo\r\nthree")
    Path("work/.env").write_text("two\n")
    Path("work/long.txt").write_text("x" * 50_000 + "needle\n" + "a line\n" * 3000)
    steps = [
        (do("grep", pattern="two|-v", ignore_case=True), "sub/dos.txt:2:Two"),
        (do("grep", pattern=r"^o\w+$", path="sub/dos.txt"), "sub/dos.txt:1:one"),
        (do("grep", pattern="[[:digit:]]"), "not a Python regular expression: Possible nested set at position 1"),
        (do("grep", pattern="needle"), "long.txt:1:..." + "x" * 294 + "needle"),
        (do("grep", pattern="line"), "[There are more; narrow the pattern or the path.]"),
        (do("read", path="pipe"), "there is no file pipe"),
        (do("read", path="sub/dos.txt"), "1:one\n2:Two\n3:three"),
        (do("read", path="long.txt"), "[More from line 10.]"),
        (do("read", path="long.txt", line=3001), "3001:a line"),
        (do("edit", path="sub/dos.txt", old="e", new=""), "occurs 3 times in sub/dos.txt, and must occur once"),
        (do("edit", path="sub/dos.txt", old="one\nTwo", new="1\n2"), "Wrote sub/dos.txt."),
        (do("write", path="new/a.txt", text="é"), "Wrote new/a.txt."),
        (do("browse"), "long.txt\nnew/\npipe\nsub/"),
    ]
    seen = scripted("files", [decision for decision, _ in steps], "--dir", "work", "--keys", "write")
    assert [text[-len(end) :] for text, (_, end) in zip(seen, steps, strict=True)] == [end for _, end in steps]
    assert (seen[0], Path("work/sub/dos.txt").read_bytes()) == (steps[0][1], b"\xef\xbb\xbf1\r\n2\r\nthree")
    assert os.stat("work/new/a.txt").st_mode == os.stat("work/.env").st_mode


def test_what_is_hidden_in_a_folder_is_out_of_reach_unless_it_is_the_folder():
    os.makedirs("work/.git")
    for name in (".env", ".git/config"):
        Path("work", name).write_text("secret\n")
    os.symlink(".env", "work/plain")
    paths = (".env", "plain", "x/../.git/config")
    tries = [[do("read", path=path), do("grep", pattern=".", path=path), do("grep", pattern=".")] for path in paths]
    seen = scripted("files", [each for group in tries for each in group], "--dir", "work")
    assert [text.count("is hidden") for text in seen] == [1, 1, 0] * 3
    assert "secret" not in str(scripted.events)
    assert scripted("files", [do("grep", pattern=".")], "--dir", "work/.git") == ["config:1:secret"]


def test_grep_finds_what_read_shows_and_counts_lines_as_it_does():
    os.mkdir("work")
    Path("work/latin.txt").write_bytes(b"caf\xe9 found\n")
    Path("work/binary").write_bytes(b"\0found\n")
    Path("work/two\nlines").write_text("\x0cfound")
    Path("work/large").write_bytes(b"a line\r\n" * 400_000 + b"found\r\n")
    seen = scripted("files", [do("grep", pattern="found$"), do("read", path="large", line=400_001)], "--dir", "work")
    assert seen == ['large:400001:found\nlatin.txt:1:caf\ufffd found\n"two\\nlines":1:\x0cfound', "400001:found"]


def test_a_long_record_can_be_read_to_its_end():
    seen = scripted("records", [do("read", start=1, skip=10_000)], "--records", "-", input="x" * 12_000 + "end")
    assert (len(seen[0]) < 2100, seen[0][-6:]) == (True, 'xend"}')


def test_records_are_searched_counted_and_divided():
    rows = jsonl({"text": f"Item {n}", "team": "ab"[n % 3 == 0], "embedding": [0.125]} for n in range(1, 1001))
    decisions = [
        do("search", text="item 100"),
        do("tally", field="team"),
        do("tally", field="teem"),
        do("read", start=1000),
        do("divide", goal="look", bees=7),
    ]
    seen = scripted("records", decisions, "--records", "-", input=rows)
    last = '1000: {"text":"Item 1000","team":"a"}'
    assert seen[0] == f'2 records found.\n100: {{"text":"Item 100","team":"a"}}\n{last}'
    assert seen[1] == "667 a\n333 b"
    assert "no record has a field teem" in seen[2]
    assert seen[3] == last
    views = "".join(event["text"] for event in of_kind(scripted.events, "view") if event["parent"] == "1.1")
    assert ({views.count(f'"Item {n}"') for n in range(1, 1001)}, "0.125" in views) == ({1}, False)


def test_a_servers_tools_are_locked_unless_read_only():
    Path("tools.py").write_text(
        "import pipebee\n@pipebee.tool(read_only=True)\ndef resolve(host: str): return host.upper()\n"
        "@pipebee.tool\ndef wipe(): return 'wiped'\n"
    )
    flags = ["--mcp", f"stdio:{BIN}/mcp-serve tools.py"]
    seen = scripted("mcp-serve", [do("tool_resolve", host="a"), do("wipe")], *flags)
    assert seen == ["A", "wipe is locked, and this bee lacks the key write"]
    assert scripted("mcp-serve", [do("wipe")], *flags, "--keys", "write") == ["wiped"]


def test_a_skill_is_read_by_a_scout_and_run_by_a_worker():
    count = do("run_skill", skill_name="word-count", function_name="count", args={"text": "a b"})
    flags = ["--skills", ROOT / "examples/skills"]
    loaded, refused = scripted("skills", [do("load_skill", skill_name="word-count"), count], *flags)
    assert ("count(" in loaded, "run_skill is locked" in refused) == (True, True)
    assert "2" in scripted("skills", [count], *flags, "--keys", "write")[0]


def test_the_code_browser_needs_no_model_and_its_pipeline_keeps_the_status():
    found, absent = (bash(f"{ROOT}/examples/bees/where.sh {name}") for name in ("quote", "nothing"))
    assert (found.status, "Succeeded: prices.py:4: def quote(pence, count):" in found.text) == (0, True)
    assert absent.status == 1
    assert absent.text[0] == "✗"
    assert absent.err == ""
