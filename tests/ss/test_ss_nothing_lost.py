"""Lists keep their lines, journals notice changed files, and mistakes are found before a run."""

import json
from pathlib import Path

import pytest

from pipebee import Script, UsageError
from pipebee.ss.errors import DecodeError
from pipebee.ss.language.decode import checked_statements
from support.shell import BIN, run

ITEMS = "output $l as json\nfor each $x in {}:\n%append $l $x\nend"
TODO = "Fix login\nAdd cache\n1. retry upload\nDrop py2"


@pytest.mark.parametrize("text", [TODO, "Todo:\n- a\n- b", "- a\n- b\nCall Ann.", "a\n```\n[1]\n```\nb", "- a\nb\n- c"])
def test_a_file_loses_no_line(text):
    Path("f").write_text(text)
    assert Script.decode(ITEMS.format("%read f")).run().outputs["l"] == text.split("\n")


@pytest.mark.parametrize(
    ("reply", "items"),
    [
        ("Sure!\n**Two ideas:**\n\n1. a.\n   more.\n2. b.\n\nAnything else?", ["a.\nmore.", "b."]),
        ('Here:\n```json\n["a"]\n```\nDone.', ["a"]),
        (TODO, TODO.split("\n")),
        ("One thing.\nAnother.", ["One thing.", "Another."]),
    ],
)
def test_only_remarks_are_left_out_of_a_models_list_also_when_it_is_replayed(provider, reply, items):
    provider.script = lambda call: reply
    script = Script.decode(ITEMS.format("infer 'list'"))
    assert [script.run(journal="j", cache=False).outputs["l"] for _ in range(2)] == [items, items]
    assert provider.requests == 1


def test_a_list_that_nothing_was_added_to_is_empty():
    source = "output $l as json\noutput $t as string\nif false:\n%append $l 1\nend\n$t = %join $l"
    assert Script.decode(source).run().outputs == {"l": [], "t": ""}


@pytest.mark.parametrize(
    ("source", "changed"),
    [
        ("$x = %read d/a.md", "d/a.md"),
        ("$x = %list_files d", "d/new"),
        ("$x = %read d/a.md\n%write ./d/a.md '$x$x'\n$y = %list_files d\n%append_to_file d/b 1", "d/a.md"),
        ("import t from t.py\n$x = %read d/a.md\n%t.spoil", "d/a.md"),
        ("import d/a.md\n$x = %a.instructions", "d/a.md"),
    ],
)
def test_a_journal_is_refused_after_a_change_that_is_not_the_scripts_own(source, changed):
    Path("d").mkdir()
    Path("d/a.md").write_text("old")
    Path("t.py").write_text("import os, pipebee\n@pipebee.tool\ndef spoil():\n    os.remove('d/a.md')\n")
    script = Script.decode(source)
    assert script.run(journal="j").text == script.run(journal="j").text
    Path(changed).write_text("new")
    with pytest.raises(UsageError, match="has changed since this journal read it"):
        script.run(journal="j")


def test_a_run_that_was_killed_while_it_changed_what_it_read_goes_on():
    Path("n").write_text("1")
    script = Script.decode("$n = %add (%read n) 1\n%write n $n")
    script.run(journal="j")
    Path("j").write_text("".join(Path("j").read_text().splitlines(keepends=True)[:-2]))
    assert (script.run(journal="j").text, Path("n").read_text()) == ("2", "2")


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("exit 1", "fail"),
        ("exit(0)", "return"),
        ("assert $x == 2", "if not"),
        ("assert len($x) > 0, 'empty'", "if not"),
        ('raise ValueError("no")', "fail"),
        ("let y = 2", "$name ="),
        ('echo "$x"', "%print"),
        ("verify $x != 2", "neither"),
    ],
)
def test_code_of_another_language_is_no_vibe_line(line, remedy):
    with pytest.raises(DecodeError) as caught:
        checked_statements(f"$x = 1\n{line}", "a", strict=False)
    assert remedy in str(caught.value)


@pytest.mark.parametrize(
    "line", ["raise $x by one", "summarize $x", "try to shorten $x", "break $x into words", "continue the story in $x"]
)
def test_prose_still_is(line):
    assert checked_statements(line, "a", strict=False)[0].vibe == line


def test_check_finds_an_invented_tool_and_runs_nothing_unasked():
    Path("t.py").write_text("import pipebee\nopen('ran', 'w')\n@pipebee.tool\ndef search():\n    pass\n")
    Path("t.toml").write_text('[tools.search]\ncommand = ["true"]')
    Path("s.json").write_text(json.dumps({"t": {"command": str(BIN / "mcp-serve"), "args": ["t.toml"]}}))

    def check(file, *flags):
        result = run("ss-decode", "--check", *flags, input=f"import t from {file}\n%t.search\n%t.serch")
        return result.status, result.err

    refused = (2, "ss-decode: stdin:3: t has no tool serch; did you mean search?\n")
    assert [check("t.py"), check("t.toml"), check("s.json", "--connect")] == [refused] * 3
    status, warning = check("s.json")
    assert (status, "--connect" in warning, Path("ran").exists()) == (0, True, False)
