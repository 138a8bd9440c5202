"""Reading settings files, writing files atomically, and lock files."""

import contextlib
import io
import os
import re
from collections.abc import Iterator
from typing import Any

from pipebee.core import jsonio, limits
from pipebee.core.errors import UsageError, path_error


def read_text(path: str) -> str:
    """A configuration, schema, label or key file, with LF line ends: UTF-8, or UTF-16 with a byte-order mark."""
    import webencodings

    try:
        with open(os.path.expanduser(path), "rb") as file:
            content = file.read(limits.SETTINGS_FILE_BYTES + 1)
        if len(content) > limits.SETTINGS_FILE_BYTES:
            size = limits.SETTINGS_FILE_BYTES // limits.MIB
            raise UsageError(f"over the limit of {size} MiB", place=path, remedy="name a smaller file")
        text, _ = webencodings.decode(content, "utf-8", errors="strict")
    except OSError as error:
        raise path_error(path, error) from None
    except UnicodeDecodeError:
        raise UsageError("not UTF-8", place=path, remedy="save it as UTF-8") from None
    return io.StringIO(text, newline=None).read()


def parse_toml(text: str, path: str) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise _syntax_error("TOML", error, text, path) from None


def parse_json(text: str, path: str) -> Any:
    try:
        return jsonio.loads(text.encode(errors="replace"))
    except ValueError as error:
        raise _syntax_error("JSON", error, text, path) from None


def _syntax_error(language: str, error: Exception, text: str, path: str) -> UsageError:
    cause = error if text.strip() else "it is empty"
    return UsageError(f"not valid {language}: {cause}", place=path, remedy=_syntax_remedy(error, text))


def _syntax_remedy(error: Exception, text: str) -> str:
    """A guess at how to fix what a parser reports. The line is not quoted, since it may hold a key."""
    import unicodedata

    if not (text.strip() and (place := re.search(r"line (\d+),? column (\d+)", str(error)))):
        return ""
    *above, line = text.split("\n")[: int(place[1])]
    before, rest = "".join(above) + line[: int(place[2]) - 1], line[int(place[2]) - 1 :]
    if not rest[:1].isascii():
        return f"that is a {unicodedata.name(rest[0], 'special character').lower()}, so retype it"
    slips = {
        "remove the lines of backticks": rest.startswith("```"),
        "remove the comment": rest.startswith(("//", "/*", "#")),
        "remove the last comma": bool(re.search(r",\s*[]}]", before.rstrip()[-1:] + "".join(rest.split())[:2])),
    }
    return "; ".join(remedy for remedy, applies in slips.items() if applies)


@contextlib.contextmanager
def replacing(path: str) -> Iterator[str]:
    """Yield a private scratch path that takes the place of `path` if the block ends well."""
    import tempfile

    path = os.path.realpath(path)
    os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
    fd, scratch = tempfile.mkstemp(dir=os.path.dirname(path), prefix=f".{os.path.basename(path)}.")
    try:
        yield scratch
        os.fsync(fd)
        if os.path.exists(path):
            os.fchmod(fd, os.stat(path).st_mode)
        os.replace(scratch, path)
    except BaseException:
        os.unlink(scratch)
        raise
    finally:
        os.close(fd)


def write_atomically(path: str, content: bytes) -> None:
    with replacing(path) as scratch, open(scratch, "wb") as file:
        file.write(content)


@contextlib.contextmanager
def locked(path: str, *, wait: bool = True) -> Iterator[bool]:
    """Hold a lock file against other threads and processes, and yield whether it was had. Death frees it."""
    import fcntl

    os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
    fd = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
    try:
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            is_held = True
        except BlockingIOError:
            is_held = False
        yield is_held
    finally:
        fcntl.flock(fd, fcntl.LOCK_UN)  # a child that is just being started may share the descriptor
        os.close(fd)
