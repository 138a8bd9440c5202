"""ss-web over HTTP: its guards, its files, and its runs."""

import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipebee
from pipebee.ss.web.views import diff, highlighted
from support.plausible import SCRIPT, plausible
from support.provider import Http, Say
from support.shell import bash, is_running, run, wait_until
from support.ss_web import ss_web

FOLDER = Path("agents")
CHAIN = '$a = infer "one"\n$b = infer "two $a"\n%write late.txt $b\n'


@pytest.fixture(autouse=True)
def folder(provider):
    provider.script = plausible
    (FOLDER / "sub").mkdir(parents=True)
    (FOLDER / "ask.ss").write_text(SCRIPT)


@pytest.fixture
def server():
    with ss_web(FOLDER) as server:
        yield server


def test_every_request_needs_the_token_and_our_own_host_and_origin(server):
    described = server.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path in described for method in described[path]]
    routes += [("get", path) for path in ("/", "/guide", "/openapi.json", "/static/x/app.js", "/?token=é", "/nothing")]
    for method, path in routes:
        for credentials in ("", "Bearer wrong"):
            refused = server.request(method, path, headers={"authorization": credentials})
            assert (refused.status_code, server.token in refused.text) == (401, False), path
    assert server.get("/agents", headers={"host": "example.com"}).status_code == 421
    for origin, status in {
        "http://example.com": 403,
        "null": 403,
        "http://127.0.0.1:1": 403,
        server.origin: 200,
    }.items():
        assert server.get("/agents", headers={"origin": origin}).status_code == status
    page = httpx2.get(server.address, trust_env=False)
    assert (page.status_code, "set-cookie" in page.headers) == (200, False)
    assert "default-src 'none'" in page.headers["content-security-policy"]


def test_paths_stay_inside_the_folder(server):
    Path("outside.ss").write_text('return "SECRET"')
    (FOLDER / ".env").write_text("SECRET")
    (FOLDER / "link.ss").symlink_to("../outside.ss")
    (FOLDER / "env.txt").symlink_to(".env")
    (FOLDER / "up").symlink_to("..")
    assert server.get("/agents").json()["agents"] == [{"name": "ask.ss", "about": "Answer a question."}]
    for name in (
        "../outside.ss",
        os.path.abspath("outside.ss"),
        "link.ss",
        "up/outside.ss",
        ".env",
        "env.txt",
        "a\0.ss",
    ):
        path = "/agents/" + "".join(f"%{byte:02x}" for byte in name.encode())
        replies = [
            server.get(path),
            server.put(path, json={"text": "", "version": None}),
            server.run(agent=name),
            server.run(text="input $f as file\nreturn $f", arguments=[name]),
        ]
        assert [(each.status_code, "SECRET" in each.text) for each in replies] == [(400, False)] * 4, name
    assert server.put("/agents/tools.py", json={"text": "", "version": None}).status_code == 400


def test_viewing_checking_and_saving_spend_and_run_nothing(server, provider):
    (FOLDER / "tools.py").write_text("open('ran', 'w')")
    text = "import t from tools.py\n%write ran yes\nsummarize $prompt into $short\nreturn $short\n"
    assert server.put("/agents/vibe.ss", json={"text": text, "version": None}).status_code == 200
    agent = server.get("/agents/vibe.ss").json()
    assert agent["inputs"] == [{"name": "prompt", "type": "string"}]
    assert [(each["line"], each["vibe"]) for each in agent["problems"]] == [(3, True)]
    wrong = server.post("/check", json={"text": '$question = 1\r\n$a = infer "$qustion"'}).json()
    assert (wrong["inputs"], wrong["lines"][1][-2]) == (None, ["nv", "$qustion"])
    assert [(each["line"], each["column"]) for each in wrong["problems"]] == [(2, 13)]
    assert server.get("/agents").json()["model"] == "compat:m"
    assert (provider.requests, (FOLDER / "ran").exists()) == (0, False)


@given(st.lists(st.sampled_from([*"\"'\\$%#\n ({[<>é😀:", "$a = ", "infer ", "recommend << E\n", "\nE\n", "if ", "x"])))
def test_highlighting_keeps_every_character(parts):
    text = "".join(parts)
    assert ["".join(piece for _, piece in line) for line in highlighted(text)] == text.split("\n")


def test_a_save_never_replaces_a_newer_file(server):
    def save(text, version):
        return server.put("/agents/ask.ss", json={"text": text, "version": version})

    version = server.get("/agents/ask.ss").json()["version"]
    assert save("$a = 0\n", None).status_code == 409
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda number: save(f"$a = {number}\n", version), range(8)))
    statuses = [each.status_code for each in replies]
    assert sorted(statuses) == [200] + [409] * 7
    assert (FOLDER / "ask.ss").read_text() == f"$a = {statuses.index(200)}\n"
    (FOLDER / "ask.ss").unlink()
    assert save("$a = 9\n", replies[statuses.index(200)].json()["version"]).status_code == 409
    assert os.listdir(FOLDER) == ["sub"]


def test_git_commits_the_one_file_and_runs_no_hook():
    assert "no git repository" in run("ss-web", FOLDER, "--git").err
    bash(
        "git init -q . && git config user.name t && git config user.email t@example.com && git add agents/ask.ss\n"
        "mkdir -p .git/hooks; printf '#!/bin/sh\\ntouch ran' > .git/hooks/post-commit; chmod +x .git/hooks/*\n"
        "echo ignored.ss > .gitignore"
    )
    with ss_web(FOLDER, "--git") as server:
        saved = server.put("/agents/-*.ss", json={"text": "$a = 1\n", "version": None}).json()
        ignored = server.put("/agents/ignored.ss", json={"text": "$a = 1\n", "version": None}).json()
    assert bash("git log --name-only --format='%h %s'").text == f"{saved['commit']} Add -*.ss\n\nagents/-*.ss\n"
    assert ("not committed" in ignored["warning"], (FOLDER / "ignored.ss").exists()) == (True, True)
    assert not os.path.exists("ran")


def test_runs_and_replies_are_as_described(server, provider):
    described = server.get("/openapi.json").json()
    assert described["paths"] == run("ss-web", "--print-openapi").records[0]["paths"]

    def call(method, path, body=None, status=200):
        reply = server.request(method, path.format(name="ask.ss", run="none"), json=body)
        responses = described["paths"][path][method]["responses"]
        schema = responses.get(str(status), responses["default"])["content"]["application/json"]["schema"]
        assert reply.status_code == status, reply.text
        jsonschema.validate(reply.json(), {**schema, "components": described["components"]})
        return reply.json()

    result = call("post", "/run", {"agent": "ask.ss", "inputs": {"question": "why?"}})
    assert (result["outputs"], result["registers"]["question"]) == ({"answer": "some text"}, "why?")
    assert (result["usage"]["input_tokens"], result["usage"]["requests"]) == (provider.input_tokens, 1)
    assert call("post", "/run", {"text": "input $n as json\nreturn $n", "arguments": [2**70]})["text"] == str(2**70)
    assert "question is missing" in call("post", "/run", {"agent": "ask.ss"}, 400)["error"]
    assert call("post", "/run", {"text": "retrun 1"}, 400)["problems"][0]["line"] == 1
    assert call("post", "/run", {"text": "\n$a = %read nothing.txt"}, 422)["line"] == 2
    assert "input" in call("post", "/run", {"agent": "ask.ss", "input": {}}, 400)["error"]
    call("post", "/run", {"agent": "nothing.ss"}, 404)
    call("post", "/runs/{run}/stop", status=404)
    call("get", "/agents")
    call("put", "/agents/{name}", {"text": "$a = 1", "version": call("get", "/agents/{name}")["version"]})
    assert [sign for sign, _ in call("post", "/diff", {"old": "a\nb\n", "new": "a\nc\n"})["lines"]] == [" ", "-", "+"]
    assert call("post", "/create", {"description": "answer"})["text"] == SCRIPT
    assert "not valid JSON" in server.post("/run", content="{").json()["error"]


def test_runs_work_in_the_folder_and_our_own_paths_keep_their_meaning(monkeypatch):
    Path("mock.jsonl").write_text(json.dumps({"match": "", "reply": "ours"}))
    (FOLDER / "mock.jsonl").write_text(json.dumps({"match": "", "reply": "the folder's"}))
    Path("my.toml").write_text("")
    monkeypatch.setenv("AI_MOCK", "mock.jsonl")
    monkeypatch.setenv("PIPEBEE_HOME", "home")
    (FOLDER / "sub/style.md").write_text("beside")
    (FOLDER / "~").write_text("inside")
    (FOLDER / "sub/a.ss").write_text(
        'import style.md\ninput $f as file\n$again = %read $f\n$s = %style.instructions\n$m = infer "x"\n'
        '%write out.txt "$f $again $s $m"\n'
    )
    with ss_web(FOLDER, "--config", "my.toml") as server:
        assert server.run(agent="sub/a.ss", arguments=["~"]).status_code == 200
        assert (FOLDER / "out.txt").read_text() == "inside inside beside ours"
        assert server.run(agent="sub/a.ss", arguments=[{"name": "../up.txt", "text": "sent"}]).status_code == 200
        assert (FOLDER / "out.txt").read_text() == "sent sent beside ours"
    assert not (FOLDER / "home").exists()


def test_each_run_has_a_budget_of_its_own(priced):
    priced.script = lambda call: "word " * 400
    one = '$a = infer "go"\n'
    with ss_web(FOLDER, "--max-cost", 0.04, "--no-cache") as server:
        assert [server.run(text=one).status_code for _ in range(3)] == [200] * 3
        assert priced.bill() > 0.04
        priced.reset()
        greedy = server.run(text=one + '$b = infer "$a"\n$c = infer "$b"\n')
    assert (greedy.status_code, greedy.json()["exit_status"]) == (402, 4)
    assert greedy.json()["usage"]["usd"] == pytest.approx(priced.bill())
    assert priced.bill() <= 0.04


def test_a_vibe_line_is_rewritten_at_a_run_unless_strict(server, provider):
    provider.script = lambda call: '$a = "hello"'
    with server.events("/run", text="put a greeting in $a") as events:
        _, note, done = events
    assert ('read as: $a = "hello"' in note["text"], done["text"]) == (True, "hello")
    with ss_web(FOLDER, "--strict") as strict:
        assert strict.post("/check", json={"text": "put a greeting in $a"}).json()["inputs"] is None
        assert strict.run(text="put another greeting in $a").status_code == 400
    assert provider.requests == 1


@pytest.mark.parametrize("how", ["stop", "hang up", "time out"])
def test_a_run_that_is_stopped_or_left_does_no_more(provider, how):
    answer = threading.Event()
    provider.script = lambda call: answer.wait(60) and "first"
    with ss_web(FOLDER, "-v") as server:
        if how == "time out":
            with pytest.raises(httpx2.ReadTimeout):
                server.post("/run", json={"text": CHAIN}, timeout=1)
        else:
            with server.events("/run", text=CHAIN) as events:
                started, call = next(events), next(events)
                assert (call["event"], call["line"]) == ("call", 1)
                wait_until(lambda: provider.requests)
                if how == "stop":
                    assert server.post(f"/runs/{started['run']}/stop").status_code == 200
                    assert [(each["event"], each["exit_status"]) for each in events] == [("error", 130)]
        assert b"stopped" in server.process.stderr.readline()
        answer.set()
        assert server.run(text='$a = infer "another"').json()["text"] == "first"
    assert [call.prompt for call in provider.calls if "two" in call.prompt] == []
    assert not (FOLDER / "late.txt").exists()


def test_a_run_can_be_stopped_while_its_server_starts_and_the_server_ends_with_ours(server):
    with server.events("/run", text="import s from \"stdio:sh -c 'echo $$ > pid; exec sleep 60'\"\n%s.go") as events:
        started = next(events)
        wait_until(lambda: (FOLDER / "pid").exists() and (FOLDER / "pid").read_text())
        server.post(f"/runs/{started['run']}/stop")
        assert next(events)["exit_status"] == 130
    server.process.send_signal(signal.SIGTERM)
    assert (server.process.wait(30), server.process.stderr.read()) == (143, b"")
    assert not is_running(int((FOLDER / "pid").read_text()))


def test_more_events_than_are_held_all_arrive_in_order(server):
    with server.events("/run", text=f"for each $n in {list(range(2000))}:\n%print $n\nend") as events:
        assert [each["value"] for each in events if each["event"] == "result"] == list(map(str, range(2000)))


def test_a_script_is_streamed_as_it_is_written_and_is_not_saved(server, provider):
    seen = threading.Event()
    good = Say(f"Mended.\n```ss\n{SCRIPT}```", edit_events=lambda events: [*events[:-4], seen.wait, *events[-4:]])
    provider.script = lambda call: good if provider.requests > 1 else "retrun 1"
    with server.events("/create", description="mend it", text="$old = 1", earlier=["count"]) as events:
        assert "line 1" in next(each for each in events if each["event"] == "retry")["problems"][0]
        assert next(events)["event"] == "text"
        seen.set()
        *_, done = events
    assert (done["text"], done["remark"], done["usage"]["requests"]) == (SCRIPT, "Mended.", 2)
    assert all(part in provider.calls[0].prompt for part in ("mend it", "$old = 1", "count"))
    assert sorted(os.listdir(FOLDER)) == ["ask.ss", "sub"]


def test_a_script_that_is_cut_off_names_the_flag_that_mends_it():
    with ss_web("--max-tokens", 5) as server:
        reply = server.post("/create", json={"description": "answer"})
    assert (reply.status_code, "5 tokens; raise --max-tokens" in reply.json()["error"]) == (422, True)


def test_a_port_in_use_and_a_weak_token_are_one_line(monkeypatch):
    monkeypatch.setenv("SS_WEB_TOKEN", "chosen-by-the-user")
    with ss_web() as server:
        assert server.token == "chosen-by-the-user"
        taken = run("ss-web", "--port", server.base_url.port)
    assert (taken.status, taken.err.count("\n"), "--port" in taken.err) == (2, 1, True)
    monkeypatch.setenv("SS_WEB_TOKEN", "short")
    assert "16 or more" in run("ss-web", "--port", 0).err


def test_vibe_lines_hide_no_error_and_no_error_passes_for_one(server):
    def check(text):
        checked = server.post("/check", json={"text": text}).json()
        return checked["inputs"], [each["line"] for each in checked["problems"] if not each.get("vibe")]

    vibe = "put a greeting in $a\n"
    assert check(vibe * 30) == ([], [])
    assert check(vibe * 30 + "%nothing") == (None, [31])
    assert check(vibe * 201) == (None, [1])


def test_python_tools_are_read_anew_for_each_run_and_cannot_disturb_the_server(server):
    tool = "import os, helper, pipebee\n@pipebee.tool\ndef go():\n    os.chdir('/')\n    return helper.WORD\n"
    for folder, word in (FOLDER, "one"), (FOLDER / "sub", "other"), (FOLDER, "changed"):
        (folder / "t.py").write_text(tool)
        (folder / "helper.py").write_text(f"import os\nWORD = {word!r} + os.environ['AI_MODEL']")
        (folder / "a.ss").write_text("import t from t.py\n$a = %t.go\n%write out.txt $a")
        assert server.run(agent=str(folder.relative_to(FOLDER) / "a.ss")).json()["registers"]["a"] == f"{word}compat:m"
    assert (FOLDER / "out.txt").read_text() == "changedcompat:m"


@pytest.mark.parametrize("outer", [None, 3])
def test_a_request_under_way_at_a_stop_is_in_the_most_that_the_run_costs(priced, monkeypatch, outer):
    answer = threading.Event()
    priced.script = lambda call: answer.wait(60) and "first"
    if outer:
        with pipebee.budget(outer) as budget:
            monkeypatch.setenv("PIPEBEE_BUDGET", budget.env["PIPEBEE_BUDGET"])
    with ss_web(FOLDER) as server, server.events("/run", text=CHAIN) as events:
        started = next(events)
        wait_until(lambda: priced.requests)
        server.post(f"/runs/{started['run']}/stop")
        *_, stopped = events
        answer.set()
        wait_until(lambda: priced.output_tokens)
        assert stopped["usage"]["most_usd"] >= priced.bill() > 0
        done = server.run(text='$a = infer "another"').json()["usage"]
        assert done["usd"] == pytest.approx(done["most_usd"], abs=1e-8)


def test_inputs_and_registers_are_treated_as_by_ss_vm(server):
    assert server.run(agent="ask.ss", inputs={"$question": "why?"}).json()["registers"]["question"] == "why?"
    Path("deep.ss").write_text(text := f"$a = []\nfor each $n in {list(range(3000))}:\n$a = [$a]\nend\nreturn 1")
    refused, failed = server.run(text=text), run("ss-vm", "-p", "deep.ss", "--registers")
    assert (refused.status_code, failed.status, failed.err) == (422, 3, f"ss-vm: {refused.json()['error']}\n")
    assert "$a cannot be written" in failed.err


def test_a_missing_library_names_the_extra(monkeypatch):
    Path("markdown_it.py").write_text("raise ModuleNotFoundError(name='markdown_it')")
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    result = run("ss-web", "--port", "0")
    assert result.status == 2
    assert "markdown_it is not installed" in result.err
    assert "pipebee[web]" in result.err


def test_names_of_uploads_full_paths_and_a_nul(server):
    def read(value):
        return server.run(text="input $f as file\nreturn $f", arguments=[value]).json().get("text")

    assert [read({"name": name, "text": "sent"}) for name in ("会議\u3000メモ.txt", "9\u202fAM.txt")] == ["sent"] * 2
    (FOLDER / ".env").write_text("SECRET")
    assert [read(os.path.abspath(FOLDER / name)) for name in ("ask.ss", ".env")] == [SCRIPT, None]
    refused = server.put("/agents/nul.ss", json={"text": "$a = 1\n\0", "version": None})
    assert ("line 2 has a NUL" in refused.json()["error"], (FOLDER / "nul.ss").exists()) == (True, False)


def test_a_failed_run_has_its_registers_and_usage_and_a_pause_is_told(server, provider):
    provider.script = lambda call: Http(400) if call.prompt == "bad" else "good"
    with server.events("/run", text="$a = infer ok\n$b = infer bad\n$c = [$b]") as events:
        started, *_, failed = events
    assert failed["registers"] == {"a": "good"}
    assert server.post(f"/runs/{started['run']}/stop").json()["usage"] == failed["usage"]
    provider.script = lambda call: Http(429, headers={"retry-after": "30"})
    with server.events("/run", text="$a = infer slow") as events:
        assert "waiting 30 s" in next(each for each in events if each["event"] == "note")["text"]


def test_max_tokens_holds_for_runs_and_a_script_can_be_asked_for_again(provider):
    with ss_web("--max-tokens", 500) as server:
        server.run(text="$a = infer hi")
        for refresh in (False, False, True):
            server.post("/create", json={"description": "answer", "refresh": refresh})
    Path("a.ss").write_text("$a = infer other")
    run("ss-vm", "-p", "a.ss", "--max-tokens", 500)
    assert [call.body["max_tokens"] for call in provider.calls] == [500] * 4


@pytest.mark.parametrize("kinds", [3, 150, 10**6])
@pytest.mark.parametrize("length", [30, 3000])
def test_a_diff_has_every_line_of_both(kinds, length):
    old = [f"$a = {number % kinds}" for number in range(length)]
    new = [line if number % 7 else f"$b = {number}" for number, line in enumerate(old)][3:]
    lines = [(sign, "".join(text for _, text in pieces)) for sign, pieces in diff("\n".join(old), "\n".join(new))]
    assert [[text for sign, text in lines if sign != other] for other in "+-"] == [old, new]
    if kinds > length:
        assert [text for sign, text in lines if sign == "+"] == [line for line in new if line.startswith("$b")]


def test_the_requests_of_a_python_tool_are_counted(priced):
    (FOLDER / "t.py").write_text("import pipebee\n@pipebee.tool\ndef go():\n    pipebee.ask('a'), pipebee.ask('b')\n")
    with ss_web(FOLDER) as server:
        usage = server.run(text="import t from t.py\n%t.go\n$c = infer c").json()["usage"]
    assert (usage["requests"], usage["input_tokens"]) == (3, priced.input_tokens)
    assert usage["usd"] == pytest.approx(priced.bill())
