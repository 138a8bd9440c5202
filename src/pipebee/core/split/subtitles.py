"""SubRip and WebVTT subtitles as cues."""

import re
from collections.abc import Iterator
from typing import Any

from pipebee.core.records import Entry, Record, unreadable
from pipebee.core.source import Source
from pipebee.core.split import plain

_TIME = r"((?:\d{1,4}:)?\d\d?:\d\d(?:[.,]\d{1,3})?)"
_TIMING = re.compile(rf"(?m)^[ \t]*{_TIME}[ \t]*-->[ \t]*{_TIME}.*\n?")
_CUE_NUMBER = re.compile(r"(?:^|\n)\d+[ \t]*\n\Z")
_NOT_A_CUE = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)\b")
_VOICE = re.compile(r"<v(?:\.[\w.-]+)? ([^<>]+)>")
_STYLING = re.compile(r"</?(?:[biuvc]|font|lang|ruby|rt)(?:[ .][^<>]*)?>|<[\d:.]+>|\{\\an\d\}")


def is_subtitles(lines: list[str]) -> bool:
    return lines[0].startswith("WEBVTT") or (lines[0].strip().isdigit() and any(map(_TIMING.match, lines[1:2])))


def cues(source: Source, named: bool) -> Iterator[Entry]:
    """Each cue that has text, with its `start` and `end` in seconds and any `speaker`."""
    import html

    is_vtt = source.head_text().lstrip().startswith("WEBVTT")
    for line, block, _ in plain.paragraphs(source):
        timings = list(_TIMING.finditer(block))  # several, if the blank lines between cues are missing
        if not timings and not _NOT_A_CUE.match(block):
            yield unreadable(block, source.name, line, "this cue has no times; add them, or use --split paragraphs")
        counted = 0
        for timing, following in zip(timings, [*timings[1:], None], strict=False):
            body = _CUE_NUMBER.sub("", block[timing.end() : following.start()]) if following else block[timing.end() :]
            line += block.count("\n", counted, timing.end())
            counted = timing.end()
            fields: dict[str, Any] = {"start": _seconds(timing[1]), "end": _seconds(timing[2])}
            if voices := _VOICE.findall(body):
                fields["speaker"] = ", ".join(dict.fromkeys(voices))
            if text := _STYLING.sub("", body).strip():
                piece = (line, html.unescape(text) if is_vtt else text, None)
                for entry in plain.records([piece], source, named):
                    yield entry.adding(fields) if isinstance(entry, Record) else entry


def _seconds(time: str) -> float:
    parts = reversed(time.replace(",", ".").split(":"))
    return round(sum(float(part) * 60.0**place for place, part in enumerate(parts)), 3)
