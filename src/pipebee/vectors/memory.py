"""A SQLite file of records and their vectors, searched exactly."""

import os
from collections.abc import Container, Iterable, Sequence
from typing import Any

import numpy as np

from pipebee.core import jsonio
from pipebee.core.errors import UsageError
from pipebee.core.state import Database, state_path
from pipebee.vectors.arrays import Vectors, best, cosine, unit

_APPLICATION_ID = int.from_bytes(b"pbME")
_BLOCK_ROWS = 128

# Slots run from 0 without a gap. Slot n is row n % 128 of block n // 128, as little-endian float32 of
# length 1. A search reads a few large values rather than a row for each vector, which is many times faster.
_MIGRATIONS = (
    """
    CREATE TABLE items (slot INTEGER PRIMARY KEY, id BLOB NOT NULL UNIQUE, record BLOB NOT NULL);
    CREATE TABLE blocks (number INTEGER PRIMARY KEY, vectors BLOB NOT NULL);
    CREATE TABLE model (name TEXT NOT NULL, width INTEGER NOT NULL)
    """,
)
_PRAGMAS = "PRAGMA page_size = 16384; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON"


class MemoryStore:
    """Every change is one transaction, so it survives a kill and other writers. Close it when done."""

    def __init__(self, path: str | None = None, *, create: bool = True) -> None:
        self.path = os.path.abspath(os.path.expanduser(path)) if path else state_path("memory.db")
        if path and not (create or os.path.exists(self.path)):
            raise UsageError(f"{path}: there is no such memory; `ai-memory save` makes one")
        self._db = Database(self.path, _MIGRATIONS, _PRAGMAS, _APPLICATION_ID)

    def close(self) -> None:
        self._db.close()

    def model(self) -> str | None:
        """The name of the model that made the vectors, unless there are none."""
        rows = self._db.run("SELECT name FROM model")
        return rows[0][0] if rows else None

    def count(self) -> int:
        return int(self._db.run("SELECT coalesce(max(slot) + 1, 0) FROM items")[0][0])

    def save(self, model: str, records: Sequence[dict[str, Any]], vectors: Vectors) -> None:
        """Add records, or replace those of the same `id`."""
        with self._db.transaction():
            if self.model() is None:
                self._db.run("INSERT INTO model VALUES (?, ?)", (model, vectors.shape[1]))
            self.check_model(model, vectors.shape[1])
            count = self.count()
            for record, vector in zip(records, unit(vectors).astype("<f4"), strict=True):
                key = key_of(record)
                if (slot := self._slot(key)) is None:
                    slot, count = count, count + 1
                    if slot % _BLOCK_ROWS == 0:
                        size = _BLOCK_ROWS * vector.nbytes
                        self._db.run("INSERT INTO blocks VALUES (?, zeroblob(?))", (slot // _BLOCK_ROWS, size))
                self._db.run("INSERT OR REPLACE INTO items VALUES (?, ?, ?)", (slot, key, jsonio.dumps(record)))
                self._swap(slot, vector.tobytes())

    def forget(self, ids: Sequence[Any]) -> int:
        """Remove records, each given as itself or by an id, which takes its chunks too. Returns how many went."""
        with self._db.transaction():
            return self._remove([key for given in map(key_of, ids) for key in self._keys(given, given + b"\1")])

    def prune(self, ids: Iterable[Any], id_prefixes: Iterable[str], kept: Container[bytes]) -> None:
        """Remove the records and chunks of `ids`, and of ids that begin with `id_prefixes`, except the `kept` keys."""
        ranges = [(key, key + b"\1") for key in map(key_of, ids)]
        ranges += [(key, key + b"\xff") for key in map(key_of, id_prefixes)]
        with self._db.transaction():
            self._remove([key for each in ranges for key in self._keys(*each) if key not in kept])

    def from_sources(self, names: Iterable[str], id_length: int) -> list[dict[str, Any]]:
        """The records whose `source` is one of `names`, among those whose id has `id_length` bytes."""
        rows = self._db.run(
            "SELECT record FROM items"
            " WHERE slot IN (SELECT slot FROM items WHERE ?1 IN (length(id), instr(id, x'00') - 1))"
            " AND json_valid(CAST(record AS TEXT))"
            " AND json_extract(CAST(record AS TEXT), '$.source') IN (SELECT value FROM json_each(?2))",
            (id_length, jsonio.as_text(list(names))),
        )
        return [jsonio.loads(record) for (record,) in rows]

    def _keys(self, first: bytes, end: bytes) -> list[bytes]:
        return [key for (key,) in self._db.run("SELECT id FROM items WHERE id >= ? AND id < ?", (first, end))]

    def _remove(self, keys: Sequence[bytes]) -> int:
        """The last record fills each gap."""
        before = self.count()
        for key in keys:
            if (slot := self._slot(key)) is None:
                continue
            last = self.count() - 1
            [(width,)] = self._db.run("SELECT width FROM model")
            moved = self._swap(last, bytes(4 * width))
            self._db.run("DELETE FROM items WHERE slot = ?", [slot])
            if slot != last:
                self._swap(slot, moved)
                self._db.run("UPDATE items SET slot = ? WHERE slot = ?", (slot, last))
            self._db.run("DELETE FROM blocks WHERE number >= ?", [-(-last // _BLOCK_ROWS)])
        if not self.count():
            self._db.run("DELETE FROM model")
        return before - self.count()

    def clear(self) -> int:
        with self._db.transaction():
            before = self.count()
            for table in ("items", "blocks", "model"):
                self._db.run(f"DELETE FROM {table}")
        self._db.compact()
        return before

    def recall(self, model: str, queries: Vectors, top: int) -> list[list[tuple[dict[str, Any], float]]]:
        """For each query, the `top` records by cosine, with their scores."""
        with self._db.transaction(write=False):
            self.check_model(model, queries.shape[1])
            count, targets = self.count(), unit(queries).T
            scores = np.empty((count + _BLOCK_ROWS, len(queries)), np.float32)
            for start in range(0, count, _BLOCK_ROWS):
                with self._db.blob("blocks", "vectors", start // _BLOCK_ROWS) as blob:
                    block = np.frombuffer(blob.read(), "<f4").reshape(_BLOCK_ROWS, -1)
                np.matmul(block, targets, out=scores[start : start + _BLOCK_ROWS])
            return [[(self._record(slot), cosine(each[slot])) for slot in best(each, top)] for each in scores[:count].T]

    def check_model(self, name: str, width: int | None = None) -> None:
        """Refuse vectors that cannot be compared with those here."""
        for held_name, held_width in self._db.run("SELECT name, width FROM model"):
            if name != held_name or width not in (None, held_width):
                given = name if name != held_name else f"{width} numbers wide"
                raise UsageError(
                    f"{self.path}: holds vectors of {held_name} ({held_width} wide), and these are {given}; "
                    "use that model or another --db"
                )

    def _slot(self, key: bytes) -> int | None:
        rows = self._db.run("SELECT slot FROM items WHERE id = ?", [key])
        return rows[0][0] if rows else None

    def _record(self, slot: Any) -> Any:
        return jsonio.loads(self._db.run("SELECT record FROM items WHERE slot = ?", [int(slot)])[0][0])

    def _swap(self, slot: int, vector: bytes) -> bytes:
        """Put a vector in a slot, and return the one that was there."""
        number, row = divmod(slot, _BLOCK_ROWS)
        with self._db.blob("blocks", "vectors", number, write=True) as blob:
            blob.seek(row * len(vector))
            previous = blob.read(len(vector))
            blob.seek(row * len(vector))
            blob.write(vector)
        return previous


def key_of(given: Any) -> bytes:
    """The key of a record or of an id. Chunks share their record's id, so their number follows it.

    7 and "7" are one id, since a command line cannot tell them apart.
    """
    if not isinstance(given, dict):
        return jsonio.as_text(given).encode(errors="surrogatepass")
    return key_of(jsonio.as_text(given.get("id"))) + b"".join(b"\0" + jsonio.dumps(n) for n in chunk_numbers(given))


def chunk_numbers(record: dict[str, Any]) -> list[Any]:
    """A chunk's number, with that of each chunk that it was cut from. Any other record has none."""
    places = (record, *record.values())
    return [each["chunk"] for each in places if isinstance(each, dict) and {"chunk", "start"} <= each.keys()]
