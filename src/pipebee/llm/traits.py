"""How to talk to each family of models, as data."""

import re
from typing import NamedTuple


class Traits(NamedTuple):
    """How to talk to a family of models.

    `low_effort` is the least reasoning effort that it accepts, and `thinking_tokens` the output to allow
    for reasoning at that effort. `answer_tokens` is the output limit of a free-form answer.
    `chat_tools_effort` is the only effort at which Chat Completions gives it tools. `lacks` names features
    that it is known not to have. With `thinking_budget` it thinks for a number of tokens, not at an effort, and with
    `cache_breakpoints` OpenAI can be told where a repeated prompt ends. `quirks` are those of `Request`.
    """

    takes_temperature: bool = True
    limit_field: str = "max_tokens"
    low_effort: str = ""
    thinking_tokens: int = 0
    answer_tokens: int = 4096
    chat_tools_effort: str = ""
    lacks: tuple[str, ...] = ()
    thinking_budget: bool = False
    cache_breakpoints: bool = False
    thinking_off: str = ""  # the type of `thinking` that stops a Claude model's, if it can be stopped
    bytes_per_token: float = 4.0
    quirks: tuple[str, ...] = ()


_CLAUDE = Traits(False, answer_tokens=16000, quirks=("no_temperature",))
_CLAUDE_5 = _CLAUDE._replace(low_effort="low", thinking_tokens=2048, bytes_per_token=2.5)
_GPT_5 = Traits(False, "max_completion_tokens", "low", 2048, 16000)
_GPT_6 = _GPT_5._replace(cache_breakpoints=True)
_GEMINI = Traits(False, low_effort="low", thinking_tokens=2048, answer_tokens=16000)

# The first pattern that matches the model's own name wins.
_TRAITS = (
    (r"claude-(haiku-5|(opus|sonnet)-5(?!-\d\b))", _CLAUDE_5._replace(thinking_off="disabled")),
    (r"claude-sonnet-5-5", _CLAUDE_5._replace(thinking_off="between_tools")),
    (r"claude-[a-z]+-([5-9]|\d\d)", _CLAUDE_5),
    (r"claude-3-[5a-z]", _CLAUDE._replace(answer_tokens=4096, lacks=("thinking",))),
    (r"claude-(3|[a-z]+-4(-[0-5]\b|-\d{8}|$))", _CLAUDE._replace(thinking_budget=True)),
    (r"claude-opus-4-[7-9]", _CLAUDE._replace(bytes_per_token=2.5)),
    (r"claude-", _CLAUDE),
    (r"gpt-oss", Traits(low_effort="low", thinking_tokens=2048)),
    (r"gpt-[\d.]+-luna", _GPT_6._replace(low_effort="none", thinking_tokens=0, chat_tools_effort="none")),
    (r"gpt-([\d.]+-terra|(5\.\d|6)-sol)", _GPT_6._replace(chat_tools_effort="none")),
    (r"gpt-[6-9]", _GPT_6),
    (r"gpt-3", Traits(lacks=("thinking", "image", "pdf"))),
    (r"gpt-([5-9]|\d\d)|o\d", _GPT_5),
    (r"gpt-4", Traits(lacks=("thinking",))),
    (r"gemini-3[\d.]*-flash-lite", _GEMINI._replace(low_effort="minimal", thinking_tokens=256)),
    (r"gemini-", _GEMINI),
    (r"(?i)deepseek-r1|qwq|qwen3.*-thinking", Traits(thinking_tokens=2048, quirks=("unopened_thinking",))),
    (r"(?i)deepseek-(flash|reasoner|v[4-9])", Traits(thinking_tokens=2048, answer_tokens=16000)),
    (r"SmolLM2-(135|360)M", Traits(answer_tokens=1024, lacks=("thinking",))),
)

# What goes before a query and a document, for the embedding models that were trained so.
_PREFIXES = (
    (r"gemini-embedding-2", {"query": "task: search result | query: ", "document": "title: none | text: "}),
    (r"(text-embedding-)?nomic-embed-text", {"query": "search_query: ", "document": "search_document: "}),
)


def traits_of(model_name: str) -> Traits:
    name = _own_name(model_name)
    return next((traits for pattern, traits in _TRAITS if re.match(pattern, name)), Traits())


def embedding_prefixes(model_name: str) -> dict[str, str]:
    """By role. Empty for most models."""
    name = _own_name(model_name)
    return next((prefixes for pattern, prefixes in _PREFIXES if re.match(pattern, name)), {})


def _own_name(model_name: str) -> str:
    """The maker's name for what a service calls "us.anthropic.claude-haiku-5-5" or "anthropic/claude-haiku-5.5"."""
    name = re.sub(r"^([a-z-]+\.)?(anthropic|openai)\.", "", model_name.rpartition("/")[2])
    return re.sub(r"[.@]", "-", name) if name.startswith("claude-") else name
