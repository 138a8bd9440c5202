"""How long a recording is, and how to cut a large one at pauses without decoding it."""

import array
import contextlib
import itertools
import mmap
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pipebee.core import limits
from pipebee.core.errors import RecordError
from pipebee.media import wav
from pipebee.media.inputs import AUDIO, Input, ending_of, inspect_file, usual

_SHRINK = "convert it with: ffmpeg -i FILE -vn -ac 1 -b:a 48k talk.mp3"
_LEAST_BYTES_PER_SECOND = 750  # Opus at its thinnest, for a file that does not tell its length
_SEARCH_SECONDS = 20
_PAUSE_SECONDS = 0.25
_STEP_SECONDS = 0.025
_HEADER_BYTES = 128
_MP3_RATES = (44_100, 48_000, 32_000)
_MP3_KBITS = {
    True: (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0),
    False: (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0),
}


@dataclass(frozen=True)
class Piece:
    """The bytes of `sound` from `start` to `end`. With a `wav_format` they are bare samples."""

    sound: Input
    start: int
    end: int
    seconds: float
    wav_format: bytes = b""

    def read(self) -> bytes:
        with self.sound.opened() as file:
            file.seek(self.start)
            content = file.read(self.end - self.start)
        return wav.file_of(self.wav_format, [content]) if self.wav_format else content


def recording(path: str) -> Input:
    found = inspect_file(path, limits.RECORDING_BYTES, f"; {_SHRINK}")
    if not found.kind and usual(ending_of(path)) == "mp3":  # which has no signature to speak of
        return replace(found, kind="mp3")
    if found.kind not in AUDIO:
        raise RecordError(f"{path}: not a recording in one of {', '.join(sorted(AUDIO))}")
    return found


def pieces(sound: Input, most_bytes: int) -> list[Piece]:
    """All of the recording, in pieces that can each be played, of at most `most_bytes`."""
    if sound.size <= most_bytes:
        return [Piece(sound, 0, sound.size, _seconds(sound))]
    if cut := {"wav": _wav_pieces, "mp3": _mp3_pieces}.get(sound.kind):
        with sound.opened() as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            if found := list(cut(sound, content, most_bytes - _HEADER_BYTES)):
                return found
    raise RecordError(f"{sound.path}: over {most_bytes:,} bytes, and only plain WAV and MP3 can be cut up; {_SHRINK}")


def _seconds(sound: Input) -> float:
    """The length, or a bound on it."""
    from tinytag import TinyTag, TinyTagException

    seconds, longest = None, sound.size / _LEAST_BYTES_PER_SECOND
    with contextlib.suppress(TinyTagException), sound.opened() as file:
        seconds = TinyTag.get(f"sound.{sound.kind}", file_obj=file, tags=False).duration
    # A WAV that was written to a pipe claims the greatest length that its header can hold.
    return longest if not seconds or (sound.kind == "wav" and seconds > longest) else seconds


def _quietest(loudness: Sequence[float]) -> int:
    """The middle of the quietest stretch, and the last of equals."""
    width = min(len(loudness), round(_PAUSE_SECONDS / _STEP_SECONDS))
    starts = range(len(loudness) - width, -1, -1)
    return min(starts, key=lambda start: sum(loudness[start : start + width])) + width // 2


def _wav_pieces(sound: Input, content: mmap.mmap, most_bytes: int) -> Iterator[Piece]:
    import numpy as np

    format, start, end = wav.layout(content)
    code, channels, rate, _, block, bits = struct.unpack_from("<HHIIHH", format.ljust(16, b"\0"))
    code = format[24] if code == 0xFFFE and len(format) > 24 else code
    step = int(rate * _STEP_SECONDS) * block
    if not (0 < step < most_bytes // 4 and block == channels * bits // 8):
        return
    if (code, bits) not in ((1, 8), (1, 16), (1, 24), (1, 32), (3, 32)):
        return

    def loudness(at: int) -> float:
        raw = np.frombuffer(content[at : at + step], np.uint8).reshape(-1, bits // 8)
        samples = raw.view("<f4") if code == 3 else raw if bits == 8 else raw[:, -2:].copy().view("<i2")
        return float(samples.std())

    while start < end:
        cut = end
        if end - start > most_bytes:
            steps = most_bytes // step
            places = [start + n * step for n in range(_search_from(0, steps), steps)]
            cut = places[_quietest([loudness(at) for at in places])]
        yield Piece(sound, start, cut, (cut - start) / (rate * block), format)
        start = cut


def _search_from(first: int, last: int) -> int:
    """Where to start looking for a pause, in a piece that may run from step `first` to step `last`."""
    return max(first + (last - first + 1) // 2, last - round(_SEARCH_SECONDS / _STEP_SECONDS))


def _mp3_pieces(sound: Input, content: mmap.mmap, most_bytes: int) -> Iterator[Piece]:
    import bisect

    starts, at, frame_seconds = array.array("q"), 0, 0.0
    if content[:3] == b"ID3":
        at = 10 + sum(byte << shift for byte, shift in zip(content[6:10], (21, 14, 7, 0), strict=True))
    first_byte, framed_bytes = at, 0
    while at >= 0 and at < len(content):
        size, seconds = _frame(content[at : at + 4])
        if size:
            starts.append(at)
            at, frame_seconds, framed_bytes = at + size, frame_seconds or seconds, framed_bytes + size
        else:  # a tag, or damage
            at = content.find(b"\xff", at + 1)
    if framed_bytes < 0.9 * (len(content) - first_byte) or not starts:
        return
    starts.append(len(content))
    # A first frame that gives the length of the whole would be wrong about a piece.
    first = int(any(mark in content[starts[0] : starts[0] + 48] for mark in (b"Xing", b"Info", b"VBRI")))
    cuts = [first]
    while starts[-1] - starts[cuts[-1]] > most_bytes:
        last = bisect.bisect_right(starts, starts[cuts[-1]] + most_bytes) - 1
        if not (frames := range(_search_from(cuts[-1], last), last)):
            return
        cuts.append(frames[_quietest([_gain(content[starts[n] : starts[n] + 16]) for n in frames])])
    for begin, end in itertools.pairwise([*cuts, len(starts) - 1]):
        yield Piece(sound, starts[begin], starts[end], (end - begin) * frame_seconds)


def _frame(head: bytes) -> tuple[int, float]:
    """The bytes and seconds of the Layer III frame that starts so, or zeros."""
    if len(head) < 4 or head[0] != 0xFF or head[1] & 0xE6 != 0xE2:
        return 0, 0
    version, rate_index = head[1] >> 3 & 3, head[2] >> 2 & 3
    kbits = _MP3_KBITS[version == 3][head[2] >> 4]
    if version == 1 or rate_index == 3 or not kbits:
        return 0, 0
    rate, samples = _MP3_RATES[rate_index] // {3: 1, 2: 2, 0: 4}[version], 1152 if version == 3 else 576
    return samples * 125 * kbits // rate + (head[2] >> 1 & 1), samples / rate


def _gain(frame: bytes) -> int:
    """The scale that an encoder gives a frame follows its loudness, unless the frame holds next to nothing."""
    is_mono, has_checksum = frame[3] >> 6 == 3, not frame[1] & 1
    skipped_bits = (18 if is_mono else 20) if frame[1] >> 3 & 3 == 3 else (9 if is_mono else 10)
    side = int.from_bytes(frame[4 + 2 * has_checksum :][:8]) >> (64 - skipped_bits - 29)
    return side & 0xFF if side >> 8 & 0x1FF else 0
