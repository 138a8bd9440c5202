"""The labelled data sets, their two halves, and seeded samples of them."""

import csv
import hashlib
import json
import math
import zlib
from dataclasses import dataclass
from pathlib import Path

DEFAULT_RECORDS = 64
BANKING, CLINC, SMS = "banking77-test.csv", "clinc150-test.csv", "sms-spam.csv"
PRODUCTS, CRANFIELD = "product-pairs.jsonl", "cranfield-docs.jsonl"
SOURCES = {
    BANKING: "columns text and category, from Banking77 at github.com/PolyAI-LDN/task-specific-datasets",
    CLINC: "columns text, intent and domain, from CLINC150 at github.com/clinc/oos-eval",
    SMS: "columns text and label, from the UCI SMS Spam Collection",
    PRODUCTS: "fields a, b and same, from the Walmart-Amazon test split at github.com/megagonlabs/ditto",
    CRANFIELD: "field text, from Cleverdon's Cranfield collection",
}


class EvaluationError(Exception):
    """Something that stops the evaluation, said in one line."""


def half_of(text):
    return "report" if zlib.crc32(text.encode()) % 2 else "tune"


def shuffled(items, seed, key=str):
    """`items` in an order that depends only on the seed and on each one's key."""
    return sorted(items, key=lambda item: hashlib.sha256(f"{seed}\n{key(item)}".encode()).digest())


def interleave(pools, shares, count):
    """`count` pairs of an item and its class, such that every prefix has each class close to its share."""
    taken = dict.fromkeys(shares, 0)
    chosen = []
    for size in range(1, count + 1):
        name = max(shares, key=lambda name: shares[name] * size - taken[name])
        if taken[name] == len(pools[name]):
            raise EvaluationError(f"the data has only {taken[name]} records of the class {name}; lower --records")
        chosen.append((pools[name][taken[name]], name))
        taken[name] += 1
    return chosen


@dataclass(frozen=True)
class Sampler:
    """One half of the data in `folder`. A smaller sample is always a prefix of a larger one."""

    folder: Path
    half: str
    records: int

    def require(self, files):
        if missing := [f"{name} ({SOURCES[name]})" for name in files if not (self.folder / name).is_file()]:
            raise EvaluationError(f"{self.folder} lacks {'; '.join(missing)}")

    def read(self, name):
        """The rows of both halves."""
        with (self.folder / name).open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file) if name.endswith(".csv") else map(json.loads, file))

    def scaled(self, default):
        """The size of a task that has `default` items when --records is not given."""
        return math.ceil(default * self.records / DEFAULT_RECORDS)

    def pool(self, rows, seed):
        """The rows of this half, one for each `text`, shuffled."""
        distinct = {row["text"]: row for row in rows if half_of(row["text"]) == self.half}
        return shuffled(distinct.values(), seed, key=lambda row: row["text"])

    def stratified(self, rows, seed, class_of, shares, count):
        """Pairs of a row and its class. A row whose class is not in `shares` is left out."""
        pool = self.pool(rows, seed)
        return interleave({name: [row for row in pool if class_of(row) == name] for name in shares}, shares, count)
