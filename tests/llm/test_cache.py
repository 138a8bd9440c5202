import sqlite3
import threading

import pytest

from support.provider import Http, each
from support.shell import finish, lines, run, start, wait_until

WORDS = [f"w{number}" for number in range(640)]


@pytest.fixture(autouse=True)
def keep_all(provider):
    provider.script = each(lambda word: True)


def asked(provider, *flags, words=("a", "b"), criterion="x"):
    provider.reset()
    assert run("ai-filter", criterion, "--pack", 32, *flags, input=lines(words)).texts == list(words)
    return sorted(provider.items)


def test_an_edited_file_pays_for_the_changed_records_only(provider):
    assert asked(provider, words=WORDS * 3) == sorted(WORDS)
    assert asked(provider, words=["new", *reversed(WORDS), "newer"]) == ["new", "newer"]


def test_the_key_holds_all_that_shapes_an_answer(provider, configure, monkeypatch):
    both = ["a", "b"]
    assert asked(provider) == both
    assert asked(provider, "--pack", 5, "-j", 1, "--timeout", 9) == []
    assert asked(provider, criterion="y") == both
    assert asked(provider, "-m", "compat:other") == both
    assert asked(provider, "--pack", 1) == both
    configure("[ai.compat]\ncontext = 9000\n")
    assert asked(provider) == both
    monkeypatch.setenv("AI_BASE_URL", provider.url.replace("127.0.0.1", "localhost") + "/v1")
    assert asked(provider) == both


def test_an_answer_given_alone_also_serves_a_pack(provider):
    asked(provider, "--pack", 1)
    assert asked(provider) == []


def test_no_cache_neither_reads_nor_writes_and_refresh_only_writes(provider):
    assert asked(provider, "--no-cache", words=WORDS * 20) == sorted(WORDS)
    assert asked(provider) == asked(provider, "--no-cache") == ["a", "b"]
    provider.script = each(lambda word: False)
    assert run("ai-filter", "x", "--refresh", "--pack", 1, input="a\nb\n").out == b""
    provider.script = each(lambda word: True)
    assert run("ai-filter", "x", input="a\nb\n").out == b""


def test_a_failure_is_not_cached(provider):
    provider.script = lambda call: Http(400)
    assert run("ai-filter", "x", input="a\nb\n").status == 3
    provider.script = each(lambda word: True)
    assert asked(provider) == ["a", "b"]


def test_after_kill_9_only_the_unanswered_are_asked(provider, tmp_path):
    # The first pack hangs, so nothing has been written: answers must be saved as they come.
    hung = set(WORDS[:32] + WORDS[320:352])
    provider.script = lambda call: threading.Event().wait(60) if call.items["1"] in hung else each(bool)(call)
    (tmp_path / "in").write_text(lines(WORDS))
    process = start("ai-filter", "x", "--pack", 32, "in")
    wait_until(lambda: run("pipebee", "cache").records[0]["answers"] == len(WORDS) - len(hung))
    process.kill()
    assert finish(process).out == b""
    provider.script = each(bool)
    assert asked(provider, words=WORDS) == sorted(hung)


def test_sixteen_commands_start_at_once_on_a_new_folder(priced, tmp_path):
    (tmp_path / "in").write_text(lines(WORDS[:40]))
    processes = [start("ai-filter", f"criterion {number}", "in") for number in range(16)]
    assert [(done.status, done.err, len(done.records)) for done in map(finish, processes)] == [(0, "", 40)] * 16


def test_the_cache_is_bounded_and_keeps_the_newest(provider, configure):
    configure("[ai]\ncache_max_mb = 1\n")
    provider.script = each(lambda word: word + "." * 3000)
    run("ai-map", "pad", "--pack", 8, "-j", 1, input=lines(WORDS))
    cache = run("pipebee", "cache").records[0]
    assert cache["mb"] <= 1.1
    assert 100 < cache["answers"] < len(WORDS)
    provider.reset()
    run("ai-map", "pad", "--pack", 8, input=lines(WORDS[-50:]))
    assert provider.requests == 0


def test_state_is_private(priced, tmp_path):
    asked(priced)
    assert {path.stat().st_mode & 0o077 for path in [tmp_path / "state", *(tmp_path / "state").iterdir()]} == {0}


def test_a_newer_or_damaged_file_is_an_error_and_is_kept(provider, tmp_path):
    (tmp_path / "state").mkdir()
    path = tmp_path / "state/cache.db"
    sqlite3.connect(path).execute("PRAGMA user_version = 99").connection.close()
    result = run("ai", "hi")
    assert (result.status, "newer pipebee" in result.err) == (2, True)
    path.write_bytes(b"not a database" * 100)
    result = run("ai", "hi")
    assert (result.status, "move the file away" in result.err) == (2, True)
    assert path.read_bytes() == b"not a database" * 100
