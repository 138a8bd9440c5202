"""`{field}` placeholders in an instruction."""

import re
from collections.abc import Mapping
from typing import Any

from pipebee.core import jsonio
from pipebee.core.records import check_fields, field

_NAME = r"[^\W\d][\w.-]*(?: [\w.-]+)*"
_PLACEHOLDER = re.compile(rf"\{{(\{{{_NAME}\}})\}}|\{{({_NAME})\}}")


class Template:
    """`{name}` is a field and `{{name}}` the text `{name}`. Other braces, such as JSON's, are left alone."""

    def __init__(self, text: str) -> None:
        self._text = text
        self.fields = [match[2] for match in _PLACEHOLDER.finditer(text) if match[2]]
        check_fields(self.fields)

    def fill(self, data: Mapping[str, Any]) -> str:
        """Expand in one pass, so that inserted text stays text. A missing field raises RecordError."""
        return _PLACEHOLDER.sub(lambda match: match[1] or jsonio.as_text(field(data, match[2])), self._text)
