"""The input and output of the command `ai`: standard input, sessions, and the forms of the answer."""

import contextlib
import dataclasses
import itertools
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from pipebee.commands.ai_options import AiOptions
from pipebee.commands.flags import names_a_file
from pipebee.commands.run import Run
from pipebee.core import jsonio
from pipebee.core.errors import UsageError
from pipebee.core.records import Failure, Record, without_vector
from pipebee.core.source import Source
from pipebee.core.text import escape_controls, one_line
from pipebee.core.writer import Output
from pipebee.llm.questions import LIKELY_TOKENS, Answer, Question, request_for
from pipebee.llm.replies import drain
from pipebee.llm.spending import tokens
from pipebee.llm.types import Attachment, NotSent, ToolSpec
from pipebee.tools.dialogue import Dialogue

if TYPE_CHECKING:
    from pipebee.llm.conversations import Conversation

_HINT_AFTER_SECONDS = 2.0
_HOLD_SECONDS = 1.0


@dataclass
class Asking:
    """One run of `ai`."""

    run: Run
    options: AiOptions

    def main(self) -> int:
        options = self.options
        if self.run.output_file and (options.events or options.count_tokens or options.export):
            raise click.UsageError("-o saves answers; redirect --events, --count-tokens or --export with >")
        conversation = self._conversation()
        may_be_done = bool(options.export or options.import_from or options.reset) and not (
            options.words or options.template
        )
        has_stdin = not (options.no_stdin or os.isatty(0) or options.import_from == "-" or "-" in options.attachments)
        if may_be_done and (options.export or not has_stdin):
            return 0
        if not (options.words or options.template or has_stdin):
            raise click.UsageError("give a PROMPT, or pipe one in")
        self._check_words()
        defaults, files = options.defaults(), options.load_attachments()
        source = self._standard_input() if has_stdin else None
        if (
            source
            and not (options.words or options.template or conversation or options.count_tokens)
            and _has_requests(source)
        ):
            if files and not source.head_text().strip():
                raise click.UsageError("give a PROMPT to go with the attachments")
            return self._answer_requests(source, defaults, files)
        if self.run.seen:
            raise click.UsageError("--seen is for a stream of requests, and a PROMPT reads no records")
        context = _without_vectors(source.text().rstrip("\n")) if source else ""
        if may_be_done and not context.strip():
            return 0
        words = list(options.words)
        if options.template:
            from pipebee.llm import templates

            options.values, words = templates.assignments(words)
        question = options.question(self.run.client, " ".join(words), context, "stdin", files)
        with self._dialogue(conversation) as dialogue, contextlib.suppress(NotSent):
            (self._count if options.count_tokens else self._answer)(dialogue, question)
        return 0

    def _check_words(self) -> None:
        """A file named as `ai-map` would take it is only a word here, and a model without tools would make it up."""
        options = self.options
        for word in options.words if options.template else options.words[1:]:
            if (
                names_a_file(word)
                and word not in options.attachments
                and not (options.tools or options.mcp or options.skills)
            ):
                raise UsageError(f"{word} would be sent as a word; attach it with -a, or quote the whole prompt")

    def _conversation(self) -> "Conversation | None":
        """The conversation, after any export, import or reset."""
        options = self.options
        if options.session is None and not options.continue_last:
            if options.export or options.import_from or options.reset:
                raise click.UsageError("--export, --import and --reset need --session NAME or --continue")
            return None
        from pipebee.core.reader import Reader
        from pipebee.llm.conversations import Conversation

        conversation = Conversation(options.session)
        if options.export:
            self.run.output.write_json(conversation.export())
        if self.run.dry_run or options.count_tokens:
            return conversation
        if options.import_from:
            entries = [entry for batch in Reader([options.import_from], "json", self.run.encoding) for entry in batch]
            for entry in entries:
                if isinstance(entry, Failure):
                    raise UsageError(str(entry))
            conversation.load([entry.data for entry in entries if isinstance(entry, Record)], replace=options.reset)
        elif options.reset:
            conversation.reset()
        return conversation

    def _standard_input(self) -> Source:
        source = Source(0, "stdin", self.run.encoding)
        if not source.ready(_HINT_AFTER_SECONDS):
            self.run.say("waiting for standard input; use -n to ignore it")
        self.run.expect_stdin()
        return source

    def _dialogue(self, conversation: "Conversation | None") -> contextlib.AbstractContextManager[Dialogue]:
        if self.options.events:
            self.options.on_event = lambda event: self.run.output.write_json([event])
        return self.options.dialogue(self.run.client, conversation, self._isolating_tools())

    @contextlib.contextmanager
    def _isolating_tools(self) -> Iterator[None]:
        """Keep what tools print out of the output, and hold them to this run's budget."""
        self.run.output.redirect_stdout()
        with self.run.client.share_budget(whole_process=True):
            yield

    def _answer_requests(self, source: Source, defaults: Question, files: tuple[Attachment, ...]) -> int:
        from pipebee.ops.requests import answer_requests

        if self.options.events:
            raise click.UsageError("--events traces one PROMPT, not a stream of requests")
        run = self.run
        run.split = "json"
        with self._dialogue(None) as dialogue:
            answered = answer_requests(
                run.read(source),
                run.client,
                defaults,
                lambda asked: _whole_answer(dialogue, asked),
                attachments=files,
                with_usage=self.options.as_json,
            )
            return run.write(answered)

    def _count(self, dialogue: Dialogue, question: Question) -> None:
        whole = dialogue.whole(question)
        specs = tuple(ToolSpec(tool.name, tool.description, tool.parameters) for tool in dialogue.tools.values())
        request = dataclasses.replace(request_for(dialogue.client.model(whole.model), whole), tools=specs)
        likely = tokens.estimate_input(request)
        self.run.output.write_json(
            [{"input_tokens": likely, "at_most": tokens.most_input(request)} if self.options.as_json else likely]
        )

    def _answer(self, dialogue: Dialogue, question: Question) -> None:
        run, options = self.run, self.options
        thoughts = _Thoughts()
        if options.events or options.as_json or run.csv or run.null or run.dry_run or run.output_file:
            answer = _whole_answer(dialogue, question)
            if run.dry_run and not (options.as_json or run.csv):
                run.raw = True  # the next stage is given what this one would print
            run.write([] if options.events else [[Record(answer.fields(with_data=bool(question.schema)))]])
            if not (options.events or options.as_json or run.csv):
                thoughts.end(answer.thinking)
            return
        if options.thinking:
            question = dataclasses.replace(question, on_thought=thoughts.show)
        # A stream cannot take back what a model says before it calls a tool, and a pipe should get only the answer.
        pieces = dialogue.answer(question, stream=run.output.is_terminal or not dialogue.tools)
        text, whole = _StreamedText(run.output), None
        try:
            while True:
                piece = next(pieces)
                thoughts.end()
                text.write(piece)
        except StopIteration as end:
            answer = end.value
            whole = answer.text
        finally:
            pieces.close()
            thoughts.end()
            text.end(whole)
        thoughts.end(answer.thinking)
        if answer.citations:
            run.output.write_text("\n" + "".join(map(_footnote, itertools.count(1), answer.citations)))
        elif options.citations:
            self.run.say("the model cited nothing")


def _whole_answer(dialogue: Dialogue, question: Question) -> Answer:
    """The answer, or in a dry run a placeholder for the next stage to count with."""
    try:
        return drain(dialogue.answer(question))
    except NotSent:
        from pipebee.llm.placeholders import placeholder

        length = min(question.max_tokens or LIKELY_TOKENS, LIKELY_TOKENS)
        made_up = placeholder(question.messages[-1].text, length, question.schema)
        return Answer(jsonio.as_text(made_up), "", data=made_up if question.schema else None, **question.extras)


class _StreamedText:
    """An answer's text as it comes. A pipe gets the start a moment late, in case it turns out to be reasoning."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self._held: list[str] | None = None if output.is_terminal else []
        self._last = ""
        self._lock = threading.Lock()

    def write(self, piece: str) -> None:
        with self._lock:
            if self._held is None:
                self._write(piece)
                return
            if not self._held:
                timer = threading.Timer(_HOLD_SECONDS, self._release_quietly)
                timer.daemon = True
                timer.start()
            self._held.append(piece)

    def end(self, whole: str | None) -> None:
        """Finish the line. If nothing has been written yet, the `whole` answer replaces the pieces."""
        self._release(whole)
        if self._last and not self._last.endswith("\n"):
            self._output.write(b"\n")

    def _release(self, whole: str | None = None) -> None:
        with self._lock:
            held, self._held = self._held, None
            if held:
                self._write("".join(held) if whole is None else whole)

    def _release_quietly(self) -> None:
        with contextlib.suppress(OSError, UsageError):  # the next write meets the same error, in the main thread
            self._release()

    def _write(self, text: str) -> None:
        self._last = text or self._last
        self._output.write_text(text)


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
