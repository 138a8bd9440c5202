"""Vectors as numpy arrays, and the nearest among them."""

from typing import Any

import numpy as np

from pipebee.core.errors import RecordError

Vectors = np.ndarray[Any, np.dtype[np.float32]]
Indexes = np.ndarray[Any, np.dtype[np.intp]]

_TILE_ROWS = 2048  # the scores of a block of queries against so many stay in the processor's cache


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


def nearest(queries: Vectors, rows: Vectors, count: int, *, earlier: bool = False) -> list[list[tuple[int, float]]]:
    """For each query, the place and score of its `count` best rows, exactly, in the order of `best`.

    With `earlier`, the queries are the last of the rows, and each sees only those before itself.
    """
    count = min(count, len(rows))
    places = np.zeros((len(queries), count), np.intp)
    scores = np.full((len(queries), count), -np.inf, np.float32)
    own = np.arange(len(rows) - len(queries), len(rows))[:, None]
    for start in range(0, len(rows), _TILE_ROWS):
        tile = queries @ rows[start : start + _TILE_ROWS].T
        if earlier and start + _TILE_ROWS > own[0]:
            tile[np.arange(start, start + tile.shape[1]) >= own] = -np.inf
        # Most tiles hold nothing better for most queries, and one pass shows that.
        gaining = np.flatnonzero(tile.max(axis=1) > scores[:, -1])
        tile, each = tile[gaining], np.arange(len(gaining))
        more_places, more_scores = [places[gaining]], [scores[gaining]]
        for _ in range(min(count, tile.shape[1])):
            highest = tile.argmax(axis=1)
            more_places.append(start + highest)
            more_scores.append(tile[each, highest])
            tile[each, highest] = -np.inf
        merged = np.column_stack(more_scores)
        order = np.argsort(-merged, kind="stable")[:, :count]
        places[gaining] = np.take_along_axis(np.column_stack(more_places), order, 1)
        scores[gaining] = np.take_along_axis(merged, order, 1)
    return [
        [pair for pair in zip(*found, strict=True) if pair[1] > -np.inf]
        for found in zip(places.tolist(), scores.tolist(), strict=True)
    ]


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
