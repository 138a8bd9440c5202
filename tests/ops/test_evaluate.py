import json
from pathlib import Path

import pytest

import pipebee
from pipebee.ops.scoring import chance_of_difference, interval
from support.provider import Say, each
from support.shell import jsonl, run

ROWS = [
    {"text": f"{'card' if number % 2 else 'fee'} {number}", "team": "cards" if number % 4 == 1 else "fees"}
    for number in range(8)
]


def test_labels_are_scored_and_the_gold_field_is_never_shown(priced):
    Path("in.csv").write_text("note,team\n" + "".join(f"{row['text']},{row['team']}\n" for row in ROWS))
    priced.script = each(lambda row: "cards" if "card" in row["note"] else "fees")
    result = run(
        "ai-eval",
        "--gold",
        "team",
        "in.csv",
        "--misses",
        "m",
        "--min",
        0.8,
        "--",
        "ai-classify",
        "--into",
        "cards,fees",
    )
    [score] = result.records
    assert (result.status, score["accuracy"]) == (1, 0.75)
    assert score["answers"]["cards"] == {"precision": 0.5, "recall": 1.0, "f1": 0.6667, "count": 2}
    assert score["confusions"] == [{"gold": "fees", "answer": "cards", "count": 2}]
    assert score["usd_per_1000"] == pytest.approx(priced.bill() / 8 * 1000)
    assert [json.loads(line)["note"] for line in Path("m").read_text().splitlines()] == ["card 3", "card 7"]
    assert all(item.keys() == {"note"} for item in priced.items)


def test_filters_are_scored_and_compared(provider):
    provider.script = lambda call: "cards" in call.prompt and "card" in call.item
    commands = ["--", "ai-filter", "about cards", "--", "ai-filter", "about soup"]
    first, second = run("ai-eval", "--gold", "team=cards", *commands, input=jsonl(ROWS)).records
    assert (first["answers"]["true"]["recall"], second["answers"]["true"]["recall"]) == (1, 0)
    assert (second["p_value"], second["differs"]) == (1, False)


def test_a_failed_record_is_wrong_and_moves_no_other(provider):
    provider.script = lambda call: Say("", "refusal") if call.item == "b" else call.item.upper()
    rows = [{"text": text, "want": text.upper() + "!" * (text == "d")} for text in "abcd"]
    [score] = run("ai-eval", "--gold", "want", "--", "ai-map", "shout", input=jsonl(rows)).records
    assert (score["accuracy"], score["failed"]) == (0.5, 1)


def test_several_fields_from_a_function():
    rows = [{"text": "Ada 36", "name": "ada", "age": "36"}, {"text": "Bo 7", "name": "Bo", "age": "8"}]

    def extract(given):
        return [{**row, "name": row["text"].split()[0], "age": int(row["text"].split()[1])} for row in given]

    [score] = pipebee.ai_eval(rows, extract, gold=["name", "age"])
    assert (score["accuracy"], score["confusions"]) == (0.5, [{"gold": "age=8", "answer": "age=7", "count": 1}])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--gold", "taem", "--", "cat"], "did you mean team?"),
        (["--gold", "team", "--", "cat"], "--gold label=spam"),
        (["--gold", "team", "--", "tac"], "does not follow its input"),
        (["--gold", "team", "--", "false"], "status 1"),
        (["--gold", "team"], "and a command"),
    ],
)
def test_what_cannot_be_scored_is_refused(words, message):
    result = run("ai-eval", *words, input=jsonl(ROWS))
    assert (result.status, result.out) == (2, b"")
    assert message in result.err


def test_the_statistics():
    assert interval(81, 263) == pytest.approx([0.2553, 0.3662], abs=1e-4)
    assert chance_of_difference([True] * 9 + [False], [False] * 9 + [True]) == pytest.approx(22 / 1024)
