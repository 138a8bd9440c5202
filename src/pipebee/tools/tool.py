"""The one Tool type."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pipebee.core.errors import RecordError

if TYPE_CHECKING:
    from pipebee.core.process import Finished

_END_CHARACTERS = 2000

CUT_NOTE = "\n\n[The rest was not read.]"


@dataclass
class ToolResult:
    """`attachments` are MCP content blocks other than text: images, audio, resources and links."""

    text: str = ""
    structured: Any = None
    attachments: list[dict[str, Any]] = field(default_factory=list)
    is_error: bool = False

    def fields(self) -> dict[str, Any]:
        """The result as a record."""
        structured = {} if self.structured is None else {"structured": self.structured}
        return {"text": self.text, **structured, **({"attachments": self.attachments} if self.attachments else {})}


@dataclass(frozen=True, eq=False)
class Tool:
    """Something that can be called with JSON arguments, which `parameters` describes. `origin` is where it is from."""

    name: str
    description: str
    parameters: dict[str, Any]
    run: Callable[[dict[str, Any]], ToolResult]
    read_only: bool = False
    origin: str = ""
    destructive: bool = False

    def call(self, arguments: dict[str, Any]) -> ToolResult:
        """The result, failed or not. Raises UsageError only if no call to this tool could work."""
        try:
            return self.run(arguments)
        except RecordError as error:
            return ToolResult(str(error), is_error=True)

    def describe(self) -> dict[str, Any]:
        """The tool as a record."""
        marks = {"read_only": self.read_only, **({"destructive": True} if self.destructive else {})}
        return {"name": self.name, "text": self.description, "parameters": self.parameters, **marks}


def outcome(finished: "Finished", ok_statuses: Any = (0,)) -> ToolResult:
    """A process's output as a result. A failure shows the end of that, and of its standard error."""
    if finished.status in ok_statuses and not finished.cut_short:
        return ToolResult(finished.out)
    why = finished.cut_short or f"exit status {finished.status}"
    texts = (finished.err.strip(), finished.out.strip())
    ends = [("..." if len(text) > _END_CHARACTERS else "") + text[-_END_CHARACTERS:] for text in texts]
    return ToolResult("\n".join(filter(None, [why, *ends])), is_error=True)
