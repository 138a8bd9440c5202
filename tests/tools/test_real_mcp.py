"""mcp-call against servers that others wrote, and mcp-serve under others' clients."""

import json
import os
import socket
import subprocess
import sys

import pytest

import pipebee
from support.shell import BIN, ROOT, bash, free_port, jsonl, run, serving, wait_until
from support.web import web_server

pytestmark = pytest.mark.interop


@pytest.fixture(autouse=True)
def node_on_loopback(monkeypatch):
    monkeypatch.setenv("NODE_OPTIONS", f"--require {ROOT}/tests/support/loopback.cjs")


def test_time():
    zones = ["UTC", "Asia/Tokyo", "Mars/Olympus"]
    result = run(
        "mcp-call", "stdio:mcp-server-time", "get_current_time", "--each", input=jsonl({"timezone": z} for z in zones)
    )
    assert (result.status, [json.loads(text)["timezone"] for text in result.texts]) == (3, zones[:2])


def test_git():
    bash("git init -q . && git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m 'the first'")
    assert "the first" in run("mcp-call", "stdio:mcp-server-git", "git_log", "repo_path=.", "max_count=1").texts[0]


def test_fetch():
    with web_server(lambda handler, body: (200, {"content-type": "text/plain"}, b"Bees dance.")) as url:
        result = run(
            "mcp-call",
            "stdio:mcp-server-fetch --ignore-robots-txt --allow-private-ips",
            "fetch",
            f"url={url}/a",
            "raw=true",
        )
    assert "Bees dance." in result.texts[0]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(params=["stdio", "streamableHttp", "sse"])
def everything(request):
    if request.param == "stdio":
        yield "stdio:mcp-server-everything"
        return
    port = free_port()
    env = {**os.environ, "PORT": str(port)}
    with subprocess.Popen(["mcp-server-everything", request.param], env=env, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: is_listening(port))
            yield f"http://127.0.0.1:{port}/{'sse' if request.param == 'sse' else 'mcp'}"
        finally:
            process.kill()


def test_everything_on_each_transport(everything):
    assert "5" in run("mcp-call", everything, "get-sum", "a=2", "b=3").texts[0]
    with pipebee.connect(everything) as server:
        tools = server.tools()
        assert tools["get-tiny-image"].call({}).attachments[0]["mimeType"] == "image/png"
        assert "temperature" in tools["get-structured-content"].call({"location": "Chicago"}).structured
        assert server.read(server.resources()[0]["uri"])[0]["text"]
        assert server.templates()
        assert "Lyon" in server.prompt("args-prompt", {"city": "Lyon"})["text"]


def test_the_inspector_drives_mcp_serve():
    call = "--method tools/call --tool-name count_words --tool-arg text=bees"
    enter = "cd $(dirname $(readlink -f $(command -v mcp-inspector)))"  # it looks for its package.json from there
    result = bash(f"{enter} && mcp-inspector --cli {BIN}/mcp-serve {ROOT}/examples/tools.py {call}")
    assert json.loads(result.out)["structuredContent"] == {"words": 1}, result.err


SERVER_SCENARIOS = [
    "server-initialize",
    "ping",
    "tools-list",
    *(
        f"tools-call-{kind}"
        for kind in ("simple-text", "image", "audio", "embedded-resource", "mixed-content", "error")
    ),
    *(f"resources-{kind}" for kind in ("list", "read-text", "read-binary", "templates-read")),
    *(f"prompts-{kind}" for kind in ("list", "get-simple", "get-with-args")),
    "server-sse-multiple-streams",
    "dns-rebinding-protection",
]


def conformance(*arguments):
    done = subprocess.run(["conformance", *arguments], capture_output=True, text=True, timeout=120)
    return done.returncode, (done.stdout + done.stderr)[-2500:]


def test_mcp_serve_conforms():
    with serving(ROOT / "tests/support/conformance_tools.py") as url:
        results = {name: conformance("server", "--url", url, "--scenario", name) for name in SERVER_SCENARIOS}
    assert {name: report for name, (status, report) in results.items() if status or " 0 failed" not in report} == {}


@pytest.mark.parametrize(
    ("scenario", "words"),
    [
        ("initialize", ""),
        ("tools_call", "add_numbers a=1 b=2"),
        ("sse-retry", "test_reconnection"),
        ("auth/metadata-default", "--login"),
    ],
)
def test_mcp_call_conforms(scenario, words, tmp_path, monkeypatch):
    follow = "import sys, httpx2; httpx2.get(sys.argv[1], follow_redirects=True, trust_env=False)"
    scripts = {
        "client": f'#!/bin/sh\nexec {BIN}/mcp-call "$1" {words}\n',
        "browser": f"#!{sys.executable}\n{follow}\n",
    }
    for name, script in scripts.items():
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("BROWSER", str(tmp_path / "browser"))
    status, report = conformance("client", "--command", str(tmp_path / "client"), "--scenario", scenario)
    assert status == 0 or ("0 failed" in report and scenario == "sse-retry"), report  # a late reconnection only warns
