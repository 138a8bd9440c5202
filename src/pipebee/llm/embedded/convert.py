"""Converts a Llama or SmolLM3 checkpoint (safetensors, byte-level BPE) to a GGUF file."""

import json
import os
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal

from pipebee.core.errors import UsageError
from pipebee.core.files import replacing

_DTYPES = {"F32": np.float32, "F16": np.float16, "BF16": np.uint16}
_ARCHITECTURES = ("llama", "smollm3")  # both have Llama's tensors
_QUANT_BLOCK = 32
# llama.cpp's name for each way of cutting text before BPE.
_PRE_TOKENIZERS = {("Digits", "ByteLevel"): "smollm", ("ByteLevel",): "gpt-2", ("Split", "ByteLevel"): "smaug-bpe"}
_LLAMA3_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def convert(folder: str, path: str, quant: str) -> None:
    """Write the checkpoint in `folder` to `path`, with its weights quantized as `quant`, such as Q8_0."""
    config, tokenizer = (_read(folder, name) for name in ("config.json", "tokenizer.json"))
    pre_tokenizer = _pre_tokenizer(tokenizer)
    if config.get("model_type") not in _ARCHITECTURES or config.get("rope_scaling") or not pre_tokenizer:
        raise UsageError(f"{folder}: only plain Llama and SmolLM checkpoints are converted; name a GGUF instead")
    with replacing(path) as scratch:
        writer = gguf.GGUFWriter(scratch, config["model_type"])
        writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{quant}"])
        _add_shape(writer, config)
        _add_vocabulary(writer, folder, config, tokenizer, pre_tokenizer)
        _add_tensors(writer, folder, config, gguf.GGMLQuantizationType[quant])
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


def _read(folder: str, name: str) -> Any:
    try:
        with open(os.path.join(folder, name), "rb") as file:
            return json.load(file)
    except (OSError, ValueError):
        raise UsageError(f"{folder}: has no readable {name}; name a GGUF file or a checkpoint's folder") from None


def _pre_tokenizer(tokenizer: dict[str, Any]) -> str | None:
    """llama.cpp's name for the way that text is cut before BPE, if it is one that we can tell."""
    splitter = tokenizer.get("pre_tokenizer") or {}
    steps = splitter.get("pretokenizers", [splitter])
    if any(step.get("type") == "Split" and step["pattern"].get("Regex") != _LLAMA3_SPLIT for step in steps):
        return None
    return _PRE_TOKENIZERS.get(tuple(step.get("type") for step in steps))


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    heads = config["num_attention_heads"]
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config.get("num_key_value_heads", heads))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(config["hidden_size"] // heads)
    writer.add_rope_freq_base(config.get("rope_theta", 10000.0))
    writer.add_vocab_size(config["vocab_size"])


def _add_vocabulary(
    writer: gguf.GGUFWriter, folder: str, config: dict[str, Any], tokenizer: dict[str, Any], pre_tokenizer: str
) -> None:
    known = {index: (text, gguf.TokenType.NORMAL) for text, index in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        known[added["id"]] = (
            added["content"],
            gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED,
        )
    tokens = [known.get(index, (f"[PAD{index}]", gguf.TokenType.UNUSED)) for index in range(config["vocab_size"])]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def _add_tensors(
    writer: gguf.GGUFWriter, folder: str, config: dict[str, Any], quant: gguf.GGMLQuantizationType
) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = config["num_attention_heads"]
    rotated = {"q_proj": heads, "k_proj": config.get("num_key_value_heads", heads)}
    for shard in sorted(Path(folder).glob("*.safetensors")):
        for name, tensor in SafetensorsLocal(shard).tensors.items():
            if (new_name := names.get_name(name, try_suffixes=(".weight", ".bias"))) is None:
                continue
            values = _as_float32(tensor)
            if count := rotated.get(name.split(".")[-2]):
                # Transformers rotates the two halves of a head; llama.cpp rotates neighbouring pairs.
                values = values.reshape(count, 2, -1, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)
            if values.ndim == 2 and values.shape[1] % _QUANT_BLOCK == 0:
                # The vocabulary's tensors give each token's probability directly, so they keep eight bits.
                kind = quant if new_name.startswith("blk.") else gguf.GGMLQuantizationType.Q8_0
                writer.add_tensor(new_name, gguf.quants.quantize(values, kind), raw_dtype=kind)
            else:
                writer.add_tensor(new_name, values)


def _as_float32(tensor: LocalTensor) -> Any:
    values = np.asarray(tensor.mmap_bytes()).view(_DTYPES[tensor.dtype]).reshape(tensor.shape)
    if tensor.dtype == "BF16":  # the upper half of a float32
        return np.left_shift(values, 16, dtype=np.uint32).view(np.float32)
    return values.astype(np.float32)
