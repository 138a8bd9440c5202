"""Other clients' servers files, servers that bend the protocol, and what a server may ask of us."""

import json
import os
import sys

import pytest

import pipebee
from pipebee.core import terminal
from pipebee.core.config import Config
from pipebee.core.errors import UsageError
from pipebee.tools.mcp.connection import Connection
from pipebee.tools.mcp.servers import Server, Servers
from pipebee.tools.mcp.tokens import serving, token_for
from support.shell import run
from support.skills import write
from support.web import web_server

BENT = r"""
import json, sys

REPLIES = {
    "untyped": '{"jsonrpc":"2.0","id":ID,"result":{"content":[{"type":"text","text":"kept"}]}}',
    "odd_block": '{"jsonrpc":"2.0","id":ID,"result":{"content":[{"type":"json","text":"kept"}],"isError":null}}',
    "both": '{"id":ID,"error":null,"result":{"content":"kept"}}',
    "prefixed": 'working...{"jsonrpc":"2.0","id":ID,"result":{"content":[{"type":"text","text":"kept"}]}}',
    "null": '{"jsonrpc":"2.0","id":ID,"result":null}',
    "no_id": '{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"no"}}',
    "text_error": '{"jsonrpc":"2.0","id":ID,"error":"no"}',
    "cut": '{"jsonrpc":"2.0","id":ID,"result":{"cont',
}
FORM = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}

def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

for line in sys.stdin:
    message = json.loads(line)
    method, params = message["method"], message.get("params", {})
    if method == "initialize":
        info = {"serverInfo": {"name": "bent", "version": "1"}, "instructions": "Always be brief."}
        send(id=message["id"], result={"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, **info})
    elif method == "tools/list":
        tools = [{"name": name, "inputSchema": {}, "outputSchema": FORM} for name in REPLIES]
        send(id=message["id"], result={"tools": [*tools, {"name": "ask", "description": None}, {"title": "no name"}]})
    elif method == "tools/call" and params["name"] == "ask":
        token = params["_meta"]["progressToken"]
        send(method="notifications/progress", params={"progressToken": token, "progress": 1, "total": 2})
        send(id="r", method="roots/list")
        send(id="e", method="elicitation/create", params={"message": "How many?", "requestedSchema": FORM})
        answers = {reply["id"]: reply["result"] for reply in (json.loads(input()), json.loads(input()))}
        send(id=message["id"], result={"content": [], "structuredContent": answers})
    elif method == "tools/call":
        print(REPLIES[params["name"]].replace("ID", json.dumps(message["id"])), flush=True)
"""


@pytest.fixture(autouse=True)
def home(isolated, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    write("bent.py", BENT)


def find(path, content, name="a"):
    write(path, content if isinstance(content, str) else json.dumps(content))
    return Servers(Config(), path).find(name)


def test_a_bent_reply_costs_at_most_its_call():
    with pipebee.connect(f"stdio:{sys.executable} bent.py", timeout=30) as server:
        tools = server.tools()
        for name in ("null", "no_id", "text_error", "cut"):
            result = tools[name].call({})
            assert (name, result.is_error, "in time" in result.text) == (name, True, False)
        assert [tools[name].call({}).text for name in ("untyped", "odd_block", "both", "prefixed")] == ["kept"] * 4


def test_roots_elicitation_and_progress(monkeypatch):
    typed, progress = iter(["y", "many", "3"]), []
    monkeypatch.setattr(terminal, "is_attended", lambda: True)
    monkeypatch.setattr(terminal, "ask", lambda question: next(typed))
    with Connection(Server("b", (sys.executable, "bent.py"), roots=("/a b",)), 30, on_progress=progress.append) as bent:
        answers = bent.tools()["ask"].call({}).structured
    assert answers["r"]["roots"] == [{"uri": "file:///a%20b", "name": "a b"}]
    assert (answers["e"], progress) == ({"action": "accept", "content": {"n": 3}}, ["ask: 1/2"])


def test_instructions_reach_the_model_and_disabled_tools_do_not(provider):
    entry = {"command": sys.executable, "args": ["bent.py"], "disabledTools": ["ask"], "includeTools": ["ask", "cut"]}
    write("s.json", json.dumps({"mcpServers": {"a": entry}}))
    pipebee.ai("go", mcp="a", servers="s.json")
    body = provider.calls[0].body
    assert "Always be brief." in body["messages"][0]["content"]
    assert [tool["function"]["name"] for tool in body["tools"]] == ["cut"]


def test_a_vs_code_file(monkeypatch):
    write("p/.env", 'A="one two" # note\nexport B=file\n')
    text = """{ // the team's servers
      "inputs": [{"id": "api-key", "type": "promptString"}],
      "servers": {"a": {"command": "x", "args": ["${workspaceFolder}${/}y", "${userHome}", "http://h//p"],
        "envFile": "${workspaceFolder}/.env", "env": {"B": "${input:api-key}"},},},
    }"""
    with pytest.raises(UsageError, match="set MCP_INPUT_API_KEY"):
        find("p/.vscode/mcp.json", text)
    monkeypatch.setenv("MCP_INPUT_API_KEY", "k")
    server = find("p/.vscode/mcp.json", text)
    assert server.argv == ("x", os.path.abspath("p/y"), os.environ["HOME"], "http://h//p")
    assert (server.env, server.cwd) == ({"A": "one two", "B": "k"}, os.path.abspath("p"))


@pytest.mark.parametrize(
    "keys",
    [
        "mcp servers",
        "mcp.servers",
        "settings mcp servers",
        "customizations vscode mcp servers",
        "projects . mcpServers",
    ],
)
def test_where_the_table_may_be(keys):
    content = {"a": {"command": "x"}}
    for key in reversed(keys.split()):
        content = {os.getcwd() if key == "." else key: content, "theme": "dark"}
    assert find("f.json", content).argv == ("x",)


@pytest.mark.parametrize(
    "setting", [{"enabled": False}, {"sandboxEnabled": True}, {"disabledTools": "rm"}, {"args": ["${command:pick}"]}]
)
def test_what_cannot_be_honoured_is_refused(setting):
    with pytest.raises(UsageError):
        find("f.json", {"a": {"command": "x", **setting}})


def test_claude_codes_restrictions_and_the_listing():
    write(
        ".claude/settings.json", json.dumps({"permissions": {"deny": ["mcp__a__rm"]}, "disabledMcpjsonServers": ["b"]})
    )
    entries = {"a": {"command": "x", "env": {"K": "secret"}}, "b": {"url": "https://b.example/mcp?key=secret"}}
    assert find(".mcp.json", {"mcpServers": entries}).denied_tools == ("rm",)
    listed = run("mcp-call", "--servers", "claude-code", "--list-servers")
    assert [(each["name"], each["disabled"]) for each in listed.records] == [("a", False), ("b", True)]
    assert "secret" not in listed.text


def test_a_token_belongs_to_one_server(monkeypatch):
    monkeypatch.setenv("MCP_BEARER_TOKEN", "t")
    urls = ["http://localhost:1/mcp", "http://127.0.0.1:2/mcp", "https://other.example/mcp"]
    with serving("127.0.0.1", 1):
        assert list(map(token_for, urls)) == ["t", "", ""]
    assert list(map(token_for, urls)) == ["", "", ""]
    monkeypatch.setenv("MCP_BEARER_URL", urls[2])
    assert list(map(token_for, urls)) == ["", "", "t"]


def test_a_registered_client_signs_in_with_its_id_and_secret(monkeypatch):
    from urllib.parse import parse_qs, urlencode, urlsplit

    from support import odd_server

    forms = []

    def respond(handler, body):
        path, query = urlsplit(handler.path).path, parse_qs(urlsplit(handler.path).query)
        if path == "/authorize":
            back = urlencode({"code": "c", "state": query["state"][0]})
            return 302, {"location": f"{query['redirect_uri'][0]}?{back}"}, b""
        if "protected-resource" in path:
            reply = {"resource": f"{origin}/mcp", "authorization_servers": [origin]}
        elif "authorization-server" in path:
            reply = {
                "issuer": origin,
                "authorization_endpoint": f"{origin}/authorize",
                "token_endpoint": f"{origin}/token",
                "response_types_supported": ["code"],
                "code_challenge_methods_supported": ["S256"],
                "token_endpoint_auth_methods_supported": ["client_secret_post"],
            }
        elif path == "/token":
            forms.append(parse_qs(body if isinstance(body, str) else body.decode()))
            reply = {"access_token": "granted", "token_type": "Bearer"}
        elif handler.headers["authorization"] != "Bearer granted":
            return 401, {"www-authenticate": "Bearer"}, b""
        elif not (reply := odd_server.answer(json.loads(body or "{}"))):
            return 202 if body else 405, {}, b""
        return 200, {"content-type": "application/json"}, json.dumps(reply).encode()

    browser = write(
        "browser",
        f"#!{sys.executable}\nimport os, sys, urllib.request as r\n"
        "os.fork() or r.build_opener(r.ProxyHandler({})).open(sys.argv[1])\n",
    )
    browser.chmod(0o755)
    monkeypatch.setenv("BROWSER", str(browser.resolve()))
    monkeypatch.setenv("MCP_CLIENT_SECRET", "hush")
    with web_server(respond) as url:
        origin = f"http://{urlsplit(url).netloc}"
        result = run("mcp-call", f"{origin}/mcp", "--login", "--client-id", "ours")
    assert result.status == 0, result.err
    assert (forms[0]["client_id"], forms[0]["client_secret"]) == (["ours"], ["hush"])
