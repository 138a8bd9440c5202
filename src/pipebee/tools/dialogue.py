"""A question as `ai` asks it: plainly or with tools, alone or as the next turn of a conversation."""

import dataclasses
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pipebee.core.errors import UsageError
from pipebee.llm.ask import ask
from pipebee.llm.client import Client
from pipebee.llm.questions import Answer, Question
from pipebee.llm.types import Message

if TYPE_CHECKING:
    from pipebee.llm.conversations import Conversation
    from pipebee.tools.events import AgentEvent
    from pipebee.tools.tool import Tool


def wants_tools(client: Client, *named: Any) -> bool:
    """Whether any were `named`, or a server is marked to attach. Cheap, so that a plain question stays fast."""
    if client.settings.batch and any(named):
        raise UsageError("--batch cannot go with tools, since each turn would wait for a batch")
    marked = (server.get("attach") for server in (client.config.get("mcp") or {}).values())
    return any(named) or (not client.settings.batch and any(marked))


@dataclass
class Dialogue:
    """Answers questions with optional tools and a stored conversation. `on_event` gets each event as a record."""

    client: Client
    tools: "Mapping[str, Tool]" = field(default_factory=dict)
    conversation: "Conversation | None" = None
    max_turns: int | None = None
    on_event: Callable[[dict[str, Any]], object] = lambda event: None
    briefing: str = ""  # what the model must know to use the tools; it follows the system prompt

    def whole(self, question: Question) -> Question:
        """The question with all that will be sent before it."""
        if not self.conversation:
            return question
        named = dataclasses.replace(question, model=question.model or self.client.settings.model)
        return self.conversation.continued(named, with_tools=bool(self.tools))

    def answer(self, question: Question, *, stream: bool = False) -> Generator[str, None, Answer]:
        """Yield the answer's text, and return the answer. A run whose tools have acted is saved even if it fails."""
        whole = self.whole(question)
        if self.tools:
            from pipebee.tools.agent import Agent

            briefed = dataclasses.replace(whole, system=f"{whole.system}\n\n{self.briefing}".strip())
            agent = Agent(self.client, briefed, self.tools, self._emit)
            try:
                answer = yield from agent.run(self.max_turns, stream=stream)
            except BaseException:
                if self.conversation and any(turn.calls for turn in agent.turns):
                    ending = Message("assistant", "[The run stopped here, without an answer.]")
                    self.conversation.add([*question.messages, *agent.turns, ending], whole.system, whole.model)
                raise
            turns = agent.turns
        else:
            answer = yield from ask(self.client, whole, stream=stream)
            turns = [Message("assistant", answer.text)]
        if question.thinking and not answer.thinking and answer.model != "mock":
            self.client.settings.report(f"{answer.model} showed no reasoning; it needed none, or has none to show")
        if self.conversation and not self.client.settings.dry_run:
            self.conversation.add([*question.messages, *turns], whole.system, whole.model)
        self.on_event({"event": "answer", **answer.fields(with_data=bool(question.schema))})
        return answer

    def _emit(self, event: "AgentEvent") -> None:
        self.on_event(event.record())
