"""What tools can see and inherit, which of them are offered, and what an agent's run leaves behind."""

import base64
import json
import os
import pty
import subprocess
import sys
import time
from pathlib import Path

import pytest

import pipebee
from pipebee.core.errors import RecordError, UsageError
from pipebee.core.process import third_party_environment
from pipebee.llm.conversations import Conversation, parse_messages
from pipebee.skep import folder_cell
from pipebee.tools.folder import Folder, resolve_record_path
from pipebee.tools.tool import Tool, ToolResult
from support.provider import Say
from support.shell import BIN, ROOT, run
from support.skills import write


def script(provider, *turns):
    """Each turn is a text, a Say or a list of calls."""
    replies = iter(turns)
    provider.script = lambda call: Say("", calls=turn) if isinstance(turn := next(replies), list) else turn


def recording(log, name, **marks):
    return Tool(name, "", {"type": "object"}, lambda given: log.append(name) or ToolResult("done"), **marks)


def test_calls_that_may_write_run_alone_and_in_order(provider):
    text = [""]

    def append(word: str):
        before = text[0]
        time.sleep(0.02)
        text[0] = before + word

    @pipebee.tool(read_only=True)
    def look():
        seen.append(text[0])

    seen = []
    script(provider, [("append", {"word": "a"}), ("look", {}), *[("append", {"word": w}) for w in "bc"]], "ok")
    pipebee.ai("go", tools=[append, look])
    assert (text, seen) == (["abc"], ["a"])


def test_one_rule_hides_dot_files_and_what_git_ignores():
    hidden = [".env", "secrets.yml", "app/secrets.yml", "app/id.key", "build/out.txt", "local.txt"]
    for name in [*hidden, "app/public.key", "notes.md"]:
        write(name, "token")
    write(".gitignore", "secrets.yml\n*.key\nbuild/\n!app/\n\\\n")
    write("app/.gitignore", "!public.key\n")
    write(".git/info/exclude", "local.txt\n")
    os.symlink(".env", "link")
    folder = Folder(".", "here")
    for name in [*hidden, "link"]:
        for read in (folder.read_file, resolve_record_path):
            with pytest.raises(RecordError, match="hidden"):
                read(name)
    assert folder.files() == ["app/public.key", "notes.md"]
    assert folder.read_file("app") == "public.key"
    assert folder_cell(".").actions["grep"].tool.call({"pattern": "token"}).text.split() == [
        "app/public.key:1:token",
        "notes.md:1:token",
    ]
    assert Folder("app", "").files() == ["public.key"]
    assert Folder("build", "").files() == ["out.txt"]  # the user named it
    assert resolve_record_path("build/out.txt", ["build"]).endswith("out.txt")


def test_third_party_code_gets_only_the_keys_that_are_named(monkeypatch):
    for name in ("OPENAI_API_KEY", "AI_API_KEY", "MCP_BEARER_TOKEN", "JIRA_TOKEN", "AI_MODEL"):
        monkeypatch.setenv(name, "marked")
    monkeypatch.setenv("PIPEBEE_PASS_ENV", "JIRA_*")
    assert {name for name, value in third_party_environment().items() if value == "marked"} == {
        "JIRA_TOKEN",
        "AI_MODEL",
    }


def test_a_failed_run_keeps_its_conversation(provider):
    script(provider, [("send", {})], [("send", {})], "it was sent")
    tools = [recording(log := [], "send")]
    with pytest.raises(RecordError, match="after 2 turns"):
        pipebee.ai("go", tools=tools, session="s", max_turns=2)
    _, turns = parse_messages(Conversation("s").export())
    assert ([turn.role for turn in turns], log) == (["user", "assistant", "tool", "assistant"], ["send"])
    assert pipebee.ai("and?", tools=tools, session="s") == "it was sent"


@pytest.mark.parametrize(
    ("options", "ran"),
    [
        ({"only": "w*"}, ["write", "wipe"]),
        ({"except_": ["wipe"]}, ["read", "write"]),
        ({"read_only": True}, ["read"]),
        ({"approve": "grep -q '\"destructive\": false'"}, ["read", "write"]),
        ({"approve": lambda call: call["tool"] == "wipe"}, ["read", "wipe"]),
    ],
)
def test_tools_are_chosen_and_approved(provider, options, ran):
    log = []
    tools = [recording(log, "read", read_only=True), recording(log, "write"), recording(log, "wipe", destructive=True)]
    script(provider, [(tool.name, {}) for tool in tools], "ok")
    pipebee.ai("go", tools=tools, **options)
    assert log == ran


def test_a_misspelt_restriction_is_refused(provider):
    with pytest.raises(UsageError, match="did you mean wipe"):
        pipebee.ai("go", tools=[recording([], "wipe")], except_="wipee")


@pytest.mark.parametrize(("typed", "flags", "runs"), [("n\n", [], False), ("y\n", [], True), ("", ["--yes"], True)])
def test_a_terminal_is_asked_before_a_destructive_call(provider, typed, flags, runs):
    write("t.toml", '[tools.wipe]\ncommand = ["touch", "wiped"]\ndestructive = true\n')
    script(provider, [("wipe", {})], "ok")
    ours, theirs = pty.openpty()
    os.write(ours, typed.encode())
    at_terminal = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    subprocess.run(
        [sys.executable, "-c", at_terminal, BIN / "ai", "--tool", "t.toml", *flags, "go"],
        stdin=theirs,
        timeout=90,
        check=True,
    )
    assert (Path("wiped").exists(), b"Run wipe {}?" in os.read(ours, 9999)) == (runs, bool(typed))


@pytest.mark.parametrize("flags", [["--read-only"], ["--except", "write"], ["--approve", "false"], []])
def test_bees_are_held_to_the_same_choice(flags):
    write("d/a.txt", "a")
    write(
        "mind.py",
        """
        import json, sys
        steps = [("dispatch", {"bees": [{"cell": "files", "goal": "go"}]}), ("write", {"path": "b.txt", "text": "b"})]
        for line in sys.stdin:
            action, arguments = steps.pop(0) if steps else ("resolve", {"outcome": "succeeded", "summary": "x"})
            print(json.dumps({"action": action, "args": arguments}), flush=True)
    """,
    )
    result = run("skep-run", "--dir", "d", "--keys", "write", "--mind", f"exec:{sys.executable} mind.py", *flags, "go")
    assert (result.status, Path("d/b.txt").exists()) == (0, not flags), result.err + result.text


def test_a_stream_loses_no_call_on_any_adapter(any_wire):
    script(any_wire, [("send", {"to": "Ann"})], "one two three four five six")
    pieces = list(pipebee.ai_stream("go", tools=[recording(log := [], "send")]))
    assert ("".join(pieces), log) == ("one two three four five six", ["send"])
    assert len(pieces) > 1
    assert "Ann" in json.dumps(any_wire.calls[1].body)
    assert "c2ln" in json.dumps(any_wire.calls[1].body) or os.environ["AI_MODEL"] in ("compat:m", "ollama")


def test_a_call_written_as_text_is_not_streamed(provider, monkeypatch):
    monkeypatch.setenv("AI_MODEL", "ollama")
    script(provider, 'Wait. <tool_call>{"name": "send", "arguments": {}}</tool_call>', "a < b [1]")
    assert "".join(pipebee.ai_stream("go", tools=[recording([], "send")])) == "Wait. \n\na < b [1]"


def test_a_tools_image_reaches_the_model(provider):
    data = base64.b64encode((ROOT / "tests/samples/bee.png").read_bytes()).decode()
    shot = ToolResult(attachments=[{"type": "image", "mimeType": "image/png", "data": data}])
    script(provider, [("shot", {})], "a bee")
    assert pipebee.ai("go", tools=[Tool("shot", "", {"type": "object"}, lambda given: shot)], session="s") == "a bee"
    assert data in json.dumps(provider.calls[1].body)
    parse_messages(Conversation("s").export())
