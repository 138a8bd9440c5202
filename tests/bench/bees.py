"""Siblings in parallel beside one at a time, and the engine with no model to wait for."""

import json
import sys

from bench.harness import row, table
from bench.plumbing import slow_provider
from support.shell import jsonl

_SIBLINGS = 32
_DECISIONS = 30_000
_CELLS = """\
from pipebee.skep import Cell, tag

counter = Cell("counter")
counter.enter(lambda: {"count": 0})
counter.show(lambda state: tag("count", state["count"]))

@counter.action
def add(ctx, amount: int):
    ctx.update(count=ctx.state["count"] + amount)
    return "added"
"""
_ADD = {"action": "add", "args": {"amount": 1}}
_RESOLVE = {"action": "resolve", "args": {"outcome": "succeeded", "summary": "done"}}
_FROM_PYTHON = f"""\
import time
from cells import counter
from pipebee.skep import Limits, ScriptedMind, Skep

send = {{"action": "dispatch", "args": {{"bees": [{{"cell": "counter", "goal": "count"}}]}}}}
mind = ScriptedMind({{"queen": [send, {_RESOLVE}], "counter": [{_ADD}] * {_DECISIONS - 1} + [{_RESOLVE}]}})
skep, started = Skep([counter], mind, limits=Limits(steps=10**6, turns=10**6)), time.perf_counter()
assert skep.run("count").queen.children[0].steps == {_DECISIONS}
print(time.perf_counter() - started)
"""
_EXEC_MIND = """\
import sys
for line, answer in zip(sys.stdin.buffer, open("answers.jsonl")):
    print(answer, end="", flush=True)
"""


def _dispatch(count):
    return {"action": "dispatch", "args": {"bees": [{"cell": "counter", "goal": f"count {n}"} for n in range(count)]}}


def _decide(call):
    if '<cell name="queen">' in call.prompt:
        return _RESOLVE if "<results>" in call.prompt else _dispatch(_SIBLINGS)
    return _RESOLVE if "<count>2<" in call.prompt else _ADD


def _children_seconds(run, decisions):
    """From the first spawn until the last child resolves."""
    events = [json.loads(line) for line in run.out.read_text().splitlines()]
    assert sum(event["event"] == "action" and event["parent"] == "1" for event in events) == decisions
    first = next(event for event in events if event["event"] == "spawn")
    return max(event["seconds"] for event in events if event["parent"] == "1") - first["seconds"]


def bees(bench, path):
    bench.write("cells.py", _CELLS)
    bench.provider.script, bench.provider.seconds = _decide, slow_provider
    table(f"{_SIBLINGS} siblings of 3 decisions each, from their spawn", "Run", "Time", "Speed-up")
    runs = bench.in_turn([f"skep-run --cells cells.py count {flags}" for flags in ("-j 1", "")], 1)
    alone, together = (_children_seconds(run, 3 * _SIBLINGS) for run in runs)
    row("`-j 1`", f"{alone:.1f} s", "")
    row("the default", f"{together:.2f} s", f"{alone / together:.1f}x")

    table(f"One bee's {_DECISIONS:,} decisions (median of 3)", "Mind", "Decisions a second", "With start-up")
    own = [_ADD] * (_DECISIONS - 1) + [_RESOLVE]
    bench.write("script.jsonl", jsonl([{"cell": "queen", **each} for each in (_dispatch(1), _RESOLVE)] + own))
    bench.write("answers.jsonl", jsonl([_dispatch(1), *own, _RESOLVE]))
    bench.write("mind.py", _EXEC_MIND)
    bench.write("api.py", _FROM_PYTHON)
    command = "skep-run --cells cells.py count --max-steps 1000000 --max-turns 1000000 --mind"
    scripts = {
        "`ScriptedMind`, from Python": f"{sys.executable} api.py",
        "`--mind script:`, events to a file": f"{command} script:script.jsonl",
        "`--mind exec:`, events to a file": f"{command} 'exec:{sys.executable} mind.py'",
    }
    for name, run in zip(scripts, bench.in_turn(scripts.values(), 3), strict=True):
        seconds = float(run.out.read_text()) if run.lines == 1 else _children_seconds(run, _DECISIONS)
        row(name, f"{_DECISIONS / seconds:,.0f}", f"{_DECISIONS / run.seconds:,.0f}")


SUITES = {"bees": bees}
