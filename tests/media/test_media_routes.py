"""What each media command sends, and makes of the reply."""

import base64
import json
import os
import struct
import wave
from pathlib import Path

import pytest

import pipebee
from support import media_fixtures
from support.media import error, gemini_reply, heard, inline, png, wav
from support.shell import bash, jsonl, run

server = media_fixtures.server


@pytest.fixture(autouse=True)
def samples(isolated):
    Path("photo.png").write_bytes(png("photo"))
    Path("mask.png").write_bytes(png(alpha=True))
    Path("call.wav").write_bytes(wav("hello there"))


@pytest.mark.parametrize("model", ["openai", "gemini", "compat"])
def test_a_picture_of_an_argument(model, server):
    result = run("ai-image", "a bée {{x}}", "-m", model, "-o", "new/bee.png")
    assert result.records == [{"text": "a bée {{x}}", "path": "new/bee.png"}]
    assert "a bée {x}".encode() in Path("new/bee.png").read_bytes()


def test_several_pictures_are_each_bought_once(server):
    assert run("ai-image", "a bee", "--count", 2, "-o", "b.png", "-r").text == "b-1.png\nb-2.png\n"
    assert len(pipebee.ai_image("a bee", count=3, output=Path("b.png"))) == len(server.calls) == 3
    assert len({path.read_bytes() for path in Path().glob("b-?.png")}) == 3


def test_an_edit_sends_the_pictures_and_the_mask(server):
    Path("style.jpg").write_bytes(png("misnamed"))
    arguments = ["add a hat", "--edit", "photo.png", "--mask", "mask.png", "--reference", "style.jpg"]
    assert run("ai-image", *arguments).status == 0
    [call] = server.calls
    assert (call.path, call.body["mask"].content) == ("/v1/images/edits", png(alpha=True))
    assert [(each.type, each.content) for each in call.body["image"]] == [
        ("image/png", png(note)) for note in ("photo", "misnamed")
    ]
    Path("photo.png").write_bytes(png("another"))
    assert (run("ai-image", *arguments).status, len(server.calls)) == (0, 2)


def test_each_record_may_name_the_picture_to_vary(server):
    result = run("ai-image", "--vary", "{text}", "-m", "gemini", "--size", "16:9", input="photo.png\ncall.wav\n")
    assert (result.status, len(result.records), "call.wav: not a PNG" in result.err) == (3, 1, True)
    picture, words = server.calls[0].body["contents"][0]["parts"]
    assert (picture, "variation" in words["text"]) == (inline(png("photo"), "image/png"), True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"mask": "mask.png"}, "edit="),
        ({"edit": "missing.png"}, "No such file"),
        ({"edit": "photo.png", "mask": "photo.png"}, "transparent"),
        ({"edit": "big.png", "mask": "mask.png"}, "as wide"),
        ({"edit": "photo.png", "mask": "mask.png", "model": "gemini"}, "nothing like mask="),
        ({"size": "big"}, "WIDTHxHEIGHT"),
        ({"transparent": True, "output": "a.jpg"}, "JPEG"),
        ({"format": "webp", "output": "a.png"}, "does not go with"),
    ],
)
def test_a_wrong_picture_order_costs_nothing(options, cause, server):
    Path("big.png").write_bytes(png(side=4))
    with pytest.raises(pipebee.PipebeeError, match=cause):
        pipebee.ai_image("a bee", **options)
    assert server.calls == []


def test_a_variation_may_be_told_how(server):
    pipebee.ai_image(vary="photo.png")
    list(pipebee.ai_image(["in blue"], vary="photo.png"))
    assert server.calls[1].body["prompt"] == server.calls[0].body["prompt"] + " in blue"


def test_odd_usage_figures_do_not_lose_the_picture(server):
    usage = {"input_tokens": None, "output_tokens": 5, "output_tokens_details": {"image_tokens": 9}}
    server.script = lambda call: (200, {"data": [{"b64_json": base64.b64encode(png()).decode()}], "usage": usage})
    assert os.path.exists(pipebee.ai_image("a bee", model="openai:gpt-image-2")["path"])
    assert len(server.calls) == 1


def test_a_file_is_named_for_the_format_that_came(server):
    server.script = lambda call: (200, gemini_reply([inline(b"\xff\xd8\xff\xe0 a JPEG", "image/jpeg")]))
    assert [pipebee.ai_image("a bee", model="gemini", output="a.png")["path"] for _ in "12"] == ["a.jpg"] * 2
    assert (os.path.exists("a.png"), len(server.calls)) == (False, 1)


@pytest.mark.parametrize(
    ("model", "reply", "cause"),
    [
        ("gemini", gemini_reply([inline(png(), "image/png")], "MAX_TOKENS"), "cut off"),
        ("gemini", gemini_reply([], "IMAGE_SAFETY"), "IMAGE_SAFETY"),
        ("gemini", {"promptFeedback": {"blockReason": "OTHER"}}, "OTHER"),
        ("gemini", gemini_reply([{"text": "I would rather not"}]), "rather not"),
        ("compat", {"data": [{"url": "elsewhere"}]}, "not followed"),
        ("openai", {"data": [{"b64_json": base64.b64encode(b"<html>").decode()}]}, "no PNG"),
    ],
)
def test_what_is_no_picture_is_neither_saved_nor_cached(model, reply, cause, server):
    server.script = lambda call: (200, reply) if len(server.calls) == 1 else None
    with pytest.raises(pipebee.RecordError, match=cause):
        pipebee.ai_image("a bee", model=model, output="a.png")
    assert not os.path.exists("a.png")
    assert b"a bee" in Path(pipebee.ai_image("a bee", model=model, output="a.png")["path"]).read_bytes()


@pytest.mark.parametrize(("speaker", "listener"), [("gemini", "openai"), ("compat", "gemini")])
def test_speech_goes_through_a_pipe_and_back(speaker, listener, server):
    result = bash(f"ai-speak 'Grüß dich {{name}}' -m {speaker} | ai-transcribe -m {listener} --as heard")
    [record] = result.records
    assert record["heard"] == record["text"] == "Grüß dich {name}"
    with wave.open(record["path"]) as file:
        assert file.getframerate() == (22_050 if speaker == "gemini" else 24_000)


def test_a_long_text_is_spoken_whole_and_only_missing_pieces_are_bought_again(server):
    text = "".join(f"This is sentence {number}. " for number in range(400))
    server.script = lambda call: error(400) if "sentence 399." in str(call.body) else None
    with pytest.raises(pipebee.RecordError):
        pipebee.ai_speak(text, output="long.wav", jobs=1)
    assert (os.path.exists("long.wav"), len(server.calls)) == (False, 5)
    server.script = lambda call: None
    pipebee.ai_speak(text, output="long.wav")
    assert (heard(Path("long.wav").read_bytes()).replace(" ", ""), len(server.calls)) == (text.replace(" ", ""), 6)
    assert " 5 requests" in run("ai-speak", text, "--dry-run", "--voice", "Puck").err
    with pytest.raises(pipebee.RecordError, match="needs one of wav"):
        pipebee.ai_speak(text, model="compat", format="flac")


def test_a_streamed_wav_gets_its_true_length_and_a_page_is_no_sound(server):
    server.script = lambda call: (200, wav("hi")[:40] + struct.pack("<I", 0xFFFFFFFF) + wav("hi")[44:])
    assert Path(pipebee.ai_speak("hi", model="compat")["path"]).read_bytes() == wav("hi")
    server.script = lambda call: (200, b"<html>sign in</html>")
    with pytest.raises(pipebee.RecordError, match="no sound"):
        pipebee.ai_speak("ho", model="compat", output="a.mp3")


def test_recordings_are_known_by_their_content(server):
    Path("copy.bin").write_bytes(wav("hello there"))
    result = run("ai-transcribe", "-o", "{stem}.txt", input="call.wav\ncopy.bin\nphoto.png\nnone.wav\n")
    assert result.records == [
        {"path": f"{stem}.{ending}", "text": "hello there", "transcript": f"{stem}.txt"}
        for stem, ending in (("call", "wav"), ("copy", "bin"))
    ]
    assert (result.status, result.err.count("\n"), len(server.calls)) == (3, 2, 1)
    assert Path("call.txt").read_text() == "hello there\n"
    Path("call.wav").write_bytes(wav("changed"))
    assert run("ai-transcribe", "-r", "call.wav", "copy.bin").text == "changed\nhello there\n"


def test_a_large_wav_is_cut_at_pauses_and_nothing_is_lost(server, monkeypatch):
    monkeypatch.setattr("pipebee.core.limits.AUDIO_REQUEST_BYTES", 100_000)
    words = [f"<{number}" + "\u4e00a" * 3000 + f"{number}>" for number in range(20)]
    Path("long.wav").write_bytes(wav(("\0" * 2500).join(words), 8000))
    text = pipebee.ai_transcribe("long.wav")["text"]
    assert text.replace("\n", "") == "".join(words)
    assert [(line[0], line[-1]) for line in text.split("\n")] == [("<", ">")] * len(server.calls)
    assert max(len(call.body["file"].content) for call in server.calls) <= 100_000


def test_a_large_mp3_is_cut_between_frames_at_pauses(server, monkeypatch):
    def frame(gain, number):  # MPEG-1 Layer III, 128 kbit/s, 44.1 kHz, one channel
        return (b"\xff\xfb\x90\xc0" + ((100 << 8 | gain) << 17).to_bytes(8) + b"%d" % number).ljust(417, b" ")

    monkeypatch.setattr("pipebee.core.limits.AUDIO_REQUEST_BYTES", 100_000)
    frames = b"".join(frame(120 if number % 90 < 10 else 180, number) for number in range(800))
    Path("long.mp3").write_bytes(b"ID3\4\0\0\0\0\0\4\xff\xfb\x90\xc0" + frames)
    pipebee.ai_transcribe("long.mp3", jobs=1)
    sent = [call.body["file"].content for call in server.calls]
    assert (b"".join(sent), [len(piece) / 417 for piece in sent]) == (frames, [185, 180, 180, 180, 75])
    for name, head in (("long.flac", b"fLaC"), ("other.mp3", b"")):
        Path(name).write_bytes(head + bytes(100_001))
        with pytest.raises(pipebee.RecordError, match="ffmpeg"):
            pipebee.ai_transcribe(name)


def test_a_mistyped_recording_stops_the_run_before_it_costs(server):
    result = run("ai-transcribe", "call.wav", "none.wav")
    assert (result.status, result.err, server.calls) == (2, "ai-transcribe: none.wav: No such file or directory\n", [])


def test_the_length_of_a_recording_is_reserved(server):
    Path("minute.wav").write_bytes(wav(bytes(60 * 16_000), 8000))
    assert "about $0.0045 (at most $0.0045 " in run("ai-transcribe", "minute.wav", "--dry-run").err
    assert run("ai-transcribe", "minute.wav", "--max-cost", 0.004).status == 4


@pytest.mark.parametrize("model", ["gemini", "gemini:gemini-3.5-transcribe"])
def test_gemini_is_told_the_language_and_a_cut_transcript_fails(model, server):
    assert pipebee.ai_transcribe(Path("call.wav"), model=model, language="sv")["text"] == "hello there"
    assert "sv" in str([server.calls[0].body["contents"][0]["parts"][1:], server.calls[0].body["generationConfig"]])
    server.script = lambda call: (200, gemini_reply([{"text": "hello"}], "MAX_TOKENS"))
    with pytest.raises(pipebee.RecordError, match="cut off"):
        pipebee.ai_transcribe("call.wav", model=model)


def test_moderation_is_packed_and_each_record_gets_its_own_verdict(server):
    records = [{"text": f"{number} {'hate' if number % 7 == 0 else 'love'}"} for number in range(100)]
    result = run("ai-moderate", input=jsonl(records))
    assert [record["categories"] for record in result.records] == [["hate"] * (n % 7 == 0) for n in range(100)]
    assert (result.records[7]["flagged"], result.records[7]["scores"]["hate"], len(server.calls)) == (True, 0.9, 4)
    assert run("ai-moderate", "--only", "flagged", input=jsonl(records)).text == jsonl(records[::7])
    assert list(pipebee.ai_moderate(["0 hate", "1 love", " "], only="clean")) == ["1 love", " "]
    assert (run("ai-moderate", "-r", "0 hate").text, len(server.calls)) == ("true\n", 4)


def test_half_a_surrogate_pair_passes_through(server):
    for name in ("ai-moderate", "ai-image", "ai-speak"):
        assert run(name, input='{"text":"cut \\ud83d"}\n').texts == ["cut \ud83d"]
    assert len(server.calls) == 3


def test_all_of_a_long_text_is_moderated(server):
    verdict = pipebee.ai_moderate("hate " + "calm " * 60_000 + "violence", as_="verdict")["verdict"]
    assert (verdict["categories"], verdict["scores"]["violence"]) == (["hate", "violence"], 0.9)


def test_verdicts_that_cannot_be_matched_are_asked_for_again(server):
    short = {"results": [{"flagged": False}]}
    server.script = lambda call: (200, short) if len(call.body["input"]) > 1 else None
    assert [each["flagged"] for each in pipebee.ai_moderate(["a", "hate", "c"])] == [False, True, False]


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_files_are_uploaded_listed_fetched_and_deleted(provider, server):
    def files(*arguments, **options):
        return run("pipebee", "files", *arguments, "-m", provider, **options)

    uploaded = files("upload", "photo.png", "mask.png", "call.wav")
    assert [(each["path"], each["bytes"], each["created"]) for each in uploaded.records] == [
        (name, os.path.getsize(name), "2027-01-01T00:00:00Z") for name in ("photo.png", "mask.png", "call.wav")
    ]
    assert server.calls[0].headers["authorization"] == f"Bearer key-of-{provider}"
    assert (files("upload", input="photo.png\n").records[0]["id"], len(server.files)) == (uploaded.records[0]["id"], 3)
    listed = files("list")
    assert [each["id"] for each in listed.records] == list(server.files)
    assert files("get", "-o", "back/{filename}", input=listed.out).status == 0
    assert Path("back/call.wav").read_bytes() == wav("hello there")
    assert (files("delete", "--dry-run", input=listed.out).out, len(server.files)) == (b"", 3)
    deleted = files("delete", "file_99", "../models", *server.files)
    assert (deleted.status, len(deleted.records), server.files) == (3, 3, {})
    assert "has no file file_99" in deleted.err
    assert all(call.path.startswith("/v1/files") for call in server.calls)
    assert pipebee.Files(provider).upload("photo.png")["id"] in server.files


def test_a_providers_file_name_cannot_lead_a_download_elsewhere(server):
    store = pipebee.Files("openai")
    [file] = store.upload([Path("photo.png")])
    server.files[file["id"]]["file"].name = "../../photo.png"
    assert store.get(file, output="back/{filename}")["path"] == "back/_._.._photo.png"
    with pytest.raises(pipebee.RecordError, match="stored with openai"):
        pipebee.Files("anthropic").delete(file)
    assert os.path.dirname(store.get(file["id"], output="back/")["path"]) == "back"


def test_a_list_that_goes_round_ends(server):
    server.script = lambda call: (200, {"data": [{"id": "file_1"}], "has_more": True})
    result = run("pipebee", "files", "list", "-m", "openai")
    assert (result.status, [json.loads(result.out)["id"]], "same page" in result.err) == (3, ["file_1"], True)


def test_a_vendors_option_is_sent_and_tells_pictures_apart(server):
    for seed in (1, 2):
        assert run("ai-image", "a bee", "-m", "gemini", "--option", f"generationConfig.seed={seed}").status == 0
    assert [call.body["generationConfig"]["seed"] for call in server.calls] == [1, 2]


@pytest.mark.parametrize("option", ["n=4", "quality=max", "model=other", "generationConfig.maxOutputTokens=99999"])
def test_an_option_cannot_buy_more_than_was_reserved(option, server):
    result = run("ai-image", "a bee", "--option", option)
    assert (result.status, "--option cannot set" in result.err, server.calls) == (2, True, [])


@pytest.mark.parametrize(("flags", "tokens"), [((), 23_719), (("--size", "1024x1024", "--quality", "max"), 7024)])
def test_the_dearest_picture_that_openai_could_choose_is_reserved(flags, tokens, server):
    draw = ("ai-image", "a bee", "-m", "openai:gpt-image-2.5-flare", *flags, "--max-cost")
    assert [run(*draw, tokens * 30e-6 + more).status for more in (0, 0.001)] == [4, 0]
