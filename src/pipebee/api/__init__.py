"""The Python interface. `import pipebee` loads it on first use."""

from pipebee.api.asking import ai, ai_requests, ai_stream, ask, estimate
from pipebee.api.creating import ss_create
from pipebee.api.evaluation import ai_eval
from pipebee.api.housekeeping import cache, cost, history, models, ping
from pipebee.api.mcp import connect, serve
from pipebee.api.media import Files, ai_image, ai_moderate, ai_speak, ai_transcribe
from pipebee.api.operators import ai_classify, ai_dedupe, ai_filter, ai_join, ai_map, ai_match, ai_reduce, ai_sort
from pipebee.api.reading import read
from pipebee.api.retrieval import Memory, ai_chunk, ai_embed, ai_search
from pipebee.api.scopes import budget, mock
from pipebee.api.scripts import Script
from pipebee.core.errors import BudgetError, PipebeeError, RecordError, UsageError
from pipebee.llm.conversations import Conversation
from pipebee.llm.questions import Answer
from pipebee.registry import SkillRegistry
from pipebee.tools.marks import prompt, resource, tool
from pipebee.tools.tool import Tool, ToolResult

__all__ = [
    "Answer",
    "BudgetError",
    "Conversation",
    "Files",
    "Memory",
    "PipebeeError",
    "RecordError",
    "Script",
    "SkillRegistry",
    "Tool",
    "ToolResult",
    "UsageError",
    "ai",
    "ai_chunk",
    "ai_classify",
    "ai_dedupe",
    "ai_embed",
    "ai_eval",
    "ai_filter",
    "ai_image",
    "ai_join",
    "ai_map",
    "ai_match",
    "ai_moderate",
    "ai_reduce",
    "ai_requests",
    "ai_search",
    "ai_sort",
    "ai_speak",
    "ai_stream",
    "ai_transcribe",
    "ask",
    "budget",
    "cache",
    "connect",
    "cost",
    "estimate",
    "history",
    "mock",
    "models",
    "ping",
    "prompt",
    "read",
    "resource",
    "serve",
    "ss_create",
    "tool",
]
