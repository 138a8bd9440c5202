"""A folder as a cell."""

import itertools
import json
import os
import re
import sys
import threading
from collections.abc import Iterator

from pipebee.core import limits
from pipebee.core.errors import RecordError, check_folder
from pipebee.core.files import write_atomically
from pipebee.core.process import minimal_environment, run_bounded
from pipebee.skep.builtin import search
from pipebee.skep.builtin.common import add_delegate, page
from pipebee.skep.engine.cells import Cell
from pipebee.skep.engine.loop import Context
from pipebee.skep.engine.markup import tag
from pipebee.tools.folder import Folder


def folder_cell(path: str | os.PathLike[str], name: str = "files") -> Cell:
    """Browse, grep and read under `path` with the key `read`, and change files there with `write`.

    What is hidden there, such as .env and what git ignores, is out of reach.
    """
    check_folder(os.fspath(path))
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
        if not os.path.isdir(full := self.folder.resolve_visible(path)):
            raise RecordError(f"there is no folder {path}")
        start = max(start, 1)
        entries = self.folder.names(full)
        names, has_more = page(map(_quoted, entries[start - 1 :]))
        return "\n".join(names) + (f"\n[More from start {start + len(names)}.]" if has_more else "") or "(empty)"

    def grep(self, pattern: str, path: str = ".", ignore_case: bool = False) -> str:
        """Find the lines that match a Python regular expression, in a text file or in all under a folder."""
        if not os.path.isdir(full := self.folder.resolve_visible(path)):
            self._text_file(path)
        inner = os.path.relpath(full, self.folder.root)
        files = self.folder.files(inner) if os.path.isdir(full) else [inner]
        found = run_bounded(
            [sys.executable, "-ISWerror", search.__file__],
            limits.GREP_SECONDS,
            text=json.dumps([self.folder.root, files, pattern, ignore_case]),
            env=minimal_environment(),
            most_bytes=16 * limits.PAGE_CHARACTERS,  # over a page, however it is escaped
        )
        if found.status and not found.cut_short:
            raise RecordError(found.err.strip().rpartition("\n")[2] or f"the search ended with status {found.status}")
        matches = map(json.loads, found.out.split("\n")[:-1])
        lines, has_more = page(f"{_quoted(file)}:{number}:{text}" for file, number, text in matches)
        if has_more or found.cut_short:
            why = "There are more" if has_more else f"The search was {found.cut_short}"
            lines.append(f"[{why}; narrow the pattern or the path.]")
        return "\n".join(lines) or "No line matches."

    def read(self, path: str, line: int = 1) -> str:
        """Read a page of a text file, starting at a line. Each line has its number and a colon before it."""
        line = max(line, 1)
        lines, has_more = page(itertools.islice(self._numbered(path), line - 1, None))
        more = [f"[More from line {line + len(lines)}.]"] if has_more else []
        return "\n".join([*lines, *more]) or f"There is no line {line}."

    def write(self, ctx: Context, path: str, text: str) -> str:
        """Create a text file, or replace all of one."""
        full = self.folder.resolve_visible(path)
        if os.path.exists(full) and not (os.path.isfile(full) and os.access(full, os.W_OK)):
            raise RecordError(f"{path} is not a file that can be written")
        content = text.encode()
        with self._writing:
            os.makedirs(os.path.dirname(full), exist_ok=True)
            open(full, "ab").close()  # so that a new file gets the usual permissions
            write_atomically(full, content)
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
        if not os.path.isfile(full := self.folder.resolve_visible(path)):
            raise RecordError(f"there is no file {path}")
        try:
            search.open_text(full).close()
        except (OSError, ValueError) as error:
            raise RecordError(f"{path} cannot be read: {getattr(error, 'strerror', error)}") from None
        return full

    def _numbered(self, path: str) -> Iterator[str]:
        """Lines as grep counts them. Of a very long one, only the start is ever held."""
        most = limits.PAGE_CHARACTERS - 100
        with search.open_text(self._text_file(path)) as file:
            for number, start in enumerate(iter(lambda: file.readline(most), ""), 1):
                piece, skipped = start, 0
                while not piece.endswith("\n") and (piece := file.readline(1 << 20)):
                    skipped += len(piece.rstrip("\r\n"))
                yield f"{number}:" + start.rstrip("\r\n") + (f" [{skipped:,} more characters]" if skipped else "")


def _quoted(name: str) -> str:
    """A name with a line end in it, or with bytes that are no text, as the JSON string that a mind must write."""
    return name if name.isprintable() else json.dumps(name)
