"""The Python interface. `import pipebee` loads it on first use."""

from pipebee.api.asking import ai, ai_stream, ask
from pipebee.api.operators import ai_classify, ai_dedupe, ai_filter, ai_join, ai_map, ai_reduce, ai_sort
from pipebee.api.retrieval import Memory, ai_chunk, ai_embed, ai_search
from pipebee.api.scopes import budget, mock
from pipebee.core.errors import BudgetError, PipebeeError, RecordError, UsageError
from pipebee.llm.ask import Answer

__all__ = [
    "Answer",
    "BudgetError",
    "Memory",
    "PipebeeError",
    "RecordError",
    "UsageError",
    "ai",
    "ai_chunk",
    "ai_classify",
    "ai_dedupe",
    "ai_embed",
    "ai_filter",
    "ai_join",
    "ai_map",
    "ai_reduce",
    "ai_search",
    "ai_sort",
    "ai_stream",
    "ask",
    "budget",
    "mock",
]
