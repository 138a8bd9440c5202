"""The .ss scripts: `language` compiles text to a Program, and `vm` runs one."""

import os


def reference() -> str:
    """The language reference, in Markdown. docs/ss.md is a link to the same file."""
    with open(os.path.join(os.path.dirname(__file__), "reference.md"), encoding="utf-8") as file:
        return file.read()
