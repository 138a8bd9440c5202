"""What every command promises."""

import os
import pty
import re
import signal
import subprocess
import sys
import threading
import tomllib

import pytest

from pipebee.commands import NAMES, manuals
from pipebee.commands.launch import load
from support.plausible import plausible, write_samples
from support.provider import Http
from support.shell import BIN, ROOT, bash, finish, jsonl, run, start, wait_until

# How to call each command that reads records.
READERS = {
    "ai": [],
    "ai-filter": ["about x"],
    "ai-map": ["shorten"],
    "ai-classify": ["--into", "a,b"],
    "ai-sort": ["best"],
    "ai-dedupe": ["--groups"],
    "ai-reduce": ["sum up", "--by", "prompt"],
    "ai-join": ["related", "other.txt"],
    "ai-chunk": ["-f", "prompt"],
    "ai-embed": ["-m", "compat:m"],
    "ai-search": ["one", "-m", "compat:m"],
    "ai-memory": ["save", "-m", "compat:m"],
    "mcp-call": [f"stdio:{BIN}/mcp-serve {ROOT}/examples/tools.py", "count_words", "text=a b", "--each"],
    "skill": ["run", ROOT / "examples/skills", "word-count", "count", "text=a b", "--each"],
}
STREAMERS = [name for name in READERS if name not in ("ai-sort", "ai-reduce", "ai-search")]
SPENDERS = [name for name in READERS if name not in ("ai-chunk", "mcp-call", "skill")]
every_spender = pytest.mark.parametrize("name", SPENDERS)
every = pytest.mark.parametrize("name", NAMES)
every_reader = pytest.mark.parametrize("name", READERS)


def requests(count):
    return jsonl({"prompt": f"item {number}"} for number in range(count))


@pytest.fixture(autouse=True)
def agreeable(provider, tmp_path, monkeypatch):
    provider.script = plausible
    monkeypatch.setenv("AI_EMBED_MODEL", "mock")
    (tmp_path / "other.txt").write_text("something\n")


def test_every_command_is_listed_everywhere():
    scripts = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]
    assert set(NAMES) == set(scripts) == {path.name for path in BIN.glob("[!.]*")}
    readme = (ROOT / "README.md").read_text()
    assert [name for name in NAMES if f"`{name}`" not in readme] == []


def test_man_pages_and_completions_are_fresh():
    files = [path for folder in ("man", "completions") for path in (ROOT / folder).rglob("*") if path.is_file()]
    assert {str(path.relative_to(ROOT)): path.read_text() for path in files} == manuals.generated(), "make generate"


@every
def test_help_leads_with_examples_that_work(name, tmp_path):
    shown = run(name, "--help")
    assert (shown.status, shown.err) == (0, "")
    assert shown.text.index("Examples:") < shown.text.index("Options:")
    assert run("pipebee", name, "--help").text == shown.text
    write_samples(tmp_path)
    command = load(name)
    for each in [command, *getattr(command, "commands", {}).values()]:
        assert each.examples
        for example in each.examples:
            # One downloads several gigabytes, and the other judges the model, which is a stand-in here.
            if "pull local" not in example and "doctor --check" not in example:
                result = bash(example)
                assert result.status == 0, (example, result.err)


@every
def test_help_imports_nothing_heavy(name):
    code = f"import sys; from pipebee.commands.launch import run; run({name!r}, ['--help']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"httpx2", "sqlite3", "orjson", "numpy", "jsonschema", "pydantic", "pipebee.llm"}.isdisjoint(loaded)


@every
def test_a_wrong_flag_is_one_line(name):
    result = run(name, "--nonsense")
    assert (result.status, result.out, result.err.count("\n")) == (2, b"", 1)
    assert result.err.startswith(f"{name}: ")


def test_a_letter_stands_for_one_flag_throughout():
    meanings, commands = {}, [load(name) for name in NAMES]
    for command in commands:
        commands += getattr(command, "commands", {}).values()
        for param in command.params:
            if len(param.opts) > 1:
                meanings.setdefault(param.opts[0], set()).add(param.opts[1])
    assert {letter: flags for letter, flags in meanings.items() if len(flags) > 1} == {}


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("ai-map docs/*.md", "docs/accounts.md is a file; give the INSTRUCTION first"),
        ("ai-sort tickets.jsonl", "give the CRITERION first"),
        ("ai-filter is urgent tickets.jsonl", "put a prompt in quotes"),
        ("ai-filter x docs/cachng.md", "did you mean docs/caching.md?"),
        ("ai summarize notes.md", "attach it with -a"),
        ("ai -t summarize notes.md", "attach it with -a"),
        ("ai -a docs hello", "name a file"),
        ("ai --timeout 5m hello", "5m is not a number from"),
        ("sched-tick skills/SCHEDULER.toml", "is a file; name a folder"),
        ("pipebee ai-filtr x", "did you mean ai-filter?"),
        ("pipebee config set ai.model antropic", "did you mean anthropic?"),
    ],
)
def test_a_usual_mistake_costs_nothing_and_names_its_remedy(line, remedy, provider, tmp_path):
    write_samples(tmp_path)
    result = bash(line)
    assert (result.status, result.out, result.err.count("\n"), provider.requests) == (2, b"", 1, 0)
    assert remedy in result.err


@pytest.mark.parametrize("line", [["mcp-serve", "read_file"], ["skill", "serve", "."]])
def test_a_server_does_not_wait_on_a_terminal(line):
    result = run(*line, stdin=pty.openpty()[1], input=None)
    assert (result.status, "mcp-call" in result.err) == (2, True)


@pytest.mark.parametrize("name", [name for name in READERS if name != "ai"])
def test_records_may_come_from_a_named_file(name, tmp_path):
    (tmp_path / "in.jsonl").write_text(requests(2))
    assert len(run(name, *READERS[name], "in.jsonl").records) == 2


@every
def test_the_shell_can_complete_flags(name):
    words = f"COMP_WORDS=({name} --hel) COMP_CWORD=1"
    function = f"_{name.replace('-', '_')}_completion"
    result = bash(f'. {ROOT}/completions/bash/{name}; {words}; {function} {name}; echo "$COMPREPLY"')
    assert result.text == "--help\n"


@every_reader
def test_empty_input_is_no_error_and_costs_nothing(name, provider):
    assert vars(run(name, *READERS[name])) == {"status": 0, "out": b"", "err": ""}
    assert provider.requests == 0


@every_reader
def test_a_malformed_line_is_named_saved_and_passed(name, tmp_path):
    content = '{"prompt":"one"}\n{"prompt": broken\n{"prompt":"three"}\n'
    result = run(name, *READERS[name], "--rejects", "bad.jsonl", input=content)
    assert result.status == 3
    assert len(result.records) == 2
    assert result.out == run(name, *READERS[name], input='{"prompt":"one"}\n{"prompt":"three"}\n').out
    assert result.err.startswith(f"{name}: stdin:2: not valid JSON")
    assert result.err.count("\n") == 1
    assert "broken" in (tmp_path / "bad.jsonl").read_text()
    assert run(name, *READERS[name], "--max-failures", 1, input=content).status == 0


@every_reader
def test_a_closed_pipe_is_silent_and_buys_nothing(name, provider):
    out, into = os.pipe()
    os.close(out)
    result = run(name, *READERS[name], input=requests(500), stdout=into)
    assert (result.status, result.err, provider.requests) == (141, "", 0)


@pytest.mark.parametrize("name", ["ai", "ai-filter", "ai-map", "ai-classify"])
def test_no_request_leaves_after_the_reader_has(name, provider, tmp_path):
    closed = threading.Event()
    provider.script = lambda call: ("item 0" in call.prompt or closed.wait(60)) and plausible(call)
    (tmp_path / "in").write_text(requests(5000))
    process = start(name, *READERS[name], *([] if name == "ai" else ["--pack", 8]), "-j", 4, stdin=open("in"))  # noqa: SIM115
    assert process.stdout.readline()
    process.stdout.close()
    closed.set()
    assert (process.wait(60), process.stderr.read()) == (141, b"")
    assert provider.requests <= 5


@every_spender
def test_an_interrupt_is_silent(name, provider):
    provider.script = provider.embed = lambda call: threading.Event().wait(60)
    out, into = os.pipe()
    os.write(into, requests(3).encode())
    os.close(into)
    process = start(name, *READERS[name], stdin=out, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_until(lambda: provider.requests)
    process.send_signal(signal.SIGINT)
    assert vars(finish(process)) == {"status": 130, "out": b"", "err": ""}


@pytest.mark.parametrize("name", STREAMERS)
def test_a_live_stream_is_answered_before_it_ends(name):
    process = start(name, *READERS[name])
    for word in (b"one", b"two"):
        process.stdin.write(b'{"prompt":"%s"}\n' % word)
        process.stdin.flush()
        assert process.stdout.readline().startswith(b"{")
    assert finish(process).status == 0


@every_reader
def test_a_terminal_gets_the_same_data_and_the_summary_goes_to_stderr(name):
    piped = run(name, *READERS[name], "-v", input=requests(2))
    assert "2 records (json), 2 written" in piped.err
    screen, terminal = pty.openpty()
    assert run(name, *READERS[name], input=requests(2), stdout=terminal).status == 0
    assert os.read(screen, 9999).replace(b"\r\n", b"\n") == piped.out


@every_spender
def test_a_dry_run_sends_and_writes_nothing(name, priced):
    result = run(name, *READERS[name], "--dry-run", input=requests(20))
    assert (result.status, result.out, priced.requests) == (0, b"", 0)
    run(name, *READERS[name], input=requests(20))
    assert re.search(rf" {priced.requests} requests?, about .* about \$0\.\d*[1-9]", result.err)


@every_spender
def test_no_budget_buys_nothing(name, priced):
    result = run(name, *READERS[name], "--max-cost", 0, input=requests(20))
    assert (result.status, result.err.count("\n"), priced.requests) == (4, 1, 0)
    assert len(result.records) == (name == "ai-dedupe")  # whose first record needs no question


@every_spender
def test_a_rejected_key_ends_the_run_and_is_never_shown_or_stored(name, provider, monkeypatch, tmp_path):
    key = "sk-very-secret-0123456789"
    monkeypatch.setenv("AI_API_KEY", key)
    monkeypatch.setenv("PIPEBEE_DEBUG", "1")
    assert run(name, *READERS[name], input=requests(2)).status == 0
    assert provider.calls[0].headers["authorization"] == f"Bearer {key}"
    provider.reset()
    provider.script = provider.embed = lambda call: Http(
        401, {"error": {"message": f"Incorrect API key provided: {key}"}}
    )
    result = run(name, *READERS[name], "-v", input=requests(1200))
    assert (result.status, provider.requests <= 32) == (2, True)
    assert "Incorrect API key" in result.err
    shown = [result.err, *(run("pipebee", each).text for each in ("history", "doctor", "config"))]
    stored = [path.read_bytes().decode("latin-1") for path in (tmp_path / "state").iterdir()]
    assert not any(key in text for text in shown + stored)


@every_reader
def test_a_full_disk_is_one_line(name):
    with open("/dev/full", "wb") as full:
        result = run(name, *READERS[name], input=requests(2), stdout=full)
    assert (result.status, result.err) == (2, f"{name}: No space left on device\n")
