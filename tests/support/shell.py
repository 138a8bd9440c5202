"""Running the suite's commands as a user would."""

import contextlib
import json
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BIN = ROOT / "bin"
SETTING_PREFIXES = ("AI_", "PIPEBEE_", "ANTHROPIC_", "OPENAI_", "GEMINI_", "GOOGLE_", "OLLAMA_", "VOYAGE_", "SKEP_")
SETTING_PREFIXES += ("OPENROUTER_", "AZURE_", "GROQ_", "DEEPSEEK_", "MISTRAL_", "TOGETHER_", "AWS_")


@dataclass
class Result:
    status: int
    out: bytes
    err: str

    @property
    def text(self):
        return self.out.decode()

    @property
    def records(self):
        return [json.loads(line) for line in self.out.split(b"\n")[:-1]]

    @property
    def texts(self):
        return [record["text"] for record in self.records]


def start(name, *arguments, **options):
    """Start a command by its path, with pipes on all three streams."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([BIN / name, *map(str, arguments)], **{**pipes, **options})


def finish(process, input=b""):
    try:
        out, err = process.communicate(input.encode() if isinstance(input, str) else input, timeout=120)
    finally:
        process.kill()
    return Result(process.returncode, out, err.decode())


def run(name, *arguments, input=b"", **options):
    return finish(start(name, *arguments, **options), input)


def bash(script, timeout=300, **options):
    """Run a script under pipefail, with the suite first on its PATH."""
    argv = ["bash", "-o", "pipefail", "-c", f'PATH="$0:$PATH"; {script}', BIN]
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout, **options)
    return Result(done.returncode, done.stdout, done.stderr.decode())


def lines(items):
    return "".join(f"{item}\n" for item in items)


def jsonl(records):
    return lines(map(json.dumps, records))


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)


def is_running(pid):
    """A zombie, which only waits to be collected, does not count."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


@contextlib.contextmanager
def serving(*arguments, **options):
    """`mcp-serve` over HTTP on a free port. Yields its URL."""
    with start("mcp-serve", *arguments, "--http", 0, **options) as process:
        try:
            yield process.stderr.readline().decode().split()[-1]
        finally:
            process.kill()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
