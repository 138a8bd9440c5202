"""The text of a PDF, page by page."""

import atexit
import contextlib
import functools
import threading
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pipebee.core.formats.libraries import parsing

_LOCK = threading.RLock()  # PDFium crashes if two threads are in it, even for different documents


class Page(NamedTuple):
    """One page. `headings` is the path of the first bookmark on it, else of the last one before it."""

    number: int
    text: str
    headings: list[str]
    is_blank: bool


def pages(content: str | bytes) -> Iterator[Page]:
    """The pages of the PDF at a path or in bytes. Raises RecordError."""
    with parsing("PDF"):
        import pypdfium2

        with _LOCK:
            document = pypdfium2.PdfDocument(content)
            _lock_at_exit()
        try:
            with _LOCK:
                bookmarks, page_count = _bookmarks(document), len(document)
            current: list[str] = []
            for index in range(page_count):
                with _LOCK, contextlib.closing(document[index]) as page:
                    text = _text(page)
                    is_blank = not text and next(page.get_objects(), None) is None
                paths = bookmarks.get(index, [current])
                current = paths[-1]
                yield Page(index + 1, text, paths[0], is_blank)
        finally:
            with _LOCK:
                document.close()


def labelled_text(some_pages: Iterable[Page]) -> str:
    """The pages as one text for a model, which can then say on which page it found something."""
    return "\n\n".join(f"[page {page.number}]\n{page.text or '(no text)'}" for page in some_pages if not page.is_blank)


@functools.cache
def _lock_at_exit() -> None:
    """Keep the reader's thread out of PDFium while the library's own exit handlers, which run later, shut it down."""
    atexit.register(_LOCK.acquire)


def _text(page: Any) -> str:
    with contextlib.closing(page.get_textpage()) as text_page:
        text: str = text_page.get_text_range()
    # U+FFFE stands for a hyphen that broke a word at the end of a line.
    return text.replace("\r\n", "\n").replace("\ufffe", "").replace("\0", "").strip()


def _bookmarks(document: Any) -> dict[int, list[list[str]]]:
    """The paths of the bookmarks that lead to each page, by the page's index."""
    found: dict[int, list[list[str]]] = {}
    path: list[str] = []
    for bookmark in document.get_toc():
        path = [*path[: bookmark.level], bookmark.get_title().strip()]
        if (target := bookmark.get_dest()) and (index := target.get_index()) is not None:
            found.setdefault(index, []).append(path)
    return found
