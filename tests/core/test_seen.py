from pathlib import Path

import pytest

from pipebee.core.errors import UsageError
from pipebee.core.records import Record
from pipebee.core.seen import SeenRecords
from support.shell import jsonl, run
from support.skills import make_skill


def test_only_records_that_a_successful_run_handled_are_skipped():
    make_skill("s", {"f.py": "def invert(n: int):\n    return 1 / n\n"})

    def handled(numbers, *flags):
        given = jsonl({"n": n} for n in numbers)
        result = run("skill", "run", "root", "s", "invert", "--each", "--seen", "seen", *flags, input=given)
        return result.status, [each["n"] for each in result.records]

    assert handled([1, 0]) == (3, [1])
    assert handled([1, 0], "--max-failures", 1, "-o", "out.jsonl") == (0, [])
    assert handled([2, 1, 0]) == (3, [2])


def test_a_record_is_known_by_its_content():
    first = SeenRecords("seen")
    list(first.unseen([[Record({"a": 1, "b": 2}, "x", 1), Record({"text": "t", "source": "x", "line": 2}, "x", 2)]]))
    first.commit()
    moved = [
        Record({"b": 2, "a": 1}, "y", 5),
        Record({"text": "t", "source": "x", "line": 9}, "x", 9),
        Record({"a": 2}),
    ]
    assert list(SeenRecords("seen").unseen([moved])) == [moved[2:]]


def test_another_file_is_never_written_to():
    Path("in.jsonl").write_text("{}\n")
    with pytest.raises(UsageError, match="not a file that --seen wrote"):
        SeenRecords("in.jsonl")
