"""`{field}` placeholders in an instruction."""

import re
from collections.abc import Mapping
from typing import Any

from pipebee.core import jsonio
from pipebee.core.records import check_fields, field

_NAME = r"[^\W\d][\w.-]*(?: [\w.-]+)*"
_PLACEHOLDER = re.compile(rf"\{{(\{{{_NAME}\}})\}}|\{{({_NAME})\}}")


class Template:
    """`{name}` is a field and `{{name}}` the text `{name}`. Other braces, such as JSON's, are left alone.

    `fields` are the names that `given` has no value for.
    """

    def __init__(self, text: str, given: Mapping[str, Any] | None = None) -> None:
        self._text = text
        self._given = given or {}
        self.names = [match[2] for match in _PLACEHOLDER.finditer(text) if match[2]]
        self.fields = [name for name in self.names if name not in self._given]
        check_fields(self.fields)

    @staticmethod
    def escape(text: str) -> str:
        """A template that stands for exactly `text`."""
        return re.sub(rf"\{{{_NAME}\}}", r"{\g<0>}", text)

    def fill(self, data: Mapping[str, Any]) -> str:
        """Expand in one pass, so that inserted text stays text. A missing field raises RecordError."""

        def value(name: str) -> str:
            return jsonio.as_text(self._given[name] if name in self._given else field(data, name))

        return _PLACEHOLDER.sub(lambda match: match[1] or value(match[2]), self._text)
