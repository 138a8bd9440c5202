"""llama.cpp inside this process, behind a loopback port with a random key."""

import glob
import hashlib
import os
import sys
import threading
from typing import Any

from pipebee.core.errors import UsageError, missing_extra, path_error
from pipebee.llm import catalog
from pipebee.llm.embedded import hub
from pipebee.llm.models import Model

_CHECKPOINT = ("*.safetensors", "config.json", "tokenizer.json", "tokenizer_config.json")
_CHECKPOINTS = [(*_CHECKPOINT, "chat_template.jinja"), _CHECKPOINT]  # older ones have the template in the last file
_CONVERTIBLE_QUANTS = ("Q8_0", "Q5_1", "Q5_0", "Q4_1", "Q4_0")  # the first is the default
_servers: dict[tuple[str, int, int], tuple[Any, str]] = {}
_starting = threading.Lock()


def _source(model: Model) -> tuple[str, str]:
    """The repository or path, and the quantization if the name has one."""
    if os.path.isabs(model.name) and os.path.exists(model.name):
        return model.name, ""
    source, _, quant = model.name.partition(":")
    return source, quant.upper()


def _choices(quant: str) -> list[tuple[str, ...]]:
    """The sets of files that can make the model, best first."""
    gguf = (f"*[-._]{quant or catalog.DEFAULT_QUANT}[-.]*gguf",)
    return [gguf, *_CHECKPOINTS] if quant in ("", *_CONVERTIBLE_QUANTS) else [gguf]


def source_files(model: Model) -> list[str]:
    """The files on this machine that the model is made from. Empty if it is not downloaded."""
    source, quant = _source(model)
    if not os.path.isabs(source):
        return next(filter(None, (hub.cached(source, choice) for choice in _choices(quant))), [])
    if os.path.isdir(source):
        return sorted(path for pattern in _CHECKPOINTS[0] for path in glob.glob(f"{glob.escape(source)}/{pattern}"))
    return [source] if os.path.exists(source) else []


def is_downloaded(model: Model) -> bool:
    return bool(source_files(model))


def pull(model: Model) -> list[str]:
    """Fetch all that `model` needs, and return the paths."""
    if not model.embedded:
        raise UsageError(f"{model.spec} runs elsewhere; only local and tiny models are downloaded")
    judge = hub.fetch(catalog.EMBEDDER_REPO, catalog.EMBEDDER_FILES)[:1] if model.judges_by_similarity else []
    return [weights(model), *judge]


def weights(model: Model) -> str:
    """The model's GGUF file, downloaded and converted if need be."""
    path, quant = _source(model)
    if not os.path.isabs(path):
        path = hub.fetch(path, *_choices(quant), may_download=bool(model.chosen_by) or sys.stderr.isatty())[0]
        path = path if path.endswith(".gguf") else os.path.dirname(path)
    if os.path.isdir(path):
        return _converted(path, quant or _CONVERTIBLE_QUANTS[0])
    try:
        with open(path, "rb") as file:
            if file.read(4) != b"GGUF":
                raise UsageError(f"{path}: not a GGUF file")
    except OSError as error:
        raise path_error(path, error) from None
    return path


def _converted(folder: str, quant: str) -> str:
    if quant not in _CONVERTIBLE_QUANTS:
        raise UsageError(f"{folder}: a checkpoint cannot become {quant}; use one of {', '.join(_CONVERTIBLE_QUANTS)}")
    try:
        from huggingface_hub import constants

        versions = sorted(
            (entry.name, entry.stat().st_mtime_ns)
            for entry in os.scandir(folder)
            if entry.name.endswith(".safetensors")
        )
        digest = hashlib.sha256(repr((folder, versions)).encode()).hexdigest()[:16]
        path = os.path.join(constants.HF_ASSETS_CACHE, "pipebee", f"{digest}-{quant}.gguf")
        if not os.path.exists(path):
            from pipebee.llm.embedded.convert import convert

            convert(folder, path, quant)
    except ImportError as error:
        raise missing_extra("local", error) from None
    return path


def serve(model: Model, context_tokens: int, jobs: int) -> tuple[str, str]:
    """The address and key of a server for `model`, which stays up until the process ends."""
    try:
        import xllamacpp
    except ImportError as error:
        remedy = missing_extra("local", error)
        raise (remedy if model.chosen_by else UsageError(f"no model is set up; {hub.WAYS_OUT} ({remedy})")) from None
    with _starting:
        path = weights(model)
        loaded = path, os.stat(path).st_mtime_ns, context_tokens
        if loaded not in _servers:
            key = os.urandom(24).hex()
            params = xllamacpp.CommonParams()
            params.model.path = path
            params.api_keys = [key]
            params.n_parallel = jobs
            params.n_ctx = context_tokens * jobs
            params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _cores()
            params.cache_ram_mib = 0
            params.verbosity = -1
            params.warmup = params.ui = params.fit_params = False
            try:
                _servers[loaded] = xllamacpp.Server(params), key
            except RuntimeError:
                raise UsageError(
                    f"{model.spec}: llama.cpp cannot load it; check the file and the free memory"
                ) from None
        server, key = _servers[loaded]
    return f"{server.listening_address}/v1", key


def _cores() -> int:
    """Threads beyond the physical cores slow llama.cpp down, and larger machines mostly count each twice."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return cpus if cpus <= 4 else cpus // 2
