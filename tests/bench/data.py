"""Benchmark input: a CSV file of messages, or made-up ones of the same length."""

import csv
import itertools
import json
import random

_WORDS = (
    "my card account transfer was not has why how can I the a get payment fee refund top up pending declined "
    "exchange rate cash today still yet charged twice app new please help where is when will arrive pin"
)


def messages(path, count):
    """`count` distinct messages. Beyond the file's own, they repeat with a number added."""
    if path:
        with open(path, newline="", encoding="utf-8-sig") as file:
            known = list(dict.fromkeys(row["text"] for row in csv.DictReader(file)))
    else:
        rng = random.Random(0)
        known = list(
            dict.fromkeys(" ".join(rng.choices(_WORDS.split(), k=rng.randint(6, 18))) + "?" for _ in range(5000))
        )
    numbered = (f"{text} ({round_})" if round_ else text for round_ in itertools.count() for text in known)
    return itertools.islice(numbered, count)


def write_records(path, texts):
    with open(path, "w") as file:
        file.writelines(json.dumps({"id": number, "text": text}) + "\n" for number, text in enumerate(texts))
