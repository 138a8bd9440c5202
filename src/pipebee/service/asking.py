"""Asking a model, as `ai` and `pipebee.ask` do: the options, and the question and dialogue that they describe."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from pipebee.core import limits
from pipebee.service.base import Flag, Range, listed, whole
from pipebee.service.options import AllowHosts, AnswerOptions, ModelOptions, OnEvent, Template, ToolOptions

if TYPE_CHECKING:
    from pipebee.llm.client import Client
    from pipebee.llm.conversations import Conversation
    from pipebee.llm.questions import Question
    from pipebee.llm.types import Attachment
    from pipebee.tools.dialogue import Dialogue

Prompt = str | Sequence[dict[str, Any]]


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


class AskOptions(AnswerOptions, ToolOptions, ModelOptions):
    """The options of `ai`. `values` fill in the `template`."""

    system: Annotated[str, Flag("-s --system TEXT", "The system prompt.")] = ""
    template: Template = None
    values: Mapping[str, Any] | None = None
    attachments: Annotated[
        Any, Flag("-a --attach FILE|URL", "An image, document or text; - is standard input. Repeatable.")
    ] = ()
    citations: Annotated[
        bool, Flag("--citations", "Follow the answer with the passages of the attachments that support it.")
    ] = False
    thinking: Annotated[bool, Flag("--thinking", "Ask for the model's reasoning, and show it on standard error.")] = (
        False
    )
    temperature: Annotated[
        float | None, Flag("--temperature", "Sampling temperature, where the model has one.", within=Range(0, 2))
    ] = None
    tools: Annotated[
        Sequence[Any],
        Flag("--tool TOOL", "FILE.py, FILE.toml, FILE.ss, web_search, fetch_url, read_file or run_code. Repeatable."),
    ] = ()
    attach: Annotated[bool, Flag("--no-attach", "Leave out the servers that are marked attach = true.")] = True
    allow_hosts: AllowHosts = ()
    max_turns: Annotated[
        int | None,
        Flag("--max-turns N", f"The most times to ask the model (default {limits.MAX_TURNS}).", within=whole()),
    ] = None
    session: Annotated[str | None, Flag("--session NAME", "Continue this conversation, or start it.")] = None
    on_event: OnEvent = lambda event: None

    def defaults(self) -> "Question":
        """A question that has these options and no messages yet."""
        from pipebee.llm.questions import Question

        question = Question((), self.system, self.parsed_schema, self.max_tokens, self.temperature)
        return dataclasses.replace(question, thinking=self.thinking, citations=self.citations)

    def load_attachments(self) -> "tuple[Attachment, ...]":
        if not self.attachments:
            return ()
        from pipebee.tools.attachments import attachments_of

        return attachments_of(_as_list(self.attachments), listed(self.allow_hosts))

    def question(
        self, client: "Client", prompt: Prompt, context: str, context_name: str, files: "Sequence[Attachment]"
    ) -> "Question":
        """The question of `prompt` about `context` and `files`. A citation of the context names `context_name`."""
        from pipebee.llm.attachments import quotable
        from pipebee.llm.questions import prompt_messages

        question = self.defaults()
        if self.citations and context.strip() and (prompt or self.template):  # only an attachment can be quoted
            files, context = (*files, quotable(context_name, context)), ""
        if not isinstance(prompt, str):
            from pipebee.llm.conversations import parse_messages

            system, messages = parse_messages([*prompt, *([{"role": "user", "content": context}] if context else [])])
            question = dataclasses.replace(question, messages=messages, system=f"{self.system}\n\n{system}".strip())
        elif self.template:
            from pipebee.llm import templates

            saved = templates.load(self.template, client.config, self.values or {})
            text = "\n\n".join(filter(None, [prompt, context]))
            question = saved.question(question, text, has_attachments=bool(files))
        else:
            question = dataclasses.replace(question, messages=prompt_messages(prompt, context))
        return question.attaching(files)

    @contextlib.contextmanager
    def dialogue(
        self,
        client: "Client",
        conversation: "Conversation | None",
        around_tools: contextlib.AbstractContextManager[object] | None = None,
    ) -> "Iterator[Dialogue]":
        """A dialogue whose tools are open during the block. `around_tools` is entered before any tool is loaded."""
        from pipebee.tools.dialogue import Dialogue, wants_tools

        dialogue = Dialogue(client, conversation=conversation, max_turns=self.max_turns, on_event=self.on_event)
        sources, mcp = _as_list(self.tools), listed(self.mcp)
        if not wants_tools(client, sources, mcp, self.servers, self.skills):
            yield dialogue
            return
        from pipebee.tools.toolbox import toolbox

        with around_tools or contextlib.nullcontext():
            if self.skills:
                from pipebee.registry.tools import for_agent

                dialogue.briefing, skill_tools = for_agent(
                    listed(self.skills), self.working_dir, client.settings.report
                )
                sources += skill_tools
            sources, hosts = [_script_or_source(each, client) for each in sources], listed(self.allow_hosts)
            with toolbox(client, sources, mcp, self.servers, hosts, attach=self.attach, policy=self.policy()) as box:
                notes = [f"The tool server {name} says:\n{text}" for name, text in box.instructions.items()]
                dialogue.tools, dialogue.briefing = box.tools, "\n\n".join([dialogue.briefing, *notes]).strip()
                yield dialogue


def _script_or_source(source: Any, client: "Client") -> Any:
    """The tool for a .ss script, which the toolbox cannot load since scripts are built on it."""
    if not (isinstance(source, str | os.PathLike) and os.fspath(source).endswith(".ss")):
        return source
    from pipebee.ss.tool import script_tool

    return script_tool(os.fspath(source), client)
