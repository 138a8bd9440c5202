"""Nothing is paid for twice, or lost once it is paid for."""

import contextlib
import itertools
import os
import signal
import sqlite3
import threading
import time
from pathlib import Path

import pytest

import pipebee
from pipebee.core import state
from pipebee.llm import cache
from pipebee.llm.spending.budget import Budget, Ledger, scope
from pipebee.vectors.memory import MemoryStore
from support.provider import Http
from support.shell import finish, jsonl, run, start, wait_until


def counted():
    return run("pipebee", "budget").records[0]["spent"]


@contextlib.contextmanager
def locked(name):
    with contextlib.closing(sqlite3.connect(state.state_path(name), check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


def test_only_a_higher_ceiling_lifts_the_days(priced, configure):
    configure(f"[ai]\nmax_cost_day = 0.025\n{priced.prices}")
    priced.script = lambda call: "x" * 800
    for number in range(2):
        pipebee.ai(f"q{number}", max_tokens=200, max_cost=0.02)
    for around in (contextlib.nullcontext(), pipebee.budget(0.02), scope((Budget.counter("a tree"),))):
        with around, pytest.raises(pipebee.BudgetError, match="max_cost_day"):
            pipebee.ai("more", max_tokens=200, max_cost=0.02)
    assert priced.bill() <= 0.025
    with pipebee.budget(1):
        assert pipebee.ai("more", max_tokens=200, max_cost=0.02)


def test_an_interrupted_run_settles_and_caches_what_is_in_flight(priced):
    interrupted = threading.Event()
    priced.script = lambda call: interrupted.wait(60) and time.sleep(0.2) is None and "hello"
    Path("in").write_text(jsonl({"prompt": f"q{number}"} for number in range(2)))
    with open("in") as requests:
        process = start("ai", stdin=requests)
    wait_until(lambda: priced.requests == 2)
    process.send_signal(signal.SIGINT)
    interrupted.set()
    assert finish(process, None).status == 130
    assert counted() == pytest.approx(priced.bill())
    assert pipebee.ask("q1").cached


def test_equal_questions_in_two_processes_are_paid_for_once(provider):
    other = []

    def script(call):
        if not other:
            other.append(start("ai", "-n", "hi", "-v"))
            with contextlib.suppress(Exception):
                other[0].wait(1.5)
        return "hello"

    provider.script = script
    assert pipebee.ai("hi") == "hello"
    assert (finish(other[0]).text, provider.requests) == ("hello\n", 1)


def test_a_reply_outlives_a_ledger_that_cannot_be_written(priced, capsys):
    Ledger.open().store._lock_seconds = 0.05
    with contextlib.ExitStack() as lock:
        priced.script = lambda call: lock.enter_context(locked("state.db")) or "hello"
        assert pipebee.ai("hi") == "hello"
        with pytest.raises(pipebee.UsageError, match="locked"):
            pipebee.ai("more")
    assert "stay counted at their worst" in capsys.readouterr().err
    priced.script = lambda call: "hello"
    assert pipebee.ask("hi").cached
    pipebee.ai("more")
    assert counted() == pytest.approx(priced.bill())


def test_a_locked_cache_is_waited_for_once_and_named(provider, monkeypatch, capsys):
    monkeypatch.setattr(cache, "_LOCK_SECONDS", 0.5)
    pipebee.ai("hi")
    began = time.monotonic()
    with locked("cache.db"):
        assert len(list(pipebee.ai_requests(f"q{number}" for number in range(40)))) == 40
    assert time.monotonic() - began < 15
    assert capsys.readouterr().err.count("answers are not being cached") == 1


def test_a_damaged_cache_can_be_cleared(provider):
    os.mkdir("state")
    Path("state/cache.db").write_bytes(b"not a database" * 100)
    with pytest.raises(pipebee.UsageError, match="pipebee cache clear"):
        pipebee.ai("hi")
    assert pipebee.cache(clear=True)[0]["answers"] == 0
    assert pipebee.ai("hi") == "hello"


def test_a_memory_opens_in_a_locked_folder_and_on_a_read_only_mount(monkeypatch):
    import fcntl

    import numpy as np

    os.mkdir("mount?")
    folder = os.open("mount?", os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    with contextlib.closing(MemoryStore("mount?/m.db")) as store:
        store.save("mock", [{"id": 1}], np.ones((1, 4), np.float32))
    os.close(folder)
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    with contextlib.closing(MemoryStore("mount?/m.db")) as store:
        assert store.recall("mock", np.ones((1, 4), np.float32), 1) == [[({"id": 1}, 1.0)]]
        assert os.listdir("mount?") == ["m.db"]
        with pytest.raises(pipebee.UsageError, match="writable"):
            store.clear()


@pytest.fixture
def dice(provider):
    numbers = itertools.count()
    provider.script = lambda call: f"sample {next(numbers)}"
    return provider


def five(**settings):
    return {each["text"] for each in pipebee.ai_requests([{"prompt": "a name", "temperature": 1.5}] * 5, **settings)}


def test_equal_requests_at_a_temperature_are_samples(dice):
    assert len(five() | five() | five(refresh=True) | five()) == 20
    assert len({pipebee.ai("a name", temperature=1.5) for _ in range(5)}) == 5
    assert len({pipebee.ai("a name", temperature=0) for _ in range(5)}) == 1
    assert len(five(options={"seed": 7}) | five(options={"seed": 7})) == 5


def test_sampling_runs_at_the_same_time_do_not_share(dice):
    first = pipebee.ai_requests([{"prompt": "a name", "temperature": 1.5}])
    assert next(first)["text"] not in five()
    first.close()


def test_a_sampling_run_that_did_not_finish_resumes(dice):
    script = dice.script
    dice.script = lambda call: script(call) if dice.requests <= 3 else Http(401)
    with pytest.raises(pipebee.UsageError):
        five(jobs=1)
    dice.script = script
    assert five() == {f"sample {number}" for number in range(5)}


def test_an_operator_samples_at_a_temperature(dice):
    def texts(temperature):
        return {str(each) for each in pipebee.ai_map(["a name"] * 3, "x", options={"temperature": temperature})}

    assert (len(texts(1.5) | texts(1.5)), len(texts(0) | texts(0))) == (6, 1)
