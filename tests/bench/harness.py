"""Timing a shell command against the stand-in provider, and printing the tables."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from support.shell import BIN, SETTING_PREFIXES


@dataclass
class Measured:
    seconds: float
    peak_mb: float
    requests: int
    cost: int
    out: Path

    @property
    def lines(self):
        with self.out.open("rb") as file:
            return sum(1 for _ in file)


class Bench:
    """A scratch folder in which our commands and the peers all point at one provider."""

    def __init__(self, folder, provider):
        self.folder, self.provider = Path(folder), provider
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(SETTING_PREFIXES)}
        self.env |= {
            "PATH": f"{BIN}:{os.environ['PATH']}",
            "PYTHON": sys.executable,
            "AI_MODEL": "compat:m",
            "AI_BASE_URL": f"{provider.url}/v1",
            "XDG_CONFIG_HOME": folder,
            "AICHAT_CONFIG_DIR": folder,
            "LLM_USER_PATH": folder,
        }
        client = f"{{type: openai-compatible, name: s, api_base: '{provider.url}/v1', models: [{{name: m}}]}}"
        self.write("config.yaml", f"model: s:m\nstream: false\nclients: [{client}]\n")
        self.write("extra-openai-models.yaml", f"- {{model_id: m, model_name: m, api_base: '{provider.url}/v1'}}\n")
        self.write("priced.toml", '[ai.prices."compat:m"]\ninput = 0.1\noutput = 0.5\n')
        self.forget()

    def write(self, name, text):
        (self.folder / name).write_text(text)

    def forget(self):
        """Start from an empty cache."""
        self.env["PIPEBEE_HOME"] = tempfile.mkdtemp(dir=self.folder)

    def time(self, script, repeats=1, cold=False):
        """The median run of `script`."""
        return self.in_turn([script], repeats, cold)[0]

    def in_turn(self, scripts, repeats, cold=False):
        """The median run of each script. They take turns, so that a slow spell of the machine hits all alike."""
        rounds = [[self._once(script, cold) for script in scripts] for _ in range(repeats)]
        return [sorted(runs, key=lambda run: run.seconds)[repeats // 2] for runs in zip(*rounds, strict=True)]

    def _once(self, script, cold):
        if cold:
            self.forget()
        provider = self.provider
        provider.reset()
        with tempfile.NamedTemporaryFile(dir=self.folder, delete=False) as out:
            started = time.perf_counter()
            argv = ["bash", "-o", "pipefail", "-c", script]
            process = subprocess.Popen(argv, cwd=self.folder, env=self.env, stdin=subprocess.DEVNULL, stdout=out)
            if process.wait():
                sys.exit(f"{script}: exit {process.returncode}")
            seconds = time.perf_counter() - started
        peak = self.folder / "peak"
        peak_mb = int(peak.read_text()) / 1024 if peak.exists() else 0
        peak.unlink(missing_ok=True)
        return Measured(
            seconds, peak_mb, provider.requests, provider.input_tokens + 5 * provider.output_tokens, Path(out.name)
        )


# Put before a command to learn its peak memory. A child starts at its parent's peak, so the parent is a new, small one.
WITH_PEAK = """"$PYTHON" -S -c 'import os, sys
_, status, used = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
open("peak", "w").write(str(used.ru_maxrss))
sys.exit(status != 0)' """


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def table(title, *header):
    print(f"\n{title}\n")
    row(*header)
    row(*["---"] * len(header))


def duration(measured):
    seconds = measured.seconds
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"
