"""A record may name only a file that is in the working folder and is not hidden."""

import os
from pathlib import Path

import pytest

import pipebee
from support import media_fixtures
from support.media import samples, wav
from support.shell import jsonl, run

server = media_fixtures.server
REFUSED = {
    "../other/.hid/c.wav": "is outside the working folder",
    "link.wav": "is outside the working folder",
    ".hid/c.wav": "is hidden",
}
senders = pytest.mark.parametrize("command", [["ai-transcribe"], ["pipebee", "files", "upload"]], ids=" ".join)


@pytest.fixture(autouse=True)
def recordings(server, monkeypatch):
    for name in ("other/.hid/c.wav", "here/.hid/c.wav", "here/plain.wav"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(wav(samples("hello")))
    monkeypatch.chdir("here")
    monkeypatch.setenv("AI_MODEL", "compat:m")
    os.symlink("../other/.hid/c.wav", "link.wav")


@senders
@pytest.mark.parametrize("path", REFUSED)
def test_a_record_cannot_send_a_hidden_or_outside_file(server, command, path):
    result = run(*command, input=jsonl([{"path": path}]))
    assert result.status == 3
    assert f"{path} {REFUSED[path]}; " in result.err
    assert not server.calls


@senders
def test_a_record_can_send_a_plain_file(command):
    assert run(*command, input=jsonl([{"path": "plain.wav"}])).status == 0


@senders
def test_an_argument_can_name_any_file(command):
    assert run(*command, *REFUSED).status == 0


def test_a_path_passed_in_python_can_name_any_file():
    assert "text" in pipebee.ai_transcribe("../other/.hid/c.wav")


@senders
def test_allow_dir_permits_a_folder(command):
    record = jsonl([{"path": "../other/.hid/c.wav"}])
    assert run(*command, "--allow-dir", "../other/.hid", input=record).status == 0


def test_a_dict_passed_in_python_is_a_record(server):
    record = {"path": "../other/.hid/c.wav"}
    for send in (pipebee.ai_transcribe, pipebee.Files().upload):
        with pytest.raises(pipebee.PipebeeError, match="outside the working folder"):
            send(record)
        with pytest.raises(pipebee.PipebeeError, match="is hidden"):
            send(record, allow_dirs="../other")
    assert not server.calls
    assert "text" in pipebee.ai_transcribe(record, allow_dirs="../other/.hid")
