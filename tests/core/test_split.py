"""What `auto` takes for a record, and tables as people save them."""

import io
import json
import os

import pytest

from pipebee.core import limits
from pipebee.core.errors import UsageError
from pipebee.core.records import Failure, Record
from pipebee.core.source import Source
from pipebee.core.split import table
from pipebee.core.split.forms import choose_form, entries
from pipebee.ops.label_file import read_labels
from pipebee.vectors.chunks import sentence_spans


def read(content, name="stdin", split="auto"):
    source = Source(io.BytesIO(content if isinstance(content, bytes) else content.encode()), name)
    return list(entries(source, choose_form(source, split), named=name != "stdin"))


def data(*arguments):
    return [entry.data for entry in read(*arguments)]


def texts(*arguments):
    return [record["text"] for record in data(*arguments)]


def failed_lines(found):
    return [entry.record.line for entry in found if isinstance(entry, Failure)]


ROWS = "1,Ada,hello\n2,Bo,bye\n3,Cy,yes\n"
TABLE = "id,name,text\n" + ROWS


@pytest.mark.parametrize("name", ["stdin", "a.csv"])
@pytest.mark.parametrize(
    "content",
    [
        TABLE.encode("utf-16"),
        ("\ufeff" + TABLE).encode("utf-16-be"),
        TABLE.replace("\n", "\r"),
        "Report\n\n" + TABLE,
        "Report,,\n,,\n" + TABLE,
        "Monthly report\n" + TABLE,
        f"```csv\n{TABLE}```\n",
        "Exported by,Ann\nDate,2027-01-02\n" + TABLE,
        "# made by a tool, today, here\n# another\n" + TABLE,
        ",Who,What\n" + TABLE,
        "id,Who,\n,name,text\n" + ROWS,
        'id ,"name\u00a0",\u200btext\n' + ROWS,
    ],
    ids=range(12),
)
def test_a_table_as_people_save_it(content, name):
    assert data(content, name) == data(TABLE, "a.csv")


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("a,a,a_2", ["a", "a_3", "a_2"]),
        ("id,,text", ["id", "column 2", "text"]),
        (",name,text", ["column 1", "name", "text"]),
        ('id,"first\nname",text', ["id", "first name", "text"]),
        ("#,name,text", ["#", "name", "text"]),
        ("# id,name,text", ["# id", "name", "text"]),
        (",Old,New\nid,text,text", ["id", "Old text", "New text"]),
    ],
)
def test_odd_column_names_lose_no_cell(header, names):
    assert data(f"{header}\n{ROWS}", "a.csv") == [dict(zip(names, row.split(","), strict=True)) for row in ROWS.split()]


@pytest.mark.parametrize(
    "content", ["Who,,What\na,b,c\nd,e,f\n", "Report\n1,2\n3,4\n5,6\n", "text\nHi, you\nBye, you\nSo, no\n"]
)
def test_a_row_that_may_be_the_header_or_a_title_is_refused(content):
    with pytest.raises(UsageError, match=r"a\.csv:1: cannot tell"):
        read(content, "a.csv")


def test_cells_from_a_spreadsheet_keep_their_types_and_rows():
    found = list(table.records([["Sales", None], [None, None], ["item", "sold"], ["tea", 0], [None, False]], "a.xlsx"))
    assert [(entry.line, entry.data) for entry in found] == [
        (4, {"item": "tea", "sold": 0}),
        (5, {"item": None, "sold": False}),
    ]


@pytest.mark.parametrize("name", ["stdin", "a.csv"])
@pytest.mark.parametrize("later", ["plain", '"quoted, properly"', 'a nail of 5"', '"two\nlines"'])
@pytest.mark.parametrize("at", [11, 300])
def test_a_stray_quote_fails_only_its_row(name, later, at):
    cells = {10: '"open', at: later}
    found = read("id,text\n" + "".join(f"{n},{cells.get(n, 'fine')}\n" for n in range(1, 501)), name)
    assert failed_lines(found) == [11]
    assert [entry.data["id"] for entry in found if isinstance(entry, Record)] == [
        str(n) for n in range(1, 501) if n != 10
    ]


def test_a_cell_may_hold_lines_with_commas():
    cells = ["Dear Bo,\nwell, yes\nso, no\nand, then\nbye, Ada", "a,b\n1,2\n3,4\n5,6\n7,8"]
    assert texts("id,text\n" + "".join(f'1,"{cell}"\n' for cell in cells), "a.csv") == cells


def test_a_space_after_each_delimiter_is_dropped_whatever_quoted_cells_hold():
    assert texts('id, text\n1, "a,b"\n2, "c,d"\n') == ["a,b", "c,d"]
    assert texts('id, n, text\n1, 2, a\n2, 3,"c, d"\n') == ["a", "c, d"]


def test_endless_stray_quotes_end_the_run():
    with pytest.raises(UsageError, match="stray quote"):
        read("a,b\n" + 'x","y\n' * 2000, "a.csv")


@pytest.mark.parametrize(
    "content",
    [
        "Paris,France\nRome,Italy\nOslo,Norway\n",
        "Paris\tFrance\tEurope\nLima\tPeru\tAmerica\n",
        "apple;fruit\ncarrot;root\n",
        "Paris,France\nNew York,United States\n",
        "Mexico City,Mexico\nRome,Italy\n",
    ],
)
def test_piped_rows_without_a_header_lose_nothing(content):
    assert texts(content) == content.splitlines()


@pytest.mark.parametrize("header", ["city,country", "City,Country", "capital,nation"])
def test_a_piped_header_over_text_is_known_by_its_words_or_its_case(header):
    assert len(data(f"{header}\nRome,Italy\nOslo,Norway\n")[0]) == 2


@pytest.mark.parametrize("split", ["json", "json-log"])
def test_a_record_of_too_many_values_is_refused_but_commas_in_text_do_not_count(monkeypatch, split):
    monkeypatch.setattr(limits, "RECORD_VALUES", 10_000)
    with pytest.raises(UsageError, match="10,000 keys and values"):
        read('{"a":[' + "{}," * 1_000_000 + "{}]}\n", "stdin", split)
    text = '\\",{' * 600_000
    assert texts(json.dumps({"text": text}), "stdin", split) == [text]


@pytest.mark.parametrize("name", ["a.log", "a.csv", "a.txt"])
def test_one_bad_byte_fails_only_its_record(name):
    found = read(b"id,text\n1,fine\n2,caf\xe9\n3,last\n", name)
    assert failed_lines(found) == [3]
    assert "last" in found[-1].data["text"]


def test_wrapped_prose_is_paragraphs_and_a_list_is_lines():
    paragraph = (
        "The kettle had been on the stove for an hour before anyone in the\n"
        "house thought to ask who had put it there, and by then the water\n"
        "was gone."
    )
    assert texts(f"{paragraph}\n\n{paragraph}\n") == [paragraph] * 2
    listed = [
        "my card has not come and it has been three weeks now",
        "why was a fee taken when i drew out some cash",
    ] * 9
    assert texts("\n".join(listed)) == listed


PYTHON = [
    '"""A module.\n\ndef not_code():\n"""\n\nimport os\nimport re\n\n# Settings\nSIZE = 1',
    '# About f\n\n@cached\ndef f():\n    text = """\n\nat the margin\n"""\n\n# inside\n    return text',
    "class C:\n    def a(self): ...\n\n    def b(self): ...",
]
C = [
    "#include <stdio.h>",
    "/* About f\n\nand more */\nint f(void)\n{\n    goto out;\n\nout:\n    return 1;\n}",
    "int g(void) {\n    return 2;\n}",
]


@pytest.mark.parametrize(("pieces", "name"), [(PYTHON, "a.py"), (PYTHON, "stdin"), (C, "a.c"), (C, "stdin")])
def test_code_is_cut_between_definitions(pieces, name):
    assert texts("\n\n".join(pieces), name) == pieces


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("a.md", "# A\n\ntext\n```\n# no\n```", "## B ##\n\ntext"),
        ("a.rst", "=====\nA\n=====\n\n.. code:: sh\n\n   # no\n\n----\n\ntext", ".. _b:\n\nB\n=====\n\ntext"),
        ("a.adoc", "= A\n\n----\n== no\n----\n# no", "== B\n\ntext"),
        ("a.org", "#+title: T\n* A\n#+BEGIN_SRC sh\n* no\n#+END_SRC", "** B\n# no\ntext"),
        ("a.tex", "\\section{A}\n\\begin{verbatim}\n\\section{no}\n\\end{verbatim}", "\\subsection*{B}\ntext"),
        ("a.1", '.TH A 1\n.SH "A"\n# no\ntext', ".SS B\ntext"),
        ("a.wiki", "== A ==\n# one\n# two", "=== B ===\ntext"),
        ("a.pod", "=head1 A\n\n # no", "=head2 B\n\ntext"),
    ],
)
def test_each_markup_has_its_own_headings(name, first, second):
    content = f"{first}\n\n{second}\n"
    assert [(each["text"], each["headings"]) for each in data(content, name)] == [(first, ["A"]), (second, ["A", "B"])]
    assert texts(content) == [first, second]


TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 1, in f\n    f()\n'
TRACES = [
    f"{TRACEBACK}KeyError: 1\n\n"
    f"During handling of the above exception, another exception occurred:\n\n{TRACEBACK}a.Gone: x",
    "java.io.IOException: at 10:00:01\n\tat a.B.c(B.java:1)\nCaused by: a.BadThing\n\t... 3 more",
]
PANIC = "panic: no map\n\ngoroutine 1 [running]:\nmain.main()\n\t/a/main.go:8 +0x1d\nexit status 2"


@pytest.mark.parametrize("stamp", ["2027-01-02 10:00:00,123 ERROR", "Jan  2 10:00:00 host app:", "[ERROR]"])
def test_a_log_entry_keeps_its_trace(stamp):
    log = [f"{stamp} up", *(f"{stamp} failed\n{trace}" for trace in TRACES), f"{stamp} slow", PANIC, f"{stamp} down"]
    assert texts("\n".join(log)) == log


def test_a_log_without_times_is_lines_but_for_its_traces():
    log = ["starting", "listening", f"request failed\n{TRACES[0]}", "stopping", "stopped"]
    assert texts("\n".join(log)) == log


def test_plain_lines_in_a_json_log_are_records_and_broken_json_is_not():
    found = read(f'{{"level":"info"}}\n{PANIC}\n{{"level":"warn"}}\n{{"level":\n[INFO] up\n')
    assert failed_lines(found) == [9]
    assert [entry.data for entry in found if isinstance(entry, Record)] == [
        {"level": "info"},
        {"text": PANIC},
        {"level": "warn"},
        {"text": "[INFO] up"},
    ]
    assert failed_lines(read('{"id":1}\noops\n{"id":2}\n')) == [2]


@pytest.mark.parametrize(
    ("written", "first"), [(b"10:00:00 up\n", "10:00:00 up"), (b"1\n", "1"), (b"id,text\n1,a\n", "a")]
)
def test_a_live_producer_s_last_record_is_not_held_back(written, first, monkeypatch):
    monkeypatch.setattr(limits, "PAUSE_SECONDS", 0)
    out, into = os.pipe()
    os.write(into, written)
    source = Source(out, "stdin")
    assert next(entries(source, choose_form(source), named=False)).data["text"] == first
    os.close(into)
    os.close(out)


@pytest.mark.parametrize(
    "content",
    [
        "1\n00:00:01,500 --> 00:00:03,000\n<i>Tea &\ncake</i>\n\n2\n01:00:00,000 --> 01:00:02,250\n42\n",
        "1\n00:00:01,500 --> 00:00:03,000\nTea &\ncake\n2\n01:00:00,000 --> 01:00:02,250\n42\n",
        "WEBVTT\n\nNOTE\n\ni\n00:01.500 --> 00:03.000 line:0\nTea &amp;\ncake\n\n01:00:00.000 --> 01:00:02.250\n42",
    ],
)
def test_subtitles_are_cues_with_their_times(content):
    assert data(content) == [
        {"text": "Tea &\ncake", "start": 1.5, "end": 3},
        {"text": "42", "start": 3600, "end": 3602.25},
    ]


@pytest.mark.parametrize("size", range(60, 200, 7))
def test_chunks_keep_fenced_code_whole_if_it_fits_and_never_start_at_its_comments(size):
    code = "```sh\n" + "# Say it. Twice.\necho hi\n\n" * 4 + "```"
    text = f"# Title\n\nSome words. More words here.\n\n{code}\n\nThe end. Really.\n" * 3
    chunks = [text[start:end] for start, end in sentence_spans(text, size, size // 5)]
    assert not any(chunk.startswith("# Say") for chunk in chunks)
    assert size < len(code) or sum(chunk.count(code) for chunk in chunks) == 3


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "bug: it broke, badly\rask\r".encode("utf-16")),
        ("a.md", b"## Labels\n\n- bug: it broke, badly\n- ask:\n"),
        ("a.txt", "```\n1. bug:\u00a0it broke, badly\n2. ask\n```".encode()),
        ("a.csv", b'Label,Description\nbug,"it broke, badly"\n,\nask,\n'),
        ("a.csv", b"bug;it broke, badly\nask;\n"),
    ],
)
def test_a_label_file_as_people_save_it(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_labels(str(tmp_path / name)) == [("bug", "it broke, badly"), ("ask", "")]
