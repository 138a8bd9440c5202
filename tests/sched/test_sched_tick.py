import json
import os
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

import pipebee
from support.shell import finish, is_running, run, start, wait_until
from support.skills import write

STATE = Path("work/scheduler-state.json")
WAITING = "echo $$ > pid; until [ -e go ]; do sleep 0.05; done"


def schedule(text):
    write("root/SCHEDULER.toml", text)


def hourly(**commands):
    """Tasks by name. A command may be followed by a line break and more settings."""
    parts = {name: command.partition("\n") for name, command in commands.items()}
    schedule(
        "".join(f'[{name}]\ninterval = "1h"\ntask.run = {json.dumps(p[0])}\n{p[2]}\n' for name, p in parts.items())
    )


def begin(now="2027-01-04T10:00", *flags):
    return start("sched-tick", "root", "--working-dir", "work", "--now", now, *flags)


def tick(*arguments):
    return finish(begin(*arguments))


def statuses(result):
    return {each["task"]: each["status"] for each in result.records}


def started_pid():
    wait_until(lambda: Path("root/pid").exists() and Path("root/pid").read_text())
    return int(Path("root/pid").read_text())


def test_steps_of_the_memory_skill_run_in_order_within_active_hours():
    schedule("""
        agent = "ops-agent"
        version = 1

        [daily-health]
        interval = "5m"
        active_schedule = "weekdays between 09:00-17:00"
        task = [
          { skill_name = "memory", function = "store", args = { key = "health", value = "ok" } },
          { skill_name = "memory", function = "get", args = { key = "health" } }
        ]
    """)
    assert tick("2027-01-03T10:00").out == b""
    [record] = tick("2027-01-04T10:00").records
    assert record["task"] == "daily-health"
    assert record["status"] == "ok"
    assert record["text"] == "ok"
    assert vars(tick("2027-01-04T10:02")) == {"status": 0, "out": b"", "err": ""}


def test_missed_runs_are_made_up_once_and_looking_changes_nothing():
    schedule('timezone = "Asia/Tokyo"\n[t]\nschedule = "daily 9am"\ntask.run = "echo x >> log"')
    assert (statuses(tick("2027-01-04T10:00", "--dry-run")), tick("2027-01-04T10:00", "--list").status) == (
        {"t": "due"},
        0,
    )
    assert not Path("work").exists()
    ran = [len(tick(now).records) for now in ("2027-01-04T10:00", "2027-01-20T08:00", "2027-01-20T08:59")]
    [listed] = tick("2027-01-20T08:59", "--list").records
    assert (listed["last_run"], listed["next_run"]) == ("2027-01-20T08:00:00+09:00", "2027-01-20T09:00:00+09:00")
    assert statuses(tick("2027-01-20T08:59", "--force", "t")) == {"t": "ok"}
    assert (ran, Path("root/log").read_text()) == ([1, 1, 0], "x\n" * 3)


def test_a_faulty_task_is_named_and_the_others_run():
    hourly(good="true", bad="true\nmax_retrys = 1", off="false\nenabled = false")
    result = tick()
    assert (result.status, statuses(result)) == (2, {"good": "ok", "bad": "invalid"})
    assert ("task bad" in result.err, "did you mean max_retries" in result.err) == (True, True)


def test_steps_stop_at_a_failure_and_a_retry_repeats_no_finished_step():
    schedule("""
        [stops]
        interval = "1h"
        task = [{run = "false | cat"}, {run = "touch reached"}]
        [retries]
        interval = "1h"
        max_retries = 2
        task = [{run = "echo x >> log"}, {run = "[ -e tried ] || ! touch tried"}]
    """)
    result = tick()
    assert (result.status, statuses(result)) == (3, {"stops": "failed", "retries": "ok"})
    assert (Path("root/reached").exists(), Path("root/log").read_text()) == (False, "x\n")


def test_a_task_waits_for_those_it_depends_on_and_is_skipped_if_they_fail():
    hourly(b='cat made\ndepends_on = "a"', a="sleep 0.2; touch made", c="false", d='true\ndepends_on = ["a", "c"]')
    assert statuses(tick()) == {"a": "ok", "b": "ok", "c": "failed", "d": "skipped"}


def test_a_failure_stops_a_whole_chain():
    hourly(a="[ ! -e broken ]", b='true\ndepends_on = "a"', c='true\ndepends_on = "b"')
    assert statuses(tick("2027-01-04T10:00", "--dry-run")) == dict.fromkeys("abc", "due")
    assert statuses(tick()) == dict.fromkeys("abc", "ok")
    Path("root/broken").touch()
    assert statuses(tick("2027-01-04T11:00")) == {"a": "failed", "b": "skipped", "c": "skipped"}
    assert statuses(tick("2027-01-04T11:05", "--dry-run")) == {"b": "skipped", "c": "skipped"}


def test_a_step_is_over_when_all_of_it_is_and_its_warnings_are_kept():
    hourly(t="echo careful >&2; echo x | tee >(sleep 0.5; cat > copy) > /dev/null")
    assert (tick().records[0]["stderr"], Path("root/copy").read_text()) == ("careful", "x\n")


def test_a_timeout_stops_the_whole_pipeline():
    hourly(t="sleep 600 & echo $! > pid; wait\ntimeout = 2")
    [record] = tick().records
    assert (record["status"], "after 2 s" in record["text"]) == ("failed", True)
    wait_until(lambda: not is_running(started_pid()), seconds=10)


def test_max_cost_holds_every_step(priced):
    priced.script = lambda call: "x" * 800
    hourly(t="for n in 1 2 3 4; do ai -n --max-tokens 200 $n; done; true\nmax_cost = 0.025\nmax_retries = 3")
    result = tick()
    assert result.status == 4
    assert statuses(result) == {"t": "over-budget"}
    assert 0.02 < priced.bill() <= 0.025


def test_twenty_ticks_at_once_run_a_task_once():
    hourly(t="echo x >> log")
    results = [finish(process) for process in [begin() for _ in range(20)]]
    assert ([each.status for each in results], sum(len(each.records) for each in results)) == ([0] * 20, 1)
    assert Path("root/log").read_text() == "x\n"


def test_a_slow_task_holds_up_no_other_and_does_not_overlap_itself():
    hourly(slow=WAITING, quick="true")
    first = begin()
    assert json.loads(first.stdout.readline())["task"] == "quick"
    started_pid()
    assert statuses(tick("2027-01-04T11:00")) == {"slow": "skipped", "quick": "ok"}
    Path("root/go").touch()
    assert statuses(finish(first)) == {"slow": "ok"}


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_run_is_reported_once_and_not_repeated(number):
    hourly(t=WAITING)
    process = begin()
    pid = started_pid()
    process.send_signal(number)
    finish(process)
    if number == signal.SIGKILL:
        os.killpg(pid, number)
    wait_until(lambda: not is_running(pid), seconds=10)
    assert statuses(tick("2027-01-04T10:05", "--list")) == {"t": "interrupted"}
    reported = tick("2027-01-04T10:05")
    assert reported.status == 3
    assert statuses(reported) == {"t": "interrupted"}
    assert tick("2027-01-04T10:10").out == b""


@pytest.mark.parametrize("content", ["", '{"version": 1, "tasks": {"t', '{"version": 2, "tasks": {}}', "[]"])
def test_a_damaged_or_newer_state_is_an_error_and_is_kept(content):
    hourly(t="touch ran")
    write(STATE, content)
    result = tick()
    assert result.status == 2
    assert STATE.name in result.err
    assert STATE.read_text() == content
    assert not Path("root/ran").exists()


def test_state_is_read_from_the_root_and_written_to_the_working_folder():
    hourly(t="true")
    shipped = '{"version":1,"tasks":{"t":{"started":"2027-01-04T09:30:00+00:00","status":"ok"}}}'
    fallback = write(f"root/{STATE.name}", shipped)
    assert (tick("2027-01-04T10:00Z").out, statuses(tick("2027-01-04T10:30Z"))) == (b"", {"t": "ok"})
    assert (fallback.read_text(), "10:30" in tick("2027-01-04T10:30Z", "--list").text) == (shipped, True)


def test_the_crontab_line_works_in_a_bare_environment(provider, tmp_path, monkeypatch):
    monkeypatch.setenv("AI_API_KEY", "a-secret-key")
    monkeypatch.setenv("VOYAGE_API_KEY", "a-secret-key")
    hourly(t="pipebee skill run . memory store key=k value=kept -r")
    printed = run("sched-tick", "root", "--crontab")
    assert (printed.text.startswith("*/5 * * * * "), "a-secret-key" in printed.text + printed.err) == (True, False)
    assert all(f"no {name}," in printed.err for name in ("AI_MODEL", "AI_API_KEY", "VOYAGE_API_KEY"))
    bare = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path)}
    done = subprocess.run(["sh", "-c", printed.text.split(maxsplit=5)[5]], env=bare, cwd="/", capture_output=True)
    assert (json.loads(done.stdout)["text"], done.stderr) == ("kept\n", b"")
    assert run("sched-tick", "root").out == b""


def test_a_failed_line_fails_its_step():
    failing = ["false; touch sent", "x=$(false; echo a); touch sent", 'touch sent "$(false)"', "(false; :); touch sent"]
    fine = [
        "false || true",
        "x=$(false) || :",
        'echo "$(false || :)"',
        "if (false); then :; fi",
        "set +e; x=$(false); :",
    ]
    hourly(**{f"t{number}": command for number, command in enumerate(failing + fine)})
    assert statuses(tick()) == {f"t{number}": "failed" if number < 4 else "ok" for number in range(9)}
    assert not Path("root/sent").exists()


@pytest.mark.parametrize(("timeout", "expected"), [(600, "skipped"), (1, "ok")])
def test_no_second_copy_runs_beside_an_orphan(timeout, expected):
    hourly(t=WAITING)
    process = begin()
    pid = started_pid()
    process.kill()
    finish(process)
    try:
        wait_until(lambda: timeout > 1 or time.time() - psutil.Process(pid).create_time() > 1)
        hourly(t=f"true\ntimeout = {timeout}\non_failure.run = 'echo $SCHED_STATUS > told'")
        assert [each["status"] for each in tick("2027-01-04T11:00").records] == ["interrupted", expected]
        assert Path("root/told").read_text() == "interrupted\n"
        wait_until(lambda: is_running(pid) == (expected == "skipped"), seconds=10)
    finally:
        Path("root/go").touch()


def test_tasks_go_on_after_a_fast_clock_is_corrected():
    schedule('[i]\ninterval = "1h"\ntask.run = "true"\n[s]\nschedule = "daily 11am"\ntask.run = "true"')
    tick("2027-01-04T20:00")
    corrected = tick("2027-01-04T10:00")
    assert (statuses(corrected), "clock" in corrected.err) == ({"i": "ok"}, True)
    assert statuses(tick("2027-01-04T11:30")) == {"i": "ok", "s": "ok"}


def test_the_crontab_line_carries_the_path(monkeypatch, tmp_path):
    hourly(t="true")
    monkeypatch.setenv("PATH", f"{tmp_path}:/usr/bin:/absent")
    assert f" PATH={tmp_path}:/usr/bin " in tick("2027-01-04T10:00", "--crontab").text


def test_records_are_seen_once_the_task_succeeds_and_runs_are_logged(priced):
    write("root/in.jsonl", '{"text": "old"}\n')
    schedule("""
        timezone = "UTC"
        [t]
        interval = "1h"
        task = [
          {run = "ai-map --no-cache --seen seen go in.jsonl > out"},
          {run = 'cat ready; wc -l < out; echo $SCHED_LAST_SUCCESS'},
        ]
        on_failure.run = "cat > error"
    """)
    assert tick("2027-01-04T10:00").records[0]["on_failure"] == "ok"
    assert "step 2" in Path("root/error").read_text()
    write("root/ready", "")
    assert tick("2027-01-04T11:00").texts[0].split() == ["1"]
    assert tick("2027-01-04T12:00").texts[0].split() == ["0", "2027-01-04T11:00:00+00:00"]
    log = tick("2027-01-04T12:00", "--log").records
    assert [(each["status"], each["usd"] > 0) for each in log] == [("failed", True), ("ok", True), ("ok", False)]
    assert sum(each["usd"] for each in log) == pytest.approx(priced.bill())
    pipebee.ai("by hand")
    for runs in (pipebee.cost(by="run"), run("pipebee", "history", "--by", "run").records):
        assert [(each["run"], each["usd"]) for each in runs[:2]] == [
            (each["run"], pytest.approx(each["usd"])) for each in log[:2]
        ]
    pipebee.history(clear=True)
    tasks = run("pipebee", "cost", "--by", "task").records
    assert [(each["task"], each["runs"]) for each in tasks] == [("t", 2), (None, 1)]
    assert sum(each["usd"] for each in tasks) == pytest.approx(priced.bill())
