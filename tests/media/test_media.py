"""What the four media commands promise alike."""

import os
import re
import signal
import threading
from pathlib import Path

import pytest

import pipebee
from support import media_fixtures
from support.media import error, png, wav
from support.shell import finish, jsonl, run, start, wait_until

server = media_fixtures.server
COMMANDS = {
    "ai-image": ["-o", "out/{id}.png"],
    "ai-speak": ["-o", "out/{id}.wav"],
    "ai-transcribe": ["-f", "sound", "-o", "out/{id}.txt"],
    "ai-moderate": ["--pack", 1],
}
every = pytest.mark.parametrize("name", COMMANDS)
every_writer = pytest.mark.parametrize("name", list(COMMANDS)[:3])
PRICED = '[ai.prices."compat:m"]\ninput = 10\noutput = 50\n'


def items(count):
    for number in range(count):
        Path(f"{number}.wav").write_bytes(wav(f"item {number}."))
    return jsonl({"id": number, "text": f"item {number}.", "sound": f"{number}.wav"} for number in range(count))


def command(name, *more):
    return name, *COMMANDS[name], "-m", "compat:m", *more


def is_about(call, number):
    upload = call.body.get("file")
    return upload.content == wav(f"item {number}.") if upload else f"item {number}." in str(call.body)


@every
def test_order_is_kept_and_failures_are_named_and_saved(name, server):
    def script(call):
        if is_about(call, 0):  # it finishes last, which it can only if the others run beside it
            wait_until(lambda: len(server.replies) == 4)
        return error(400, "not this one") if is_about(call, 2) else None

    server.script = script
    result = run(*command(name, "--rejects", "bad.jsonl"), input=items(5) + "{broken\n")
    assert (result.status, [record["id"] for record in result.records]) == (3, [0, 1, 3, 4])
    assert re.fullmatch(f"{name}: stdin:3: .*not this one\n{name}: stdin:6: not valid JSON.*\n", result.err)
    assert Path("bad.jsonl").read_text().startswith(items(3).splitlines()[2])


@every
def test_an_interrupted_run_resumes_without_paying_or_writing_again(name, server):
    released = threading.Event()
    server.script = lambda call: is_about(call, 3) and not released.wait(60)
    Path("in.jsonl").write_text(items(6))
    process = start(*command(name, "-j", 1, "in.jsonl"))
    wait_until(lambda: len(server.calls) == 4)
    process.send_signal(signal.SIGKILL)
    finish(process)
    released.set()
    written = {path: path.stat().st_ino for path in Path().glob("out/*")}
    server.calls.clear()
    result = run(*command(name, "in.jsonl"))
    assert (result.status, len(result.records), len(server.calls)) == (0, 6, 3)
    assert {path: path.stat().st_ino for path in written} == written
    assert len(written) == (0 if name == "ai-moderate" else 3)


@every
def test_a_dry_run_counts_and_no_budget_buys_nothing(name, server):
    server.settings(PRICED)
    dry = run(*command(name, "--dry-run"), input=items(3))
    assert (dry.status, dry.out, os.path.exists("out")) == (0, b"", False)
    assert re.search(r" 3 requests, about .* about \$0\.\d*[1-9]", dry.err)
    broke = run(*command(name, "--max-cost", 0), input=items(3))
    assert (broke.status, broke.out, server.calls) == (4, b"", [])


@every
def test_a_rejected_key_ends_the_run_and_a_passing_fault_does_not(name, server):
    server.script = lambda call: error(401, "bad key-of-ai")
    result = run(*command(name, "-j", 1), input=items(5))
    assert (result.status, len(server.calls), "key-of-ai" in result.err) == (2, 1, False)
    server.script = lambda call: error(503) if len(server.calls) == 2 else None
    assert run(*command(name), input=items(1)).status == 0
    assert server.calls[1].body == server.calls[2].body


@every
def test_a_closed_pipe_buys_nothing_and_no_field_is_overwritten(name, server):
    out, into = os.pipe()
    os.close(out)
    assert run(*command(name), input=items(3), stdout=into).status == 141
    taken = items(1).replace("{", '{"path": "x", "flagged": 1, "transcript": 1, ')
    result = run(*command(name), input=taken)
    assert (result.status, "--as" in result.err, server.calls) == (2, True, [])


@every_writer
def test_a_file_in_the_way_is_kept_unless_forced(name, server):
    path = Path(COMMANDS[name][-1].format(id=0))
    path.parent.mkdir()
    path.write_text("mine")
    result = run(*command(name), input=items(1))
    assert (result.status, path.read_text(), server.calls, "--force" in result.err) == (3, "mine", [], True)
    assert run(*command(name, "--force"), input=items(1)).status == 0
    assert path.read_bytes() != b"mine"
    assert os.listdir("out") == [path.name]


def test_a_file_that_appears_meanwhile_is_kept_and_the_purchase_too(server):
    server.script = lambda call: Path("a.png").write_text("mine") and None
    assert run("ai-image", "a bee", "-o", "a.png").status == 3
    assert run("ai-image", "a bee", "-o", "b.png").status == 0
    assert (Path("a.png").read_text(), len(server.calls)) == ("mine", 1)


def test_a_changed_prompt_or_file_is_not_taken_for_done(server):
    assert run("ai-image", "a bee", "-o", "a.png", umask=0o022).status == 0
    assert Path("a.png").stat().st_mode & 0o777 == 0o644
    assert run("ai-image", "a wasp", "-o", "a.png").status == 3
    assert run("ai-image", "a bee", "-o", "a.png", "--refresh").status == 3
    Path("a.png").write_bytes(png("retouched"))
    assert (run("ai-image", "a bee", "-o", "a.png").status, len(server.calls)) == (3, 1)


def test_names_of_our_own_resume_without_the_cache(server):
    first, second = (run("ai-image", "--no-cache", "-r", input="A bee!\na bee\nA bee!\n") for _ in range(2))
    assert re.fullmatch(r"(a-bee-\w{12}\.png\n)a-bee-\w{12}\.png\n\1", first.text)
    assert (second.text, len(server.calls)) == (first.text, 2)


def test_fields_cannot_leave_the_folder_or_share_a_name(server):
    records = [{"id": "../x", "text": "a"}, {"id": "/etc/y", "text": "b"}, {"id": "../x", "text": "c"}, {"text": "d"}]
    result = run("ai-image", "-o", "out/{id}.png", "--force", input=jsonl([*records, {"id": "z" * 300, "text": "e"}]))
    assert sorted(os.listdir("out")) == ["_._x.png", "_etc_y.png"]
    assert re.search("stdin:3: .*taken by stdin:1.*\n.*stdin:4: no field 'id'.*\n.*too long", result.err)
    assert len(server.calls) == 2


@pytest.mark.parametrize("output", ["-", "pictures", "a.gif", "file/a.png", "pipe.png"])
def test_an_output_that_cannot_work_costs_nothing(output, server):
    Path("file").touch()
    os.mkfifo("pipe.png")
    result = run("ai-image", "a bee", "-o", output, "--force")
    assert (result.status in (2, 3), result.err.count("\n"), server.calls) == (True, 1, [])


def test_the_budget_holds_under_parallel_requests(server):
    server.settings(PRICED)
    result = run("ai-image", "-m", "compat:m", "--quality", "low", "--max-cost", 0.2, input=items(30))
    assert (result.status, len(result.records)) == (4, len(server.calls))
    assert 0.2 - 0.052 < len(server.calls) * 0.026 <= 0.2


@pytest.mark.parametrize(
    ("arguments", "usd"),
    [
        (["ai-image", "x", "-m", "openai"], (100 * 5 + 500 * 30) / 1e6),
        (["ai-image", "x", "-m", "gemini:gemini-nano-banana-2.1"], (100 * 1.5 + 500 * 30) / 1e6),
        (["ai-speak", "x", "-m", "gemini:gemini-2.5-flash-tts"], (100 * 0.5 + 500 * 10) / 1e6),
        (["ai-transcribe", "0.wav", "-m", "openai"], 0.27 / 3600),
        (["ai-moderate", "x", "--max-cost", 0], 0),
    ],
)
def test_pictures_sound_and_minutes_have_their_own_prices(arguments, usd, server):
    items(1)
    assert run(*arguments).status == 0
    assert run("pipebee", "history").records[0]["usd"] == pytest.approx(usd)


def test_an_unknown_price_counts_its_tokens_at_the_high_rate(server, monkeypatch):
    monkeypatch.setattr("pipebee.llm.models.is_loopback", lambda url: False)
    with pipebee.budget(2) as budget:
        pipebee.ai_image("a bee", model="openai:unlisted")
    assert budget.spent == pytest.approx((100 * 10 + 500 * 50) / 1e6)
    assert run("pipebee", "history").records[0]["usd"] is None


def test_a_chat_model_gives_only_its_provider_and_a_local_one_keeps_data_here(server, monkeypatch):
    def asked(general):
        monkeypatch.setenv("AI_MODEL", general)
        pipebee.ai_image("a bee", refresh=True, force=True)
        return server.calls[-1].body.get("model") or server.calls[-1].path

    assert asked("openai:gpt-6-luna") == asked("anthropic") == "gpt-image-2.6-flare"
    assert asked("gemini:gemini-4-neon") == "/v1beta/models/gemini-nano-banana-3:generateContent"
    assert server.calls[-1].headers["x-goog-api-key"] == "key-of-gemini"
    with pytest.raises(pipebee.UsageError, match="ollama has no route"):
        asked("ollama")
    server.settings('[ai.routing]\nimage = "compat:flux"')
    assert (asked("ollama"), asked("openai:gpt-image-2")) == ("flux", "gpt-image-2")


def test_with_no_provider_the_error_names_the_keys():
    assert "set OPENAI_API_KEY or GEMINI_API_KEY" in run("ai-image", "a bee").err
    assert "retiring" in run("ai-speak", "hi", "-m", "openai").err


def test_mocks_answer_and_nothing_else_is_reached(server):
    Path("m.png").write_bytes(png("mocked"))
    Path("m.wav").write_bytes(wav("mocked"))
    with pipebee.mock({"bee": "m.png", "^hello$": "m.wav", r"\.wav$": "words", "rude": ["hate"]}):
        assert Path(pipebee.ai_image("a bee")["path"]).read_bytes() == png("mocked")
        assert pipebee.ai_transcribe(pipebee.ai_speak("hello"))["text"] == "words"
        assert pipebee.ai_moderate("rude")["categories"] == ["hate"]
        with pytest.raises(pipebee.RecordError, match="no mock rule"):
            pipebee.ai_image("a wasp")
        with pytest.raises(pipebee.UsageError, match="only mocks"):
            pipebee.Files("openai").list()
    assert server.calls == []
