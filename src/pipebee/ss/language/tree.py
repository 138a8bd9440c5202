"""The syntax tree: a flat list of statements, in which an End follows the statements of each block.

A statement's node is the instruction that it will become, or one of the nodes here, which the compiler removes.
"""

from dataclasses import dataclass, field

from pipebee.ss.language.lexer import Token
from pipebee.ss.language.nodes import Assign, Call, Def, Expression, Invocation, Loop, Register, SyntaxNode, Try


class CallSite(Expression):
    """A call inside an expression, and its offset in the text."""

    call: Invocation
    offset: int


class Elif(SyntaxNode):
    """`elif value:`."""

    value: Expression


class Declaration(SyntaxNode):
    """An input or an output. Only an output that is a file has a `path`, and only an input a `default`."""

    name: str = ""
    type: str = ""
    path: Expression | None = None
    default: Expression | None = None


class InputStatement(Declaration):
    """`input $name as type`."""


class OutputStatement(Declaration):
    """`output $name as type`."""


class Vibe(SyntaxNode):
    """A line of prose that a model has yet to rewrite."""


@dataclass(slots=True)
class Statement:
    """A node with its first token, the registers that it reads (with their offsets) and the calls that it makes.

    A statement with a syntax error `is_broken`. Its node is incomplete, and it is `assumed` to set some registers.
    """

    token: Token
    node: SyntaxNode
    reads: list[tuple[str, int]] = field(default_factory=list)
    calls: list[CallSite] = field(default_factory=list)
    vibe: str = ""
    is_broken: bool = False
    assumed: list[str] = field(default_factory=list)

    @property
    def keyword(self) -> str:
        """What a message calls it."""
        return "for" if isinstance(self.node, Loop) else type(self.node).__name__.removesuffix("Statement").lower()

    @property
    def sets(self) -> list[str]:
        """The registers that it gives a value."""
        names = []
        for node in (self.node, *(site.call for site in self.calls)):
            match node:
                case (
                    Assign(name) | Loop(name) | Try(name) | InputStatement(name) | Call([Register(name), *_], "append")
                ) if name:
                    names.append(name)
                case Def(params=params):
                    names += params
        return names + self.assumed
