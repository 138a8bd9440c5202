"""The events of the agent loop. Users get them as records, from `ai --events` and `on_event`."""

from dataclasses import dataclass
from typing import Any

from pipebee.llm.types import Reply, ToolCall
from pipebee.tools.tool import ToolResult


@dataclass(frozen=True)
class TurnEvent:
    """The model has replied. Turns are numbered from 1."""

    turn: int
    reply: Reply
    shows_thinking: bool

    def record(self) -> dict[str, Any]:
        reply = self.reply
        usage = {name: getattr(reply.usage, name, 0) for name in ("input_tokens", "output_tokens")}
        thinking = {"thinking": reply.thinking} if self.shows_thinking else {}
        return {"event": "turn", "turn": self.turn, "text": reply.text, "usd": reply.usd, **usage, **thinking}


@dataclass(frozen=True)
class CallEvent:
    """A tool is about to be called."""

    call: ToolCall

    def record(self) -> dict[str, Any]:
        return {"event": "call", "id": self.call.id, "tool": self.call.name, "arguments": self.call.arguments}


@dataclass(frozen=True)
class ResultEvent:
    """A tool has returned or failed."""

    call: ToolCall
    result: ToolResult

    def record(self) -> dict[str, Any]:
        call, result = self.call, self.result
        return {"event": "result", "id": call.id, "tool": call.name, **result.fields(), "is_error": result.is_error}


AgentEvent = TurnEvent | CallEvent | ResultEvent
