import json
import os
import signal
import sys
from pathlib import Path

import pytest

import pipebee
from pipebee.core import limits
from pipebee.core.config import Config
from pipebee.tools import arguments
from pipebee.tools.mcp.servers import Servers
from support import odd_server
from support.shell import BIN, ROOT, finish, is_running, jsonl, run, start, wait_until
from support.web import web_server

ODD = f"stdio:{sys.executable} {odd_server.__file__}"


def no_server_is_left():
    wait_until(lambda: not any(map(is_running, Path("pids").read_text().split())), seconds=10)
    return True


@pytest.mark.parametrize("quirk", ["", "stuck"])
def test_every_page_of_tools_is_listed_once(quirk):
    with pipebee.connect(f"{ODD} {quirk}") as server:
        assert list(server.tools()) == odd_server.NAMES
        assert server.resources() == []
        assert server.prompts() == []


def test_arguments_are_converted_by_the_schema():
    result = run("mcp-call", ODD, "echo", "id=326030", "count=7", "on=yes", "tags=1", "tags=b")
    assert json.loads(result.texts[0]) == {"id": "326030", "count": 7, "on": True, "tags": ["1", "b"]}


@pytest.mark.parametrize(
    ("schema", "given", "sent"),
    [
        ({"anyOf": [{"type": "string"}, {"type": "null"}]}, "null", "null"),
        ({"type": ["integer", "null"]}, "null", None),
        ({"type": "number"}, "3", 3),
        ({"type": "string"}, 326030, "326030"),
        ({"$ref": "#/$defs/n"}, "2", 2),
        ({"enum": ["1", "2"]}, "1", "1"),
        ({"type": "array", "items": {"type": "integer"}}, "[1, 2]", [1, 2]),
        ({"type": "object"}, '{"a": 1}', {"a": 1}),
        ({}, "007", "007"),
    ],
)
def test_conversions(schema, given, sent):
    assert arguments.convert("x", given, {"properties": {"x": schema}, "$defs": {"n": {"type": "integer"}}}) == sent


@pytest.mark.parametrize("words", [["count=1.5"], ["count=many"], ["cuont=1"], ["id"], ["id=1", "id=2"], ["tags:=["]])
def test_a_wrong_argument_is_refused(words):
    with pytest.raises(pipebee.UsageError):
        arguments.from_words(words, odd_server.ECHO)


@pytest.mark.parametrize(
    ("call", "status", "cause"),
    [
        ([ODD, "fail"], 3, "it broke"),
        ([ODD, "ecoh"], 2, "did you mean echo?"),
        ([f"{ODD} stubborn", "die"], 2, "status 7: the disk is on fire"),
        (["stdio:no-such-program"], 2, "No such file"),
        (["stdio:sh -c 'echo no key >&2'"], 2, "no key"),
        (["ws://127.0.0.1:1"], 2, "WebSocket"),
        (["nameless"], 2, "stdio:COMMAND"),
    ],
    ids=range(7),
)
def test_failures_are_one_line_with_the_right_status(call, status, cause):
    result = run("mcp-call", *call)
    assert result.status == status
    assert result.out == b""
    assert result.err.count("\n") == 1
    assert cause in result.err


def test_large_structured_and_binary_results(monkeypatch):
    with pipebee.connect(ODD) as server:
        tools = server.tools()
        assert len(tools["big"].call({}).text) == 5_000_000
        image = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
        assert tools["picture"].call({}).fields() == {"text": '{"n":1}', "structured": {"n": 1}, "attachments": [image]}
        assert tools["echo"].call({"id": "\ud800"}).is_error
    monkeypatch.setattr(limits, "REPLY_BYTES", limits.MIB)
    with pipebee.connect(ODD) as server, pytest.raises(pipebee.UsageError, match="over the limit"):
        server.tools()["big"].call({})


def test_each_makes_a_call_a_record_over_one_connection_in_order():
    records = [{"id": number, "note": "kept"} for number in range(200)]
    result = run("mcp-call", ODD, "echo", "on=1", "--each", "-j", 8, input=jsonl([*records, {"id": "bad"}, {}]))
    assert result.records == [{**each, "text": json.dumps({"id": str(each["id"]), "on": True})} for each in records]
    assert result.status == 3
    assert result.err.count("\n") == 2
    assert len(Path("pids").read_text().split()) == 1


def test_each_takes_bare_lines_or_whole_calls():
    assert run("mcp-call", ODD, "echo", "--each", input="a\n").texts == ['{"id": "a"}']
    calls = [{"tool": "echo", "arguments": {"id": 1}}, {"tool": "absent"}]
    result = run("mcp-call", ODD, "--each", input=jsonl(calls))
    assert (result.status, result.texts) == (3, ['{"id": "1"}'])


def test_an_empty_cell_leaves_an_argument_at_its_default():
    server = f"stdio:{BIN}/mcp-serve {ROOT}/examples/tools.py"
    table = "text,least_length\na bb,\na bb,2\n"
    called = run("mcp-call", server, "count_words", "--each", "--split", "csv", input=table)
    assert [record["structured"]["words"] for record in called.records] == [2, 1]


def test_a_server_gets_no_key_unless_given_it(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    monkeypatch.setenv("WANTED", "yes")
    seen = json.loads(run("mcp-call", ODD, "env", "-e", "WANTED", "-e", "A=b").texts[0])
    assert ("OPENAI_API_KEY" in seen) is False
    assert seen["WANTED"] == "yes"
    assert seen["A"] == "b"


def test_a_stubborn_server_and_its_child_are_stopped():
    assert run("mcp-call", f"{ODD} stubborn", "echo", "id=1").status == 0
    assert no_server_is_left()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_no_child_outlives_a_signal(number):
    process = start("mcp-call", f"{ODD} stubborn", "hang", preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    wait_until(Path("hanging").exists)
    process.send_signal(number)
    assert vars(finish(process)) == {"status": 128 + number, "out": b"", "err": ""}
    assert no_server_is_left()


def test_no_child_outlives_a_closed_pipe():
    out, into = os.pipe()
    os.close(out)
    assert run("mcp-call", f"{ODD} stubborn", stdout=into).status == 141
    assert no_server_is_left()


def test_a_call_that_hangs_times_out():
    with pipebee.connect(ODD, timeout=2) as server:
        assert "--timeout" in server.tools()["hang"].call({}).text


def test_a_restarted_http_server_gets_a_new_session_and_the_token(monkeypatch):
    sessions, tokens, calls = [], set(), []

    def respond(handler, body):
        tokens.add(handler.headers["authorization"])
        message = json.loads(body or "{}")
        if message.get("method") == "initialize":
            sessions.append(f"s{len(calls)}")
        elif handler.command != "POST" or handler.headers["mcp-session-id"] not in sessions:
            return 404 if handler.headers["mcp-session-id"] and body else 405, {}, b""
        calls.extend([message] if message["method"] == "tools/call" else [])
        reply = odd_server.answer(message)
        headers = {"content-type": "application/json", "mcp-session-id": sessions[-1]}
        return (200, headers, json.dumps(reply).encode()) if reply else (202, {}, b"")

    monkeypatch.setenv("MCP_BEARER_TOKEN", "t0ken")
    with web_server(respond) as url, pipebee.connect(url) as server:
        monkeypatch.setenv("MCP_BEARER_URL", url)
        echo = server.tools()["echo"]
        assert echo.call({"id": "1"}).text == '{"id": "1"}'
        sessions.clear()
        assert echo.call({"id": "2"}).text == '{"id": "2"}'
    assert (len(calls), tokens) == (2, {"Bearer t0ken"})
    assert "cannot reach" in run("mcp-call", url).err


@pytest.mark.parametrize("wrap", [lambda servers: servers, lambda servers: {"mcpServers": servers, "theme": "dark"}])
def test_servers_files(wrap, monkeypatch):
    monkeypatch.setenv("TOKEN", "t")
    entries = {
        "a": {"command": "x", "args": ["-p", 80], "env": {"K": "${TOKEN}"}},
        "b": {"url": "https://b.example/sse"},
    }
    Path("s.json").write_text("\ufeff" + json.dumps(wrap(entries)))
    servers = Servers(Config(), "s.json")
    assert servers.find("a").argv == ("x", "-p", "80")
    assert servers.find("a").env == {"K": "t"}
    assert servers.find("b").sse is True
    assert servers.attached() == []


def test_package_addresses():
    find = Servers(Config()).find
    assert find("uvx://pkg?--flag&--name=a%20b").argv == ("uvx", "pkg", "--flag", "--name=a b")
    assert find("npx://@scope/pkg").argv == ("npx", "-y", "@scope/pkg")


def test_shell_syntax_needs_a_shell():
    refused = run("mcp-call", "stdio:tee log | server.py")
    assert refused.status == 2
    assert "sh -c" in refused.err
    assert Path("server.py").exists() is False
    assert run("mcp-call", f"stdio:sh -c 'tee log | {ODD.removeprefix('stdio:')}'").records
