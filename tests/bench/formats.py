"""Reading documents and tables, against markitdown. No model is asked."""

import itertools
import random
import resource
import zipfile
from xml.sax.saxutils import escape

from bench.harness import WITH_PEAK, duration, row, table
from support.documents import pdf_bytes
from support.shell import ROOT

PEER = ROOT / ".peers" / "markitdown" / "bin"
SAMPLES = ROOT / "tests" / "samples" / "formats"
WORDS = [
    "the",
    "a",
    "of",
    "hive",
    "honey",
    "queen",
    "worker",
    "cache",
    "answer",
    "record",
    "budget",
    "spring",
    "frame",
    "comb",
    "nectar",
    "is",
    "was",
    "keeps",
    "makes",
]
CONVERT_ALL = """import pathlib, markitdown
converter = markitdown.MarkItDown()
for path in sorted(pathlib.Path("mixed").iterdir()):
    print(converter.convert(path).markdown)
"""


def _lines(chance, count):
    return [" ".join(chance.choices(WORDS, k=14)).capitalize() + "." for _ in range(count)]


def _pdf(chance, pages):
    return pdf_bytes(["\n".join(_lines(chance, 45)) for _ in range(pages)])


def _rewrite(sample, path, old, new):
    """Copy a ZIP-based sample, with more text in place of `old`."""
    with zipfile.ZipFile(SAMPLES / sample) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as copy:
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(old.encode(), new.encode()))


def _write_mixed(folder, count):
    """Equal numbers of two-page PDFs, Word files, slides, web pages and e-books."""
    folder.mkdir()
    chance = random.Random(0)
    for number, suffix in zip(range(count), itertools.cycle(["pdf", "docx", "pptx", "html", "epub"])):
        path, lines = folder / f"{number:04}.{suffix}", [escape(line) for line in _lines(chance, 90)]
        if suffix == "pdf":
            path.write_bytes(_pdf(chance, 2))
        elif suffix == "html":
            path.write_text("<html><body><h1>Report</h1>" + "".join(f"<p>{line}</p>" for line in lines))
        else:
            sample, between = {
                "docx": ("report.docx", "</w:t></w:r></w:p><w:p><w:r><w:t>"),
                "pptx": ("slides.pptx", "</a:t></a:r></a:p><a:p><a:r><a:t>"),
                "epub": ("book.epub", "</p><p>"),
            }[suffix]
            _rewrite(sample, path, "Answers are cached.", between.join(lines))


def _timed(bench, script, repeats):
    """The median run, and the mean CPU seconds of a run, which other work on the machine hardly changes."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    run = bench.time(script, repeats)
    return run, (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before) / repeats


def documents(bench, path):
    (bench.folder / "paper.pdf").write_bytes(_pdf(random.Random(0), 12))
    _write_mixed(bench.folder / "mixed", 1000)
    bench.write("convert_all.py", CONVERT_ALL)
    table("Documents to text", "Input", "ai-chunk", "CPU", "markitdown", "CPU", "Faster by", "By CPU")
    for title, ours, theirs, repeats in [
        ("A PDF of 12 pages", "ai-chunk paper.pdf", f"{PEER}/markitdown paper.pdf", 3),
        ("1,000 mixed documents", "ai-chunk mixed/", f"{PEER}/python convert_all.py", 1),
    ]:
        (our, our_cpu), (their, their_cpu) = _timed(bench, ours, repeats), _timed(bench, theirs, repeats)
        assert our.out.read_text().count("nectar") >= their.out.read_text().count("nectar") > 0
        times = [duration(our), f"{our_cpu:.2f} s", duration(their), f"{their_cpu:.2f} s"]
        row(title, *times, f"{their.seconds / our.seconds:.1f}x", f"{their_cpu / our_cpu:.1f}x")
    first = bench.time("head -n 1 <(ai-chunk mixed/)", 3)
    print(f"\nThe folder's first record is out after {duration(first)}.")


def parquet(bench, path):
    import pyarrow
    import pyarrow.parquet

    table("Parquet, in one row group, through ai-chunk", "Rows", "Time", "CPU", "Peak memory")
    lines = _lines(random.Random(0), 1000)
    for rows in (100_000, 1_000_000):
        columns = {"id": range(rows), "text": [f"{number} {lines[number % 1000]}" for number in range(rows)]}
        pyarrow.parquet.write_table(pyarrow.table(columns), bench.folder / "rows.parquet")
        run, cpu_seconds = _timed(bench, f"{WITH_PEAK} ai-chunk rows.parquet", 1)
        assert run.lines == rows
        row(f"{rows:,}", duration(run), f"{cpu_seconds:.1f} s", f"{run.peak_mb:.0f} MB")


SUITES = {"documents": documents, "parquet": parquet}
