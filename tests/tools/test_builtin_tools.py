import json
import sys
from pathlib import Path

import httpx2
import pytest

from pipebee.core import limits
from pipebee.core.errors import UsageError
from pipebee.tools.builtin import builtin_tool
from pipebee.tools.functions import function_tool
from pipebee.tools.web import Web, is_public
from support.shell import is_running
from support.web import web_server

PAGE = "<html><head><title>t</title></head><script>evil()</script><h1>Café</h1><p>See <a href='/x'>this</a>.</p>"


def test_fetch_url_reads_a_permitted_host_and_no_other():
    seen = []

    def respond(handler, body):
        seen.append(handler.path)
        return {
            "/": (200, {"content-type": "text/html; charset=cp1252"}, PAGE.encode("cp1252")),
            "/sloppy": (200, {"content-type": "text/html"}, b"<head><title>t</title><body><ul>" + b"<li>item" * 2000),
            "/deep": (200, {"content-type": "text/html"}, b"<div><b>word" * 2000),
            "/moved": (302, {"location": "/"}, b""),
            "/loop": (302, {"location": "/loop"}, b""),
            "/sideways": (302, {"location": url.replace("127.0.0.1", "localhost")}, b""),
            "/huge": (200, {"content-type": "text/plain"}, b"x" * 3 * limits.FETCH_BYTES),
            "/image": (200, {"content-type": "image/png"}, b"x"),
        }.get(handler.path, (404, {}, b""))

    with web_server(respond) as url:
        assert (builtin_tool("fetch_url", []).call({"url": url}).is_error, seen) == (True, [])
        fetch = builtin_tool("fetch_url", ["127.0.0.1"])
        assert fetch.call({"url": f"{url}/moved"}).text == "# Café\n\nSee [this](/x)."
        assert fetch.call({"url": f"{url}/sloppy"}).text.count("item") == 2000
        assert fetch.call({"url": f"{url}/deep"}).text.count("word") == 2000
        assert len(fetch.call({"url": f"{url}/huge"}).text) < limits.FETCH_BYTES + 100
        for path, cause in {
            "/loop": "redirects",
            "/sideways": "--allow-host",
            "/image": "not text",
            "/no": "404",
        }.items():
            assert cause in fetch.call({"url": url + path}).text
    assert seen.count("/") == 1


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.2",
        "10.0.0.1",
        "169.254.0.1",
        "100.64.0.1",
        "0.0.0.0",
        "224.0.0.1",
        "::1",
        "fd00::1",
        "::ffff:10.0.0.1",
        "64:ff9b::a00:1",
    ],
)
def test_what_counts_as_private(address):
    assert (is_public(address), is_public("93.184.216.34")) == (False, True)


def test_a_redirect_is_checked_and_the_checked_address_is_the_one_used():
    requests = []

    def respond(request):
        requests.append((request.url.host, request.headers["host"], request.extensions["sni_hostname"]))
        return httpx2.Response(302, headers={"location": "http://inner.example/"})

    addresses = {"outer.example": ["93.184.216.34"], "inner.example": ["93.184.216.34", "10.0.0.1"]}
    fetch = function_tool(Web((), addresses.__getitem__, httpx2.MockTransport(respond)).fetch_url)
    assert "private address" in fetch.call({"url": "https://outer.example/"}).text
    assert "only http" in fetch.call({"url": "file:///page.txt"}).text
    assert requests == [("93.184.216.34", "outer.example", "outer.example")]


def test_web_search_uses_brave_with_a_key_else_duckduckgo(monkeypatch):
    link = '<a class="result__a" href="//duckduckgo.com/l/?uddg=https%3A%2F%2Fa.example">A <b>bee</b></a>'
    page = f'<div class="result result--ad">{link}</div>'
    page += f'<div class="result">{link}<a class="result__snippet">Buzz</a></div>'
    found = {"title": "A <strong>bee</strong>", "url": "https://a.example", "description": "Buzz"}

    def respond(request):
        assert request.url.params["q"] == "a&b"
        is_brave = request.headers.get("x-subscription-token") == "key"
        assert request.url.host == ("api.search.brave.com" if is_brave else "html.duckduckgo.com")
        return httpx2.Response(200, text=json.dumps({"web": {"results": [found]}}) if is_brave else page)

    for key in ("", "key"):
        monkeypatch.setenv("BRAVE_SEARCH_API_KEY", key)
        results = Web(transport=httpx2.MockTransport(respond)).web_search("a&b")
        assert results == [{"title": "A bee", "url": "https://a.example", "snippet": "Buzz"}]


def test_read_file_stays_inside_the_working_folder(tmp_path, monkeypatch):
    for name in ("work", "work2"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.txt").write_text(name)
    monkeypatch.chdir(tmp_path / "work")
    Path("link").symlink_to("../work2/a.txt")
    read = builtin_tool("read_file", [])
    assert [read.call({"path": path}).text for path in ("a.txt", ".")] == ["work", "a.txt\nlink"]
    assert all("outside" in read.call({"path": path}).text for path in ("link", "../work2/a.txt", str(tmp_path)))


def test_run_code_has_no_secrets_and_is_bounded(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-123")
    run_code = builtin_tool("run_code", [])
    assert run_code.call({"code": "import os; print('sk-123' in str(os.environ), os.listdir())"}).text == "False []\n"
    assert "ZeroDivisionError" in run_code.call({"code": "1/0"}).text
    assert len(run_code.call({"code": "while 1: print('x' * 9999)"}).text) < limits.TOOL_OUTPUT_BYTES + 100
    left_behind = run_code.call({"code": "import subprocess; print(subprocess.Popen(['sleep', '600']).pid)"})
    assert not is_running(int(left_behind.text))
    monkeypatch.setattr(limits, "RUN_CODE_SECONDS", 0.5)
    assert "stopped after" in run_code.call({"code": "while 1: pass"}).text


@pytest.mark.parametrize("module", ["selectolax", "html_to_markdown"])
def test_a_web_tool_names_its_missing_extra_before_any_call(monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UsageError, match=rf"{module} is not installed; run: .*pipebee\[formats\]"):
        builtin_tool("fetch_url", ())
