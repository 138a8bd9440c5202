"""Images, documents and texts for a model to read: what each is, and how many tokens it can take."""

import dataclasses
import hashlib
import io
import re
from collections.abc import Iterable

from pipebee.core import jsonio, limits
from pipebee.core.errors import RecordError, UsageError
from pipebee.llm.spending import tokens
from pipebee.llm.types import Attachment, Request

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
# Vendors count by area or by the page, each in its own way. The upper figures are set above all that they publish.
_IMAGE_TOKENS = (256, 2560)
_PIXELS_A_TOKEN = (750, 400)
_LARGE_IMAGE_TOKENS = (1600, 32_000)
_PAGE_TOKENS = (1000, 10_000)
_SMALL_PAGE_BYTES = 500
_WRAPPING_TOKENS = 32


def attachment(name: str, data: bytes) -> Attachment:
    """What `data` is, by its content and never by its name. Raises RecordError."""
    check_size(name, len(data))
    media_type = _media_type(data)
    if media_type == "text/plain":
        data = (_office_text(name, data) or _text(name, data)).encode()
        check_size(name, len(data))
        # Text that can be cited is sent in numbered sentences, which takes more.
        likely, most = len(data) // 4, len(data) * 3 // 2
    else:
        likely, most = _pdf_tokens(data) if media_type == "application/pdf" else _image_tokens(data)
    most += tokens.byte_length(name) + _WRAPPING_TOKENS
    return Attachment(name, media_type, data, hashlib.sha256(data).hexdigest(), likely, most)


def with_pdfs_as_text(request: Request) -> Request:
    """The request for a model that cannot read PDFs. Raises RecordError if a page would be lost."""
    messages = tuple(
        dataclasses.replace(message, attachments=tuple(map(_pdf_as_text, message.attachments)))
        for message in request.messages
    )
    return dataclasses.replace(request, messages=messages)


def _pdf_as_text(given: Attachment) -> Attachment:
    if given.kind != "pdf":
        return given
    from pipebee.core.formats import pdf

    try:
        pages = list(pdf.pages(given.data))
    except RecordError as error:
        raise RecordError(error.cause, place=given.name, remedy=error.remedy) from None
    without_text = [page for page in pages if not page.text]
    lost = without_text if without_text == pages else [page for page in without_text if not page.is_blank]
    if lost:
        cause = f"page {lost[0].number} has no text, and this model cannot look at a PDF"
        raise RecordError(cause, place=given.name, remedy="choose one that can with -m")
    return attachment(given.name, pdf.labelled_text(pages).encode(errors="replace"))


def quotable(name: str, context: str) -> Attachment:
    """A question's context as an attachment. Raises UsageError."""
    try:
        return attachment(name, context.encode(errors="replace"))
    except RecordError as error:
        raise UsageError(str(error)) from None


def check_size(name: str, size: int) -> None:
    if size > limits.ATTACHMENT_BYTES:
        raise RecordError(
            f"{name}: attachments are over the limit of {limits.ATTACHMENT_BYTES // limits.MIB} MiB together"
        )


def fingerprint(attachments: Iterable[Attachment]) -> bytes:
    """What tells these attachments from any others, for a cache key."""
    return b"".join(jsonio.dumps([each.name, each.digest]) for each in attachments)


def _media_type(data: bytes) -> str:
    import filetype  # type: ignore[import-untyped]

    if re.match(rb"(\xef\xbb\xbf)?\s*%PDF-", data):  # filetype allows no white space before it
        return "application/pdf"
    found = (filetype.guess_mime(data) or "").replace("apng", "png")
    is_prose = found == "image/gif" and data[3:6] not in (b"87a", b"89a")  # filetype reads only the letters GIF
    return found if found in _IMAGE_TYPES and not is_prose else "text/plain"


def _office_text(name: str, data: bytes) -> str | None:
    from pipebee.core.formats.documents import office_text

    try:
        return office_text(data)
    except RecordError as error:
        raise RecordError(error.cause, place=name, remedy=error.remedy) from None


def _text(name: str, data: bytes) -> str:
    try:
        text = data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise RecordError(
            f"{name}: not PNG, JPEG, GIF, WebP, PDF, an office document or UTF-8 text; convert it to one of those"
        )
    if not text.strip():
        raise RecordError(f"{name}: it is empty")
    return text.replace("\r\n", "\n")


def _image_tokens(data: bytes) -> tuple[int, ...]:
    import imagesize  # type: ignore[import-untyped]

    try:
        width, height = imagesize.get(io.BytesIO(data))
    except Exception:  # whether it is an image is for the model's server to say
        width = height = 0
    if min(width, height) <= 0:
        return _LARGE_IMAGE_TOKENS
    bounds = zip(_IMAGE_TOKENS, _PIXELS_A_TOKEN, _LARGE_IMAGE_TOKENS, strict=True)
    return tuple(min(base + int(width * height) // pixels, top) for base, pixels, top in bounds)


def _pdf_tokens(data: bytes) -> tuple[int, ...]:
    import logging

    import pypdf

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # it would report each flaw on standard error
    try:
        pages = len(pypdf.PdfReader(io.BytesIO(data)).pages)
    except Exception:  # a server may read what pypdf cannot, so it counts as all the pages that could fit
        return _PAGE_TOKENS[0], _PAGE_TOKENS[1] * (1 + len(data) // _SMALL_PAGE_BYTES)
    return tuple(pages * each for each in _PAGE_TOKENS)
