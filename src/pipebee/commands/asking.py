"""What `ai` does with its flags."""

import contextlib
import dataclasses
import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from pipebee.commands.base import say
from pipebee.commands.options import names_a_file
from pipebee.commands.run import Run
from pipebee.core import jsonio
from pipebee.core.errors import UsageError
from pipebee.core.records import Failure, Record, without_vector
from pipebee.core.source import Source
from pipebee.core.text import escape_controls, one_line
from pipebee.llm.ask import Question, prompt_messages, request_for
from pipebee.llm.attachments import quotable
from pipebee.llm.client import NotSent, drain
from pipebee.llm.schema import Schema
from pipebee.llm.spending import tokens
from pipebee.llm.types import Attachment, ToolSpec
from pipebee.tools.dialogue import Dialogue, wants_tools

if TYPE_CHECKING:
    from pipebee.llm.conversations import Conversation

_HINT_AFTER_SECONDS = 2.0


@dataclass
class Asking:
    run: Run
    words: tuple[str, ...]
    no_stdin: bool
    system: str
    template: str | None
    attached: tuple[str, ...]
    citations: bool
    thinking: bool
    as_json: bool
    schema: str | None
    max_tokens: int | None
    temperature: float | None
    count_tokens: bool
    sources: tuple[str, ...]
    mcp: tuple[str, ...]
    skills: tuple[str, ...]
    working_dir: str | None
    servers: str | None
    no_attach: bool
    allowed_hosts: tuple[str, ...]
    max_turns: int | None
    events: bool
    session: str | None
    continue_last: bool
    export: bool
    import_from: str | None
    reset: bool

    def main(self) -> int:
        conversation = self._conversation()
        may_be_done = bool(self.export or self.import_from or self.reset) and not (self.words or self.template)
        has_stdin = not (self.no_stdin or os.isatty(0) or self.import_from == "-" or "-" in self.attached)
        if may_be_done and (self.export or not has_stdin):
            return 0
        if not (self.words or self.template or has_stdin):
            raise click.UsageError("give a PROMPT, or pipe one in")
        self._check_words()
        schema = None if self.schema is None else Schema.parse(self.schema)
        defaults = Question(
            (), self.system, schema, self.max_tokens, self.temperature, thinking=self.thinking, citations=self.citations
        )
        files = self._attachments()
        source = self._standard_input() if has_stdin else None
        if source and not (self.words or self.template or conversation or self.count_tokens) and _has_requests(source):
            if files and not source.head_text().strip():
                raise click.UsageError("give a PROMPT to go with the attachments")
            return self._answer_requests(source, defaults, files)
        context = _without_vectors(source.text().rstrip("\n")) if source else ""
        if may_be_done and not context.strip():
            return 0
        if self.citations and context.strip() and (self.words or self.template):  # only an attachment can be quoted
            files, context = (*files, quotable("stdin", context)), ""
        question = self._question(defaults, context, bool(files)).attaching(files)
        with self._dialogue(conversation) as dialogue, contextlib.suppress(NotSent):
            (self._count if self.count_tokens else self._answer)(dialogue, question)
        return 0

    def _check_words(self) -> None:
        """A file named as `ai-map` would take it is only a word here, and a model without tools would make it up."""
        for word in self.words if self.template else self.words[1:]:
            if names_a_file(word) and word not in self.attached and not (self.sources or self.mcp or self.skills):
                raise UsageError(f"{word} would be sent as a word; attach it with -a, or quote the whole prompt")

    def _conversation(self) -> "Conversation | None":
        """The conversation, after any export, import or reset."""
        if self.session is None and not self.continue_last:
            if self.export or self.import_from or self.reset:
                raise click.UsageError("--export, --import and --reset need --session NAME or --continue")
            return None
        from pipebee.core.reader import Reader
        from pipebee.llm.conversations import Conversation

        conversation = Conversation(self.session)
        if self.export:
            self.run.output.write_json(conversation.export())
        if self.run.dry_run or self.count_tokens:
            return conversation
        if self.import_from:
            entries = [entry for batch in Reader([self.import_from], "json", self.run.encoding) for entry in batch]
            for entry in entries:
                if isinstance(entry, Failure):
                    raise UsageError(str(entry))
            conversation.load([entry.data for entry in entries if isinstance(entry, Record)], replace=self.reset)
        elif self.reset:
            conversation.reset()
        return conversation

    def _attachments(self) -> tuple[Attachment, ...]:
        if not self.attached:
            return ()
        from pipebee.tools.attaching import attachments_of

        return attachments_of(self.attached, self.allowed_hosts)

    def _standard_input(self) -> Source:
        source = Source(0, "stdin", self.run.encoding)
        if not source.ready(_HINT_AFTER_SECONDS):
            say("ai", "waiting for standard input; use -n to ignore it")
        return source

    def _question(self, defaults: Question, context: str, has_attachments: bool) -> Question:
        if not self.template:
            return dataclasses.replace(defaults, messages=prompt_messages(" ".join(self.words), context))
        from pipebee.llm import templates

        values, words = templates.assignments(self.words)
        saved = templates.load(self.template, self.run.client.config, values)
        return saved.question(
            defaults, "\n\n".join(filter(None, [" ".join(words), context])), has_attachments=has_attachments
        )

    @contextlib.contextmanager
    def _dialogue(self, conversation: "Conversation | None") -> Iterator[Dialogue]:
        client, output = self.run.client, self.run.output
        dialogue = Dialogue(client, conversation=conversation, max_turns=self.max_turns)
        if self.events:
            dialogue.on_event = lambda event: output.write_json([event])
        with contextlib.ExitStack() as stack:
            if wants_tools(client, self.sources, self.mcp, self.servers, self.skills):
                from pipebee.tools.toolbox import toolbox

                output.keep_to_ourselves()
                stack.enter_context(client.share_budget(whole_process=True))
                sources: list[Any] = list(self.sources)
                if self.skills:
                    from pipebee.registry.offers import for_agent

                    dialogue.briefing, skill_tools = for_agent(
                        self.skills, self.working_dir, lambda line: say("ai", line)
                    )
                    sources += skill_tools
                named = sources, self.mcp, self.servers, self.allowed_hosts
                dialogue.tools = stack.enter_context(toolbox(client, *named, attach=not self.no_attach))
            yield dialogue

    def _answer_requests(self, source: Source, defaults: Question, files: tuple[Attachment, ...]) -> int:
        from pipebee.ops.requests import answer_requests

        if self.events:
            raise click.UsageError("--events traces one PROMPT, not a stream of requests")
        run = self.run
        run.split = "json"
        with self._dialogue(None) as dialogue:
            answered = answer_requests(
                run.read(source),
                run.client,
                defaults,
                lambda asked: drain(dialogue.answer(asked)),
                attachments=files,
                with_usage=self.as_json,
            )
            return run.write(answered)

    def _count(self, dialogue: Dialogue, question: Question) -> None:
        whole = dialogue.whole(question)
        specs = tuple(ToolSpec(tool.name, tool.description, tool.parameters) for tool in dialogue.tools.values())
        request = dataclasses.replace(request_for(dialogue.client.model(whole.model), whole), tools=specs)
        likely = tokens.estimate_input(request)
        self.run.output.write_json(
            [{"input_tokens": likely, "at_most": tokens.most_input(request)} if self.as_json else likely]
        )

    def _answer(self, dialogue: Dialogue, question: Question) -> None:
        run = self.run
        thoughts = _Thoughts()
        if self.events or self.as_json or run.csv or run.null or run.dry_run:
            answer = drain(dialogue.answer(question))
            run.write([] if self.events else [[Record(answer.fields(with_data=bool(question.schema)))]])
            if not (self.events or self.as_json or run.csv):
                thoughts.end(answer.thinking)
            return
        if self.thinking:
            question = dataclasses.replace(question, on_thought=thoughts.show)
        last, pieces = "", dialogue.answer(question, stream=True)
        try:
            while True:
                last = next(pieces)
                thoughts.end()
                run.output.write_text(last)
        except StopIteration as end:
            answer = end.value
        finally:
            pieces.close()
            thoughts.end()
            if last and not last.endswith("\n"):
                run.output.write(b"\n")
        thoughts.end(answer.thinking)
        if answer.citations:
            run.output.write_text("\n" + "".join(map(_footnote, itertools.count(1), answer.citations)))
        elif self.citations:
            say("ai", "the model cited nothing")


class _Thoughts:
    """Reasoning, on standard error."""

    def __init__(self) -> None:
        self._last = ""

    def show(self, piece: str) -> None:
        click.echo(escape_controls(piece), nl=False, err=True)
        self._last = piece

    def end(self, whole: str | None = None) -> None:
        """Finish the line. `whole` is shown if nothing came as a stream."""
        if whole and not self._last:
            self.show(whole)
        if self._last and not self._last.endswith("\n"):
            self.show("\n")


def _footnote(number: int, cited: dict[str, Any]) -> str:
    if "start" in cited:
        place = f"characters {cited['start']}-{cited['end']}"
    else:
        first, last = cited["start_page"], cited["end_page"]
        place = f"page {first}" if first == last else f"pages {first}-{last}"
    return f'[{number}] {one_line(cited["source"])}, {place}: "{one_line(cited["text"])}"\n'


def _without_vectors(context: str) -> str:
    """Records from `ai-embed` less their embeddings, which cost much and tell a model nothing."""
    if '_model":' not in context:
        return context
    lines = context.split("\n")
    for place, line in enumerate(lines):
        if line.startswith("{"):
            with contextlib.suppress(ValueError):
                data = jsonio.loads(line.encode())
                kept = without_vector(data)
                if any(type(data[name]) is list for name in data.keys() - kept.keys()):
                    lines[place] = jsonio.dumps(kept).decode()
    return "\n".join(lines)


def _has_requests(source: Source) -> bool:
    from pipebee.core.split.sniff import is_json

    head = source.head_text()
    return not head.strip() or (is_json(head) and not head.lstrip().startswith('"'))
