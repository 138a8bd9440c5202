"""Providers, their default models and the traits of model families, as data."""

import re
from typing import NamedTuple


class Embedder(NamedTuple):
    """A provider's embedding route. `window_tokens` is the most for one text, `batch_texts` for one request."""

    wire: str
    default_model: str
    window_tokens: int = 512
    batch_texts: int = 128
    takes_base64: bool = False
    takes_input_type: bool = False


class Provider(NamedTuple):
    """A row of the catalogue. `wire` names its adapter in `providers`, if it can chat."""

    wire: str
    default_model: str
    base_url: str = ""
    base_url_env: str = ""
    key_envs: tuple[str, ...] = ()
    needs_key: bool = False
    prices_id: str = ""  # its name in genai-prices
    embedder: Embedder | None = None
    batch_price_factor: float = 0  # 0 if it has no batch service
    embedded: bool = False  # it runs inside this process
    keeps_text_local: bool = False
    alias_of: str = ""  # it stands for one model of that provider
    judges_by_similarity: bool = False
    queues: bool = False  # it serves few requests at once, and makes the others wait
    may_truncate: bool = False  # its servers may drop input that overflows the window without saying so
    rejects_unknown_fields: bool = False
    wire_at_other_hosts: str = ""  # what the servers that imitate it speak
    takes_bare_host: bool = False  # its address may lack the scheme, the host or the port
    version_path: str = ""  # added to an address that has no version
    chat_path: str = ""  # where it also speaks Chat Completions
    model_prefix: str = ""  # what its list of models puts before each name


EMBEDDER_REPO = "Xenova/all-MiniLM-L6-v2"
EMBEDDER_FILES = ("onnx/model_quantized.onnx", "tokenizer.json")

# Providers that need a key are tried in this order when nobody named a model.
PROVIDERS = {
    "anthropic": Provider(
        wire="messages",
        default_model="claude-haiku-5-5",
        base_url="https://api.anthropic.com",
        base_url_env="ANTHROPIC_BASE_URL",
        key_envs=("ANTHROPIC_API_KEY",),
        needs_key=True,
        prices_id="anthropic",
        batch_price_factor=0.5,
    ),
    "openai": Provider(
        wire="responses",
        default_model="gpt-6-luna",
        base_url="https://api.openai.com/v1",
        base_url_env="OPENAI_BASE_URL",
        key_envs=("OPENAI_API_KEY",),
        needs_key=True,
        prices_id="openai",
        embedder=Embedder("embeddings", "text-embedding-3-small", 8191, takes_base64=True),
        batch_price_factor=0.5,
        rejects_unknown_fields=True,
        wire_at_other_hosts="chat",
    ),
    "gemini": Provider(
        wire="gemini",
        default_model="gemini-3.1-flash-lite",
        base_url="https://generativelanguage.googleapis.com/v1beta",
        base_url_env="GOOGLE_GEMINI_BASE_URL",
        key_envs=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        needs_key=True,
        prices_id="google",
        embedder=Embedder("gemini_embeddings", "gemini-embedding-2", 2048, 100),
        version_path="/v1beta",
        chat_path="/openai",
        model_prefix="models/",
    ),
    "ollama": Provider(
        wire="ollama",
        default_model="gemma4",
        base_url="http://127.0.0.1:11434",
        base_url_env="OLLAMA_HOST",
        embedder=Embedder("ollama_embeddings", "nomic-embed-text", 2048, 32),
        keeps_text_local=True,
        may_truncate=True,
        takes_bare_host=True,
        queues=True,
    ),
    "compat": Provider(
        wire="chat",
        default_model="default",
        base_url_env="AI_BASE_URL",
        key_envs=("AI_API_KEY",),
        embedder=Embedder("embeddings", "default", batch_texts=32),
        may_truncate=True,
    ),
    "local": Provider(
        wire="chat",
        default_model="unsloth/Qwen3-4B-Instruct-2507-GGUF:Q4_K_M",
        embedder=Embedder("", EMBEDDER_REPO, batch_texts=32),
        embedded=True,
        keeps_text_local=True,
    ),
    "tiny": Provider(
        wire="chat",
        default_model="HuggingFaceTB/SmolLM2-360M-Instruct",
        embedded=True,
        keeps_text_local=True,
        alias_of="local",
        judges_by_similarity=True,
    ),
    "mock": Provider(wire="chat", default_model="mock", embedder=Embedder("", "mock")),
    "voyage": Provider(
        wire="",
        default_model="",
        base_url="https://api.voyageai.com/v1",
        key_envs=("VOYAGE_API_KEY",),
        needs_key=True,
        prices_id="voyageai",
        embedder=Embedder("embeddings", "voyage-4-lite", 16000, takes_base64=True, takes_input_type=True),
    ),
}
EMBEDDERS = {name: provider.embedder for name, provider in PROVIDERS.items() if provider.embedder}
CHAT_WIRES = frozenset(provider.wire for provider in PROVIDERS.values() if provider.wire)

# Defaults whose retirement has been announced, and what to use then.
SUCCESSORS = {"gemini-3.1-flash-lite": "gemini-3.5-flash-lite"}

ANTHROPIC_VERSION = "2026-10-21"
DEFAULT_QUANT = "Q4_K_M"
EMBEDDED_CONTEXT_TOKENS = 8192
EMBEDDED_JOBS = 2
UNKNOWN_USD_PER_MTOK = (10.0, 50.0)
CACHEABLE_TOKENS = 1024  # vendors keep no shorter prompt
HOUR_CACHE_WRITE_FACTOR = 2  # times the price of input


class Traits(NamedTuple):
    """How to talk to a family of models.

    `low_effort` is the least reasoning effort that it accepts, and `thinking_tokens` the output to allow
    for reasoning at that effort. `answer_tokens` is the output limit of a free-form answer.
    `chat_tools_effort` is the only effort at which Chat Completions gives it tools. `lacks` names features
    that it is known not to have. With `thinking_budget` it thinks for a number of tokens, not at an effort, and with
    `cache_breakpoints` OpenAI can be told where a repeated prompt ends.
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


_REASONING_LIMIT = "max_completion_tokens"

# The first pattern that matches the model's name, less any "vendor/" before it, wins.
_TRAITS = (
    (r"claude-[a-z]+-([5-9]|\d\d)", Traits(False, low_effort="low", thinking_tokens=2048, answer_tokens=16000)),
    (r"claude-3-[5a-z]", Traits(False, lacks=("thinking",))),
    (r"claude-(3|[a-z]+-4(-[0-5]\b|-\d{8}|$))", Traits(False, answer_tokens=16000, thinking_budget=True)),
    (r"claude-", Traits(False, answer_tokens=16000)),
    (r"gpt-[\d.]+-luna", Traits(False, _REASONING_LIMIT, "none", 0, 16000, "none", cache_breakpoints=True)),
    (r"gpt-[\d.]+-(sol|terra)", Traits(False, _REASONING_LIMIT, "low", 2048, 16000, "none", cache_breakpoints=True)),
    (r"gpt-[6-9]", Traits(False, _REASONING_LIMIT, "low", 2048, 16000, cache_breakpoints=True)),
    (r"gpt-([5-9]|\d\d)|o\d", Traits(False, _REASONING_LIMIT, "low", 2048, 16000)),
    (r"gpt-3", Traits(lacks=("thinking", "image", "pdf"))),
    (r"gpt-4", Traits(lacks=("thinking",))),
    (r"gemini-", Traits(False, low_effort="low", thinking_tokens=2048, answer_tokens=16000)),
    (r"SmolLM2-(135|360)M", Traits(answer_tokens=1024, lacks=("thinking",))),
)


def traits_of(model_name: str) -> Traits:
    name = model_name.rpartition("/")[2]
    return next((traits for pattern, traits in _TRAITS if re.match(pattern, name)), Traits())


class MediaRoute(NamedTuple):
    """`models` has the default of each provider that offers it, in the order tried. `names` matches its models."""

    models: dict[str, str]
    names: str


MEDIA = {
    "image": MediaRoute(
        {"openai": "gpt-image-2.6-flare", "gemini": "gemini-nano-banana-3", "compat": "default"}, "image|banana"
    ),
    "speak": MediaRoute({"gemini": "gemini-3.8-flash-tts", "compat": "default"}, "tts"),
    "transcribe": MediaRoute(
        {"openai": "gpt-transcribe", "gemini": "gemini-3.1-flash-lite", "compat": "default"}, "transcribe|whisper"
    ),
    "moderate": MediaRoute({"openai": "omni-moderation-latest", "compat": "default"}, "moderation"),
    "files": MediaRoute({"anthropic": "files", "openai": "files", "compat": "files"}, "^files$"),
}
VOICES = {"gemini": "Kore", "compat": "alloy"}
LISTS_LANGUAGES = "gpt-transcribe"  # it takes `languages` where others take `language`
# OpenAI takes no limit on a picture's tokens. It counts a grid of cells, each at (2,000,000 + pixels) / 4,000,000.
# These are the most cells that any of its models has at each quality.
IMAGE_CELLS = {"low": 1076, "medium": 2304, **dict.fromkeys(("high", "xhigh", "max", "auto"), 9216)}
USUAL_IMAGE_PIXELS = 1536 * 1024
MOST_IMAGE_PIXELS = 3840 * 2160
INPUT_IMAGE_TOKENS = 8000
# Models that genai-prices does not list yet, and a listed one that has the same rates.
PRICED_LIKE = {"gpt-image-2.6-flare": "gpt-image-2.5-flare", "gpt-image-2.6-sunburst": "gpt-image-2.5-sunburst"}
