"""Text on its way to a terminal."""

import re

_CONTROL = "[\x00-\x08\x0b-\x1f\x7f-\x9f]"


def escape_controls(text: str) -> str:
    """`text` with control characters spelt as JSON escapes, so that a terminal only shows them."""
    return re.sub(_CONTROL, lambda match: f"\\u{ord(match[0]):04x}", text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    """`text` made safe for a single line of a terminal or a log."""
    return escape_controls(" ".join(text.split()))


def excerpt(text: str, length: int = 60) -> str:
    """The start of `text`, for a message."""
    return one_line(text[:length]) + ("..." if len(text) > length else "")


def public_address(url: str) -> str:
    """An address without the password or query that it may hold."""
    return re.sub(r"(?<=//)[^/]*@|[?#].*", "", url)


def count(number: int, noun: str) -> str:
    """'1 record', '2,000 records'."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def dollars(usd: float) -> str:
    """An amount with as many decimals as it needs to show, and at least two."""
    whole, _, decimals = f"{usd:,.6f}".partition(".")
    return f"${whole}.{decimals.rstrip('0'):0<2}"


def byte_length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="backslashreplace"))
