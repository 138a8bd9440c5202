"""The options that several operations share. Each is declared once, here."""

import functools
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any

from pipebee.core import limits
from pipebee.core.errors import RecordError, UsageError
from pipebee.core.split import FORMS
from pipebee.service.base import Flag, Names, Options, Range, Section, listed, whole

if TYPE_CHECKING:
    from pipebee.llm.client import Client, Settings
    from pipebee.llm.schema import Schema
    from pipebee.ops.attached import Attaching
    from pipebee.tools.policy import ToolPolicy

_, INPUT, OUTPUT, ATTACHMENTS, MODEL, COST, GENERAL = Section
OnError = Callable[[Any, RecordError], object]
OnEvent = Callable[[dict[str, Any]], object]

As = Annotated[str | None, Flag("--as FIELD", "Write the answer to this new field.")]
Top = Annotated[int | None, Flag("--top N", "Write only the best N.", within=whole())]
Limit = Annotated[int | None, Flag("--limit N", "Stop after N results, asking as little as possible.", within=whole())]
Seed = Annotated[int, Flag("--seed N", "Which random sample to draw.", INPUT, whole(0))]
MaxTokens = Annotated[int | None, Flag("--max-tokens N", "The most tokens in one answer.", within=whole())]
Template = Annotated[str | None, Flag("-t --template NAME", "Use a saved prompt. key=value arguments fill it in.")]
Pack = Annotated[
    int | None, Flag("--pack N", "Records in one request; 1 asks about each alone.", MODEL, whole(1, limits.MAX_PACK))
]
_ALLOW_HOST = "Let a URL from a model or a record reach this private host. Repeatable."
AllowHosts = Annotated[Names, Flag("--allow-host HOST", _ALLOW_HOST, ATTACHMENTS)]
EMBEDDING_MODEL = "The embedding model, such as local or voyage."


class ModelOptions(Options):
    """Which model is asked, and what may be spent. `report` takes each line that is meant for the user."""

    embed_model: Annotated[str | None, Flag("--embed-model MODEL", EMBEDDING_MODEL, MODEL, opt_in=True)] = None
    batch: Annotated[
        bool, Flag("--batch", "Use the provider's batches: half the price, within a day. Buffers.", MODEL, opt_in=True)
    ] = False
    cluster: Annotated[
        str | None,
        Flag(
            "--cluster ADDRESS",
            "Ask from the workers of this Dask scheduler, or of HOST:JOBS,... over SSH.",
            MODEL,
            opt_in=True,
        ),
    ] = None
    model: Annotated[str | None, Flag("-m --model MODEL", "The model, as PROVIDER or PROVIDER:MODEL.", MODEL)] = None
    options: Annotated[
        Mapping[str, Any] | None,
        Flag(
            "--option KEY=VALUE", "Pass a vendor's own setting, such as seed=7. Repeatable.", MODEL, is_assignment=True
        ),
    ] = None
    jobs: Annotated[
        int | None, Flag("-j --jobs N", f"Requests at once (default {limits.JOBS}).", COST, whole(1, limits.MAX_JOBS))
    ] = None
    max_cost: Annotated[float | None, Flag("--max-cost USD", "Spend no more than this.", COST, Range(0))] = None
    timeout: Annotated[
        float | None,
        Flag(
            "--timeout SECONDS",
            "The time allowed for one request or call.",
            COST,
            Range(0.001, limits.MAX_TIMEOUT_SECONDS, or_infinite=True),
        ),
    ] = None
    cache: Annotated[bool, Flag("--no-cache", "Neither read nor write the cache.", GENERAL)] = True
    refresh: Annotated[bool, Flag("--refresh", "Ask again, and replace cached answers.", GENERAL)] = False
    config: Annotated[str | None, Flag("--config FILE", "The configuration file.", GENERAL, is_path=True)] = None
    report: Callable[[str], None] = lambda line: print(line, file=sys.stderr)

    def settings(self) -> "Settings":
        """The client's settings, each taken from the option of the same name."""
        from pipebee.llm.client import Settings

        return Settings(**{name: value for name, value in vars(self).items() if name in Settings.__dataclass_fields__})

    def client(self, operation: str) -> "Client":
        from pipebee.llm.client import Client

        return Client(operation, self.settings())


class RecordOptions(ModelOptions):
    """What every operator takes. Without `on_error(item, error)`, an item that fails raises in its place."""

    fields: Annotated[
        Names, Flag("-f --field NAME", "Show the model this field instead of text. Repeatable.", INPUT)
    ] = ()
    on_error: OnError | None = None


class AttachOptions(Options):
    """The files that records name. For items that are strings or paths, the field to `attach` is "text"."""

    attach: Annotated[
        Names,
        Flag(
            "-a --attach FIELD",
            "Show the model the image, document or text whose path or URL is in this field. Repeatable.",
            ATTACHMENTS,
        ),
    ] = ()
    allow_dirs: Annotated[
        Names,
        Flag(
            "--allow-dir DIR",
            "Let --attach read here, as well as in the working folder. Repeatable.",
            ATTACHMENTS,
            is_path=True,
        ),
    ] = ()
    allow_hosts: AllowHosts = ()

    def attaching(self, client: "Client") -> "Attaching | None":
        if not self.attach:
            return None
        from pipebee.ops.attached import Attaching
        from pipebee.tools.attachments import AttachmentLoader

        loader = AttachmentLoader(client.config, listed(self.allow_dirs), listed(self.allow_hosts))
        return Attaching(listed(self.attach), loader)


class AsOptions(Options):
    """The field that takes the answer."""

    as_: As = None


class AnswerOptions(Options):
    """The shape and the length of an answer that the model writes."""

    schema: Annotated[
        Any, Flag("--schema SCHEMA", "The answer's shape: name:string,age:int or a JSON Schema file.")
    ] = None
    max_tokens: MaxTokens = None

    @functools.cached_property
    def parsed_schema(self) -> "Schema | None":
        from pipebee.llm.schema import Schema

        return None if self.schema is None else Schema.parse(self.schema)


class ToolOptions(Options):
    """The MCP servers and skills that a model may use."""

    mcp: Annotated[Names, Flag("--mcp SERVER", "Offer this MCP server's tools. Repeatable.")] = ()
    skills: Annotated[
        Names | None, Flag("--skills ROOT", "Offer the skills in this folder. Repeatable.", is_path=True)
    ] = ()
    working_dir: Annotated[
        str | None, Flag("--working-dir DIR", "Where skills and the scheduler keep their state.", is_path=True)
    ] = None
    servers: Annotated[
        str | None,
        Flag(
            "--servers FILE", "A file of MCP servers, or claude-desktop, claude-code, cursor or vscode.", is_path=True
        ),
    ] = None
    only: Annotated[Names, Flag("--only GLOB", "Offer only the tools that match. Repeatable.")] = ()
    except_: Annotated[Names, Flag("--except GLOB", "Leave out the tools that match. Repeatable.")] = ()
    read_only: Annotated[bool, Flag("--read-only", "Offer only the tools that are marked read-only.")] = False
    yes: Annotated[bool, Flag("--yes", "Do not ask at the terminal before a destructive tool runs.")] = False
    approve: Annotated[
        str | Callable[[dict[str, Any]], object] | None,
        Flag("--approve COMMAND", "Pipe each call that is not read-only to this; status 0 lets it run."),
    ] = None

    def policy(self) -> "ToolPolicy":
        from pipebee.tools.policy import ToolPolicy

        return ToolPolicy(listed(self.only), listed(self.except_), self.read_only, self.yes, self.approve)


class ReadOptions(Options):
    """How files and folders become records."""

    split: Annotated[str, Flag("--split FORM", f"What a record is: {', '.join(FORMS)}.", INPUT, choices=FORMS)] = "auto"
    encoding: Annotated[str | None, Flag("--encoding NAME", "The input's encoding, if not UTF-8.", INPUT)] = None
    glob: Annotated[
        Names, Flag("--glob PATTERN", "In folders, read only such files; !PATTERN leaves out. Repeatable.", INPUT)
    ] = ()
    sheet: Annotated[str | None, Flag("--sheet NAME", "The sheet or SQLite table to read; * is all.", INPUT)] = None
    records: Annotated[
        str | None, Flag("--records PATH", "The list of records inside a JSON object, such as data.items.", INPUT)
    ] = None


class StreamOptions(ReadOptions):
    """How a command reads records, writes them and reports on its work. Python callers pass values instead."""

    sample: Annotated[
        int | None, Flag("--sample N", "Take a random N of the records, the same in each run. Buffers.", INPUT, whole())
    ] = None
    seed: Seed = 0
    output_file: Annotated[
        str | None,
        Flag("-o --output FILE", "Save as .jsonl, .json, .csv, .tsv, .xlsx, .parquet or .txt.", OUTPUT, is_path=True),
    ] = None
    seen: Annotated[
        str | None,
        Flag("--seen FILE", "Skip the records that an earlier successful run noted here.", INPUT, is_path=True),
    ] = None
    raw: Annotated[bool, Flag("-r --raw", "Print just the text of each record.", OUTPUT)] = False
    null: Annotated[bool, Flag("-0 --null", "Like --raw, but end each with NUL.", OUTPUT)] = False
    csv: Annotated[bool, Flag("--csv", "Print a CSV table, when the input ends.", OUTPUT)] = False
    rejects: Annotated[str | None, Flag("--rejects FILE", "Save the records that fail here.", OUTPUT, is_path=True)] = (
        None
    )
    max_failures: Annotated[
        int | None, Flag("--max-failures N", "Exit 0 if no more records than this fail.", OUTPUT, whole(0))
    ] = None
    dry_run: Annotated[bool, Flag("--dry-run", "Send nothing; estimate requests, tokens and cost.", COST)] = False
    verbose: Annotated[bool, Flag("-v --verbose", "Show progress and cost even off a terminal.", GENERAL)] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.csv and (self.raw or self.null):
            raise UsageError("--csv cannot go with --raw or -0")
