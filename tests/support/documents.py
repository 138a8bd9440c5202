"""PDFs made for a test."""

import io

import pypdf
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject


def _dictionary(**entries):
    return DictionaryObject(
        {
            NameObject(f"/{key}"): NameObject(value) if isinstance(value, str) else value
            for key, value in entries.items()
        }
    )


def pdf_bytes(pages, bookmarks=()):
    """A page for each text, which must be ASCII without brackets. A bookmark is (level, title, page index)."""
    writer = pypdf.PdfWriter()
    font = _dictionary(Type="/Font", Subtype="/Type1", BaseFont="/Helvetica")
    for text in pages:
        page = writer.add_blank_page(612, 792)
        page[NameObject("/Resources")] = _dictionary(Font=_dictionary(F1=font))
        content = DecodedStreamObject()
        lines = " ".join(f"({line}) '" for line in text.splitlines())
        content.set_data(f"BT /F1 10 Tf 14 TL 50 750 Td {lines} ET".encode())
        page.replace_contents(content)
    parents = []
    for level, title, index in bookmarks:
        parents[level:] = [
            writer.add_outline_item(title=title, page_number=index, parent=parents[level - 1] if level else None)
        ]
    out = io.BytesIO()
    writer.write(out)
    return out.getvalue()
