"""ai: ask a model."""

import click

from pipebee.commands import flags
from pipebee.commands.ai_options import AiOptions
from pipebee.commands.base import command
from pipebee.commands.run import Run
from pipebee.service.options import StreamOptions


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
@flags.named(AiOptions, "no_stdin system template attachments citations thinking as_json schema max_tokens temperature")
@flags.named(AiOptions, "count_tokens tools mcp skills working_dir servers attach allow_hosts max_turns events session")
@flags.of(AiOptions, StreamOptions, also="batch cluster", without="split glob sheet records")
def main(run: Run, options: AiOptions) -> int:
    """Answer PROMPT in prose, as it is written. Standard input is context, unless it is a terminal.

    With no PROMPT, text on standard input is the prompt, and JSON Lines are requests: {"prompt": ...}
    or {"messages": [...]}. They are answered in parallel, each by its record with text added.
    """
    from pipebee.commands.asking import Asking

    return Asking(run, options).main()
