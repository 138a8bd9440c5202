"""Running our commands and LOTUS, and counting what each uses."""

import json
import os
import re
import subprocess
import tempfile
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from evaluation.data import EvaluationError
from pipebee.core.config import Config
from pipebee.llm import catalog, models
from pipebee.llm.embedded import local
from support.shell import BIN, ROOT, jsonl

LOTUS_PYTHON = ROOT / ".peers/lotus/bin/python"
_SOME_RECORDS_FAILED = 3
_KEPT_SETTINGS = ("AI_BASE_URL", "AI_API_KEY")


@dataclass
class Usage:
    """`reused_tokens` are the input tokens that the server took from its prefix cache, and so did not evaluate."""

    seconds: float = 0.0
    requests: int = 0
    input_tokens: int = 0
    reused_tokens: int = 0
    output_tokens: int = 0


@dataclass(frozen=True)
class Output:
    """For each input record, the row written for it and that row's position, or None; and whether it failed."""

    rows: list
    positions: list
    failed: list

    @classmethod
    def of(cls, count, rows, failed_ids=()):
        position_of = {row["id"]: position for position, row in enumerate(rows)}
        positions = [None if number in failed_ids else position_of.get(number) for number in range(count)]
        written = [None if position is None else rows[position] for position in positions]
        return cls(written, positions, [number in failed_ids for number in range(count)])

    def field(self, name):
        return [row and row.get(name) for row in self.rows]

    def kept(self):
        return [None if failed else row is not None for row, failed in zip(self.rows, self.failed, strict=True)]


def _numbered(records):
    return [{"id": number, **record} for number, record in enumerate(records)]


def _choose(spec):
    return models.choose(Config(os.devnull), "ai", spec)


class Commands:
    """The real commands with default settings and an empty cache. Their time includes loading the model."""

    name = "ours"

    def __init__(self, spec):
        self.spec, self.usage = spec, Usage()

    def cannot_run(self, task):
        return ""

    def answer(self, task, case):
        return task.ours(case, self)

    def run(self, command, *arguments, records):
        if (model := _choose(self.spec)).embedded:
            local.pull(model)  # so that no download or conversion is timed
        with tempfile.TemporaryDirectory() as home:
            env = {
                name: value
                for name, value in os.environ.items()
                if name in _KEPT_SETTINGS or not name.startswith(("AI_", "PIPEBEE_"))
            }
            env |= {"PIPEBEE_HOME": home, "AI_CONFIG": os.devnull}
            options = {"env": env, "cwd": home, "capture_output": True, "encoding": "utf-8"}
            rejects = Path(home, "rejects.jsonl")
            argv = [BIN / command, *arguments, "-m", model.spec, "-v", "--rejects", rejects]
            started = time.perf_counter()
            done = subprocess.run(argv, input=jsonl(_numbered(records)), **options)
            self.usage.seconds += time.perf_counter() - started
            failed_ids = {row["id"] for row in _rows(rejects.read_text())} if rejects.exists() else set()
            # If every record fails, the cause is the model or its server, and there is no result worth keeping.
            if done.returncode and not (done.returncode == _SOME_RECORDS_FAILED and 0 < len(failed_ids) < len(records)):
                raise EvaluationError(f"{command} exited {done.returncode}: {' '.join(done.stderr.splitlines()[-2:])}")
            history = subprocess.run([BIN / "pipebee", "history", "--last", "1000000"], check=True, **options)
        for request in _rows(history.stdout):
            self.usage.requests += 1
            self.usage.input_tokens += request["input_tokens"]
            self.usage.output_tokens += request["output_tokens"]
        if reused := re.findall(r"(\d[\d,]*) of the input at", done.stderr):
            self.usage.reused_tokens += int(reused[-1].replace(",", ""))
        return Output.of(len(records), _rows(done.stdout), failed_ids)


def _rows(text):
    return [json.loads(line) for line in text.split("\n") if line]


class Lotus:
    """LOTUS on the same llama.cpp and settings. Its time includes neither its imports nor loading the model."""

    name = "lotus"

    def __init__(self, spec):
        self.model, self.usage = _choose(spec), Usage()

    def cannot_run(self, task):
        if self.model.provider not in ("local", "compat"):
            return "needs a local or compat model"
        return task.without_lotus or ("" if LOTUS_PYTHON.exists() else "not installed; make eval installs it")

    def answer(self, task, case):
        return task.lotus(case, self)

    @cached_property
    def _server(self):
        if self.model.embedded:
            return local.serve(self.model, catalog.EMBEDDED_CONTEXT_TOKENS, catalog.EMBEDDED_JOBS)
        return self.model.base_url, models.api_key(Config(os.devnull), self.model) or "none"

    def run(self, operator, *arguments, records, max_tokens, **options):
        """Call a DataFrame operator such as sem_filter."""
        address, key = self._server
        job = {
            "model": self.model.name,
            "address": address,
            "key": key,
            "jobs": catalog.EMBEDDED_JOBS,
            "max_tokens": max_tokens,
            "operator": operator,
            "arguments": arguments,
            "options": options,
            "records": _numbered(records),
        }
        argv = [LOTUS_PYTHON, "-I", Path(__file__).with_name("lotus_worker.py")]
        env = os.environ | {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        done = subprocess.run(argv, input=json.dumps(job), env=env, capture_output=True, encoding="utf-8")
        if done.returncode:
            raise EvaluationError(f"LOTUS's {operator} failed: {' '.join(done.stderr.splitlines()[-2:])}")
        reply = json.loads(done.stdout)
        for name, amount in reply["usage"].items():
            setattr(self.usage, name, getattr(self.usage, name) + amount)
        return Output.of(len(records), reply["rows"])
