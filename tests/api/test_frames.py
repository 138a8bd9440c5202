"""Tables from the real libraries, which `make test-interop` installs apart."""

import datetime
import importlib
import sys

import pytest

import pipebee
from support.provider import each
from support.shell import ROOT

pytestmark = pytest.mark.interop

ROWS = [
    {"id": 1, "note": "a lost card", "fee": 1.5, "on": datetime.datetime(2027, 1, 4)},
    {"id": 2, "note": "a late card", "fee": None, "on": None},
    {"id": 3, "note": "a refund", "fee": 2.0, "on": datetime.datetime(2027, 1, 5)},
]


@pytest.fixture(params=["pandas", "polars", "pyarrow"])
def table(request, monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path, str(ROOT / ".peers/frames")])
    library = importlib.import_module(request.param)
    return library.Table.from_pylist(ROWS) if request.param == "pyarrow" else library.DataFrame(ROWS)


def test_a_table_gives_its_rows(provider, table):
    provider.script = each(lambda row: "card" in row["note"])
    assert list(pipebee.ai_filter(table, "about cards")) == ROWS[:2]


def test_a_column_gives_its_values(provider, table):
    provider.script = each(str.upper)
    assert list(pipebee.ai_map(table["note"], "shout")) == [row["note"].upper() for row in ROWS]
