"""Flags that several commands share. Each is defined once, here."""

import math
import os
import re
from typing import Any

import click

from pipebee.commands.base import Decorator
from pipebee.core import limits
from pipebee.core.split import FORMS


class Number(click.ParamType):  # type: ignore[type-arg]
    """A finite number in a range."""

    name = "number"
    parse: type[float] = float

    def __init__(self, least: float, most: float = 10**9) -> None:
        self._least, self._most = least, most

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            number = self.parse(value)
        except ValueError:
            number = math.nan
        if not self._least <= number <= self._most:
            self.fail(f"{value} is not a {self.name} from {self._least:,} to {self._most:,}", param, ctx)
        return number


class WholeNumber(Number):
    name = "whole number"
    parse = int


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
    return click.option(*names, type=WholeNumber(least, most), default=default, metavar="N", help=help)


def jobs(what: str, default: object = limits.JOBS) -> Decorator:
    return whole_number("-j", "--jobs", most=limits.MAX_JOBS, help=f"{what} at once (default {default}).")


files = click.argument("files", nargs=-1, type=click.Path(readable=False, allow_dash=True))
config = click.option("--config", type=click.Path(readable=False), metavar="FILE", help="The configuration file.")
encoding = click.option("--encoding", metavar="NAME", help="The input's encoding, if not UTF-8.")
field = click.option(
    "-f",
    "--field",
    "fields",
    multiple=True,
    metavar="NAME",
    help="Show the model this field instead of text. Repeatable.",
)
into = click.option("--as", "into", metavar="FIELD", help="Write the answer to this new field.")
schema = click.option(
    "--schema", metavar="SCHEMA", help="The answer's shape: name:string,age:int or a JSON Schema file."
)
max_tokens = whole_number("--max-tokens", help="The most tokens in one answer.")
pack = whole_number("--pack", most=limits.MAX_PACK, help="Records in one request; 1 asks about each alone.")
threshold = click.option(
    "--threshold", type=Number(-1, 1), metavar="COSINE", help="With -m tiny: the least similarity that counts."
)

reading = stack(
    click.option(
        "--split",
        type=click.Choice(FORMS),
        default="auto",
        metavar="FORM",
        help=f"What a record is: {', '.join(FORMS)}.",
    ),
    encoding,
)
writing = stack(
    flag("-r", "--raw", help="Print just the text of each record."),
    flag("-0", "--null", help="Like --raw, but end each with NUL."),
    flag("--csv", help="Print a CSV table, when the input ends."),
)
failing = stack(
    click.option("--rejects", type=click.Path(readable=False), metavar="FILE", help="Save the records that fail here."),
    whole_number("--max-failures", least=0, help="Exit 0 if no more records than this fail."),
)
verbose = flag("-v", "--verbose", help="Show progress and cost even off a terminal.")
records = stack(files, field, reading, writing, failing)
timeout = click.option(
    "--timeout",
    type=Number(0.001, limits.MAX_TIMEOUT_SECONDS),
    metavar="SECONDS",
    help="The time allowed for one request or call.",
)
spending = stack(
    jobs("Requests"),
    click.option("--max-cost", type=Number(0), metavar="USD", help="Spend no more than this."),
    timeout,
    flag("--dry-run", help="Send nothing; estimate requests, tokens and cost."),
    flag("--no-cache", help="Neither read nor write the cache."),
    flag("--refresh", help="Ask again, and replace cached answers."),
    config,
    verbose,
)
model_name = click.option("-m", "--model", metavar="MODEL", help="The model, as PROVIDER or PROVIDER:MODEL.")
vendor_option = click.option(
    "--option",
    "vendor_options",
    type=Assignment(),
    multiple=True,
    metavar="KEY=VALUE",
    help="Pass a vendor's own setting, such as seed=7. Repeatable.",
)
model = stack(model_name, vendor_option, spending)
batch = flag("--batch", help="Use the provider's batches: half the price, within a day. Buffers.")
cluster = click.option(
    "--cluster", metavar="ADDRESS", help="Ask from the workers of this Dask scheduler, or of HOST:JOBS,... over SSH."
)
_EMBEDDER = "The embedding model, such as local or voyage."
embedder = stack(click.option("-m", "--model", "embed_model", metavar="MODEL", help=_EMBEDDER), spending)
embed_model = click.option("--embed-model", metavar="MODEL", help=_EMBEDDER)
top = whole_number("--top", help="Write only the best N.")
audit = whole_number("--audit", help="Afterwards, ask again about N records one at a time, and report the agreement.")
candidates = whole_number("--candidates", most=1000, help="How many near records the model is asked about, for each.")
template = click.option("-t", "--template", metavar="NAME", help="Use a saved prompt. key=value arguments fill it in.")
servers = click.option(
    "--servers", type=click.Path(readable=False), metavar="FILE", help="A JSON file that names MCP servers."
)
mcp = click.option("--mcp", multiple=True, metavar="SERVER", help="Offer this MCP server's tools. Repeatable.")
skills = click.option(
    "--skills",
    type=click.Path(readable=False),
    multiple=True,
    metavar="ROOT",
    help="Offer the skills in this folder. Repeatable.",
)
each = flag("--each", help="Make a call for each input record, with its fields as arguments.")
allow_host = click.option(
    "--allow-host",
    "allowed_hosts",
    multiple=True,
    metavar="HOST",
    help="Let a URL from a model or a record reach this private host. Repeatable.",
)
attaching = stack(
    click.option(
        "-a",
        "--attach",
        multiple=True,
        metavar="FIELD",
        help="Show the model the image, PDF or text whose path or URL is in this field. Repeatable.",
    ),
    click.option(
        "--allow-dir",
        "allowed_dirs",
        type=click.Path(readable=False),
        multiple=True,
        metavar="DIR",
        help="Let --attach read here, as well as in the working folder. Repeatable.",
    ),
    allow_host,
)
working_dir = click.option(
    "--working-dir",
    type=click.Path(readable=False),
    metavar="DIR",
    help="Where skills and the scheduler keep their state.",
)
http = click.option(
    "--http", metavar="[HOST:]PORT", help="Serve over HTTP, on loopback unless HOST is given. Port 0 picks one."
)
