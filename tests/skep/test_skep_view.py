"""skep-view, in a pipe and on a terminal."""

import contextlib
import os
import pty
import re
import select
import termios

import pytest

from support.shell import ROOT, finish, jsonl, run, start, wait_until

FLIGHT = ROOT / "tests/samples/flight.jsonl"
NASTY = "\x1b]0;title\x07\x1b[9;9z\x9b1z\r\x08\x00\u202e\ud800"


def event(kind, bee="1", usd=0.0, **fields):
    usage = {"usd": usd, "input_tokens": 10 if usd != 0 else 0, "output_tokens": 0}
    return {"event": kind, "bee": bee, "parent": bee.rpartition(".")[0] or None, "usage": usage, **fields}


def nasty_run():
    fields = dict.fromkeys(("cell", "goal", "text", "action", "outcome"), NASTY) | {"keys": [NASTY], "args": {NASTY: 1}}
    kinds = ("enter", "view", "action", "observe", "error", "spawn", "resolve")
    return jsonl(event(kind, NASTY, child=f"{NASTY}.1", **fields) for kind in kinds)


class Terminal:
    def __init__(self, *arguments, term="xterm"):
        self.screen, self.device = pty.openpty()
        termios.tcsetwinsize(self.device, (40, 120))
        self.modes, self.shown = termios.tcgetattr(self.device), b""
        env = {name: value for name, value in os.environ.items() if name not in ("LINES", "COLUMNS")}
        self.process = start("skep-view", *arguments, stdout=self.device, env={**env, "TERM": term})

    def send(self, text):
        self.process.stdin.write(text.encode())
        self.process.stdin.flush()

    def shows(self, text):
        def look():
            while select.select([self.screen], [], [], 0)[0]:
                self.shown += os.read(self.screen, 1 << 16)
            return text.encode() in self.shown

        wait_until(look)


def test_a_saved_run_is_plain_text_with_actions_and_views():
    result = run("skep-view", FLIGHT)
    assert [line.split(" (")[0] for line in result.text.split("\n")[:3]] == [
        "✓ 1 queen",
        "├─ ✓ 1.1 files",
        "└─ ✓ 1.2 files",
    ]
    assert ('→ grep {"pattern":"cached"}' in result.text, "│ <goal>list the pages</goal>" in result.text) == (
        True,
        True,
    )
    assert (
        run("skep-view", input=b"\xef\xbb\xbf" + FLIGHT.read_bytes().replace(b"\n", b"\r\n").rstrip()).out == result.out
    )
    assert re.search(r"\n3 bees, 5 steps, [\d.]+ s\n\nSee caching.md.\n$", run("skep-view", "--brief", FLIGHT).text)
    assert run("skep-view", "--bee", "1.1", FLIGHT).text.count("<goal>") == 2
    assert run("skep-view", "--bee", "9", FLIGHT).status == 2
    assert run("skep-view", FLIGHT, FLIGHT).text.count("✓ 1 queen") == 2


def test_a_cut_off_run_counts_each_cost_once():
    events = [event("enter"), event("resolve", "1.1", 0.25, outcome="failed"), event("view", "1.2", 0.5)]
    lines = run("skep-view", input=jsonl([*events, event("view", usd=1.25), event("view", "1.2.1", 2)])).text.split(
        "\n"
    )
    assert [re.search(r"\$[\d.]+", line)[0] for line in lines[:5]] == ["$3.75", "$0.25", "$2.50", "$2.00", "$3.75"]
    assert lines[4].startswith("4 bees, 3 unfinished, 1 failed")
    assert "price unknown" in run("skep-view", input=jsonl([event("view", usd=None)])).text


def test_what_is_no_event_is_named_and_passed():
    odd = {**event("view"), "usage": {"usd": "x", "input_tokens": 1e999}, "seconds": [], "text": 5}
    result = run("skep-view", input=jsonl([event("enter"), {"text": "a"}, odd]) + '{"event": "vi')
    assert result.status == 3
    assert re.findall(r"stdin:(\d)", result.err) == ["2", "4"]
    assert "1 step" in result.text
    assert run("skep-view", input=jsonl([event("enter", version=2)])).status == 2
    assert vars(run("skep-view")) == {"status": 0, "out": b"", "err": ""}


@pytest.mark.parametrize("flags", [[], ["--brief"]])
def test_control_characters_are_spelt_out_in_a_pipe(flags):
    result = run("skep-view", *flags, input=nasty_run())
    assert result.status == 0
    assert result.text.replace("\n", "").isprintable() is True
    assert "\\u001b]0;title" in result.text


@pytest.mark.parametrize("term", ["xterm", "dumb"])
def test_control_characters_never_reach_a_terminal(term):
    terminal = Terminal(term=term)
    terminal.send(nasty_run())
    if term == "xterm":
        terminal.shows("View at step 1")
    assert finish(terminal.process).status == 0
    terminal.shows("2 bees")
    assert [part for part in ("\x1b]", "\x07", "\x1b[9;9z", "\x9b", "\u202e") if part.encode() in terminal.shown] == []
    assert (b"\x1b" in terminal.shown) == (term == "xterm")


def test_the_tree_is_drawn_live_takes_keys_and_leaves_the_terminal_as_it_was():
    terminal = Terminal()
    with contextlib.closing(terminal.process.stdin):
        terminal.send(jsonl([event("enter"), event("view", text="WWWWWW"), event("view", "1.1", text="ZZZZZZ")]))
        terminal.shows("ZZZZZZ")
        assert b"WWWWWW" not in terminal.shown
        os.write(terminal.screen, b"k")
        terminal.shows("WWWWWW")
        os.write(terminal.screen, b"q")
        assert terminal.process.wait(60) == 0
    assert termios.tcgetattr(terminal.device) == terminal.modes


def test_a_busy_bees_latest_action_and_view_are_in_sight_and_the_rest_is_a_scroll_away():
    terminal = Terminal()
    with contextlib.closing(terminal.process.stdin):
        deeds = [event("action", action=name) for name in ("QQQQQQ", *["look"] * 45, "WWWWWW")]
        terminal.send(jsonl([event("enter"), *deeds, event("view", text="ZZZZZZ\n" + "more\n" * 100 + "XXXXXX")]))
        for keys, text in ((b"", "WWWWWW"), (b"", "ZZZZZZ"), (b"u" * 9, "QQQQQQ"), (b"d" * 20, "XXXXXX")):
            os.write(terminal.screen, keys)
            terminal.shows(text)
        os.write(terminal.screen, b"q")
        assert terminal.process.wait(60) == 0
