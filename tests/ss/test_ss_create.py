"""ss-create: what the model is shown, what is accepted from it, and where that goes."""

import os
from pathlib import Path

import pytest

import pipebee.ss
from pipebee.api.creating import ss_create
from pipebee.core import limits
from support.plausible import SCRIPT, plausible
from support.provider import Say
from support.shell import bash, run
from support.web import web_server


def fenced(script):
    return f"Here it is.\n\n```ss\n{script}```\n"


def put(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


@pytest.fixture(autouse=True)
def model(provider):
    provider.script = plausible


def test_a_script_is_written_from_the_reference_and_can_be_piped_on(provider):
    result = bash('ss-create "answer a question" | ss-decode | ss-vm -r "why?"')
    assert (result.status, result.text, result.err) == (0, "some text\n", "")
    assert pipebee.ss.reference() in provider.calls[0].texts[0]
    assert "answer a question" in provider.calls[0].prompt


def test_errors_and_vibe_lines_go_back_and_only_the_good_reply_is_cached(provider):
    replies = [fenced('$a = infer "$qustion"\n'), fenced("summarize it into $a\n"), "", fenced(SCRIPT)]
    provider.script = lambda call: replies.pop(0)
    assert run("ss-create", "answer").text == SCRIPT
    assert "line 1: $qustion is never set" in provider.calls[1].prompt
    assert "vibe line" in provider.calls[2].prompt
    assert (run("ss-create", "answer").text, provider.requests) == (SCRIPT, 4)


@pytest.mark.parametrize("reply", [fenced("retrun $x\n"), fenced("# nothing\n"), "I cannot.", Say("$a = 1", "length")])
def test_what_does_not_decode_is_never_delivered_or_kept(provider, reply):
    provider.script = lambda call: reply
    with pytest.raises(pipebee.RecordError):
        ss_create("answer", output="a.ss")
    assert not os.path.exists("a.ss")
    assert provider.requests <= 4
    provider.script = plausible
    assert ss_create("answer") == SCRIPT


def test_giving_up_is_one_line(provider):
    provider.script = lambda call: fenced("retrun 1\n")
    result = run("ss-create", "answer")
    assert (result.status, result.out, result.err.count("\n")) == (3, b"", 1)
    assert "4 tries (line 1: " in result.err


FENCE_INSIDE = '$a = infer "Reply like this:\n```\n[1]\n```\n"\n$b = 2\n'


@pytest.mark.parametrize(
    ("reply", "script"),
    [
        (SCRIPT, SCRIPT),
        (f"```\n{SCRIPT}```\nRun it so:\n```sh\nss-vm -p a.ss\n```", SCRIPT),
        (fenced(SCRIPT).replace("\n", "\r\n"), SCRIPT),
        (f"I added\n```ss\n$a = 1\n```\nto get\n```ss\n{SCRIPT}```", SCRIPT),
        (f"```sh\ncat > a.ss <<'SS'\n{SCRIPT}SS\nss-vm -p a.ss\n```", SCRIPT),
        (fenced(FENCE_INSIDE), FENCE_INSIDE),
        (FENCE_INSIDE, FENCE_INSIDE),
    ],
)
def test_the_script_is_found_however_it_is_wrapped(provider, reply, script):
    provider.script = lambda call: reply
    assert (ss_create("answer"), provider.requests) == (script, 1)


def test_nothing_is_run_and_nothing_is_overwritten(provider):
    put({"tools.py": "open('ran', 'w')"})
    provider.script = lambda call: fenced("import t from tools.py\n%t.go\n%write ran yes\n")
    assert vars(run("ss-create", "go", "-o", "new/a.ss")) == {"status": 0, "out": b"", "err": ""}
    assert os.stat("new/a.ss").st_mode == os.stat("tools.py").st_mode
    result = run("ss-create", "something else", "-o", "new/a.ss")
    assert (result.status, provider.requests) == (2, 1)
    assert "is there already" in result.err
    assert Path("new/a.ss").read_text().startswith("import t")
    assert not os.path.exists("ran")


def test_an_edit_keeps_line_ends_mark_and_mode_and_shows_a_diff(provider):
    put({"a.ss": b"\xef\xbb\xbf$old = 1\r\n"})
    os.chmod("a.ss", 0o750)
    assert ss_create("change it", edit="a.ss", output="-") == SCRIPT
    assert "```ss\n$old = 1\n```" in provider.calls[0].prompt
    result = run("ss-create", "--edit", "a.ss", "change it")
    assert (result.status, result.out) == (0, b"")
    assert "\n-$old = 1\n" in result.err
    assert Path("a.ss").read_bytes() == b"\xef\xbb\xbf" + SCRIPT.replace("\n", "\r\n").encode()
    assert os.stat("a.ss").st_mode & 0o777 == 0o750


@pytest.mark.parametrize("where", [{"edit": "a.ss"}, {"output": "b.ss"}])
def test_a_file_that_is_saved_while_the_model_writes_is_left(provider, where):
    [name] = where.values()
    put({"a.ss": "$old = 1\n"})
    provider.script = lambda call: put({name: "$mine = 2\n"}) or plausible(call)
    with pytest.raises(pipebee.UsageError, match=r"has changed|is there already"):
        ss_create("change it", **where)
    assert Path(name).read_text() == "$mine = 2\n"


@pytest.mark.parametrize("setup", ["true", "git init -q .", "git init -q . && echo specs > .gitignore"])
def test_a_folder_gives_text_that_is_neither_hidden_nor_ignored(provider, setup):
    unwanted = (".env", ".hidden/a.md", "keys.log", "build/a.md", "inner/private.md")
    put({f"specs/{name}": "SECRET" for name in unwanted} | {"outside.md": "SECRET", "specs/a.png": b"SECRET\0\xff"})
    put({"specs/.gitignore": "*.log\nbuild/\n", "specs/inner/.gitignore": "private.md\n"})
    put({"specs/deep/é.md": b"\xef\xbb\xbfone\r\n", "specs/inner/b.md": "two"})
    assert bash(f"{setup} && git init -q specs/inner").status == 0
    os.symlink("../outside.md", "specs/link.md")
    os.mkfifo("specs/pipe")
    ss_create("answer", context="specs")
    prompt = provider.calls[0].prompt
    assert '<document name="specs/deep/é.md">\none\n' in prompt
    assert '<document name="specs/inner/b.md">\ntwo' in prompt
    assert "SECRET" not in prompt


def test_context_is_bounded_and_never_cut_in_silence(provider):
    put({"d/a.md": "a" * 150_000, "d/b.md": "b" * 150_000, "d/c.md": "small", "big.md": "x" * 200_001})
    result = run("ss-create", "answer", "-c", "d")
    assert (result.status, "1 file left out" in result.err, "b.md" in result.err) == (0, True, True)
    assert ("small" in provider.calls[0].prompt, "bbb" in provider.calls[0].prompt) == (True, False)
    with pytest.raises(pipebee.UsageError, match=r"big\.md: over the limit of 200,000"):
        ss_create("answer", context="big.md")


def test_a_page_that_cannot_be_read_to_its_end_is_refused(provider):
    page = 200, {"content-type": "text/html"}, b"<p>head<script>%s</script>tail" % (b"x" * limits.FETCH_BYTES)
    with web_server(lambda handler, body: page) as url, pytest.raises(pipebee.UsageError, match="too long"):
        ss_create("answer", context=url)
    assert provider.requests == 0


def test_a_page_is_read_as_text_and_its_query_is_not_passed_on(provider):
    page = 200, {"content-type": "text/html"}, b"<h1>Bees</h1><script>no()</script>"
    with web_server(lambda handler, body: page if "/doc" in handler.path else (404, {}, b"")) as url:
        ss_create("answer", context=[f"{url}/doc?key=SECRET"])
        with pytest.raises(pipebee.UsageError, match="404"):
            ss_create("answer", context=f"{url}/gone")
    assert f'<document name="{url}/doc">\n# Bees\n</document>' in provider.calls[0].prompt


@pytest.mark.parametrize(
    ("description", "options", "cause"),
    [
        (" ", {}, "description is empty"),
        ("a", {"context": "nothing.md"}, "No such file"),
        ("a", {"context": "wide.txt"}, "not UTF-8"),
        ("a", {"edit": "wide.txt"}, "not UTF-8"),
        ("a", {"edit": "."}, "not a file"),
        ("a", {"output": "wide.txt/a.ss"}, "cannot be a file"),
    ],
)
def test_a_wrong_call_costs_nothing(provider, description, options, cause):
    put({"wide.txt": "text".encode("utf-16")})
    with pytest.raises(pipebee.UsageError, match=cause):
        ss_create(description, **options)
    assert provider.requests == 0


def test_a_dry_run_and_an_empty_budget_buy_and_write_nothing(priced):
    dry = run("ss-create", "answer", "-o", "a.ss", "--dry-run")
    assert (dry.status, dry.out, "1 request" in dry.err) == (0, b"", True)
    assert run("ss-create", "answer", "-o", "a.ss", "--max-cost", 0).status == 4
    assert (priced.requests, os.path.exists("a.ss")) == (0, False)
