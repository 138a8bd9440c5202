import csv
import io
import json
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipebee.core import jsonio, limits, source
from pipebee.core.errors import UsageError
from pipebee.core.reader import Reader
from pipebee.core.records import Failure, Record


def read(content, split="auto", name="input", encoding=None):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    reader = Reader([name], split, encoding)
    return [entry for batch in reader for entry in batch], reader.forms


def data(*arguments, **options):
    return [entry.data for entry in read(*arguments, **options)[0]]


def texts(*arguments, **options):
    return [record["text"] for record in data(*arguments, **options)]


FORMS = [
    ('{"a":1}\n{"a":2}\n', "json"),
    ('{\n  "a": 1\n}\n{\n  "a": 2\n}\n', "json"),
    ('[{"a":1},{"a":2}]', "json"),
    ('[\n  "one",\n  "two"\n]\n', "json"),
    ('"one"\n"two"\n', "json"),
    ('{"a":\n{"a":2}\n{"a":3}\n', "json"),
    ('oops\n{"a":2}\n{"a":3}\n', "json"),
    ("[INFO] started\n[WARN] slow\n", "log"),
    ("[1] a footnote\n[2] another\n", "lines"),
    ("[2027-01-02 10:00] up\n", "log"),
    ("{braces} in prose\n", "lines"),
    ('"Quoted," she said\nand left\n', "lines"),
    ("1\n2\n3\n", "lines"),
    ("Hello, world\nGoodbye, moon\n", "lines"),
    ("# groceries\nmilk\neggs\n", "lines"),
    ("# To do\n\n- wash\n- cook\n", "lines"),
    ("# Title\n\nOne paragraph.\n", "sections"),
    ("# Title\n\nOne paragraph.\n\nAnother one.\n", "sections"),
    ("# Title\nA paragraph that somebody wrapped by hand, so that it\ngoes on in the next line.\n", "sections"),
    ("no heading in the first file\n" * 500 + "# A\n\ntext\n\n# B\n\ntext\n", "sections"),
    ("Title\n=====\n\ntext\n\nOther\n-----\n\ntext\n", "sections"),
    ("name,age\nAda,36\nBo,4\n", "csv"),
    ("name\tage\nAda\t36\n", "csv"),
    ('"name";"age"\n"Ada";"3,5"\n', "csv"),
    ("1,2\n3,4\n", "lines"),
    ("# host a\n# today\n\n" + "2027-01-02 10:00 up\n" * 50, "log"),
    ("# host a\n# today\n\n" + "some words\n" * 3000, "lines"),
    ("ham\tHello\nspam\tWin\nham\tOk\n", "lines"),
    ("M\tsrc/a.py\nA\tsrc/b.py\n", "lines"),
    ("Where is my card,card_arrival\nWhy a fee,fees\n", "lines"),
    ("Ada,London,36\nBo,Paris,4\n", "lines"),
    ("red, green, blue\none, two, three\n", "lines"),
    ("Timestamp,How satisfied are you?,Comments\n1/2,very,none\n", "csv"),
    ("country,2022,2023\nPeru,5,6\n", "csv"),
    ("name, age, city\nAda, 36, London\n", "csv"),
    ("No.,Name,Q&A\n1,Ada,yes\n", "csv"),
    ("# Caching\n\nAnswers are cached.\nThe cache is bounded.\n", "sections"),
    ("# Caching\nIt keeps:\n- answers\n- prices\n", "sections"),
]


@pytest.mark.parametrize(("content", "form"), FORMS, ids=range(len(FORMS)))
def test_auto_picks_the_form_however_the_file_was_saved(content, form):
    clean, forms = read(content)
    assert forms == [form]
    for variant in ("\ufeff" + content, content.replace("\n", "\r\n"), content.rstrip("\n"), content + "\n\n"):
        assert read(variant) == (clean, forms)


def test_text_from_a_named_file_says_where_it_came_from():
    assert data("one\n\n two\n") == [
        {"text": "one", "source": "input", "line": 1},
        {"text": " two", "source": "input", "line": 3},
    ]


def test_sections_keep_code_whole_and_join_bare_headings():
    first = "# A\n## B\ntext\n```sh\n# comment\n\n```"
    second = "---\ntitle: next file\n---\n# C\nmore"
    assert texts(f"intro\n{first}\n\n{second}\n\ufeff# D\nend\n", "sections") == ["intro", first, second, "# D\nend"]


def test_paragraphs_whole_and_nul():
    assert texts("a\nb\n\n\nc\n", "paragraphs") == ["a\nb", "c"]
    assert texts("a\n\nb\n", "whole") == ["a\n\nb"]
    assert texts("a\nb\0c\r\n\0d", "nul") == ["a\nb", "c\r\n", "d"]


def test_only_lf_and_cr_end_a_line():
    line = "a\u2028b\x85c\x0bd\x0ce"
    assert texts(f"{line}\ng\n") == [line, "g"]
    assert texts(json.dumps({"text": line}, ensure_ascii=False) + "\n") == [line]


@pytest.mark.parametrize(
    "line",
    [
        b'{"n":123456789012345678901234567890}',
        b'{"n":0.12345678901234567890123}',
        b'{"n":1e400,"m":NaN}',
        b'{"text":"\\ud800","\\udfff":1}',
    ],
)
def test_awkward_values_survive_being_written_again(line):
    assert jsonio.dumps(data(line)[0]) == line


@pytest.mark.parametrize(
    "bad",
    [
        '{"a":',
        '{"a":"cut',
        "oops",
        "[INFO] x",
        '["cut", "sh',
        "42",
        '{"a":1},',
        '{"a":' + "[" * 5000,
        '{"a":' * 201 + "1" + "}" * 201,
    ],
    ids=range(9),
)
def test_a_bad_line_fails_alone(bad):
    entries, _ = read(f'{{"n":1}}\n{bad}\n{{"n":3}}\n', "json")
    assert [type(entry) for entry in entries] == [Record, Failure, Record]
    assert entries[1].record.data["unreadable"] == bad
    assert entries[1].record.line == 2
    assert entries[2].line == 3
    assert entries[2].data == {"n": 3}


def test_a_broken_indented_value_is_one_failure():
    entries, _ = read('{\n  "a": oops,\n  "b": "text"\n}\n{\n  "a": 2\n}\n')
    assert [type(entry) for entry in entries] == [Failure, Record]


def test_a_cut_off_array_is_an_error():
    with pytest.raises(UsageError, match="input:3: not valid JSON"):
        read('[\n{"a":1},\n{"a":')


def test_an_array_on_one_line_may_be_longer_than_a_record(monkeypatch):
    monkeypatch.setattr(limits, "RECORD_BYTES", 2 * limits.MIB)
    records = [{"text": f"é, {number} " + "x" * 500} for number in range(10_000)]
    assert data(json.dumps(records, ensure_ascii=False)) == records


@pytest.mark.parametrize(
    ("split", "content"),
    [
        ("lines", "x" * 900_000),
        ("json", '{"a":[' + "1,\n" * 300_000),
        ("paragraphs", "x\n" * 450_000),
        ("whole", "x\n" * 450_000),
        ("paragraphs", "我我我\n" * 60_000),
    ],
    ids=range(5),
)
def test_a_record_past_the_limit_is_refused(split, content, monkeypatch):
    monkeypatch.setattr(limits, "RECORD_BYTES", 500_000)
    with pytest.raises(UsageError, match="over the limit"):
        read(content, split)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_another_encoding_names_the_flag_that_reads_it(encoding):
    content = "café\nthé\n".encode(encoding)
    with pytest.raises(UsageError, match="--encoding"):
        read(content)
    assert texts(content, encoding=encoding) == ["café", "thé"]


def test_bad_bytes_deep_in_a_file_fail_only_their_record():
    entries, _ = read(b"fine\n" * 100_000 + b"caf\xe9\nlast\n")
    assert "--encoding" in entries[-2].reason
    assert entries[-1].data["text"] == "last"


def test_csv_as_spreadsheets_save_it():
    content = 'sep=;\r\nid;text;\r\n007;"a;\r\nb";\r\n;;\r\nid;text;\r\n2;c;\r\n'
    assert data(content, name="a.csv") == [{"id": "007", "text": "a;\nb"}, {"id": "2", "text": "c"}]


def test_a_space_after_each_comma_is_not_part_of_a_value():
    assert data('id, text\n1, "a, b"\n', name="a.csv") == [{"id": "1", "text": "a, b"}]


def test_a_stray_quote_in_tsv_is_text_and_real_quoting_still_works():
    assert texts('id\ttext\n2\t"open\n3\tfine\n4\tsize 5"\n') == ['"open', "fine", 'size 5"']
    assert texts('id\ttext\n2\t"a ""b"""\n') == ['a "b"']


def test_indented_fence_marks_are_not_fences():
    assert len(texts("# A\n    ~~~^~\n# B\n```\n    ```\n# code\n```\n# C\ntext\n", "sections")) == 3


def test_a_ragged_csv_row_fails_alone():
    entries, _ = read("a,b\n1,2,3\n4\n5,6\n", name="a.csv")
    assert [type(entry) for entry in entries] == [Failure, Failure, Record]


def test_a_missing_file_is_refused_before_any_is_read():
    Path("there").write_text("x")
    with pytest.raises(UsageError, match="absent: No such file"):
        Reader(["there", "absent"])


def test_a_live_producer_is_read_without_waiting_for_its_end():
    out, into = os.pipe()
    os.write(into, b"first\n")
    batches = iter(Reader([source.Source(out, "pipe")]))
    assert next(filter(None, batches))[0].data == {"text": "first"}
    assert next(batches) == []
    os.close(into)


TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\ufeff"), max_size=12)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)


def test_json_in_any_layout_and_any_chunks(monkeypatch):
    monkeypatch.setattr(limits, "SNIFF_BYTES", 4)

    @given(
        st.lists(st.dictionaries(TEXT, VALUES, max_size=3), max_size=4),
        st.sampled_from([None, 0, 2]),
        st.booleans(),
        st.integers(1, 40),
    )
    def check(records, indent, as_array, chunk_bytes):
        monkeypatch.setattr(source, "_CHUNK_BYTES", chunk_bytes)
        values = [records] if as_array else records
        assert (
            data("\n".join(json.dumps(value, indent=indent, ensure_ascii=False) for value in values), "json") == records
        )

    check()


@given(st.lists(st.tuples(st.integers(), st.text('ab ,;"\n\té')), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_csv_round_trip(rows, delimiter):
    table = io.StringIO()
    csv.writer(table, delimiter=delimiter).writerows([("id", "text"), *rows])
    assert data(table.getvalue(), name="a.csv") == [{"id": str(number), "text": text} for number, text in rows]


@given(
    st.text('#`~-= \n\tab:{}[]",\\', max_size=60), st.sampled_from(["auto", "json", "csv", "sections", "paragraphs"])
)
def test_no_input_crashes_and_no_text_is_lost(content, split):
    try:
        entries, forms = read(content, split)
    except UsageError:
        return
    if forms[0] in ("sections", "paragraphs", "lines"):
        assert "".join("".join(entry.data["text"] for entry in entries).split()) == "".join(content.split())
