"""How options are declared: dataclasses whose fields are both Python keywords and command-line flags."""

import dataclasses
import enum
import inspect
import math
import numbers
import os
from collections.abc import Sequence
from typing import Any, NamedTuple, dataclass_transform

from pipebee.core.errors import UsageError

Path = str | os.PathLike[str]
Names = Path | Sequence[Path]


def listed(given: Names) -> list[str]:
    """The values of a repeatable option, which a Python caller may also give as a single value."""
    return [os.fspath(each) for each in ([given] if isinstance(given, str | os.PathLike) else given)]


def fspath(path: Path | None) -> str | None:
    return None if path is None else os.fspath(path)


class Section(enum.IntEnum):
    """The groups of flags, in the order that help shows them."""

    COMMAND = enum.auto()
    INPUT = enum.auto()
    OUTPUT = enum.auto()
    ATTACHMENTS = enum.auto()
    MODEL = enum.auto()
    COST = enum.auto()
    GENERAL = enum.auto()


class Range(NamedTuple):
    """The numbers that an option takes. With `or_infinite`, a Python caller may also pass `math.inf`."""

    least: float
    most: float = 10**9
    whole: bool = False
    or_infinite: bool = False

    def allows(self, value: Any) -> bool:
        if not isinstance(value, numbers.Integral if self.whole else numbers.Real):
            return False
        return self.least <= float(value) <= self.most or (self.or_infinite and float(value) == math.inf)

    def __str__(self) -> str:
        return f"a {'whole ' if self.whole else ''}number from {self.least:,} to {self.most:,}"


def whole(least: int = 1, most: int = 10**9) -> Range:
    return Range(least, most, whole=True)


class Flag(NamedTuple):
    """The command-line form of an option, and the values that it takes there and in Python.

    `usage` holds the flag's names and then its metavar, as in "-j --jobs N". The field's default gives the rest: a
    bool makes a switch to the opposite value, and `()` makes the flag repeatable. An `opt_in` flag is offered only
    by the commands that ask for it.
    """

    usage: str
    help: str
    section: Section = Section.COMMAND
    within: Range | None = None
    choices: Sequence[str] = ()
    is_path: bool = False
    is_assignment: bool = False
    opt_in: bool = False


@dataclass_transform(kw_only_default=True, field_specifiers=(dataclasses.field,))
@dataclasses.dataclass(init=False, eq=False, repr=False)
class Options:
    """The base of the option dataclasses. Fields are keyword-only by default, and are checked on construction.

    A field of type `Annotated[TYPE, Flag(...)]` is also a flag of the commands that take the class.
    """

    def __init_subclass__(cls) -> None:
        # Compiling an __init__ for each class would slow the start of every command, so they share the one below.
        dataclasses.dataclass(cls, kw_only=True, init=False, eq=False, repr=False)

    def __init__(self, *arguments: Any, **named: Any) -> None:
        bound = signature_of(type(self)).bind(*arguments, **named)
        bound.apply_defaults()
        vars(self).update(bound.arguments)
        self.__post_init__()

    def __post_init__(self) -> None:
        for name, flag in flags_of(type(self)).items():
            if (value := getattr(self, name)) is None:
                continue
            if flag.within and not flag.within.allows(value):
                raise UsageError(f"{name}={value!r} is not {flag.within}")
            if flag.choices and value not in flag.choices:
                raise UsageError(f"{name}={value!r} is not one of {', '.join(flag.choices)}")


def signature_of(options: Any) -> inspect.Signature:
    """The parameters that make an instance of the option dataclass `options`."""
    parameters = [
        inspect.Parameter(
            field.name,
            inspect.Parameter.KEYWORD_ONLY if field.kw_only else inspect.Parameter.POSITIONAL_OR_KEYWORD,
            default=inspect.Parameter.empty if field.default is dataclasses.MISSING else field.default,
            annotation=field.type,
        )
        for field in dataclasses.fields(options)
    ]
    return inspect.Signature(sorted(parameters, key=lambda parameter: parameter.kind))


def flags_of(options: type) -> dict[str, Flag]:
    """The flag of each field that has one: the class's own fields first, then those that it inherits."""
    flags: dict[str, Flag] = {}
    for owner in options.__mro__:
        for name, annotation in inspect.get_annotations(owner).items():
            for flag in getattr(annotation, "__metadata__", ()):
                flags.setdefault(name, flag)
    return flags
