import os

from support.shell import BIN, run


def test_history_keeps_no_text_unless_told_to(priced, configure, tmp_path):
    def stored():
        return b"".join(path.read_bytes() for path in (tmp_path / "state").iterdir())

    run("ai", "a private question")
    assert b"private question" not in stored()
    configure(f"[ai]\nhistory_text = true\n{priced.prices}")
    run("ai", "a kept question")
    first, second = run("pipebee", "history").records
    assert ("prompt" in first, second["prompt"], second["reply"]) == (False, "a kept question", "hello")
    assert run("pipebee", "history", "clear").out == b""
    assert b"kept question" not in stored()


def test_cost_adds_up_to_the_bill(priced):
    for prompt in ("one", "two", "one"):
        run("ai", prompt)
    [day] = run("pipebee", "cost").records
    assert (day["model"], day["requests"], day["usd"]) == ("compat:m", 2, round(priced.bill(), 9))


def test_clearing_the_cache(provider):
    run("ai", "hi")
    assert [run("pipebee", "cache", *action).records[0]["answers"] for action in ([], ["clear"])] == [1, 0]


def test_doctor_reports_a_shadowed_command(provider, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{BIN}:{os.environ['PATH']}")
    assert run("pipebee", "doctor").status == 0
    (tmp_path / "ai").write_text("#!/bin/sh\n")
    (tmp_path / "ai").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    result = run("pipebee", "doctor")
    assert (result.status, f"ai is {tmp_path}/ai" in result.text, provider.requests) == (1, True, 0)
