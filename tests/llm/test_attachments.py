"""Images, PDFs and texts: on a question, and named by records."""

import os
import shutil
from pathlib import Path

import pytest

import pipebee
from pipebee.core import limits
from pipebee.llm.attachments import attachment
from support.provider import Http, Say
from support.shell import jsonl, lines, run
from support.web import web_server
from support.wired import CITED, PDF, PNG, SAMPLES, every_wire, use

OTHER = PNG + b"other"


@pytest.fixture(autouse=True)
def files(isolated, tmp_path):
    for name in ("bee.png", "lease.pdf"):
        shutil.copy(SAMPLES / name, tmp_path)
    Path("ant.png").write_bytes(OTHER)
    Path("rules.txt").write_bytes(b"\xef\xbb\xbfRules\r\n\r\nNo pets.\r\n")


def sees_the_bee(call):
    return {"1": call.files == [PNG]}


@every_wire
def test_each_kind_reaches_the_model(provider, spec):
    use(provider, spec)
    pdf = [] if spec == "ollama" else ["lease.pdf"]
    assert pipebee.ai("what?", attachments=["bee.png", Path("rules.txt"), OTHER, *pdf]) == "hello"
    [call] = provider.calls
    assert call.files == [PNG, OTHER, *[PDF] * len(pdf)]
    assert call.texts == ['<file name="rules.txt">\nRules\n\nNo pets.\n</file>\n\nwhat?']


def test_the_content_is_in_the_cache_key(provider):
    def cached():
        return pipebee.ask("what?", attachments="bee.png").cached

    seen = [cached(), cached()]
    Path("bee.png").write_bytes(OTHER)
    assert [*seen, cached()] == [False, True, False]


def test_the_content_is_in_the_worst_case(priced):
    assert run("ai", "-n", "hi", "--max-cost", 0.02).status == 0
    for name in ("bee.png", "lease.pdf"):
        assert run("ai", "-n", "hi", "-a", name, "--max-cost", 0.02).status == 4
    assert run("ai-filter", "x", "-a", "text", "--max-cost", 0.02, input="bee.png\n").status == 4
    assert priced.requests == 1
    large = PNG[:16] + (4000).to_bytes(4) * 2 + PNG[24:]
    most = [attachment("a", data).most_tokens // 1000 for data in (PNG, large, PDF, b"%PDF-" + b"?" * 5000)]
    assert most == [2, 32, 20, 110]


def test_standard_input_and_a_url_can_be_attached(provider):
    def respond(handler, body):
        if handler.path == "/latin":
            return 200, {"content-type": "text/plain; charset=latin-1"}, b"caf\xe9"
        return (302, {"location": "/real"}, b"") if "secret" in handler.path else (200, {}, PDF)

    with web_server(respond) as url:
        assert run("ai", "what?", "-a", "-", "-a", f"{url}/x?secret", "-a", f"{url}/latin", input=PNG).status == 0
    assert (provider.calls[0].files, "café" in provider.calls[0].prompt) == ([PNG, PDF], True)
    assert "secret" not in str(provider.calls[0].body)


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "No such file"), (b"", "empty"), (b"PK\3\4\0\0", "not PNG"), (b"caf\xe9", "UTF-8")]
)
def test_what_cannot_be_attached_is_refused(provider, content, cause):
    if content is not None:
        Path("x.png").write_bytes(content)
    with pytest.raises(pipebee.UsageError, match=f"x.png: .*{cause}"):
        pipebee.ai("hi", attachments="x.png")


def test_too_much_is_refused(provider, monkeypatch):
    monkeypatch.setattr(limits, "ATTACHMENT_BYTES", len(OTHER))
    with pytest.raises(pipebee.UsageError, match="over the limit"):
        pipebee.ai("hi", attachments=["bee.png", "ant.png"])


def test_a_session_keeps_its_attachments_through_an_export(provider):
    pipebee.ai("what?", attachments="bee.png", session="a")
    os.remove("bee.png")
    pipebee.Conversation("b").load(pipebee.Conversation("a").export())
    pipebee.ai("and?", session="b")
    assert provider.calls[1].files == [PNG]


def test_a_stream_of_requests_shares_attachments_and_cannot_name_its_own(provider):
    naming = {"messages": [{"role": "user", "content": "hi", "attachments": ["rules.txt"]}]}
    result = run("ai", "-a", "bee.png", input=jsonl([{"prompt": "one"}, naming]))
    assert (result.status, result.texts, [call.files for call in provider.calls]) == (3, ["hello"], [[PNG]])


def test_an_attachment_alone_is_no_question(provider):
    result = run("ai", "-a", "bee.png")
    assert (result.status, "PROMPT" in result.err) == (2, True)


def test_a_template_needs_text_or_an_attachment(provider):
    result = run("ai", "-n", "-t", "summarize")
    assert (result.status, "no text" in result.err, provider.requests) == (2, True, 0)
    assert pipebee.ai("", template="describe", attachments="bee.png") == "hello"


def test_citations_give_quotes_with_places(provider):
    use(provider, "anthropic")
    provider.script = lambda call: Say("No, and monthly.", citations=CITED)
    asking = ["ai", "pets? rent?", "--citations", "-a", "lease.pdf", "-a", "bee.png"]
    assert run(*asking, input="Rules\n\nNo pets.").text == (
        'No, and monthly.\n\n[1] stdin, characters 7-15: "No pets."\n[2] lease.pdf, page 2: "Rent is due."\n'
    )
    [record] = run(*asking, "--json", input="Rules\n\nNo pets.").records
    first = {"text": "No pets.", "source": "stdin", "start": 7, "end": 15, "claim": "No, and monthly."}
    assert (record["cached"], record["citations"][0]) == (True, first)
    whole = pipebee.ask("pets?", attachments=["lease.pdf", "rules.txt"], citations=True)
    assert whole.citations[0] == first | {"source": "rules.txt"}
    document = provider.calls[1].turns[0]["content"][1]
    assert (document["citations"], document["source"]["data"][7:15]) == ({"enabled": True}, "No pets.")


@pytest.mark.parametrize(
    ("spec", "options", "cause"),
    [
        ("openai", {"citations": True, "attachments": "rules.txt"}, "cannot give citations"),
        ("anthropic", {"citations": True, "attachments": "bee.png"}, "something to quote"),
        ("anthropic", {"citations": True, "attachments": "rules.txt", "schema": "a"}, "schema"),
        ("ollama", {"attachments": "bee.png"}, "cannot read images"),
        ("tiny", {"attachments": "bee.png"}, "cannot read images"),
        ("openai:gpt-4.1", {"thinking": True}, "cannot show its reasoning"),
    ],
)
def test_a_missing_feature_is_an_error_before_anything_is_sent(provider, spec, options, cause):
    use(provider, spec)
    provider.catalogue = lambda call: Http(200, {"capabilities": ["completion"]})
    with pytest.raises(pipebee.UsageError, match=cause):
        pipebee.ai("hi", **options)
    assert provider.requests == 0


@pytest.mark.parametrize("spec", ["ollama", "compat"])
def test_a_model_that_cannot_read_pdfs_gets_their_text(provider, spec):
    use(provider, spec)
    refusal = Http(400, {"error": {"message": "unsupported content[].type"}})
    provider.script = lambda call: refusal if call.files else "monthly"
    assert pipebee.ai("rent?", attachments="lease.pdf") == "monthly"
    assert "[page 2]\nRent is due on the first of each month." in provider.calls[-1].prompt


def test_a_server_without_vision_ends_the_run(provider):
    provider.script = lambda call: Http(500, {"error": {"message": "image input is not supported - hint: mmproj"}})
    result = run("ai-filter", "x", "-a", "text", "-j", 1, input=lines(["bee.png", "ant.png"]))
    assert (result.status, "cannot read images" in result.err, provider.requests) == (2, True, 1)


def test_pictures_are_filtered_by_what_they_show_and_only_changed_ones_are_paid_for(provider):
    provider.script = sees_the_bee
    arguments, names = ["ai-filter", "shows a bee", "-a", "text", "-r"], lines(["ant.png", "bee.png", "bee.png"])
    assert (run(*arguments, input=names).text, provider.requests) == ("bee.png\nbee.png\n", 2)
    Path("ant.png").write_bytes(PNG)
    assert (run(*arguments, input=names).text, provider.requests) == (names, 3)


def test_map_and_classify_take_fields_and_lists(provider):
    records = [{"id": 1, "scan": {"pages": ["bee.png", "lease.pdf"]}}, {"id": 2, "scan": {"pages": "ant.png"}}]
    provider.script = lambda call: str(len(call.files))
    mapped = run("ai-map", "count", "-a", "scan.pages", "--as", "n", input=jsonl(records)).records
    assert mapped == [records[0] | {"n": "2"}, records[1] | {"n": "1"}]
    provider.script = lambda call: {"1": "bee" if call.files == [PNG] else "ant"}
    assert run("ai-classify", "--into", "ant,bee", "-a", "text", "-r", input="bee.png\nant.png\n").text == "bee\nant\n"
    provider.script = sees_the_bee
    assert list(pipebee.ai_filter(Path().glob("*.png"), "a bee", attach="text")) == [Path("bee.png")]


def test_a_record_reaches_only_plain_files_in_permitted_folders(provider, tmp_path, monkeypatch):
    provider.script = sees_the_bee
    os.makedirs("work/.private")
    monkeypatch.chdir("work")
    Path(".private/a.png").write_bytes(PNG)
    os.symlink("../bee.png", "link.png")
    os.symlink(".private/a.png", "shown.png")
    os.mkfifo("pipe")
    outside = ["../bee.png", str(tmp_path / "bee.png"), "link.png"]
    causes = dict.fromkeys(outside, "--allow-dir") | {".private/a.png": "hidden", "shown.png": "hidden"}
    causes |= {"pipe": "not a file", "-": "No such file", "a\0b": "not a path", "": "must hold a path"}
    errors = {}
    assert list(pipebee.ai_filter(list(causes), "x", attach="text", on_error=errors.__setitem__)) == []
    assert [name for name, cause in causes.items() if cause not in str(errors[name])] == []
    assert provider.requests == 0
    assert run("ai-filter", "x", "-a", "text", "--allow-dir", "..", input=lines(outside)).texts == outside


def test_a_record_reaches_a_private_host_only_if_that_is_allowed(provider):
    provider.script, fetched = sees_the_bee, []
    with web_server(lambda handler, body: fetched.append(1) or (200, {}, PNG)) as url:
        result = run("ai-filter", "x", "-a", "text", input=f"{url}/a\n")
        assert (result.status, "--allow-host" in result.err, fetched) == (3, True, [])
        assert list(pipebee.ai_filter([url], "x", attach="text", allow_hosts="127.0.0.1")) == [url]


@pytest.mark.parametrize("options", [{"pack": 2}, {"audit": 1}, {"approx": 0.9}, {"model": "tiny"}])
def test_what_would_ignore_the_files_is_refused(provider, options):
    with pytest.raises(pipebee.UsageError, match="attach"):
        pipebee.ai_filter(["bee.png"], "x", attach="text", **options)
