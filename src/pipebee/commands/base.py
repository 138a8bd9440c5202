"""The base classes of the commands: their help, and how their functions are called."""

import contextlib
import dataclasses
import functools
import inspect
import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from pipebee.commands.run import Run
from pipebee.core import __version__
from pipebee.service.base import Options
from pipebee.service.options import ModelOptions

Decorator = Callable[[Any], Any]
AnyOptions = TypeVar("AnyOptions", bound=Options)


class Command(click.Command):
    """A command whose help leads with examples.

    A parameter of its function that is annotated with `Run` or an option dataclass is built from the flags. Any other
    gets the flag or argument of its name. With `summary`, a command that has --verbose ends with the run's summary.
    """

    def __init__(self, *arguments: Any, examples: Sequence[str] = (), summary: bool = True, **options: Any) -> None:
        options["context_settings"] = {"help_option_names": ["-h", "--help"], **options.get("context_settings", {})}
        super().__init__(*arguments, **options)
        self.examples = examples
        by_name: dict[str | None, click.Parameter] = {}
        taken: set[str] = set()
        for param in self.params:  # a command's own flag comes first, and hides a shared one that is spelt the same
            if param.name not in by_name and taken.isdisjoint(param.opts):
                by_name[param.name] = param
                taken.update(param.opts)
        self.params = list(by_name.values())
        self._has_summary = summary and "verbose" in by_name
        if self.callback:
            self.callback = functools.partial(self._call, self.callback)

    def _call(self, function: Callable[..., Any], /, **values: Any) -> Any:
        kinds = {name: kind for name, kind in inspect.get_annotations(function).items() if name != "return"}
        arguments = {
            name: _build(kind, values) if inspect.isclass(kind) and issubclass(kind, Options) else values[name]
            for name, kind in kinds.items()
            if kind is not Run
        }
        if Run not in kinds.values():
            return function(**arguments)
        context = click.get_current_context()
        name = (context.parent or context).command_path
        options = arguments.get("options")
        options = options if isinstance(options, ModelOptions) else _build(ModelOptions, values)
        run = _build(Run, {**values, "name": name, "options": options, "say": functools.partial(say, name)})
        with run if self._has_summary else contextlib.nullcontext():
            return function(run=run, **arguments)

    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        summary, _, details = inspect.cleandoc(self.help or "").partition("\n\n")
        formatter.write_paragraph()
        formatter.write_text(summary)
        with formatter.section("Examples"):
            formatter.write("".join(f"  {example}\n" for example in self.examples))
        if details:
            formatter.write_paragraph()
            formatter.write_text(details)


def _build(options: type[AnyOptions], values: dict[str, Any]) -> AnyOptions:
    """The options that `values` give. A field whose flag or argument was left out keeps its default."""
    given = {
        field.name: values[field.name]
        for field in dataclasses.fields(options)
        if values.get(field.name) is not None or field.default is dataclasses.MISSING
    }
    return options(**given)


class Group(Command, click.Group):
    command_class = Command
    group_class = type


_version = click.version_option(__version__, message="pipebee %(version)s")


def command(examples: Sequence[str], summary: bool = True, cls: type[Command] = Command) -> Callable[[Any], Command]:
    """Declare a command of the suite."""
    return lambda function: click.command(cls=cls, examples=examples, summary=summary)(_version(function))


def group(examples: Sequence[str]) -> Callable[[Any], Group]:
    """Declare a command of the suite that has subcommands."""
    return lambda function: click.group(cls=Group, examples=examples)(_version(function))


def say(name: str, message: str) -> None:
    """Write one line to standard error, whole, so that it does not mix with another stage's."""
    from pipebee.core.text import one_line

    clear_progress = "\r\x1b[K" if os.isatty(2) else ""
    os.write(2, f"{clear_progress}{name}: {one_line(message)}\n".encode(errors="backslashreplace"))
