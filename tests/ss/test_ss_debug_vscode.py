"""The adapter under VS Code's own client and protocol types, and the extension's grammar under its tokenizer."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from pipebee.ss import reference
from pipebee.ss.language.lexer import tokens
from pipebee.ss.language.signatures import BUILT_IN
from support.dap import adapter, listening
from support.plausible import plausible
from support.shell import BIN, ROOT

pytestmark = pytest.mark.interop

MODULES = ROOT / ".peers/dap/node_modules"
SCRIPT = """\
$word = infer $prompt
$o = {list: [$word, 1]}
for each $n in [1, 2, 3]:
    $twice = %double $n
end
%print waiting
%read gate
$z = 1
%read gone

def double $x:
    return %add $x $x
end
"""
AWKWARD = r"""import fetch from uvx://mcp-server-fetch?--a&--b  # a comment
load skill ./for/each as my-skill
output $r as file: out/$name.md
$a = infer What's #1 for $name?
$b = "it's # not a comment, \"$a\" \$5" # it is
$c = '''x'''
$d = {name: $a.b, "list": [1, -2.5e3,
    true, null]}
%fetch.fetch url=https://example.com/a#b max_length=8000 raw=True -> $e
%my-skill(draft: $a) -> $f
%write it's/end.md 007x
summarize what's in $a into $g
if not $a >= 3 and infer "so?" as bool:  # why
end
"""
SCOPES = {
    "comment": "comment",
    "register": "variable",
    "call": "entity.name.function|support.function",
    "keyword": "keyword|storage",
    "number": "constant.numeric",
    "constant": "constant.language",
    "string": "string.quoted",
    "prompt": "string.unquoted|variable",
    "heredoc": "keyword.operator.heredoc",
    "prose": "markup.italic",
}


def node(*arguments):
    env = {**os.environ, "NODE_PATH": str(MODULES)}
    done = subprocess.run(["node", *map(str, arguments)], capture_output=True, text=True, timeout=120, env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout and json.loads(done.stdout)


def extension(*arguments):
    return node(ROOT / "tests/support/vscode_host.cjs", ROOT / "examples/vscode", *arguments)


def check_types(messages):
    """TypeScript refuses a field that is missing, unknown or of the wrong type."""
    lines = [f'import {{ DebugProtocol }} from "{MODULES}/@vscode/debugprotocol";']
    for number, message in enumerate(messages):
        name = "error" if message.get("success") is False else message.get("event") or message["command"]
        kind = f"{name[0].upper()}{name[1:]}{message['type'].title()}"
        lines.append(f"const m{number}: DebugProtocol.{kind} = {json.dumps(message)};")
    Path("messages.ts").write_text("\n".join(lines))
    node(MODULES / "typescript/bin/tsc", "--strict", "--noEmit", "--lib", "es5", "messages.ts")


@pytest.mark.parametrize(
    "server", [(), ("ss-debug", "--port", 0), ("ss-vm", "-p", "a.ss", "bees", "--debug-port", 0)], ids=str
)
def test_the_real_client(server, provider):
    provider.script = lambda call: call.prompt.upper()
    Path("a.ss").write_text(SCRIPT)
    os.mkfifo("gate")
    client = ROOT / "tests/support/dap_client.cjs"
    if server:
        with listening(*server) as process:
            messages = node(client, "attach" if "ss-vm" in server else "launch", process.address[1])
    else:
        messages = node(client, "launch", BIN / "ss-debug")
    assert provider.requests == 1
    check_types(messages)


def test_the_type_check_can_fail():
    with pytest.raises(AssertionError, match="exitStatus"):
        check_types([{"seq": 1, "type": "event", "event": "exited", "body": {"exitStatus": 0}}])


def test_the_grammar_agrees_with_the_lexer():
    scripts = [path.read_text() for path in (ROOT / "examples").rglob("*.ss")]
    scripts += [*re.findall(r"(?s)<<'SS'\n(.*?)\nSS\n", reference()), AWKWARD, "\n".join(f"%{n}" for n in BUILT_IN)]
    names = [f"{number}.ss" for number in range(len(scripts))]
    for name, script in zip(names, scripts, strict=True):
        Path(name).write_text(script)
    scoped, seen = extension("scopes", *names), set()
    for script, lines in zip(scripts, scoped, strict=True):
        for token in tokens(script):
            if token.kind in SCOPES:
                seen.add(token.kind)
                assert re.match(SCOPES[token.kind], lines[token.line - 1][token.column - 1]), token
            elif token.kind == "word":
                inside = lines[token.line - 1][token.column - 1 :][: len(token.text)]
                assert not any(scope.startswith(("comment", "string.quoted")) for scope in inside), token
    assert seen == SCOPES.keys()
    assert {line[0] for line in scoped[-1]} == {"support.function.ss"}


def test_the_extension_makes_a_launch_that_runs(provider):
    provider.script = plausible
    configuration = extension("debug", ROOT / "examples/agents/triage.ss")
    with adapter() as editor:
        editor.ask("launch", **configuration)
        editor.ask("configurationDone")
        assert editor.stop() == ("exited", 0)
    assert all("typed" in call.prompt for call in provider.calls)
