"""ss-web's page in headless Chromium, and its client in Node.js."""

import json
import re
import shutil
import sys
import threading
from pathlib import Path

import pytest

from support.plausible import SCRIPT, plausible
from support.provider import Say
from support.shell import ROOT, bash, wait_until
from support.ss_web import ss_web

pytestmark = pytest.mark.interop
MARKUP = '<img src=x onerror="document.title=1">'
ASK = Path("agents/ask.ss")


@pytest.fixture(scope="module")
def playwright():
    sys.path.append(str(ROOT / ".peers/playwright"))
    from playwright import sync_api

    sync_api.expect.set_options(timeout=30_000)
    return sync_api


@pytest.fixture(scope="module")
def expect(playwright):
    return playwright.expect


@pytest.fixture(scope="module")
def browser(playwright):
    chromium = shutil.which("chromium")
    assert chromium, "run these with make test-interop"
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def server(priced):
    priced.script = plausible
    shutil.copytree(ROOT / "examples/agents", "agents")
    ASK.write_text(SCRIPT)
    with ss_web("agents") as server:
        yield server


@pytest.fixture
def page(browser, server):
    """Whatever a test does, the page must throw nothing, break no policy and load nothing from elsewhere."""
    faults = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(server.origin) or faults.append(request.url))
        page.visit = lambda route: page.goto(f"{server.address}#/{route}")
        page.button = lambda name: page.get_by_role("button", name=name, exact=True)
        yield page
    assert faults == []


def ask(page, request):
    page.get_by_label("Request").fill(request)
    page.keyboard.press("Enter")


def test_pick_run_watch_and_read_the_result(page, expect, priced):
    answer = threading.Event()
    priced.script = lambda call: answer.wait(60) and plausible(call)
    page.visit("")
    page.get_by_label("Filter the agents").fill("support")
    expect(page.locator("#agents a")).to_have_count(1)
    page.locator("#agents a").click()
    page.get_by_label("message").press_sequentially("Charged twice")
    assert priced.requests == 0
    page.keyboard.press("Control+Enter")
    expect(page.locator(".step[data-state=busy]")).to_have_count(2)
    expect(page.locator(".line.busy")).to_have_count(2)
    answer.set()
    expect(page.locator(".output .value")).to_have_text(["some text", "billing", "true"])
    expect(page.locator(".registers")).to_contain_text('{"team":"billing"}')
    assert "Charged twice" in priced.calls[0].prompt
    used = ["3", str(priced.input_tokens), str(priced.output_tokens), f"${priced.bill():.4f}"]
    expect(page.locator(".usage dd")).to_have_text(used)


def test_typed_inputs_an_upload_and_a_failure(page, expect):
    ASK.write_text("input $n as number\ninput $j as json\ninput $f as file\nreturn [$n, $j.a, $f]\n")
    Path("mine.txt").write_text("uploaded")
    page.visit("view/ask.ss")
    page.get_by_label("n", exact=True).fill("1.5")
    page.get_by_label("j", exact=True).fill('{"a": 12345678901234567891}')
    page.locator("input[type=file]").set_input_files("mine.txt")
    page.button("Run").click()
    expect(page.locator(".output .value")).to_have_text('[1.5,12345678901234567891,"uploaded"]')
    expect(page.locator(".registers")).to_contain_text('{"a":12345678901234567891}')
    page.get_by_label("j", exact=True).fill("{}")
    page.button("Run").click()
    expect(page.get_by_role("alert")).to_contain_text("ask.ss:4")
    expect(page.locator(".line.failed")).to_contain_text("return")


def test_stop(page, expect, priced):
    priced.script = lambda call: threading.Event().wait(60)
    page.visit("view/ask.ss")
    page.button("Run").click()
    wait_until(lambda: priced.requests)
    expect(page.button("Stop")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator(".runner .status")).to_have_text("Stopped")
    expect(page.button("Run")).to_be_focused()
    expect(page.locator(".usage")).to_contain_text(re.compile(r"Cost, at most\$0\.0*[1-9]"))


def test_a_conflict_is_settled_by_keyboard(page, expect):
    page.visit("")
    page.locator("#agents a", has_text="ask").first.press("Enter")
    expect(page.locator("main")).to_contain_text("Inputs")
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_label("Script")).to_be_editable()
    page.keyboard.press("Tab")
    page.keyboard.type("# mine")
    ASK.write_text("$theirs = 1\n")
    page.keyboard.press("Control+s")
    expect(page.get_by_text("has changed on disk")).to_be_visible()
    for key in ("Enter", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_label("Script")).to_have_value("$theirs = 1\n")
    expect(page.get_by_label("Script")).to_be_focused()


def test_the_name_that_is_offered_is_free(page, expect):
    page.visit("new")
    ask(page, "ask")
    expect(page.get_by_label("File name")).to_have_value("ask-2.ss")


def test_edit_see_the_error_mend_it_and_save(page, expect, priced):
    page.visit("edit/ask.ss")
    page.get_by_label("Script").click()
    page.keyboard.press("Control+End")
    page.keyboard.type('if "😀" == $answr:\nreturn 1\nend')
    expect(page.locator(".line.wrong u")).to_have_text("$answr")
    page.locator(".problems button", has_text="did you mean $answer?").click()
    for _ in "$answ":
        page.keyboard.press("ArrowRight")
    page.keyboard.type("e")
    expect(page.locator(".problems button")).to_have_count(0)
    page.locator("#guide").click()
    page.go_back()
    expect(page.get_by_text("Unsaved changes")).to_be_visible()
    page.keyboard.press("Control+s")
    expect(page.get_by_text("Saved", exact=True)).to_be_visible()
    assert ASK.read_text() == SCRIPT + 'if "😀" == $answer:\n    return 1\n    end'
    assert "\n".join(page.locator(".line").all_text_contents()) == ASK.read_text()
    assert priced.requests == 0


def test_create_and_change_by_chat(page, expect, priced):
    seen = threading.Event()
    priced.script = lambda call: Say(plausible(call), edit_events=lambda e: [*e[:-4], seen.wait, *e[-4:]])
    page.visit("new")
    ask(page, "Make an agent that answers questions")
    expect(page.locator(".writing")).to_contain_text("It asks")
    seen.set()
    expect(page.locator("ins")).to_have_count(5)
    made = Path("agents/answers-questions.ss")
    assert not made.exists()
    page.button("Accept and save").click()
    expect(page).to_have_url(re.compile("#/edit/answers-questions.ss$"))
    expect(page.locator("#agents [aria-current]")).to_contain_text("answers-questions")
    priced.script = lambda call: plausible(call).replace("briefly", "in French")
    for choice, saved in (("Discard", SCRIPT), ("Accept and save", SCRIPT.replace("briefly", "in French"))):
        ask(page, "In French")
        expect(page.locator("del:visible, ins:visible")).to_have_text([re.compile("briefly"), re.compile("French")])
        page.button(choice).click()
        expect(page.get_by_label("Script")).to_have_value(saved)
        wait_until(lambda saved=saved: made.read_text() == saved)


def test_a_proposal_does_not_overwrite_what_was_saved_elsewhere(page, expect, priced):
    priced.script = lambda call: "$theirs = 1"
    page.visit("edit/ask.ss")
    ask(page, "Change it")
    expect(page.locator("ins")).to_have_count(1)
    ASK.write_text("$mine = 2\n")
    with page.expect_response("**/agents"):
        page.evaluate("dispatchEvent(new Event('focus'))")
    page.button("Accept and save").click()
    expect(page.get_by_text("has changed on disk")).to_be_visible()
    expect(page.locator("del")).to_have_text("$mine = 2")
    assert ASK.read_text() == "$mine = 2\n"
    page.button("Overwrite it").click()
    expect(page.get_by_text("Saved", exact=True)).to_be_visible()
    assert ASK.read_text() == "$theirs = 1\n"


def test_names_scripts_and_a_models_words_stay_text(page, expect, priced):
    Path(f"agents/{MARKUP} #%?.ss").write_text(f"# {MARKUP}\n$a = infer '{MARKUP}'\n")
    priced.script = lambda call: f"{MARKUP}\n```ss\n$b = '{MARKUP}'\n```"
    page.visit("")
    page.locator(".cards a", has_text=MARKUP).click()
    page.button("Run").click()
    expect(page.locator(".output")).to_contain_text(MARKUP)
    page.locator(".step summary").first.click()
    expect(page.locator(".step .value")).to_have_count(2)
    assert page.locator("img").count() == 0
    page.get_by_role("link", name="Edit").click()
    ask(page, MARKUP)
    expect(page.locator("ins")).to_contain_text(MARKUP)
    expect(page.locator(".reply")).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0


def test_links_ask_for_the_token_once(page, expect, server):
    link = f"{server.origin}/#/guide/vibe-lines"
    page.goto(link)
    page.locator("#token").fill(server.token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Vibe lines")).to_be_in_viewport()
    expect(page).to_have_url(link)
    page.reload()
    expect(page.get_by_role("heading", name="Vibe lines")).to_be_in_viewport()
    page.goto(f"{server.origin}/#/view/nothing.ss")
    expect(page.get_by_role("alert")).to_have_text("there is no script nothing.ss")


def test_a_narrow_screen_has_a_menu_and_nothing_sticks_out(page, expect):
    page.set_viewport_size({"width": 360, "height": 700})
    page.visit("")
    page.button("Agents").click()
    page.locator("#agents a", has_text="triage").click()
    expect(page.button("Run")).to_be_in_viewport()
    page.get_by_role("link", name="Edit").click()
    ask(page, "Change it")
    expect(page.button("Accept and save")).to_be_in_viewport()
    assert page.locator(".workspace").evaluate("workspace => workspace.scrollWidth") == 360


def test_the_client_in_the_manual_works(server):
    [code] = re.findall(r"```js\n(.*?)```", (ROOT / "docs/ss-web.md").read_text(), re.DOTALL)
    Path("use.mjs").write_text(code)
    result = bash(f"ss-web --print-client > ss-client.mjs && node use.mjs {json.dumps(server.address)}")
    assert (result.status, result.err) == (0, "")
    assert result.text.split("\n")[:2] == ["message reply,team,urgent", "started"]
    assert result.text.endswith("billing 3\n")


def test_stop_works_while_streams_hold_every_connection(page, expect, priced):
    answer = threading.Event()
    priced.script = lambda call: answer.wait(60) and "first"
    for number in range(6):
        Path(f"agents/s{number}.ss").write_text(f'$a = infer "one {number}"\n$b = infer "two {number} $a"')
    page.visit("")
    for number in range(6):
        page.locator("#agents a", has_text=f"s{number}").click()
        expect(page.locator("main h1")).to_have_text(f"s{number}.ss")
        page.button("Run").click()
        expect(page.locator(".step[data-state=busy]")).to_have_count(1)
    wait_until(lambda: priced.requests == 6)
    page.button("Stop").click()
    expect(page.locator(".usage")).to_contain_text("Cost, at most")
    answer.set()
    page.locator("#agents a", has_text="s4").click()
    expect(page.locator(".output")).to_contain_text("first")
    assert "two 5 first" not in [call.prompt for call in priced.calls]


def test_a_proposal_warns_of_later_edits_outlives_a_conflict_and_can_be_asked_for_again(page, expect, priced):
    answer = threading.Event()
    priced.script = lambda call: answer.wait(60) and f"$try = {priced.requests}"
    page.visit("edit/ask")
    ask(page, "Change it")
    page.get_by_label("Script").fill("$mine = 1")
    expect(page.locator("#agents .unsaved")).to_have_count(1)
    answer.set()
    expect(page.get_by_text("lacks those changes")).to_be_visible()
    ASK.write_text("$theirs = 1\n")
    page.button("Save").click()
    page.button("Keep editing").click()
    expect(page.locator("ins")).to_have_text("$try = 1")
    page.button("Discard").click()
    expect(page.get_by_label("Script")).to_have_value("$mine = 1")
    page.get_by_label("Script").fill(SCRIPT)
    ask(page, "Change it")
    expect(page.locator("ins")).to_have_text("$try = 2")


def test_a_new_script_cannot_take_the_name_of_one_with_unsaved_work(page, expect):
    page.visit("edit/ask.ss")
    expect(page.get_by_label("Script")).to_have_value(SCRIPT)
    page.get_by_label("Script").fill("$mine = 1")
    ASK.rename("agents/other.ss")
    page.evaluate("dispatchEvent(new Event('focus')); location.hash = '#/new'")
    page.get_by_label("File name").fill("ask")
    page.get_by_label("Script").fill("$new = 1")
    page.button("Save").click()
    expect(page.get_by_role("alert")).to_contain_text("unsaved work")
    page.locator("#agents a", has_text="Not saved").click()
    expect(page.get_by_label("Script")).to_have_value("$mine = 1")


def test_failures_say_what_happened_and_what_it_cost(page, expect, priced, server):
    page.goto(f"{server.origin}/?token=wrong")
    expect(page.get_by_role("alert")).to_contain_text("not the right one")
    ASK.write_text("input $f as file\n$y = %add $f 1\n")
    Path("mine.txt").write_text("uploaded")
    page.visit("view/ask.ss")
    page.locator("input[type=file]").set_input_files("mine.txt")
    page.button("Run").click()
    expect(page.locator(".registers")).to_contain_text("uploaded")
    Path("mine.txt").write_text("edited since")
    page.button("Run").click()
    expect(page.get_by_role("alert")).to_contain_text("upload it again")
    priced.script = lambda call: "retrun 1"
    page.get_by_role("link", name="Edit").click()
    ask(page, "Change it")
    expect(page.locator(".reply small")).to_contain_text(re.compile(r"tokens · cost \$0\.0*[1-9]"))


def test_an_input_with_a_default_may_be_left_blank(page, expect):
    ASK.write_text("input $n as number = 3\nreturn $n * 2\n")
    page.visit("view/ask.ss")
    expect(page.get_by_label("n", exact=True)).to_have_attribute("placeholder", "3")
    page.button("Run").click()
    expect(page.locator(".output .value")).to_have_text("6")
