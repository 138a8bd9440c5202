"""The sampling and scoring behind `make eval`."""

import pytest

from evaluation import scoring
from evaluation.data import SMS, EvaluationError, Sampler
from evaluation.systems import Output

SOURCE = (
    "A wing was tested in a propeller slipstream at 12 angles of attack, to find how the added lift is spread along "
    "the span. Much of the lift came from a delayed stall, and the rest agreed well with potential flow theory."
)


def test_the_wilson_interval():
    assert scoring.wilson(8, 10) == pytest.approx((0.490, 0.943), abs=0.001)
    assert scoring.wilson(0, 10) == pytest.approx((0, 0.278), abs=0.001)


def test_precision_recall_and_f1():
    gold = [True, True, True, False, False]
    assert scoring.matches(gold, [True, None, False, True, False]) == scoring.Matches(1 / 2, 1 / 3, 0.4)
    assert scoring.matches(gold, [False] * 5) == scoring.Matches(0, 0, 0)


def test_a_failed_record_is_not_a_right_no():
    verdicts = Output.of(3, [{"id": 1}], failed_ids={2}).kept()
    assert (verdicts, scoring.exact("abc", [False, True, False], verdicts).right) == ([False, True, None], 2)


def test_pairs():
    assert scoring.same_group([5, 5, 6]) == [True, False, False]
    assert scoring.same_group([None, None]) == [None]
    orders = [2, 0, 1], [0, 2, 1], [2, 1, 0], [None, 0, 1]
    assert [scoring.pairs_in_order([2, 0, 1], ranks) for ranks in orders] == [3, 0, 2, 1]


def test_a_label_is_found_in_a_free_reply():
    assert scoring.first_label("**Change PIN**, not work", ["work", "change_pin"]) == "change_pin"
    assert scoring.first_label("networking", ["work"]) is None


@pytest.mark.parametrize(
    ("summary", "fault"),
    [
        ("Tests at 12 angles show that a slipstream adds lift by delaying the stall.", ""),
        (None, "says nothing"),
        (SOURCE, "too long"),
        (SOURCE[:119], "a copy"),
        ("Tests at 15 angles show that a slipstream adds lift.", "a number that the source lacks"),
        ("Engineers painted several rockets bright orange.", "mostly words that the source lacks"),
    ],
)
def test_summaries(summary, fault):
    assert scoring.summary_fault(SOURCE, summary) == fault


def test_samples_nest_keep_their_mix_and_stay_in_their_half(tmp_path):
    rows = [{"text": f"message {number}", "odd": number % 2} for number in range(400)]

    def sample(half, count):
        return Sampler(tmp_path, half, count).stratified(rows, "s", lambda row: row["odd"], {1: 0.25, 0: 0.75}, count)

    assert sample("tune", 16) == sample("tune", 64)[:16]
    assert [sum(odd for _, odd in sample("tune", count)) for count in (16, 64)] == [4, 16]
    assert not any(each in sample("report", 64) for each in sample("tune", 64))
    with pytest.raises(EvaluationError, match="lower --records"):
        sample("tune", 400)


def test_missing_data_names_its_source(tmp_path):
    with pytest.raises(EvaluationError, match="SMS Spam Collection"):
        Sampler(tmp_path, "tune", 4).require([SMS])
