"""Speech from text."""

import re
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any

from pipebee.core import limits
from pipebee.core.errors import RecordError, UsageError
from pipebee.core.records import Batches, Record, Stream, check_fields, check_unused, prose, view
from pipebee.llm import catalog
from pipebee.llm.client import Client
from pipebee.llm.models import Model
from pipebee.llm.spending import tokens
from pipebee.media import gemini, wav
from pipebee.media.choice import choose
from pipebee.media.each import Job, each, in_pieces, key_of, remembered_bytes, scripted
from pipebee.media.inputs import kind_of, look_at
from pipebee.media.outputs import Destination
from pipebee.media.paying import Call, Outcome, Used, buy, post
from pipebee.ops.engine import written
from pipebee.vectors.chunks import sentence_spans

_ENDINGS = ("wav", "mp3", "opus", "aac", "flac")
_JOINABLE = ("wav", "mp3", "aac")  # the last two are bare frames, which may simply follow one another
_PIECE_CHARACTERS = 2000
_MOST_TOKENS = 16_384
_GEMINI_RATE = 24_000


@dataclass(frozen=True)
class _Manner:
    voice: str
    style: str | None
    speed: float | None
    format: str


def speak(
    batches: Batches,
    client: Client,
    *,
    voice: str | None = None,
    style: str | None = None,
    speed: float | None = None,
    format: str | None = None,
    output: str | None = None,
    force: bool = False,
    fields: Sequence[str] = (),
    into: str | None = None,
) -> Stream:
    """Each record with the `path` of a file in which it is read aloud. Streams.

    A long text is spoken in pieces that end with a sentence, each cached by itself.
    """
    check_fields(fields)
    model, name = choose(client), into or "path"
    is_gemini = model.provider == "gemini"
    if speed is not None and is_gemini:
        raise UsageError("gemini has nothing like --speed; ask for a pace with --style")
    destination = Destination(client, output, force, _ENDINGS[:1] if is_gemini else _ENDINGS, format)
    manner = _Manner(voice or catalog.VOICES.get(model.provider, ""), style, speed, destination.ending)

    def job_of(record: Record) -> Job:
        check_unused(record, [name])
        text = prose(view(record.data, fields)).strip()
        if not 0 < len(text) <= limits.SPEECH_CHARACTERS:
            raise RecordError(f"a text to speak is 1 to {limits.SPEECH_CHARACTERS:,} characters long")
        if len(text) > _PIECE_CHARACTERS and manner.format not in _JOINABLE:
            raise RecordError(f"a text of over {_PIECE_CHARACTERS:,} characters needs one of {', '.join(_JOINABLE)}")
        mock = scripted(client, model, text, "the path of a sound file")
        key = key_of(client, model, text, astuple(manner), mock)
        path = destination.claim(record, key, text)

        def make() -> bytes:
            return look_at(mock, limits.UPLOAD_BYTES).read() if mock else _whole(client, model, text, manner)

        return Job(lambda: destination.fill(path, key, make), path, key.hex())

    return written(each(client, model, batches, job_of), lambda record, path: record.adding({name: path}))


def _whole(client: Client, model: Model, text: str, manner: _Manner) -> bytes:
    def piece(words: str) -> bytes:
        key = key_of(client, model, "piece", words, astuple(manner))
        return remembered_bytes(client, key, lambda: _ask(client, model, words, manner))

    pieces = in_pieces(client, model, piece, [text[a:b] for a, b in sentence_spans(text, _PIECE_CHARACTERS, 0)])
    kinds = {kind_of(sound) or manner.format for sound in pieces}
    if len(pieces) > 1 and not (len(kinds) == 1 and kinds <= set(_JOINABLE)):
        raise RecordError(f"the server ignored the format {manner.format}, and its pieces cannot be joined")
    return wav.joined(pieces) if kinds == {"wav"} else b"".join(pieces)


def _ask(client: Client, model: Model, text: str, manner: _Manner) -> bytes:
    size = tokens.byte_length(text + (manner.style or ""))
    # Speech runs at about two tokens a letter; digits and signs take several times as long to say.
    worst = Used(size + 64, min(_MOST_TOKENS, 512 + 8 * size), input_characters=len(text))
    likely = Used(tokens.estimate(text), min(_MOST_TOKENS, 2 * size), input_characters=len(text))

    def run(call: Call) -> Outcome:
        if model.provider == "gemini":
            return _from_gemini(call, model, text, manner, worst.output_tokens)
        return _from_compat(call, model, text, manner)

    sound: bytes = buy(client, model, run, likely, worst)
    return sound


def _from_gemini(call: Call, model: Model, text: str, manner: _Manner, most_tokens: int) -> Outcome:
    def sound_in(parts: gemini.Parts) -> bytes | None:
        files = []
        for content, media_type in filter(None, (gemini.blob([part]) for part in parts)):
            rate = re.search(r"rate=(\d+)", media_type)
            is_raw = not content.startswith(b"RIFF")
            if not content or (is_raw and not re.match("(?i)audio/(l16|pcm)", media_type)):
                return None
            files.append(wav.from_samples(content, int(rate[1]) if rate else _GEMINI_RATE) if is_raw else content)
        return wav.joined(files) if files else None

    config = {
        "responseModalities": ["AUDIO"],
        "maxOutputTokens": most_tokens,
        "speechConfig": {"voiceConfig": {"prebuiltVoiceConfig": {"voiceName": manner.voice}}},
    }
    part: dict[str, Any] = {"text": text, **({"speechMetadata": {"style": manner.style}} if manner.style else {})}
    return gemini.generate(call, model, [part], config, sound_in)


def _from_compat(call: Call, model: Model, text: str, manner: _Manner) -> Outcome:
    request = {"model": model.name, "input": text, "voice": manner.voice, "response_format": manner.format}
    extras = {"instructions": manner.style, "speed": manner.speed}
    sound = post(call, "/audio/speech", request | {name: value for name, value in extras.items() if value}).content
    if kind_of(sound) == "wav":
        return Outcome(wav.joined([sound]))
    is_sound = kind_of(sound) in ("mp3", "ogg", "aac", "flac") or sound[:1] == b"\xff"  # how a bare frame starts
    return Outcome(sound, refusal="" if is_sound else "what it sent is no sound")
