"""XML-like markup for views. Everything except Markup objects is escaped, so data cannot inject tags."""

import html
import string
from collections.abc import Iterator
from typing import Any


class Markup(str):
    """Text that is escaped already. What `+`, `join` or an f-string makes of it is plain text again."""

    __slots__ = ()


def raw(text: str) -> Markup:
    """Trust `text` as markup."""
    return Markup(text)


def escape(value: Any, *, quotes: bool = False) -> Markup:
    """Markup as it is, None as nothing, a list or a generator an item a line, and anything else as escaped text."""
    if isinstance(value, Markup):
        return value
    if type(value) not in (str, int) and isinstance(value, list | tuple | Iterator):
        return Markup("\n".join([escape(item, quotes=quotes) for item in value if item is not None]))
    text = "" if value is None else html.escape(str(value), quote=False)
    return Markup(text.replace('"', "&quot;").replace("'", "&apos;") if quotes else text)


def tag(name: str, /, *children: Any, **attributes: Any) -> Markup:
    """An element. An attribute that is None is left out, and `class_` is written `class`."""
    opening = name
    for key, value in attributes.items():
        if value is not None:
            quoted = html.escape(str(value), quote=False).replace('"', "&quot;")
            opening += f' {key.removesuffix("_")}="{quoted}"'
    content = children[0] if len(children) == 1 else children
    body = html.escape(content, quote=False) if type(content) is str else escape(content)
    edge = "\n" if "\n" in body or body.startswith("<") else ""
    return Markup(f"<{opening}>{edge}{body}{edge}</{name}>" if body else f"<{opening}/>")


class _Escaping(string.Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        return escape(format(value, format_spec) if format_spec else value, quotes=True)


def xml(template: str, /, *values: Any, **named: Any) -> Markup:
    """Fill in a trusted template as `str.format` would, escaping each value."""
    return Markup(_Escaping().vformat(template, values, named))
