"""Providers and their default models, as data."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit


class Embedder(NamedTuple):
    """A provider's embedding route. `window_tokens` is the most for one text, `batch_texts` for one request."""

    wire: str
    default_model: str
    window_tokens: int = 512
    batch_texts: int = 128
    takes_base64: bool = False
    takes_input_type: bool = False


class Route(NamedTuple):
    """The wire format and the path for the models whose names match `names`."""

    names: str
    wire: str
    path: str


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
    only_when_named: bool = False  # a key that is there for another program does not make it the default
    hosts: str = ""  # a pattern for its own host names
    routes: tuple[Route, ...] = ()  # for an address without a path; the first that matches wins
    headers: Mapping[str, Mapping[str, str]] = {}  # by wire format, in place of the format's own
    uses_google_auth: bool = False
    lists_models: bool = True
    # What stops a model's thinking in Chat Completions. The default is for llama.cpp, vLLM and SGLang.
    thinking_off: Mapping[str, Any] = {"chat_template_kwargs": {"enable_thinking": False}}
    example_url: str = "http://localhost:1234/v1"
    wire_at_other_hosts: str = ""  # what the servers that imitate it speak
    takes_bare_host: bool = False  # its address may lack the scheme, the host or the port
    version_path: str = ""  # added to an address that has no version
    chat_path: str = ""  # where it also speaks Chat Completions
    model_prefix: str = ""  # what its list of models puts before each name


EMBEDDER_REPO = "Xenova/all-MiniLM-L6-v2"
EMBEDDER_FILES = ("onnx/model_quantized.onnx", "tokenizer.json")

_SERVICE = Provider(wire="chat", default_model="", needs_key=True, only_when_named=True, thinking_off={})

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
        hosts=r"([\w-]+\.)?api\.openai\.com",
        thinking_off={},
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
    "openrouter": _SERVICE._replace(
        default_model="openai/gpt-6-luna",
        base_url="https://openrouter.ai/api/v1",
        base_url_env="OPENROUTER_BASE_URL",
        key_envs=("OPENROUTER_API_KEY",),
        prices_id="openrouter",
        embedder=Embedder("embeddings", "openai/text-embedding-3-small", 8191),
        thinking_off={"reasoning": {"enabled": False}},
    ),
    "azure": _SERVICE._replace(
        default_model="gpt-6-luna",
        base_url_env="AZURE_OPENAI_ENDPOINT",
        key_envs=("AZURE_OPENAI_API_KEY", "AZURE_API_KEY"),
        prices_id="azure",
        embedder=Embedder("embeddings", "text-embedding-3-small", 8191, takes_base64=True),
        version_path="/openai/v1",
        headers={wire: {"api-key": "{key}"} for wire in ("chat", "responses", "embeddings")},
        example_url="https://NAME.openai.azure.com",
    ),
    "groq": _SERVICE._replace(
        default_model="openai/gpt-oss-20b",
        base_url="https://api.groq.com/openai/v1",
        base_url_env="GROQ_BASE_URL",
        key_envs=("GROQ_API_KEY",),
        prices_id="groq",
        version_path="/openai/v1",
    ),
    "deepseek": _SERVICE._replace(
        default_model="deepseek-flash",
        base_url="https://api.deepseek.com",
        base_url_env="DEEPSEEK_BASE_URL",
        key_envs=("DEEPSEEK_API_KEY",),
        prices_id="deepseek",
        thinking_off={"thinking": {"type": "disabled"}},
    ),
    "mistral": _SERVICE._replace(
        default_model="mistral-small-latest",
        base_url="https://api.mistral.ai/v1",
        base_url_env="MISTRAL_BASE_URL",
        key_envs=("MISTRAL_API_KEY",),
        prices_id="mistral",
        embedder=Embedder("embeddings", "mistral-embed", 8000, 32),
        version_path="/v1",
    ),
    "together": _SERVICE._replace(
        default_model="zai-org/GLM-5.3-Flash",
        base_url="https://api.together.xyz/v1",
        base_url_env="TOGETHER_BASE_URL",
        key_envs=("TOGETHER_API_KEY",),
        prices_id="together",
        thinking_off={"chat_template_kwargs": {"enable_thinking": False}},
    ),
    "bedrock": _SERVICE._replace(
        default_model="global.anthropic.claude-haiku-5-5",
        base_url_env="AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
        key_envs=("AWS_BEARER_TOKEN_BEDROCK",),
        prices_id="aws",
        hosts=r"(.+\.)?bedrock-(runtime|mantle)\..+\.(amazonaws\.com|api\.aws)",
        routes=(Route(r"anthropic\.", "messages", "/anthropic"), Route("", "chat", "/openai/v1")),
        headers={"messages": {"x-api-key": "{key}", "anthropic-version": "2023-06-01"}},
        lists_models=False,
    ),
    "vertex": _SERVICE._replace(
        wire="gemini",
        default_model="gemini-3.1-flash-lite",
        base_url_env="GOOGLE_VERTEX_BASE_URL",
        needs_key=False,
        prices_id="google",
        headers={"gemini": {"authorization": "Bearer {key}"}},
        uses_google_auth=True,
        lists_models=False,
    ),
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
_OWN_SERVER = PROVIDERS["compat"]._replace(base_url_env="", key_envs=(), keeps_text_local=True)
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


def provider(name: str) -> Provider:
    """The row for a known name. Any other is that of a server in `[ai.providers]`."""
    return PROVIDERS.get(name, _OWN_SERVER)


def provider_at(url: str) -> Provider | None:
    """The provider that the host of `url` is known to belong to."""
    host = urlsplit(url).hostname or ""
    return next((each for each in PROVIDERS.values() if each.hosts and re.fullmatch(each.hosts, host)), None)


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
