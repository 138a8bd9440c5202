"""What each release stored still opens, whole. The files under stored/ were written by that release's own commands.

No key is set, so an answer that is not found in those files is an error.
"""

import shutil
from pathlib import Path

import pytest

from support.shell import ROOT, run

RESULT = {"sizes": ["small", "large"], "first": "small", "picked": ["large"], "loud": "ABOUT WASP"}


@pytest.fixture(autouse=True, params=["0.1.0"])
def stored(request, isolated, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tests/stored" / request.param, tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("AI_MODEL", "anthropic")


def test_a_cached_answer():
    assert run("ai", "-n", "tell me of bees").text == "About bees\n"


def test_a_cached_vector():
    [record] = run("ai-embed", "-m", "openai", input="a lost card\n").records
    assert record["embedding"][:3] == pytest.approx([0.6396021, 0.21320072, 0.42640144])


def test_costs_and_history():
    assert [(record["requests"], record["usd"]) for record in run("pipebee", "cost").records] == [
        (3, 6.3e-6),
        (1, 6e-8),
    ]
    assert [record["operation"] for record in run("pipebee", "history").records] == ["ai", "ai", "embed", "ss-vm"]


def test_a_conversation():
    assert run("ai", "--session", "trip", "--export").records == [
        {"role": "system", "content": "You plan trips."},
        {"role": "user", "content": "three days in Lyon"},
        {"role": "assistant", "content": "About Lyon"},
    ]


def test_a_memory_file():
    first, second = run("ai-memory", "recall", "--db", "notes.db", "my lost card").records
    assert (first["id"], first["team"], second["text"]) == (1, "cards", "the exchange rate")


def test_the_schedulers_state():
    tick = ("sched-tick", "skills", "--working-dir", "work", "--dry-run", "--now")
    assert run(*tick, "2027-01-04T09:30").records == []
    assert [record["status"] for record in run(*tick, "2027-01-04T10:00").records] == ["due"]


def test_the_memory_skills_values():
    assert run("skill", "run", "skills", "memory", "get", "key=colour", "--working-dir", "work", "-r").text == "green\n"


def test_the_ir(provider):
    provider.script = lambda call: "About wasp"
    [record] = run("ss-vm", "--no-cache", "wasp", input=Path("program.ir").read_bytes()).records
    assert (record["result"], Path("effects.txt").read_text()) == (RESULT, "About wasp\n")


@pytest.mark.parametrize("from_source", [False, True])
def test_a_journal_replays_every_call(from_source):
    program = ["-p", "program.ss"] if from_source else []
    result = run("ss-vm", *program, "--journal", "program.journal", "wasp", input=Path("program.ir").read_bytes())
    assert result.records[0]["result"] == RESULT, result.err
    assert not Path("effects.txt").exists()


def test_a_trees_events():
    shown = run("skep-view", "--brief", "events.jsonl").text
    assert "1.1 files (2 steps) find the cache's lifetime → It is in caching.md." in shown
    assert shown.endswith("See caching.md.\n")
