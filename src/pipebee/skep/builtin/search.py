"""grep, as a process of its own, so that a pattern which never ends can be stopped. It imports nothing of ours.

It reads [root, files, pattern, ignore_case], and writes [file, line, text] for each match, until it is stopped.
"""

import contextlib
import itertools
import json
import os
import re
import sys
from collections.abc import Iterator
from typing import TextIO

_BLOCK_CHARACTERS = 1 << 20
_SHOWN_CHARACTERS = 300


def open_text(path: str) -> TextIO:
    """Lines end only at LF. Raises ValueError for a binary file."""
    with open(path, "rb") as file:
        if b"\0" in file.read(8192):
            raise ValueError("it is not UTF-8 text")
    return open(path, encoding="utf-8-sig", errors="replace", newline="\n")


def _matches(path: str, pattern: re.Pattern[str]) -> Iterator[tuple[int, str]]:
    """Each line's number, and of a long line the part around the match."""
    first = 1
    with contextlib.suppress(OSError, ValueError), open_text(path) as file:
        while block := file.read(_BLOCK_CHARACTERS) + file.readline(16 * _BLOCK_CHARACTERS):
            lines = block.replace("\r\n", "\n").removesuffix("\n").split("\n")
            found = list(map(pattern.search, lines))
            for number, match in zip(itertools.compress(itertools.count(first), found), filter(None, found)):  # noqa: B905
                start = max(0, min(match.start() - _SHOWN_CHARACTERS // 3, len(match.string) - _SHOWN_CHARACTERS))
                end = start + _SHOWN_CHARACTERS
                yield number, "..." * (start > 0) + match.string[start:end] + "..." * (end < len(match.string))
            first += block.count("\n")


def _main(root: str, files: list[str], expression: str, ignore_case: bool) -> None:
    try:
        pattern = re.compile(expression, re.IGNORECASE * ignore_case)
    except (re.error, Warning, OverflowError, RecursionError) as error:  # [[:digit:]] gets only a warning
        sys.exit(f"the pattern is not a Python regular expression: {error}")
    for file in sorted(files, key=lambda file: file.split("/")):
        if not os.path.islink(path := os.path.join(root, file)):  # what it leads to is searched under its own name
            for number, text in _matches(path, pattern):
                print(json.dumps([file, number, text]), flush=True)


if __name__ == "__main__":
    _main(*json.load(sys.stdin))
