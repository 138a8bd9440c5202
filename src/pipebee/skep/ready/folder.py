"""A folder as a cell."""

import itertools
import os
import re
import threading
from collections.abc import Iterator

from pipebee.core import limits
from pipebee.core.errors import RecordError, UsageError
from pipebee.core.files import replacing
from pipebee.core.process import plain_environment, run_bounded
from pipebee.skep.engine.cells import Cell
from pipebee.skep.engine.life import Context
from pipebee.skep.engine.markup import tag
from pipebee.skep.engine.views import cut
from pipebee.skep.ready.common import add_delegate, page
from pipebee.tools.folder import Folder
from pipebee.tools.tool import outcome

_MATCH_CHARACTERS = 300
_SKIPPED = ("--exclude=.*", "--exclude-dir=.?*", "--exclude-dir=node_modules", "--exclude-dir=__pycache__")


def folder_cell(path: str | os.PathLike[str], name: str = "files") -> Cell:
    """Browse, grep and read under `path` with the key `read`, and change files there with `write`."""
    if not os.path.isdir(path):
        raise UsageError(f"{os.fspath(path)}: there is no such folder")
    files = _Files(Folder(os.fspath(path), "this cell's folder"))
    cell = Cell(name, f"The files of the folder {os.path.basename(files.folder.root)}.")
    cell.enter(files.state)
    cell.show(lambda state: tag("folder", state["listing"], path="."))
    for function in (files.browse, files.grep, files.read):
        cell.action(locks="read")(function)
    for writing in (files.write, files.edit):
        cell.action(locks="write")(writing)
    add_delegate(cell)
    return cell


class _Files:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._writing = threading.RLock()

    def state(self, ctx: Context) -> dict[str, str | None]:
        return {"listing": self.browse() if "read" in ctx.keys else None}

    def browse(self, path: str = ".", start: int = 1) -> str:
        """List a folder, from its name number `start`."""
        if not os.path.isdir(self.folder.resolve(path)):
            raise RecordError(f"there is no folder {path}")
        start = max(start, 1)
        names, has_more = page(self.folder.read_file(path).split("\n")[start - 1 :])
        return "\n".join(names) + (f"\n[More from start {start + len(names)}.]" if has_more else "") or "(empty)"

    def grep(self, pattern: str, path: str = ".", ignore_case: bool = False) -> str:
        """Find the lines that match a POSIX extended regular expression, in a file or all under a folder."""
        relative = os.path.relpath(full := self.folder.resolve(path), self.folder.root)
        if not os.path.exists(full):
            raise RecordError(f"there is no file or folder {path}")
        if re.search(r"(?<!\\)(\\[dD]|\(\?)", pattern):  # grep would take these for something else, and find nothing
            raise RecordError(r"the pattern is not POSIX; write [0-9] for \d, and use no (?...)")
        # -r follows no link below its argument. A hidden file is searched only when it is asked for.
        is_hidden = re.search(r"(^|/)(\.[^/]|node_modules|__pycache__)", relative)
        flags = ["-rnHIEs", "--null", "--devices=skip", *(() if is_hidden else _SKIPPED), *["-i"] * ignore_case]
        argv = ["grep", *flags, "-e", pattern, "--", "./-" if relative == "-" else relative]
        found = run_bounded(argv, limits.GREP_SECONDS, env=plain_environment(), cwd=self.folder.root)
        if not found.out and (found.err or found.cut_short):
            raise RecordError(outcome(found, ()).text)
        matches = [line.removeprefix("./").partition("\0") for line in found.out.split("\n") if "\0" in line]
        matches.sort(key=lambda match: match[0])
        lines, has_more = page(f"{file}:{cut(text.rstrip(), _MATCH_CHARACTERS)}" for file, _, text in matches)
        more = ["[There are more; narrow the pattern or the path.]"] if has_more or found.cut_short else []
        return "\n".join([*lines, *more]) or "No line matches."

    def read(self, path: str, line: int = 1) -> str:
        """Read a page of a text file, starting at a line. Each line has its number and a colon before it."""
        line = max(line, 1)
        lines, has_more = page(itertools.islice(self._numbered(path), line - 1, None))
        more = [f"[More from line {line + len(lines)}.]"] if has_more else []
        return "\n".join([*lines, *more]) or f"There is no line {line}."

    def write(self, ctx: Context, path: str, text: str) -> str:
        """Create a text file, or replace all of one."""
        full = self.folder.resolve(path)
        if ".git" in os.path.relpath(full, self.folder.root).lower().split(os.sep):
            raise RecordError(f"{path} is Git's own, and what is written there can run as a command")
        if os.path.exists(full) and not (os.path.isfile(full) and os.access(full, os.W_OK)):
            raise RecordError(f"{path} is not a file that can be written")
        content = text.encode()
        with self._writing:
            os.makedirs(os.path.dirname(full), exist_ok=True)
            open(full, "ab").close()  # so that a new file gets the usual permissions
            with replacing(full) as scratch, open(scratch, "wb") as file:
                file.write(content)
        ctx.update(**self.state(ctx))
        return f"Wrote {path}."

    def edit(self, ctx: Context, path: str, old: str, new: str) -> str:
        """Replace the one place in a file where the text `old` occurs."""
        with self._writing:
            if os.path.getsize(full := self._text_file(path)) > limits.SETTINGS_FILE_BYTES:
                raise RecordError(f"{path} is too large to edit")
            with open(full, encoding="utf-8", newline="") as file:
                text = file.read()
            if text.count("\r\n") * 2 > text.count("\n"):
                old, new = (re.sub(r"\r?\n", "\r\n", each) for each in (old, new))
            if (places := text.count(old)) != 1:
                raise RecordError(f"the old text occurs {places} times in {path}, and must occur once")
            return self.write(ctx, path, text.replace(old, new))

    def _text_file(self, path: str) -> str:
        if not os.path.isfile(full := self.folder.resolve(path)):
            raise RecordError(f"there is no file {path}")
        with open(full, "rb") as file:
            if b"\0" in file.read(8192):
                raise RecordError(f"{path} is not UTF-8 text")
        return full

    def _numbered(self, path: str) -> Iterator[str]:
        """Lines as grep counts them. Of a very long one, only the start is ever held."""
        most = limits.PAGE_CHARACTERS - 100
        with open(self._text_file(path), encoding="utf-8-sig", errors="replace", newline="\n") as file:
            for number, start in enumerate(iter(lambda: file.readline(most), ""), 1):
                piece, skipped = start, 0
                while not piece.endswith("\n") and (piece := file.readline(1 << 20)):
                    skipped += len(piece.rstrip("\r\n"))
                yield f"{number}:" + start.rstrip("\r\n") + (f" [{skipped:,} more characters]" if skipped else "")
