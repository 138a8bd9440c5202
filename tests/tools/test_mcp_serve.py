import json
import os
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

import pipebee
from pipebee.tools.shell import command_tools
from support.shell import BIN, ROOT, bash, is_running, jsonl, run, serving, start, wait_until

TOOLS = ROOT / "examples/tools.py"
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
INITIALIZE = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}


def check_the_example(server):
    tool = server.tools()["count_words"]
    assert tool.description == "Count the words of a text."
    assert tool.read_only is True
    assert tool.parameters["required"] == ["text"]
    least = {"type": "integer", "default": 1, "description": "Leave out shorter words."}
    assert tool.parameters["properties"]["least_length"] == least
    assert tool.call({"text": "a b"}).structured == {"words": 2}
    assert tool.call({"text": "a", "least_length": "x"}).is_error
    assert [each["uri"] for each in server.resources()] == ["notes://style"]
    assert [each["uriTemplate"] for each in server.templates()] == ["notes://greeting/{name}"]
    assert server.read("notes://greeting/Bo")[0]["text"] == "Dear Bo,"
    assert server.prompt("review", {"code": "1"})["messages"][0]["content"].endswith("\n1")


def test_tools_resources_and_prompts_over_stdio():
    with pipebee.connect(f"stdio:{BIN}/mcp-serve {TOOLS}") as server:
        check_the_example(server)


def test_http_checks_the_token_and_the_origin(provider, monkeypatch):
    monkeypatch.setenv("MCP_BEARER_TOKEN", "the-right-token")
    with serving(TOOLS) as url:
        with pipebee.connect(url) as server:
            check_the_example(server)
        assert bash(f"mcp-call {url} --prompt review code=x | ai").texts == ["hello"]
        assert run("mcp-call", url, "--read", "notes://absent").status == 3
        right = {"authorization": "Bearer the-right-token", "accept": "application/json, text/event-stream"}
        wrongs = ({}, {"origin": "http://evil.example"}, {"host": "evil.example"}, {"authorization": "Bearer no"})
        statuses = [
            httpx2.post(url, json=INITIALIZE, headers=right | wrong, trust_env=False).status_code for wrong in wrongs
        ]
        assert statuses == [200, 403, 421, 401]
        monkeypatch.setenv("MCP_BEARER_TOKEN", "the-wrong-token")
        refused = run("mcp-call", url)
        assert refused.status == 2
        assert "401" in refused.err
        assert ("wrong-token" in refused.err) is False


def test_another_address_needs_a_token():
    result = run("mcp-serve", TOOLS, "--http", "unresolvable.invalid:0")
    assert (result.status, "MCP_BEARER_TOKEN" in result.err) == (2, True)


def test_prints_and_errors_stay_out_of_the_protocol():
    Path("noisy.py").write_text(
        "import os, pipebee, sys\nprint('loading')\n"
        "@pipebee.tool\nasync def noisy():\n    os.system('echo child; cat'); print('own'); return 'fine'\n"
        "@pipebee.tool\ndef broken():\n    raise KeyError('missing piece')\n"
        "@pipebee.tool\ndef odd():\n    return pipebee.ToolResult('', {'name': os.fsdecode(b'\\xff')})\n"
        "@pipebee.tool\nasync def cancelled():\n    import asyncio; raise asyncio.CancelledError\n"
    )
    with pipebee.connect(f"stdio:{BIN}/mcp-serve noisy.py") as server:
        tools = server.tools()
        assert tools["odd"].call({}).structured == {"name": "\\udcff"}
        assert tools["cancelled"].call({}).is_error
        assert tools["noisy"].call({}).text == "fine"
        assert vars(tools["broken"].call({})) == vars(pipebee.ToolResult("KeyError: 'missing piece'", is_error=True))


def test_the_server_and_its_commands_end_with_the_client():
    Path("slow.toml").write_text('[tools.slow]\ncommand = ["sh", "-c", "echo $$ > pid; exec sleep 600"]\n')
    process = start("mcp-serve", "slow.toml", bufsize=0)
    call = {"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "slow"}}
    process.stdin.write(jsonl([INITIALIZE, {"jsonrpc": "2.0", "method": "notifications/initialized"}, call]).encode())
    wait_until(lambda: Path("pid").exists() and Path("pid").read_text())
    process.stdin.close()
    assert (process.wait(30), is_running(Path("pid").read_text().strip())) == (0, False)


def test_a_signal_ends_the_server_while_its_client_stays():
    with start("mcp-serve", TOOLS, bufsize=0) as process:
        process.stdin.write(jsonl([INITIALIZE]).encode())
        assert process.stdout.readline()
        process.terminate()
        assert (process.wait(30), process.stderr.read()) == (143, b"")


def test_the_printed_configuration_works_from_anywhere(tmp_path):
    (tmp_path / "desktop.json").write_bytes(run("mcp-serve", "tools.py", "--print-config", cwd=TOOLS.parent).out)
    assert run("mcp-call", "--servers", tmp_path / "desktop.json", "tools", "add", "a=2", "b=3", cwd="/").texts == [
        "5.0"
    ]


@pytest.mark.parametrize(
    ("code", "cause"), [("x = 1", "@pipebee.tool"), ("\n1 / 0", "f.py:2: ZeroDivision"), ("(", "f.py:1: Syntax")]
)
def test_a_wrong_file_is_one_line(code, cause):
    Path("f.py").write_text(code)
    result = run("mcp-serve", "f.py")
    assert result.status == 2
    assert cause in result.err
    assert result.err.count("\n") == 1


def command(text):
    Path("c.toml").write_text(f"[tools.t]\n{text}")
    return command_tools("c.toml")[0]


def test_arguments_reach_a_command_as_argv_and_never_as_options():
    tool = command(
        'command = ["printf", "<%s>", "{a}", "n={n}", "{more}"]\nparameters = {n = "int", more = "string[]"}'
    )
    assert tool.call({"a": "$(touch x); {n}", "n": 1, "more": ["b c", "d"]}).text == "<$(touch x); {n}><n=1><b c><d>"
    assert [
        tool.call({"a": "a", "n": 1, "more": []} | wrong).is_error
        for wrong in ({}, {"a": "-v"}, {"more": ["--x"]}, {"n": "1"}, {"a": "\0"})
    ] == [False, True, True, True, True]


@pytest.mark.parametrize(
    "text",
    [
        *(
            f"command = {json.dumps(words.split())}"
            for words in (
                "{x}",
                "sh -c {x}",
                "sh -cx {x}",
                "bash -c -- {x}",
                "env bash -o pipefail -c {x}",
                "perl -e 1 -E {x}",
                "node -p {x}",
                "python3 {x}",
            )
        ),
        'command = "ls {x}"',
        'comand = ["ls"]',
    ],
)
def test_an_unsafe_or_wrong_declaration_is_refused(text):
    with pytest.raises(pipebee.UsageError):
        command(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('command = ["sleep", "600"]\ntimeout = 0.2', "after 0.2 s"),
        ('command = ["yes"]', "bytes of output"),
        ('command = ["ls", "absent"]', "absent"),
    ],
)
def test_a_command_is_bounded_and_its_failure_explained(text, cause):
    result = command(text).call({})
    assert (result.is_error, cause in result.text[:200]) == (True, True)


def test_a_value_may_follow_the_program():
    Path("s.sh").write_text('echo "$2"')
    for words in (["sh", "-c", 'echo "$1"', "sh", "{x}"], ["sh", "-u", "s.sh", "-e", "{x}"]):
        assert command(f"command = {json.dumps(words)}").call({"x": "$(id)"}).text == "$(id)\n"


def test_the_example_commands():
    Path("a.md").write_text("one\n-two\n")
    search, sort_lines = command_tools(str(ROOT / "examples/commands.toml"))
    assert (search.call({"pattern": "-t"}).text, sort_lines.call({"text": "b\na"}).text) == (
        "./a.md:2:-two\n",
        "a\nb\n",
    )


def test_the_example_package_serves():
    launch = f"import sys; sys.path.append('{ROOT}/examples/units-server'); import units_server; units_server.main()"
    with pipebee.connect(f'stdio:{sys.executable} -B -c "{launch}"') as server:
        assert server.tools()["to_celsius"].call({"fahrenheit": 212}).text == "100.0"


def test_the_example_web_handler_streams(provider):
    provider.script = lambda call: "one\n\ntwo three four"
    code = "from starlette.testclient import TestClient; from web_stream import app\n"
    code += "print(TestClient(app).post('/ask', content='q').text)"
    env = {**os.environ, "PYTHONPATH": str(ROOT / "examples")}
    events = (
        subprocess.run([sys.executable, "-B", "-c", code], env=env, capture_output=True, text=True)
        .stdout.strip()
        .split("\n\n")
    )
    assert [json.loads(event.removeprefix("data: ")) for event in events] == ["one\n\ntw", "o three", " four"]
