"""A Llama-architecture checkpoint (safetensors, byte-level BPE) as a GGUF file."""

import glob
import json
import os
from typing import Any

import gguf
import numpy as np
import safetensors

from pipebee.core.errors import UsageError
from pipebee.core.files import replacing

_DTYPES = {"F32": np.float32, "F16": np.float16, "BF16": np.uint16}


def convert(folder: str, path: str) -> None:
    """Write the checkpoint in `folder` to `path`, with 8-bit weights."""
    config, tokenizer = (_read(folder, name) for name in ("config.json", "tokenizer.json"))
    pre_tokenizer = _pre_tokenizer(tokenizer)
    if config.get("model_type") != "llama" or config.get("rope_scaling") or not pre_tokenizer:
        raise UsageError(f"{folder}: only plain Llama checkpoints such as SmolLM2 are converted; name a GGUF instead")
    with replacing(path) as scratch:
        writer = gguf.GGUFWriter(scratch, "llama")
        _add_shape(writer, config)
        _add_vocabulary(writer, folder, config, tokenizer, pre_tokenizer)
        _add_tensors(writer, folder, config)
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
    steps = tuple(step.get("type") for step in splitter.get("pretokenizers", [splitter]))
    return {("Digits", "ByteLevel"): "smollm", ("ByteLevel",): "gpt-2"}.get(steps)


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
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)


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


def _add_tensors(writer: gguf.GGUFWriter, folder: str, config: dict[str, Any]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = config["num_attention_heads"]
    rotated = {"q_proj": heads, "k_proj": config.get("num_key_value_heads", heads)}
    for shard in sorted(glob.glob("*.safetensors", root_dir=folder)):
        with open(os.path.join(folder, shard), "rb") as file:
            tensors = safetensors.deserialize(file.read())  # type: ignore[no-untyped-call]
        for name, tensor in sorted(tensors, key=lambda pair: pair[0]):
            if (new_name := names.get_name(name, try_suffixes=(".weight", ".bias"))) is None:
                continue
            values: Any = np.frombuffer(tensor["data"], _DTYPES[tensor["dtype"]]).reshape(tensor["shape"])
            if tensor["dtype"] == "BF16":  # the upper half of a float32
                values = (values.astype(np.uint32) << 16).view(np.float32)
            values = values.astype(np.float32, copy=False)
            if count := rotated.get(name.split(".")[-2]):
                # Transformers rotates the two halves of a head; llama.cpp rotates neighbouring pairs.
                values = values.reshape(count, 2, -1, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)
            if values.ndim == 2 and values.shape[1] % 32 == 0:
                kind = gguf.GGMLQuantizationType.Q8_0
                writer.add_tensor(new_name, gguf.quants.quantize(values, kind), raw_dtype=kind)
            else:
                writer.add_tensor(new_name, values)
