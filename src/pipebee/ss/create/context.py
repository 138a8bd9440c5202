"""Reference material for the model, from URLs, files and folders."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from urllib.parse import urlsplit

from pipebee.core import jsonio, limits
from pipebee.core.errors import RecordError, UsageError, path_error
from pipebee.core.text import count, public_address
from pipebee.ss.create.git import git
from pipebee.tools.folder import Folder
from pipebee.tools.tool import CUT_NOTE

_LIMIT = f"the limit of {limits.SS_CONTEXT_CHARACTERS:,} characters of context"
_LIST = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")


def gather(sources: Sequence[str], report: Callable[[str], object]) -> str:
    """Each document whole, under its name. Folders come last, and give the files that still fit."""
    parts: list[str] = []
    left = limits.SS_CONTEXT_CHARACTERS
    for source in sorted(dict.fromkeys(sources), key=os.path.isdir):
        if not os.path.isdir(source):
            is_url = source.lower().startswith(("http://", "https://"))
            name = public_address(source) if is_url else source
            parts.append(_document(name, _fetched(source, name) if is_url else _text(source, left)))
            if (left := left - len(parts[-1])) < 0:
                raise UsageError(f"{name}: over {_LIMIT}; give a part of it")
            continue
        folder, before, too_long = Folder(source, source), len(parts), []
        for name in _listed(folder.root):
            try:
                part = _document(os.path.normpath(f"{source}/{name}"), _text(folder.resolve(name), left))
            except UsageError:
                continue
            if len(part) > left:
                too_long.append(name)
            else:
                parts.append(part)
                left -= len(part)
        if len(parts) == before:
            raise UsageError(f"{source}: " + (f"no file fits {_LIMIT}" if too_long else "it has no text files"))
        if too_long:
            report(f"{source}: {count(len(too_long), 'file')} left out at {_LIMIT}, the first being {too_long[0]}")
    return "".join(parts)


def _document(name: str, text: str) -> str:
    return f"<document name={jsonio.as_text([name])[1:-1]}>\n{text}\n</document>\n"


def _fetched(url: str, name: str) -> str:
    from pipebee.tools.web import Web

    try:
        text = Web([urlsplit(url).hostname or ""]).fetch_url(url)  # the user named this host, but not a redirect's
    except RecordError as error:  # without its remedy, which names a flag that ss-create lacks
        raise UsageError(error.cause, place=name) from None
    except ValueError as error:
        raise UsageError(str(error), place=name) from None
    if text.endswith(CUT_NOTE):
        raise UsageError(f"{name}: too long or too slow to read whole; save a part of it to a file")
    return text


def _text(path: str, most: int) -> str:
    """A file's text, or enough of it to show that it is longer than `most`."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            if "\0" not in (text := file.read(max(most + 1, 1024))):
                return text
    except OSError as error:
        raise path_error(path, error) from None
    except UnicodeDecodeError:
        pass
    raise UsageError(f"{path}: not UTF-8 text")


def _listed(root: str) -> Iterator[str]:
    """The files under a folder, less hidden ones, links and what git ignores."""
    found = git(root, *_LIST)
    if found.status or not found.out:
        # It is in no repository, or one ignores all of it. Its own .gitignore files still hold.
        with tempfile.TemporaryDirectory() as empty:
            git(empty, "init", "--quiet", "--bare", "--template=")
            found = git(root, "--git-dir", empty, "--work-tree", ".", *_LIST)
    if found.status or found.cut_short:
        raise UsageError(f"{root}: git cannot list it: {found.cut_short or found.err}")
    for name in sorted(set(found.out.split("\0")[:-1])):
        path = os.path.normpath(os.path.join(root, name))
        if "/." in f"/{name}" or os.path.realpath(path) != path:
            continue
        if os.path.isdir(path):  # a repository of its own
            yield from (os.path.join(name, inner) for inner in _listed(path))
        elif os.path.isfile(path):
            yield name
