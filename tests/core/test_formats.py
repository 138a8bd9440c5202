"""Folders, documents, tables and compressed files as records, and records saved as files."""

import bz2
import datetime
import decimal
import gzip
import json
import lzma
import os
import shutil
import sqlite3
import sys
import zipfile
from email.message import EmailMessage
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
import xlsxwriter

import pipebee
from pipebee.commands.run import Run
from pipebee.core import limits
from pipebee.core.errors import BudgetError, RecordError, UsageError
from pipebee.core.formats.streams import _codec
from pipebee.core.records import Record
from pipebee.llm.attachments import attachment, with_pdfs_as_text
from pipebee.llm.types import Message, Request
from pipebee.service.options import ModelOptions
from pipebee.tools.web import Web
from support.documents import pdf_bytes
from support.shell import ROOT, bash
from support.web import web_server

SAMPLES = ROOT / "tests" / "samples" / "formats"
PAGE = "<!doctype html><nav>menu</nav><form><h1><a href=#r>Report</a></h1><p>Café sales rose."
PAGE += "<h2>Caching<a href=#c>¶</a></h2><p>Answers are cached."


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def read(path, **options):
    """The records, and the messages about failures and skipped files."""
    said = []
    records = pipebee.read(path, on_error=lambda item, error: said.append(str(error)), report=said.append, **options)
    return list(records), said


def workbook(name, **sheets):
    with xlsxwriter.Workbook(name, {"default_date_format": "yyyy-mm-dd"}) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return name


def save(name, batches, **flags):
    said = []
    Run(name="test", say=said.append, options=ModelOptions(), output_file=name, **flags).write(batches)
    return said


@pytest.mark.parametrize("name", ["report.docx", "report.odt", "book.epub", "notebook.ipynb", "page.html"])
def test_a_document_is_sections_with_their_places(name):
    write(name, PAGE if name == "page.html" else (SAMPLES / name).read_bytes())
    first, second = pipebee.read(name)
    assert "Café sales rose" in first["text"] and "menu" not in first["text"]
    assert "Answers are cached." in second["text"]
    assert (second["source"], second["headings"]) == (name, ["Report", "Caching"])
    assert first["line"] == 1 < second["line"]
    assert len(list(pipebee.read(name, split="whole"))) == 1


def test_slides_keep_their_notes_and_notebooks_their_output():
    slides = list(pipebee.read(SAMPLES / "slides.pptx"))
    assert [slide["headings"] for slide in slides] == [["Plan"], ["Caching"]]
    assert "Speak slowly." in slides[1]["text"]
    assert "print(6 * 7)\n```\n\n```output\n42" in next(pipebee.read(SAMPLES / "notebook.ipynb"))["text"]


def test_a_format_is_known_by_content_when_the_name_does_not_tell():
    for name, content in [("a", (SAMPLES / "report.docx").read_bytes()), ("b", PAGE), ("c.xls", PAGE)]:
        assert read(write(name, content))[0][1]["headings"] == ["Report", "Caching"]
    assert read(write("d", (SAMPLES / "hives.xls").read_bytes()))[0][0]["kg"] == 12
    assert read(write("e.rtf", rb"{\rtf1\ansi Caf\'e9\par}"))[0][0]["text"] == "Café"


def test_html_is_decoded_as_it_declares_and_lines_are_left_as_written():
    assert read(write("a.html", b"<meta charset=windows-1252><p>caf\xe9"))[0][0]["text"] == "café"
    assert "--encoding" in read(write("b.html", b"<p>caf\xe9"))[1][0]
    assert read("b.html", encoding="cp1252")[0][0]["text"] == "café"
    assert read(write("c.html", PAGE), split="lines")[0][0]["text"] == PAGE


def test_a_pdf_is_pages_and_one_without_text_fails_in_its_place():
    bookmarks = [(0, "Intro", 0), (1, "Scope", 0), (0, "End", 3)]
    records, said = read(write("a.pdf", pdf_bytes(["one\nmore", "", "three", "four"], bookmarks)))
    assert [(each["text"], each["page"], each["headings"]) for each in records] == [
        ("one\nmore", 1, ["Intro"]),
        ("three", 3, ["Intro", "Scope"]),
        ("four", 4, ["End"]),
    ]
    assert len(said) == 1 and said[0].startswith("a.pdf: page 2 of this PDF has no text") and " -a " in said[0]
    assert [each["text"] for each in read("a.pdf", split="whole")[0]] == ["one\nmore\n\nthree\n\nfour"]
    assert [each["page"] for each in read("a.pdf", split="lines")[0]] == [1, 1, 3, 4]


def test_each_mail_is_a_record():
    first, second = EmailMessage(), EmailMessage()
    first["From"], first["Subject"], first["Date"] = "a@b.example", "Café", "Fri, 01 Mar 2024 10:00:00 +0000"
    first.set_content("Très bien", charset="latin-1", cte="base64")
    first.add_attachment(b"\0", "image", "png", filename="bee.png")
    second["Subject"] = "Two"
    second.set_content("<p>Only <b>HTML</b>", subtype="html")
    (mail,) = pipebee.read(write("a.eml", bytes(first)))
    assert (mail["subject"], mail["date"], mail["attachments"]) == ("Café", "2024-03-01T10:00:00+00:00", ["bee.png"])
    assert "Subject: Café" in mail["text"] and mail["text"].endswith("\n\nTrès bien")
    box = b"".join(b"From a Fri Mar  1 10:00:00 2024\n" + bytes(each) + b"\n" for each in (first, second))
    for name in ("a.mbox", "Inbox"):
        one, two = pipebee.read(write(name, box))
        assert (one["text"], two["text"]) == (mail["text"], "Subject: Two\n\nOnly **HTML**")
        assert box.split(b"\n")[two["line"] - 1].startswith(b"From a")


@pytest.mark.parametrize("name", ["hives.xls", "hives.ods"])
def test_older_and_open_spreadsheets(name):
    assert list(pipebee.read(SAMPLES / name)) == [{"hive": "north", "kg": 12, "seen": "2024-03-01"}]


def test_cells_are_as_shown():
    row = {"n": 3.0, "sum": 0.1 + 0.2, "day": datetime.date(2024, 3, 1), "zip": "007", "ok": True, "none": ""}
    row["at"] = datetime.datetime(2024, 3, 1, 9, 30)
    (record,) = pipebee.read(workbook("a.xlsx", one=[[], list(row), list(row.values())], empty=[]))
    assert json.dumps(record) == json.dumps(
        row | {"n": 3, "sum": 0.3, "day": "2024-03-01", "at": "2024-03-01T09:30:00"}
    )


def test_a_table_may_start_anywhere_under_a_title_and_hold_errors():
    with xlsxwriter.Workbook("a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("C2", "Quarterly report")
        sheet.write_row("C4", ["name", "share", "hours"])
        sheet.write("C5", "Ann")
        sheet.write_formula("D5", "=1/0", None, "#DIV/0!")
        sheet.write("E5", 1.5, book.add_format({"num_format": "[h]:mm"}))
    (row,) = read(".")[0]
    assert (row["name"], row["share"], row["hours"], row["line"]) == ("Ann", "#DIV/0!", "36:00:00", 5)


def test_a_sheet_is_chosen_and_never_guessed():
    workbook("a.xlsx", North=[["a", "b"], [1, 2]], South=[["a", "b"], [3, 4]])
    with pytest.raises(UsageError, match=r"2 sheets \(North, South\).*sheet="):
        read("a.xlsx")
    assert read("a.xlsx", sheet="south")[0] == read("a.xlsx", sheet="2")[0] == [{"a": 3, "b": 4}]
    assert [row["sheet"] for row in read("a.xlsx", sheet="*")[0]] == ["North", "South"]
    assert read(".")[0][1] == {"a": 3, "b": 4, "sheet": "South", "source": "./a.xlsx", "line": 2}
    with pytest.raises(UsageError, match="did you mean South"):
        read("a.xlsx", sheet="Soth")


def test_a_stray_cell_far_away_is_refused_before_it_fills_memory():
    with xlsxwriter.Workbook("a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "a")
        sheet.write("XFD1048576", "stray")
    assert "cells" in read("a.xlsx")[1][0]


def test_parquet_values_become_json():
    columns = {
        "price": [decimal.Decimal("1.10")],
        "day": [datetime.date(2024, 3, 1)],
        "at": pyarrow.array([1_000_000_001], pyarrow.timestamp("ns")),
        "tags": [[{"on": datetime.date(2024, 3, 1)}]],
        "id": [2**62 + 1],
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), "a.parquet")
    (row,) = pipebee.read("a.parquet")
    assert row.pop("at").endswith("00:00:01.000000001")
    assert row == {"price": 1.1, "day": "2024-03-01", "tags": [{"on": "2024-03-01"}], "id": 2**62 + 1}


def test_a_sqlite_table():
    database = sqlite3.connect("a?.db")
    database.executescript("""CREATE TABLE "o""dd" (id, body); INSERT INTO "o""dd" VALUES (1, x'00'), (2, NULL)""")
    assert read("a?.db")[0] == [{"id": 1, "body": "AA=="}, {"id": 2, "body": None}]
    database.executescript("CREATE TABLE notes (text); INSERT INTO notes VALUES ('hi')")
    database.close()
    assert read("a?.db", sheet="notes")[0] == [{"text": "hi"}]
    with pytest.raises(UsageError, match="2 tables"):
        read("a?.db")


@pytest.mark.parametrize(("suffix", "codec"), [("gz", gzip), ("bz2", bz2), ("xz", lzma), ("zst", _codec("zstd"))])
def test_compression_is_transparent_and_damage_is_named(suffix, codec):
    assert read(write(f"a.csv.{suffix}", codec.compress(b"name\n") + codec.compress(b"Ann\n")))[0] == [{"name": "Ann"}]
    assert read(write(f"a.pdf.{suffix}", codec.compress(pdf_bytes(["one"]))))[0][0]["source"] == f"a.pdf.{suffix}"
    assert (
        "cannot be read as"
        in read(write(f"cut.log.{suffix}", codec.compress(os.urandom(999).hex().encode())[:-9]))[1][0]
    )


@pytest.mark.parametrize("format", ["PDF", "DOCX", "XLSX", "PPTX", "Parquet"])
@pytest.mark.parametrize("content", [b"", b"PK\x03\x04junk", b"\0junk"])
def test_a_damaged_file_fails_alone_and_names_its_format(format, content):
    records, said = read([write(f"a.{format.lower()}", content), write("b.txt", "fine")])
    assert [each["text"] for each in records] == ["fine"]
    assert said[0].startswith(f"a.{format.lower()}: cannot be read as {format} (")


def test_a_zip_based_file_has_a_limit(monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", limits.MIB)
    for name in (shutil.copy(SAMPLES / "report.odt", "a.odt"), workbook("a.xlsx", one=[["a"], [1]])):
        with zipfile.ZipFile(name, "a", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("filler", bytes(limits.MIB))
        assert "unpacks to more than the limit of 1 MiB" in read(name)[1][0]


def test_a_missing_library_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "anydoc", None)
    with pytest.raises(UsageError, match=r"pipebee\[formats\]"):
        read(SAMPLES / "report.docx")


def test_a_folder_is_read_in_order_less_what_is_private_or_binary():
    write(".git/info/exclude", "mine.txt")
    write(".gitignore", "*.log\n/d/build/\n!\n")
    write("d/sub/.gitignore", "!keep.log")
    for name in [
        "z.txt",
        "a.txt",
        "sub/keep.log",
        "sub/b.md",
        "drop.log",
        "mine.txt",
        "build/x.txt",
        ".env",
        ".hid/x.txt",
    ]:
        write(f"d/{name}", name)
    write("d/bee.png", (SAMPLES.parent / "bee.png").read_bytes())
    write("d/bad.pdf", "no")
    write("d/dump.json", '{"items": [{"a": "one"}, {"a": "two"}]}')
    Path("d/link.txt").symlink_to(".env")
    os.mkfifo("d/pipe")
    records, said = read("d")
    assert [each["text"] for each in records] == ["a.txt", "sub/b.md", "sub/keep.log", "z.txt"]
    assert [line.split(":")[0] for line in said] == ["d/bad.pdf", "d/dump.json", "d"]
    assert said[-1] == "d: skipped 1 binary, 3 ignored by git, 2 linked or special"
    assert [each["source"] for each in read("d/", glob=["*.txt", "*.md", "!z*"])[0]] == ["d/a.txt", "d/sub/b.md"]
    assert [each["text"] for each in read("d", glob="sub/*.md")[0]] == ["sub/b.md"]
    assert [each["text"] for each in read("d/build")[0]] == ["build/x.txt"]
    assert read("d", glob="*.nothing")[1][-1] == "d: no files to read match --glob"
    with pytest.raises(UsageError, match=r"image/png.*-a text"):
        read("d/bee.png")


@pytest.mark.parametrize("indent", [None, 2])
def test_nested_json_is_picked_or_refused(indent):
    items = [{"id": 1, "body": "late"}, {"id": 2, "body": "lost"}]
    write("dump.json", json.dumps({"total": 2, "data": {"items": items}}, indent=indent))
    assert read("dump.json", records="data.items")[0] == items
    assert len(read("dump.json", split="json")[0]) == 1
    for options in ({}, {"records": "items"}):
        with pytest.raises(UsageError, match=r"records=.*data\.items"):
            read("dump.json", **options)


def test_a_record_that_holds_a_list_stays_a_record():
    order = json.dumps({"id": 1, "lines": [{"sku": "honey"}, {"sku": "wax"}]}) + "\n"
    for name, content, count in [("one.jsonl", order, 1), ("piped", order, 1), ("two.json", order * 2, 2)]:
        assert len(read(write(name, content))[0]) == count
    assert len(read("two.json", records="lines")[0]) == 4


@pytest.mark.parametrize("suffix", ["jsonl", "json", "xlsx", "parquet"])
def test_saved_records_read_back(suffix):
    texts = ["+44 20 7946", "=1+1", "007", "<r>&</r>", "a\x01_x0041_é\n2"]
    rows = [{"text": text, "n": number + 0.5, "ok": True} for number, text in enumerate(texts)]
    assert save(f"a.{suffix}", [[Record(row)] for row in rows]) == []
    assert read(f"a.{suffix}")[0] == rows
    assert os.stat(f"a.{suffix}").st_mode == os.stat(write("plain", "")).st_mode


def test_what_a_format_cannot_hold_is_text_or_a_named_failure():
    rows = [{"id": 2**60 + 1, "v": [0.5, 1], "mixed": 1}, {"id": 1, "v": [], "mixed": "a", "long": "x" * 40_000}]
    assert "32,767" in save("a.xlsx", [list(map(Record, rows))])[0]
    assert read("a.xlsx")[0] == [{"id": str(2**60 + 1), "v": "[0.5,1]", "mixed": 1}]
    save("a.parquet", [list(map(Record, rows))])
    assert read("a.parquet")[0] == [rows[0] | {"mixed": "1", "long": None}, rows[1]]


def test_a_run_that_stops_leaves_the_old_file():
    def stopped():
        yield [Record({"a": 1})]
        raise BudgetError("spent")

    with pytest.raises(BudgetError):
        save(write("a.csv", "old"), stopped())
    assert (os.listdir(), Path("a.csv").read_text()) == (["a.csv"], "old")


@pytest.mark.parametrize(("name", "flags"), [("a.doc", {}), ("no/a.csv", {}), (".", {}), ("a.xlsx", {"raw": True})])
def test_a_bad_target_is_refused_at_once(name, flags):
    with pytest.raises(UsageError):
        Run(name="test", say=print, options=ModelOptions(), output_file=name, **flags)


def test_the_commands_read_pipes_and_save_files(provider):
    provider.script = lambda *_: "No"
    write("d/a.csv", "name,phone\nAnn,+44\n")
    write("a.pdf", pdf_bytes(["one"]))
    assert bash("gzip < a.pdf | ai-chunk -r").out == b"one\n"
    result = bash("ai-filter --pack 1 'is a bee' d/a.csv -o d/none.csv; ai-chunk d/a.csv -o d/a.csv")
    assert Path("d/none.csv").read_text() == "name,phone\n"
    assert result.status == 2 and "also this run's input" in result.err


def test_attached_and_fetched_documents_are_the_same_text():
    docx = (SAMPLES / "report.docx").read_bytes()
    attached = attachment("report.docx", docx)
    assert attached.kind == "text" and attached.data.startswith("# Report\n\nCafé".encode())
    assert b"| north | 12 |" in attachment("hives.ods", (SAMPLES / "hives.ods").read_bytes()).data
    served = {"/a": ("application/msword", docx), "/b": ("application/pdf", pdf_bytes(["one"]))}
    with web_server(lambda got, body: (200, {"content-type": served[got.path][0]}, served[got.path][1])) as url:
        web = Web(["127.0.0.1"])
        assert (web.fetch_url(f"{url}/a"), web.fetch_url(f"{url}/b")) == (attached.data.decode(), "[page 1]\none")


def test_a_pdf_becomes_text_for_a_model_that_cannot_read_it():
    def converted(pages):
        message = Message("user", "what?", attachments=(attachment("a.pdf", pdf_bytes(pages)),))
        return with_pdfs_as_text(Request((message,), max_tokens=1)).attachments[0].data

    assert converted(["one", "", "three"]) == b"[page 1]\none\n\n[page 3]\nthree"
    with pytest.raises(RecordError, match=r"a\.pdf: page 1 has no text"):
        converted([""])
