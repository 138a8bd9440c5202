"""The whole jobs under examples/, run as their comments say."""

import os
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from support.plausible import plausible, write_samples
from support.shell import BIN, bash, run, wait_until

MAKE = "pipebee budget {} -- make -s -j -C support"


@pytest.fixture(autouse=True)
def samples(provider, tmp_path, monkeypatch):
    write_samples(tmp_path)
    monkeypatch.setenv("AI_EMBED_MODEL", "mock")
    provider.script = plausible


def test_the_report_resumes_after_a_kill_and_repeats_no_finished_request(priced):
    answer, released = priced.script, threading.Event()
    priced.script = lambda call: ("main complaints" not in str(call.texts) or released.wait(60)) and answer(call)
    env = {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}"}
    with subprocess.Popen(MAKE.format(5).split(), env=env, start_new_session=True) as killed:
        wait_until(lambda: Path("support/urgent.txt").exists() and priced.in_flight)
        os.killpg(killed.pid, signal.SIGKILL)
    released.set()
    before = priced.requests
    assert bash(MAKE.format(5)).status == 0
    assert priced.requests - before == 2  # the one that was cut off, and the report's
    report = Path("support/report.md").read_text()
    assert (report.startswith("# Support report\n"), report.count("\n- ")) == (True, 3)
    assert len(Path("support/unique.jsonl").read_text().splitlines()) == 7


def test_the_report_stops_at_its_budget(priced):
    assert bash(MAKE.format(0.015)).status == 4
    assert (0 < priced.bill() <= 0.015, Path("support/report.md").exists()) == (True, False)


def test_a_question_is_answered_from_the_nearest_passages(provider):
    result = bash("./ask-docs.sh docs 'how long are responses cached?'")
    assert (result.status, result.text) == (0, "some text\n")
    first = provider.calls[0].prompt.split("\n")[2]
    assert ('"source":"docs/caching.md"' in first, "embedding" in first) == (True, False)


def test_the_digest_is_made_once_a_week(provider):
    commit = "git -c user.name=t -c user.email=t@example.org commit -q --allow-empty -m"
    assert bash(f"{commit} 'Add dark mode, at last' && {commit} 'Rename a variable'").status == 0
    provider.script = lambda call: "dark" in call.item if call.asked else call.prompt
    [record] = run("sched-tick", "digest", "--now", "2027-01-04T09:00").records
    assert (record["status"], "dark mode" in record["text"], "variable" in record["text"]) == ("ok", True, False)
    assert run("sched-tick", "digest", "--now", "2027-01-10T09:00").out == b""


def test_embeddings_in_a_pipe_never_reach_the_model(provider):
    assert bash("ai-embed tickets.jsonl | ai 'what is wrong?'").status == 0
    assert ("My card is lost" in provider.calls[-1].prompt, "embedding" in provider.calls[-1].prompt) == (True, False)


def test_reports_come_as_text_or_tables(priced):
    assert bash("sched-tick skills --list --csv").text.startswith("task,status,last_run,next_run,due\r\nheartbeat,new")
    assert bash("sched-tick digest --crontab -r").text.endswith(" -r\n")
    assert bash("ai -n --session trip hello && pipebee sessions -r").text == "some text\ntrip\n"
    assert ",compat:m,1," in bash("pipebee cost --csv").text
