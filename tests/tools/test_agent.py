import json
import os
import re
import sys
import threading
from pathlib import Path

import pytest

import pipebee
from support import odd_server
from support.provider import Say
from support.shell import BIN, ROOT, bash, is_running, jsonl, run, wait_until

TOOLS = ROOT / "examples/tools.py"


def calling(*calls):
    """Makes these calls, then answers with their results."""
    return lambda call: (
        " | ".join(call.texts[-len(calls) :])
        if re.search("c0|tool_name", json.dumps(call.body))
        else Say("", calls=calls)
    )


def test_the_loop_works_on_every_adapter_and_is_never_cached(any_wire):
    any_wire.script = calling(("add", {"a": 2, "b": 3}), ("count_words", {"text": "a b"}))
    for _ in range(2):
        assert vars(run("ai", "-n", "--tool", TOOLS, "go")) == {"status": 0, "out": b'5.0 | {"words":2}\n', "err": ""}
    assert any_wire.requests == 4
    sent_back = any_wire.calls[1].body
    if "input" in sent_back:
        assert sent_back["input"][1] == {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2ln"}
    elif any_wire.calls[1].path == "/v1/messages":
        assert sent_back["messages"][1]["content"][0] == {"type": "thinking", "thinking": "hmm", "signature": "c2ln"}
        assert [block["tool_use_id"] for block in sent_back["messages"][2]["content"]] == ["c0", "c1"]
    elif "contents" in sent_back:
        _, called, results = (turn["parts"] for turn in sent_back["contents"])
        assert [part["thoughtSignature"] for part in called] == ["c2ln", "c2ln"]
        assert results[0] == {"functionResponse": {"id": "c0", "name": "add", "response": {"output": "5.0"}}}
    elif any_wire.calls[1].path == "/api/chat":
        assert [turn["tool_name"] for turn in sent_back["messages"][2:]] == ["add", "count_words"]


def test_read_only_calls_of_one_turn_run_together(provider):
    together = threading.Barrier(3, timeout=30)

    @pipebee.tool(read_only=True)
    def meet(n: int):
        together.wait()
        return n

    provider.script = calling(*[("meet", {"n": n}) for n in range(3)])
    assert pipebee.ai("go", tools=[meet]) == "0 | 1 | 2"


def test_a_tools_error_goes_to_the_model(provider):
    def divide(by: int):
        return 1 / by

    provider.script = calling(("divide", {"by": 0}), ("divide", {}), ("divid", {}), ("divide", '{"by": '))
    errors = pipebee.ai("go", tools=[divide]).split(" | ")
    causes = ["ZeroDivisionError", "by: Missing", "did you mean divide", "not a JSON object"]
    assert [error.startswith("Error: ") and cause in error for error, cause in zip(errors, causes, strict=True)] == [
        True
    ] * 4


def test_running_out_of_turns_is_a_failure_and_a_cut_off_call_is_not_run(any_wire):
    ran = []

    def note():
        ran.append(1)

    any_wire.script = lambda call: Say("", calls=[("note", {})])
    with pytest.raises(pipebee.RecordError, match="max_turns="):
        pipebee.ai("go", tools=[note], max_turns=3)
    any_wire.script = lambda call: Say("", "length", calls=[("note", {})])
    with pytest.raises(pipebee.RecordError, match="cut off"):
        pipebee.ai("go", tools=[note])
    assert (any_wire.requests, len(ran)) == (4, 2)


def test_the_budget_holds_the_loop_and_the_models_that_its_tools_ask(priced):
    def consult():
        return pipebee.ai("an aside", cache=False, max_tokens=200)

    priced.script = lambda call: "x" * 800 if call.prompt == "an aside" else Say("", calls=[("consult", {})] * 4)
    with pytest.raises(pipebee.BudgetError):
        pipebee.ai("go", tools=[consult], max_cost=0.03)
    assert 0.02 < priced.bill() <= 0.03


@pytest.mark.parametrize("way", ["thread", "command", "server"])
def test_the_budget_holds_tools_in_other_threads_and_processes(way, priced):
    Path("t.py").write_text(
        "import concurrent.futures, pipebee\n@pipebee.tool\ndef consult():\n"
        "    ask = lambda: pipebee.ai('an aside', cache=False, max_tokens=200)\n"
        "    return concurrent.futures.ThreadPoolExecutor().submit(ask).result()"
    )
    command = [str(BIN / "ai"), "-n", "--no-cache", "--max-tokens=200", "an aside"]
    Path("t.toml").write_text(f"[tools.consult]\ncommand = {json.dumps(command)}")
    settings = {name: os.environ[name] for name in ("AI_MODEL", "AI_BASE_URL", "AI_CONFIG")}
    Path("s.json").write_text(json.dumps({"s": {"command": str(BIN / "mcp-serve"), "args": ["t.py"], "env": settings}}))
    flags = {"thread": "--tool t.py", "command": "--tool t.toml", "server": "--servers s.json --mcp s"}[way]
    priced.script = lambda call: "x" * 800 if call.prompt == "an aside" else Say("", calls=[("consult", {})] * 4)
    assert run("ai", "-n", *flags.split(), "--max-cost", 0.03, "go").status == 4
    assert 0.02 < priced.bill() <= 0.03


def test_what_a_tool_starts_ends_with_the_command_and_what_the_shell_started_does_not(provider):
    Path("t.py").write_text(
        "import subprocess, pipebee\n@pipebee.tool\ndef start():\n"
        "    return subprocess.Popen(['sleep', '600'], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).pid"
    )
    provider.script = calling(("start", {}))
    pid = int(bash("ai -n --tool t.py go > >(sort)").text)
    wait_until(lambda: not is_running(pid), seconds=10)


def test_a_schema_applies_to_the_final_answer(provider):
    replies = iter([Say("", calls=[("add", {"a": 1, "b": 1})]), "two", {"sum": 2}])
    provider.script = lambda call: next(replies)
    assert pipebee.ai("go", tools=[TOOLS], schema="sum:int") == {"sum": 2}


def test_mock_rules_script_calls_and_events_trace_them(monkeypatch):
    Path("t.py").write_text(
        "import os, pipebee\n@pipebee.tool\ndef loud():\n    print(1); os.system('echo 2'); return 'done'"
    )
    Path("m").write_text(jsonl([{"match": "^go", "reply": {"tool": "loud"}}, {"match": "done", "reply": "all good"}]))
    monkeypatch.setenv("AI_MOCK", "m")
    events = run("ai", "-n", "--tool", "t.py", "--events", "go").records
    assert [event["event"] for event in events] == ["turn", "call", "result", "turn", "answer"]
    assert (events[2]["text"], events[-1]["text"]) == ("done", "all good")
    assert run("ai", "--tool", "t.py", input=jsonl([{"prompt": "go"}] * 2)).texts == ["all good"] * 2


def offered(provider, *flags):
    assert run("ai", "-n", "--no-cache", *flags, "hi").status == 0
    return [tool["function"]["name"] for tool in provider.calls[-1].body.get("tools", [])]


def test_only_a_server_marked_to_attach_does_so_by_itself(provider, configure):
    odd = f'command = "{sys.executable}"\nargs = ["{odd_server.__file__}"]\n'
    configure(f"[mcp.quiet]\n{odd}")
    assert (offered(provider), Path("pids").exists()) == ([], False)
    configure(f"[mcp.quiet]\n{odd}[mcp.eager]\nattach = true\n{odd}")
    assert (offered(provider), offered(provider, "--no-attach")) == (odd_server.NAMES, [])
    assert {"quiet_echo", "eager_echo"} <= set(offered(provider, "--mcp", "quiet"))


def test_an_mcp_servers_tool_is_called(provider):
    provider.script = calling(("add", {"a": 1, "b": 2}))
    assert run("ai", "-n", "--mcp", f"stdio:{BIN}/mcp-serve {TOOLS}", "go").text == "3.0\n"
