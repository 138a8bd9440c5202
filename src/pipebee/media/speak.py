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
from pipebee.llm.types import Http
from pipebee.media import gemini, wav
from pipebee.media.billing import MediaReply, MediaUsage, post, send_paid
from pipebee.media.inputs import inspect_file, kind_of
from pipebee.media.outputs import Destination
from pipebee.media.routing import choose
from pipebee.media.runner import MediaRunner, RecordWork
from pipebee.vectors.chunks import sentence_spans

_ENDINGS = ("wav", "mp3", "opus", "aac", "flac")
_JOINABLE = ("wav", "mp3", "aac")  # the last two are bare frames, which may simply follow one another
_PIECE_CHARACTERS = 2000
_MOST_TOKENS = 16_384
_GEMINI_RATE = 24_000


@dataclass(frozen=True)
class _SpeechSettings:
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
    runner = MediaRunner(client, model)
    is_gemini = model.provider == "gemini"
    if speed is not None and is_gemini:
        raise UsageError("gemini has nothing like --speed; ask for a pace with --style")
    destination = Destination(client, output, force, _ENDINGS[:1] if is_gemini else _ENDINGS, format)
    settings = _SpeechSettings(voice or catalog.VOICES.get(model.provider, ""), style, speed, destination.ending)

    def plan(record: Record) -> RecordWork[str]:
        check_unused(record, [name])
        text = prose(view(record.data, fields)).strip()
        if not 0 < len(text) <= limits.SPEECH_CHARACTERS:
            raise RecordError(f"a text to speak is 1 to {limits.SPEECH_CHARACTERS:,} characters long")
        if len(text) > _PIECE_CHARACTERS and settings.format not in _JOINABLE:
            raise RecordError(f"a text of over {_PIECE_CHARACTERS:,} characters needs one of {', '.join(_JOINABLE)}")
        mock = runner.mocked(text, "the path of a sound file")
        key = runner.key(text, astuple(settings), mock)
        path = destination.claim(record, key, text)

        def make() -> bytes:
            return inspect_file(mock, limits.UPLOAD_BYTES).read() if mock else _whole(runner, text, settings)

        return RecordWork(lambda: destination.fill(path, key, make), (path, key.hex()))

    return runner.run(batches, plan, lambda record, path: record.adding({name: path}))


def _whole(runner: MediaRunner, text: str, settings: _SpeechSettings) -> bytes:
    def piece(words: str) -> bytes:
        key = runner.key("piece", words, astuple(settings))
        return runner.cached_bytes(key, lambda: _ask(runner.client, runner.model, words, settings))

    pieces = runner.in_pieces(piece, [text[a:b] for a, b in sentence_spans(text, _PIECE_CHARACTERS, 0)])
    kinds = {kind_of(sound) or settings.format for sound in pieces}
    if len(pieces) > 1 and not (len(kinds) == 1 and kinds <= set(_JOINABLE)):
        raise RecordError(f"the server ignored the format {settings.format}, and its pieces cannot be joined")
    return wav.joined(pieces) if kinds == {"wav"} else b"".join(pieces)


def _ask(client: Client, model: Model, text: str, settings: _SpeechSettings) -> bytes:
    size = tokens.byte_length(text + (settings.style or ""))
    # Speech runs at about two tokens a letter; digits and signs take several times as long to say.
    worst = MediaUsage(size + 64, min(_MOST_TOKENS, 512 + 8 * size), input_characters=len(text))
    likely = MediaUsage(tokens.estimate(text), min(_MOST_TOKENS, 2 * size), input_characters=len(text))

    def run(http: Http) -> MediaReply:
        if model.provider == "gemini":
            return _from_gemini(http, model, text, settings, worst.output_tokens)
        return _from_compat(http, model, text, settings)

    sound: bytes = send_paid(client, model, run, likely, worst)
    return sound


def _from_gemini(http: Http, model: Model, text: str, settings: _SpeechSettings, most_tokens: int) -> MediaReply:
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
        "speechConfig": {"voiceConfig": {"prebuiltVoiceConfig": {"voiceName": settings.voice}}},
    }
    part: dict[str, Any] = {"text": text, **({"speechMetadata": {"style": settings.style}} if settings.style else {})}
    return gemini.generate(http, model, [part], config, sound_in)


def _from_compat(http: Http, model: Model, text: str, settings: _SpeechSettings) -> MediaReply:
    request = {"model": model.name, "input": text, "voice": settings.voice, "response_format": settings.format}
    extras = {"instructions": settings.style, "speed": settings.speed}
    sound = post(http, "/audio/speech", request | {name: value for name, value in extras.items() if value}).content
    if kind_of(sound) == "wav":
        return MediaReply(wav.joined([sound]))
    is_sound = kind_of(sound) in ("mp3", "ogg", "aac", "flac") or sound[:1] == b"\xff"  # how a bare frame starts
    return MediaReply(sound, refusal="" if is_sound else "what it sent is no sound")
