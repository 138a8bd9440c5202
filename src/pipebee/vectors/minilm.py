"""The embedded sentence model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pipebee.core.errors import missing_extra
from pipebee.core.state import shared
from pipebee.llm import catalog
from pipebee.llm.embedded import hub
from pipebee.vectors.arrays import Vectors, unit

try:
    import onnxruntime
    import tokenizers
except ImportError as error:
    raise missing_extra("local", error) from None

_WINDOW_TOKENS = 254  # what it was trained on, less the two markers


class MiniLM:
    """Runs each text by itself on the calling thread, so several threads use several cores.

    The int8 model scales activations over a whole batch. In a batch, a text's vector would depend on
    its neighbours.
    """

    def __init__(self, repo: str) -> None:
        model_path, tokenizer_path = hub.fetch(repo, catalog.EMBEDDER_FILES)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(model_path, options, providers=["CPUExecutionProvider"])
        self._tokenizer = tokenizers.Tokenizer.from_file(tokenizer_path).compile()
        self._first, self._last = self._tokenizer.encode("", padding=None).ids

    @staticmethod
    def load() -> "MiniLM":
        return shared(MiniLM, catalog.EMBEDDER_REPO)

    def embed(self, texts: Sequence[str]) -> Vectors:
        """A unit vector for each text. A long text is embedded in pieces and pooled, never cut."""
        return np.stack([self._embed(text) for text in texts])

    def _embed(self, text: str) -> Vectors:
        valid = text.encode(errors="replace").decode()
        ids = self._tokenizer.encode(valid, add_special_tokens=False, padding=None, truncation=None).ids
        total: Any = 0
        for start in range(0, len(ids) or 1, _WINDOW_TOKENS):
            piece = np.array([[self._first, *ids[start : start + _WINDOW_TOKENS], self._last]], np.int64)
            inputs = {"input_ids": piece, "attention_mask": np.ones_like(piece), "token_type_ids": np.zeros_like(piece)}
            total = total + self._session.run(None, inputs)[0][0].sum(axis=0)
        return unit(total)
