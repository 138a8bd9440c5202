"""--dry-run in a pipe."""

import os
import re
from pathlib import Path

from support.shell import bash, lines


def test_later_stages_count_the_records_of_earlier_ones(priced):
    Path("in").write_text(lines(f"message {number}" for number in range(12)))
    stages = [
        "ai-filter x --invert --limit 9 < in",
        "ai-classify --into a,b",
        "ai-map 'about {label}' --schema 'why string, score 1|2'",
        "ai-map shorten -f why --as short",
        "ai 'sum up'",
    ]
    result = bash(" | ".join(f"{stage} --dry-run" for stage in stages) + " > out")
    assert (result.status, Path("out").read_text(), priced.requests) == (0, "", 0)
    assert re.findall(r"(\d+) requests?, about", result.err) == ["12", "9", "9", "9", "1"]
    assert "5 stages up to here: 40 requests, up to about $0." in result.err.splitlines()[-1]
    assert os.listdir("state/dry-runs") == []


def test_no_other_program_gets_made_up_records(priced):
    result = bash("echo hi | ai-map x --dry-run | ai-map y && pipebee cache clear > /dev/null")
    assert (result.status, result.out, priced.requests, os.listdir("state/dry-runs")) == (0, b"", 0, [])
