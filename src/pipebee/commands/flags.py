"""The click options for the fields of option dataclasses, and the arguments that several commands share."""

import dataclasses
import math
import os
import re
from typing import Any

import click

from pipebee.commands.base import Decorator
from pipebee.service.base import Flag, Options, Range, Section, flags_of, whole
from pipebee.service.options import AsOptions, AttachOptions, ModelOptions, StreamOptions, ToolOptions


class Number(click.ParamType):  # type: ignore[type-arg]
    """A finite number in a range."""

    name = "number"

    def __init__(self, within: Range) -> None:
        self._within = within

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            number = int(value) if self._within.whole else float(value)
        except ValueError:
            number = math.nan
        if number == math.inf or not self._within.allows(number):
            self.fail(f"{value} is not {self._within}", param, ctx)
        return number


class Assignment(click.ParamType):  # type: ignore[type-arg]
    """KEY=VALUE, where the value is JSON if it can be, and otherwise text."""

    name = "assignment"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[str, Any]:
        from pipebee.core import jsonio

        key, equals, text = value.partition("=")
        if not (key and equals):
            self.fail(f"{value} is not KEY=VALUE", param, ctx)
        try:
            return key, jsonio.loads(text.encode())
        except ValueError as error:
            if text.startswith(("{", "[")):
                self.fail(f"the value of {key} is not valid JSON: {error}", param, ctx)
            return key, text


def names_a_file(word: str) -> bool:
    """Whether an argument is a file's name, and could hardly be meant as prose."""
    return bool(re.search(r"[./]", word)) and os.path.isfile(word)


def prose(word: str, what: str) -> str:
    """`word`, unless it is a file: then `what` was forgotten, and that file would be passed over."""
    if names_a_file(word):
        raise click.UsageError(f"{word} is a file; give the {what} first, in quotes")
    return word


def leading(name: str) -> Decorator:
    """The argument in words that comes before FILES."""
    return click.argument(name, callback=lambda context, param, word: prose(word, name.upper()))


def stack(*decorators: Decorator) -> Decorator:
    """Several options as one decorator, in the order that help shows them."""

    def apply(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def flag(*names: str, help: str) -> Decorator:
    return click.option(*names, is_flag=True, help=help)


def whole_number(*names: str, help: str, least: int = 1, most: int = 10**9, default: int | None = None) -> Decorator:
    return click.option(*names, type=Number(whole(least, most)), default=default, metavar="N", help=help)


def _option(field: dataclasses.Field[Any], flag: Flag) -> Decorator:
    """The click option that fills `field`."""
    names = flag.usage.split()
    settings: dict[str, Any] = {"help": flag.help, "metavar": None if names[-1].startswith("-") else names.pop()}
    if isinstance(field.default, bool):
        settings.update(is_flag=True, callback=lambda context, param, given: given != field.default)
    elif flag.is_assignment:
        settings.update(type=Assignment(), multiple=True, callback=lambda context, param, pairs: dict(pairs))
    elif field.default == ():
        settings["multiple"] = True
    elif field.default is dataclasses.MISSING:
        settings["required"] = True
    else:
        settings["default"] = field.default
    if flag.within:
        settings["type"] = Number(flag.within)
    elif flag.choices:
        settings["type"] = click.Choice(flag.choices)
    elif flag.is_path:
        settings["type"] = click.Path(readable=False)
    return click.option(*names, field.name, **settings)


def named(options: type[Options], names: str, help: str = "") -> Decorator:
    """The flags of the fields `names`, in that order. A command shows a flag where it first declares it."""
    found = [(options.__dataclass_fields__[name], flags_of(options)[name]) for name in names.split()]
    return stack(*(_option(field, flag._replace(help=help or flag.help)) for field, flag in found))


def of(*classes: type[Options], also: str = "", without: str = "") -> Decorator:
    """All the flags of `classes`, section by section. `also` names the opt-in flags that the command offers."""
    offered = [
        (options.__dataclass_fields__[name], flag)
        for options in classes
        for name, flag in flags_of(options).items()
        if name not in without.split() and (name in also.split() or not flag.opt_in)
    ]
    return stack(*(_option(field, flag) for field, flag in sorted(offered, key=lambda pair: pair[1].section)))


def _in_sections(*sections: Section) -> str:
    return " ".join(name for name, flag in flags_of(StreamOptions).items() if flag.section in sections)


def records(options: type[Options], also: str = "", without: str = "") -> Decorator:
    """FILES and the flags of a command that reads records and writes them."""
    return stack(files, of(options, StreamOptions, also=also, without=without))


def asking(options: type[Options] = ModelOptions, without: str = "") -> Decorator:
    """The flags of a command that asks a model, less those for reading and writing records."""
    return of(options, StreamOptions, without=f"{without} {_in_sections(Section.INPUT, Section.OUTPUT)}")


def jobs(what: str, default: object) -> Decorator:
    return named(ModelOptions, "jobs", f"{what} at once (default {default}).")


files = click.argument("files", nargs=-1, type=click.Path(readable=False, allow_dash=True))
reading = named(StreamOptions, "split encoding")
writing = named(StreamOptions, "raw null csv")
streaming = named(StreamOptions, _in_sections(Section.INPUT, Section.OUTPUT))
verbose = named(StreamOptions, "verbose")
config = named(ModelOptions, "config")
timeout = named(ModelOptions, "timeout")
working_dir = named(ToolOptions, "working_dir")
allow_host = named(AttachOptions, "allow_hosts")
as_ = named(AsOptions, "as_")
each = flag("--each", help="Make a call for each input record, with its fields as arguments.")
http = click.option(
    "--http", metavar="[HOST:]PORT", help="Serve over HTTP, on loopback unless HOST is given. Port 0 picks one."
)
