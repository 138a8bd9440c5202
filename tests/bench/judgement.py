"""Figures that need labelled messages: how much --approx asks, and how well tiny classifies."""

import csv
import os

import numpy as np

import pipebee
from bench.harness import row, table
from pipebee.ops import cascade

_TOPICS = {
    "top-ups": ("top_up", "topping_up"),
    "transfers": ("transfer", "beneficiary"),
    "exchanging currency": ("exchange",),
    "cash withdrawals and cash machines": ("cash_withdrawal", "atm_", "cash_received", "card_swallowed"),
    "verifying identity": ("verify_my_identity", "verify_identity"),
    "payments by card": ("card_payment",),
    "getting a card": ("card_arrival", "card_delivery", "get_physical", "order_physical", "getting_", "get_disposable"),
}
_RUNS = 200


def judgement(bench, path):
    if not path:
        print("\nThe judgement suite needs --data with a column named category.")
        return
    os.environ["PIPEBEE_HOME"] = bench.env["PIPEBEE_HOME"]
    with open(path, newline="", encoding="utf-8-sig") as file:
        messages = list(csv.DictReader(file))
    intents = [message["category"] for message in messages]
    labelled = pipebee.ai_classify(messages, sorted(set(intents)), model="tiny")
    right = sum(record["label"] == record["category"] for record in labelled)
    print(
        f"\n`ai-classify -m tiny`, from the label names alone: {right / len(messages):.1%} of {len(messages):,} right."
    )

    def embedded(texts):
        return np.array([record["embedding"] for record in pipebee.ai_embed(texts, model="local")], np.float32)

    vectors = embedded(messages)
    criteria = {name: [any(part in intent for part in parts) for intent in intents] for name, parts in _TOPICS.items()}
    criteria["a swallowed card (rare)"] = [intent == "card_swallowed" for intent in intents]
    criteria["every third row (unseen)"] = [number % 3 == 0 for number in range(len(intents))]
    table(
        f"`--approx 0.9` on {len(messages):,} messages, {_RUNS} seeds each",
        "Criterion",
        "Matches",
        "Asked",
        "Promise kept",
    )
    for name, answers in criteria.items():
        truth, hint = np.array(answers), embedded([name])
        runs = [cascade.decide(vectors, hint, truth.__getitem__, 0.9, seed) for seed in range(_RUNS)]
        kept = sum((truth & (labels == 1)).sum() >= 0.9 * max(truth.sum(), (labels == 1).sum()) for labels, _ in runs)
        row(
            name,
            f"{truth.mean():.1%}",
            f"{np.mean([asked for _, asked in runs]) / len(truth):.0%}",
            f"{kept} of {_RUNS}",
        )


SUITES = {"judgement": judgement}
