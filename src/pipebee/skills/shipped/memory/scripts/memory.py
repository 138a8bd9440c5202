import contextlib
import json
import os
import sqlite3
from typing import Any

_FORMAT = 1


def _connect() -> contextlib.closing[sqlite3.Connection]:
    db = sqlite3.connect(
        os.path.join(os.environ.get("SKILL_WORKING_DIR", ""), "memory.db"), timeout=60, isolation_level=None
    )
    [(version,)] = db.execute("PRAGMA user_version")
    if version > _FORMAT:
        raise RuntimeError("memory.db was written by a newer pipebee")
    if not version:
        db.executescript(
            f"CREATE TABLE IF NOT EXISTS memory (key TEXT PRIMARY KEY, value); PRAGMA user_version = {_FORMAT}"
        )
    return contextlib.closing(db)


def store(key: str, value: Any) -> Any:
    """Keep a value under a key, and return it."""
    with _connect() as db:
        db.execute("INSERT OR REPLACE INTO memory VALUES (?, ?)", (key, json.dumps(value)))
    return value


def get(key: str) -> Any:
    """The value under a key, or null."""
    with _connect() as db:
        row = db.execute("SELECT value FROM memory WHERE key = ?", [key]).fetchone()
    return json.loads(row[0]) if row else None
