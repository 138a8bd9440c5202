"""What makes a click command one of ours."""

import inspect
import os
from collections.abc import Callable, Sequence
from typing import Any

import click

from pipebee.core import __version__

Decorator = Callable[[Any], Any]


class Command(click.Command):
    """Help leads with examples."""

    def __init__(self, *arguments: Any, examples: Sequence[str] = (), **options: Any) -> None:
        options["context_settings"] = {"help_option_names": ["-h", "--help"], **options.get("context_settings", {})}
        super().__init__(*arguments, **options)
        self.examples = examples

    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        summary, _, details = inspect.cleandoc(self.help or "").partition("\n\n")
        formatter.write_paragraph()
        formatter.write_text(summary)
        with formatter.section("Examples"):
            formatter.write("".join(f"  {example}\n" for example in self.examples))
        if details:
            formatter.write_paragraph()
            formatter.write_text(details)


class Group(Command, click.Group):
    command_class = Command
    group_class = type


_version = click.version_option(__version__, message="pipebee %(version)s")


def command(examples: Sequence[str]) -> Callable[[Any], Command]:
    """Declare a command of the suite."""
    return lambda function: click.command(cls=Command, examples=examples)(_version(function))


def group(examples: Sequence[str]) -> Callable[[Any], Group]:
    """Declare a command of the suite that has subcommands."""
    return lambda function: click.group(cls=Group, examples=examples)(_version(function))


def say(name: str, message: str) -> None:
    """Write one line to standard error, whole, so that it does not mix with another stage's."""
    from pipebee.core.text import one_line

    clear_progress = "\r\x1b[K" if os.isatty(2) else ""
    os.write(2, f"{clear_progress}{name}: {one_line(message)}\n".encode(errors="backslashreplace"))
