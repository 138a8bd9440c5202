"""ai: ask a model."""

from typing import Any

import click

from pipebee.commands import options
from pipebee.commands.base import command
from pipebee.core import limits


@command(
    examples=[
        'git diff | ai "write a commit message"',
        'ai -n --schema name:string,born:int "who wrote Middlemarch?"',
        'ai -n --tool read_file "what is in notes.md?"',
        'ai -n -a bee.png "what is in this picture?"',
        "ai -t translate to=French < notes.md",
        "ai < requests.jsonl > answers.jsonl",
    ]
)
@click.argument("words", nargs=-1, metavar="[PROMPT]")
@options.flag("-n", "--no-stdin", help="Do not read standard input. Use it in loops.")
@click.option("-s", "--system", default="", metavar="TEXT", help="The system prompt.")
@options.template
@click.option(
    "-a",
    "--attach",
    "attached",
    multiple=True,
    metavar="FILE|URL",
    help="An image, PDF or text; - is standard input. Repeatable.",
)
@options.flag("--citations", help="Follow the answer with the passages of the attachments that support it.")
@options.flag("--thinking", help="Ask for the model's reasoning, and show it on standard error.")
@options.flag("--json", "as_json", help="Print a record with the text, model, tokens and cost.")
@options.schema
@options.max_tokens
@click.option("--temperature", type=options.Number(0, 2), help="Sampling temperature, where the model has one.")
@options.flag("--count-tokens", help="Send nothing; print an estimate of the input's tokens.")
@click.option(
    "--tool",
    "sources",
    multiple=True,
    metavar="TOOL",
    help="FILE.py, FILE.toml, web_search, fetch_url, read_file or run_code. Repeatable.",
)
@options.mcp
@options.skills
@options.working_dir
@options.servers
@options.flag("--no-attach", help="Leave out the servers that are marked attach = true.")
@options.allow_host
@options.whole_number("--max-turns", help=f"The most times to ask the model (default {limits.MAX_TURNS}).")
@options.flag("--events", help="Print each turn, call and result as a record; the last is the answer.")
@click.option("--session", metavar="NAME", help="Continue this conversation, or start it.")
@options.flag("--continue", "continue_last", help="Continue the conversation that was used last.")
@options.flag("--export", help="Print the conversation as JSON Lines.")
@click.option(
    "--import",
    "import_from",
    type=click.Path(readable=False),
    metavar="FILE",
    help="Start the conversation from an export.",
)
@options.flag("--reset", help="Forget the conversation.")
@options.encoding
@options.writing
@options.failing
@options.batch
@options.cluster
@options.model
def main(**flags: Any) -> int:
    """Answer PROMPT in prose, as it is written. Standard input is context, unless it is a terminal.

    With no PROMPT, text on standard input is the prompt, and JSON Lines are requests: {"prompt": ...}
    or {"messages": [...]}. They are answered in parallel, each by its record with text added.
    """
    from pipebee.commands.asking import Asking
    from pipebee.commands.run import Run

    with Run.of("ai", flags) as run:
        return Asking(run, **flags).main()
