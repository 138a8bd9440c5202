"""Word-processor files, slides, e-books, web pages and notebooks as Markdown."""

import re
from typing import Any

from pipebee.core import jsonio
from pipebee.core.errors import RecordError
from pipebee.core.formats import html
from pipebee.core.formats.detect import Format, Kind, detect, office_format
from pipebee.core.formats.libraries import check_unpacked_size, parsing
from pipebee.core.source import NOT_UTF8, Source

_REPLACEMENT = "\ufffd"


def to_markdown(data: bytes, format: Format, name: str = "", encoding: str | None = None) -> str:
    """The text of a document. Raises RecordError if it cannot be read, or holds no text."""
    with parsing(format.name):
        if format.kind is Kind.HTML:
            text = _web_page(data, name, encoding)
        elif format.kind is Kind.NOTEBOOK:
            text = _notebook(jsonio.loads(Source(data, name, encoding).text().encode()))
        else:
            import anydoc

            check_unpacked_size(data)
            text = anydoc.to_markdown_bytes(data)
    if not text.strip():
        raise RecordError(f"this {format.name} file has no text")
    return text


def office_text(data: bytes) -> str | None:
    """The Markdown of a word-processor file, slides, an e-book or a spreadsheet. None if `data` is something else."""
    format = detect("", data[:64])
    if format.kind is Kind.CONTAINER:
        format = inside_container(data, format)
    return to_markdown(data, format) if format.kind in (Kind.OFFICE, Kind.SPREADSHEET) else None


def inside_container(data: bytes, container: Format) -> Format:
    """The format of a ZIP or OLE file whose name does not tell: an office format, or else binary data."""
    with parsing(container.name):
        import anydoc

        return office_format(anydoc.format_from_bytes(data) or "")


def _web_page(data: bytes, name: str, encoding: str | None) -> str:
    text = html.to_markdown(Source(data, name, encoding).text() if encoding else data)
    if _REPLACEMENT in text and _REPLACEMENT.encode() not in data and not re.search(rb"(?i)&#(65533|xfffd)", data):
        raise RecordError(f"this HTML file is {NOT_UTF8}")
    return text


def _notebook(notebook: dict[str, Any]) -> str:
    """Markdown cells as they are, and code with what it printed in fences."""
    language = notebook.get("metadata", {}).get("language_info", {}).get("name", "")
    blocks = []
    for cell in notebook["cells"]:
        source = "".join(cell["source"])
        if cell["cell_type"] == "markdown":
            blocks.append(source)
        else:
            blocks.append(_fenced(source, language if cell["cell_type"] == "code" else ""))
            blocks += [_fenced(_output_text(output), "output") for output in cell.get("outputs", ())]
    return "\n\n".join(filter(None, blocks))


def _output_text(output: dict[str, Any]) -> str:
    if output["output_type"] == "error":
        return f"{output['ename']}: {output['evalue']}"
    return "".join(output.get("text") or output.get("data", {}).get("text/plain", ""))


def _fenced(code: str, language: str) -> str:
    if not code.strip():
        return ""
    fence = "`" + max(["``", *re.findall("`+", code)], key=len)
    return f"{fence}{language}\n{code.rstrip()}\n{fence}"
