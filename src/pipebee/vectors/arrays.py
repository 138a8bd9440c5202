"""Vectors as numpy arrays, and the nearest among them."""

from typing import Any

import numpy as np

from pipebee.core.errors import RecordError

Vectors = np.ndarray[Any, np.dtype[np.float32]]
Indexes = np.ndarray[Any, np.dtype[np.intp]]


def as_vector(values: Any) -> Vectors:
    """A list of numbers as a vector. Raises RecordError unless it has a direction."""
    try:
        with np.errstate(over="ignore"):
            vector = np.asarray(values, np.float32)
            if vector.ndim == 1 and 0 < float(vector @ vector) < np.inf:
                return vector
    except (TypeError, ValueError, OverflowError):
        pass
    raise RecordError("an embedding must be a list of finite numbers, not all zero")


def unit(vectors: Any) -> Vectors:
    """Each vector scaled to length 1."""
    array = np.asarray(vectors, np.float32)
    scaled: Vectors = array / np.linalg.norm(array, axis=-1, keepdims=True)
    return scaled


def best(scores: Any, count: int) -> Indexes:
    """The places of the `count` highest scores, highest first; of equals, the earliest."""
    if count >= len(scores):
        return np.argsort(-scores, kind="stable")
    contenders = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
    places: Indexes = contenders[np.argsort(-scores[contenders], kind="stable")[:count]]
    return places


def cosine(score: Any) -> float:
    """A score as it is written, without float32's noise."""
    return round(float(score), 6)


class Growing:
    """A matrix that rows are added to."""

    def __init__(self) -> None:
        self._store: Vectors = np.empty((0, 0), np.float32)
        self._count = 0

    @property
    def rows(self) -> Vectors:
        return self._store[: self._count]

    def add(self, rows: Vectors) -> None:
        end = self._count + len(rows)
        if end > len(self._store):
            larger = np.empty((2 * end, rows.shape[1]), np.float32)
            if self._count:
                larger[: self._count] = self.rows
            self._store = larger
        self._store[self._count : end] = rows
        self._count = end
