import contextlib
import queue

import pytest

from pipebee.core import limits
from pipebee.core.process import LineChild, LineTooLong


@contextlib.contextmanager
def shell(command, on_log=print):
    with contextlib.closing(LineChild(["/bin/sh", "-c", command], None, None, on_log)) as child:
        yield child


def test_lines_longer_than_a_pipe_holds_block_neither_side():
    lines = [letter * 300_000 for letter in (b"a", b"b", b"c")]
    with shell("cat") as child:
        for line in lines:
            child.send(line)
        assert [child.receive(30) for _ in lines] == lines


def test_blank_lines_are_skipped_and_a_last_line_needs_no_ending():
    log = queue.SimpleQueue()
    with shell(r"echo note >&2; printf 'a\n \n\nb'", log.put) as child:
        assert [child.receive(30) for _ in range(3)] == [b"a", b"b", b""]
    assert log.get(timeout=30) == "note"


def test_the_output_ends_with_the_child_though_its_own_child_holds_the_pipe():
    with shell("sleep 600 & exit 3") as child:
        assert child.receive(30) == b""
    assert child.returncode == 3


def test_silence_is_a_timeout():
    with shell("cat") as child, pytest.raises(TimeoutError):
        child.receive(0.05)


def test_a_line_over_the_limit_stops_the_child(monkeypatch):
    monkeypatch.setattr(limits, "REPLY_BYTES", 4)
    with shell("echo four; echo fives; cat") as child:
        assert child.receive(30) == b"four"
        with pytest.raises(LineTooLong):
            child.receive(30)
        assert child.returncode is not None
