"""Each record command at two sizes, and recall beside llm's own search."""

import os
import sqlite3
import statistics
import time

import numpy as np

import pipebee
from bench import data
from bench.harness import WITH_PEAK, duration, row, table
from bench.plumbing import slow_provider
from support.plausible import plausible
from support.provider import each

_SIZES = (200, 2000)


def operators(bench, path):
    table(
        "Operators (slow provider; MiniLM for embeddings)",
        "Command",
        "Records",
        "Time",
        "Requests",
        "Tokens in",
        "Tokens out",
    )
    bench.provider.seconds = slow_provider
    data.write_records(bench.folder / "others.jsonl", data.messages(path, 200))
    same = each(lambda pair: pair["a"] == pair["b"])
    for script, answer in {
        "ai-map shorten": each(lambda text: text[:20]),
        "ai-classify --into cards,fees,other": each(lambda text: "cards" if "card" in text else "other"),
        "ai-sort urgent": plausible,
        "ai-sort urgent --top 10": plausible,
        "ai-dedupe": same,
        "ai-reduce summarize": lambda call: "a note " * 30,
        "ai-join same others.jsonl": same,
        "ai-filter card --approx 0.9": each(lambda text: "card" in text),
        "ai-chunk --size 40": None,
        "ai-embed": None,
        "ai-search refund": None,
        "ai-memory save": None,
    }.items():
        bench.provider.script = answer
        for size in _SIZES:
            data.write_records(bench.folder / "in.jsonl", data.messages(path, size))
            run = bench.time(f"{script} < in.jsonl 2> /dev/null", cold=True)
            used = bench.provider.input_tokens, bench.provider.output_tokens
            row(f"`{script}`", f"{size:,}", duration(run), run.requests, *(f"{tokens:,}" for tokens in used))


def _median_seconds(function):
    seconds = []
    for _ in range(5):
        started = time.perf_counter()
        function()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds)


_LLM_OPEN = """
import statistics, timeit, llm, sqlite_utils
collection = llm.Collection("c", sqlite_utils.Database("llm.db"), model_id="3-small")
"""
_LLM_SEARCH = f"""{_LLM_OPEN}
print(statistics.median(timeit.repeat(lambda: collection.similar_by_vector([0.5] * 384, 10), number=1, repeat=3)))
"""


def recall(bench, path):
    table("Exact recall of 10 among 100,000 vectors of 384", "Search", "Time", "Against llm", "Peak memory")
    os.environ["PIPEBEE_HOME"] = bench.env["PIPEBEE_HOME"]
    vectors = np.random.default_rng(0).normal(size=(100_000, 384)).astype("<f4")
    model = next(pipebee.ai_embed(["x"], model="local"))["embedding_model"]
    with pipebee.Memory(bench.folder / "ours.db") as ours:
        ours.save(
            {"id": id, "text": "a note", "embedding": each, "embedding_model": model} for id, each in enumerate(vectors)
        )
        given = _median_seconds(lambda: ours.recall([0.5] * 384))

    python = '"$(dirname "$(command -v llm)")/python"'
    bench.write("open.py", _LLM_OPEN)
    bench.time(f"{python} open.py")
    with sqlite3.connect(bench.folder / "llm.db") as theirs:
        rows = ((str(id), vector.tobytes()) for id, vector in enumerate(vectors))
        theirs.executemany("INSERT INTO embeddings (collection_id, id, embedding) VALUES (1, ?, ?)", rows)
    theirs.close()
    bench.write("search.py", _LLM_SEARCH)
    peer = float(bench.time(f"{python} search.py").out.read_text())
    whole = bench.time(f'{WITH_PEAK} ai-memory recall --db ours.db --no-cache "a lost card"', 5)
    row("llm's `similar_by_vector`", f"{peer:.1f} s", "", "")
    row("`Memory.recall`, given a vector", f"{given * 1000:.0f} ms", f"{peer / given:.0f}x", "")
    row(
        "`ai-memory recall`, loading MiniLM too",
        duration(whole),
        f"{peer / whole.seconds:.1f}x",
        f"{whole.peak_mb:.0f} MB",
    )


SUITES = {"operators": operators, "recall": recall}
