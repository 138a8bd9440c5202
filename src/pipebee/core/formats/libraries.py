"""The boundary around the libraries that parse files."""

import contextlib
import importlib.util
import io
from collections.abc import Iterator

from pipebee.core import limits
from pipebee.core.errors import PipebeeError, RecordError, missing_extra
from pipebee.core.records import Failure, unreadable
from pipebee.core.text import excerpt

EXTRA = "formats"


def require(*modules: str) -> None:
    """Raise UsageError unless the modules are installed. This imports none of them."""
    for name in modules:
        if not importlib.util.find_spec(name):
            raise missing_extra(EXTRA, ImportError(name=name))


@contextlib.contextmanager
def parsing(format_name: str) -> Iterator[None]:
    """Turn whatever a library raises about a file into a RecordError that names the format."""
    try:
        yield
    except (PipebeeError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except ImportError as error:
        raise missing_extra(EXTRA, error) from None
    except BaseException as error:  # a panic in a Rust library is not an Exception
        detail = excerpt(str(error).rstrip(".") or type(error).__name__, 200)
        is_locked = "password" in detail.lower() or "encrypted" in detail.lower()
        remedy = "save a copy without the password" if is_locked else "check that the file is whole"
        raise RecordError(f"cannot be read as {format_name} ({detail})", remedy=remedy) from None


def check_unpacked_size(data: bytes) -> None:
    """Raise RecordError if `data` is a ZIP archive that unpacks to more than the limit."""
    if not data.startswith(b"PK"):
        return
    import zipfile

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > limits.UNPACKED_BYTES:
            raise over_limit("unpacks to more than", limits.UNPACKED_BYTES)
        if damaged := archive.testzip():  # which also finds a part that is larger than it claims
            raise ValueError(f"{damaged} is damaged")


def over_limit(verb: str, limit_bytes: int) -> RecordError:
    return RecordError(f"{verb} the limit of {limit_bytes // limits.MIB:,} MiB", remedy="split it into smaller files")


def whole_file_failure(name: str, error: PipebeeError) -> Failure:
    """The failure of a whole file, or of the rest of it."""
    reason = str(error).removeprefix(name).removeprefix(":").lstrip()
    line, colon, rest = reason.partition(": ")
    return unreadable("", name, int(line), rest) if colon and line.isdecimal() else unreadable("", name, 0, reason)
