"""ai: ask a model."""

import os
from typing import TYPE_CHECKING, Any

import click

from pipebee.commands import options
from pipebee.commands.base import command, say

if TYPE_CHECKING:
    from pipebee.commands.run import Run
    from pipebee.core.source import Source
    from pipebee.llm.ask import Question

_HINT_AFTER_SECONDS = 2.0


@command(
    examples=[
        'git diff | ai "write a commit message"',
        'ai -n --schema name:string,born:int "who wrote Middlemarch?"',
        "ai < requests.jsonl > answers.jsonl",
    ]
)
@click.argument("words", nargs=-1, metavar="[PROMPT]")
@options.flag("-n", "--no-stdin", help="Do not read standard input. Use it in loops.")
@click.option("-s", "--system", default="", metavar="TEXT", help="The system prompt.")
@options.flag("--json", "as_json", help="Print a record with the text, model, tokens and cost.")
@options.schema
@options.max_tokens
@click.option("--temperature", type=options.Number(0, 2), help="Sampling temperature, where the model has one.")
@options.encoding
@options.writing
@options.failing
@options.model
def main(
    words: tuple[str, ...],
    no_stdin: bool,
    system: str,
    as_json: bool,
    schema: str | None,
    max_tokens: int | None,
    temperature: float | None,
    **flags: Any,
) -> int:
    """Answer PROMPT in prose, as it is written. Standard input is context, unless it is a terminal.

    With no PROMPT, text on standard input is the prompt, and JSON Lines are requests: {"prompt": ...}
    or {"messages": [...]}. They are answered in parallel, each by its record with text added.
    """
    from dataclasses import replace

    from pipebee.commands.run import Run
    from pipebee.llm.ask import Question, prompt_messages
    from pipebee.llm.schema import Schema

    prompt = " ".join(words)
    if not words and (no_stdin or os.isatty(0)):
        raise click.UsageError("give a PROMPT, or pipe one in")
    defaults = Question((), system, None if schema is None else Schema.parse(schema), max_tokens, temperature)
    with Run("ai", **flags) as run:
        source = None if no_stdin or os.isatty(0) else _standard_input(run.encoding)
        if source and not words:
            from pipebee.core.split.sniff import is_json
            from pipebee.ops.requests import answer_requests

            head = source.head_text()
            if not head.strip() or (is_json(head) and not head.lstrip().startswith('"')):
                run.split = "json"
                return run.write(answer_requests(run.read(source), run.client, defaults, with_usage=as_json))
        context = source.text().rstrip("\n") if source else ""
        _answer(run, replace(defaults, messages=prompt_messages(prompt, context)), as_json)
    return 0


def _standard_input(encoding: str | None) -> "Source":
    from pipebee.core.source import Source

    source = Source(0, "stdin", encoding)
    if not source.ready(_HINT_AFTER_SECONDS):
        say("ai", "waiting for standard input; use -n to ignore it")
    return source


def _answer(run: "Run", question: "Question", as_json: bool) -> None:
    from pipebee.core.records import Record
    from pipebee.llm.ask import ask
    from pipebee.llm.client import NotSent, drain

    last = ""
    try:
        if as_json or run.csv or run.null or run.dry_run:
            answer = vars(drain(ask(run.client, question)))
            run.write([[Record({name: value for name, value in answer.items() if name != "data" or question.schema})]])
            return
        for last in ask(run.client, question, stream=True):
            run.output.write_text(last)
    except NotSent:
        return
    finally:
        if last and not last.endswith("\n"):
            run.output.write(b"\n")
