"""What the parser makes. An expression is a list, as in the IR, but may still hold ["call", Call]."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pipebee.ss.language.lexer import Token

Expression = list[Any]


@dataclass(slots=True)
class Call:
    """A call of `%name`, or an INFER or RECOMMEND. `fields` are its instruction's, apart from the arguments."""

    op: str
    token: "Token"
    arguments: list[Expression]
    named: dict[str, Expression] = field(default_factory=dict)
    fields: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        name: str = self.fields.get("name", "")
        return name


@dataclass(slots=True)
class Statement:
    """`kind` is its keyword, "vibe", or "assign" (also for a bare call, with no `name`).

    Blocks are not nested here: an "end" follows their statements. `reads` are (register, offset), and `calls`
    are all of the calls in `value`.
    """

    kind: str
    token: "Token"
    name: str = ""
    value: Expression | None = None
    fields: dict[str, Any] = field(default_factory=dict)
    reads: list[tuple[str, int]] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    vibe: str = ""

    @property
    def sets(self) -> list[str]:
        """The registers that it gives a value."""
        appended = [call.arguments[0] for call in self.calls if call.name == "append" and call.arguments]
        named = [self.name] if self.name and self.kind in ("assign", "for", "input") else []
        return [*named, *(each[1] for each in appended if each[0] == "reg"), *self.fields.get("params", ())]
