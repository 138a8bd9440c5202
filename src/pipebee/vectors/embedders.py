"""Texts to unit vectors, by any embedding model."""

import functools
import re
import zlib
from collections.abc import Sequence

import numpy as np

from pipebee.core.errors import RecordError
from pipebee.llm.answers import ask_each
from pipebee.llm.client import Client
from pipebee.llm.models import Model
from pipebee.llm.sending.calls import EmbeddingCall
from pipebee.llm.spending import tokens
from pipebee.llm.traits import embedding_prefixes
from pipebee.llm.types import BadReply, EmbeddingRequest, Rejected, TooLarge, Truncated
from pipebee.vectors.arrays import Vectors, as_vector, unit
from pipebee.vectors.chunks import sentence_spans

REQUEST_BYTES = 100_000  # under every provider's token limit, even at a token a byte
_BYTES_PER_TOKEN = 3
_SMALLEST_PIECE_BYTES = 256
_MOCK_WIDTH = 256
_TRIES = 3


def window_bytes(client: Client, model: Model) -> int:
    """The most text that is sent as one input."""
    configured: int | None = client.config.of_provider(model.provider, "embed_context")
    return _BYTES_PER_TOKEN * (configured or model.embedder.window_tokens)


def embed(client: Client, model: Model, texts: Sequence[str], role: str) -> Vectors:
    """A vector for each text, as a "query" or a "document". A long text is embedded in pieces and pooled."""
    if model.is_mock:
        return unit([sum(map(_hashed, _pieces(text, REQUEST_BYTES))) for text in texts])
    if model.embedded:
        from pipebee.vectors.minilm import MiniLM

        client.check()
        return MiniLM.load().embed(texts)
    piece_bytes = window_bytes(client, model)
    prefix = embedding_prefixes(model.name)[role] if model.is_prefixed else ""
    while True:
        pieces = [_pieces(text, piece_bytes) for text in texts]
        try:
            vectors = iter(_send(client, model, [prefix + piece for each in pieces for piece in each], role))
            return unit([sum(len(piece) * next(vectors) for piece in each) for each in pieces])
        except (Rejected, Truncated):
            # The window may be smaller than we think. In a batch, the caller first finds the text at fault.
            piece_bytes = min(piece_bytes, tokens.byte_length(texts[0])) // 2
            if len(texts) > 1 or piece_bytes < _SMALLEST_PIECE_BYTES:
                raise


def _pieces(text: str, piece_bytes: int) -> list[str]:
    size = tokens.byte_length(text)
    if not text.strip():
        return ["(blank)"]  # providers reject an empty input
    if size <= piece_bytes:
        return [text]
    return [text[start:end] for start, end in sentence_spans(text, max(1, piece_bytes * len(text) // size), 0)]


def _send(client: Client, model: Model, pieces: list[str], role: str) -> list[Vectors]:
    requests: list[list[str]] = [[]]
    size = 0
    for piece in pieces:
        size += tokens.byte_length(piece)
        if requests[-1] and (size > REQUEST_BYTES or len(requests[-1]) == model.embedder.batch_texts):
            requests.append([])
            size = tokens.byte_length(piece)
        requests[-1].append(piece)
    answers = ask_each(lambda texts: _answered(client, model, EmbeddingRequest(tuple(texts), role)), requests)
    return [vector for vectors in answers for vector in vectors]


def _answered(client: Client, model: Model, request: EmbeddingRequest) -> list[Vectors]:
    for _ in range(_TRIES):
        try:
            listed = client.execute(EmbeddingCall(client.endpoint(model), request)).value
        except TooLarge:
            if not (half := len(request.texts) // 2):
                raise
            parts = (EmbeddingRequest(texts, request.role) for texts in (request.texts[:half], request.texts[half:]))
            return [vector for part in parts for vector in _answered(client, model, part)]
        try:
            vectors = [unit(as_vector(values)) for values in listed]
        except RecordError:
            continue
        if len(vectors) == len(request.texts) and len({len(vector) for vector in vectors}) == 1:
            return vectors
    raise BadReply("the reply does not hold one valid vector for each text")


def _hashed(text: str) -> Vectors:
    """Counts of words and of their three-letter parts, so that texts that look alike lie close."""
    words = re.findall(r"\w+", text.casefold()) or [text]
    places = np.frombuffer(b"".join(map(_places, words)), np.uint8)
    return np.bincount(places, minlength=_MOCK_WIDTH).astype(np.float32)


@functools.lru_cache(maxsize=1 << 14)
def _places(word: str) -> bytes:
    spaced = f" {word} "
    features = [spaced, *(spaced[start : start + 3] for start in range(len(word)))]
    return bytes(zlib.crc32(feature.encode(errors="replace")) % _MOCK_WIDTH for feature in features)
