"""HTML as Markdown, for files, mail and fetched pages alike."""

from typing import Any

from pipebee.core.formats.libraries import parsing, require

_NOT_CONTENT = ["script", "style", "noscript", "template", "svg", "nav", "iframe", "head"]
_HEADING_LINKS = ":is(h1, h2, h3, h4, h5, h6) a[href^='#']"
_PERMALINK_MARKS = ("", "#", "¶", "§", "🔗", "\u200b")


def check_html_libraries() -> None:
    """Raise UsageError unless HTML can be read."""
    require("selectolax", "html_to_markdown")


def parse(html: str | bytes) -> Any:
    """The tree that a browser would build. Bytes are decoded as the page itself declares, else as UTF-8."""
    with parsing("HTML"):
        from selectolax.lexbor import LexborHTMLParser

        return LexborHTMLParser(html, encoding=isinstance(html, bytes))


def to_markdown(html: str | bytes) -> str:
    """The text of a page, without its scripts, menus and pictures."""
    with parsing("HTML"):
        from html_to_markdown import ConversionOptions, PreprocessingOptions, convert

        page = parse(html)
        page.strip_tags(_NOT_CONTENT)
        for link in page.css(_HEADING_LINKS):
            if link.text().strip() in _PERMALINK_MARKS:
                link.decompose(recursive=False)
            else:
                link.unwrap()
        options = ConversionOptions(
            extract_metadata=False,
            skip_images=True,
            compact_tables=True,
            hidden_content="reachable",
            preprocessing=PreprocessingOptions(enabled=False),  # it would drop forms, which may wrap a whole page
        )
        return (convert(page.html or "", options).content or "").strip()
