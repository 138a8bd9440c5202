"""ss-debug --port and ss-vm --debug-port."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from support.dap import INITIALIZE, LOOP, connect, framed, listening, refusal
from support.shell import bash, finish, run


def answer_to(process, data):
    with socket.create_connection(process.address, 60) as connection:
        connection.sendall(data)
        try:
            return connection.recv(100)
        except ConnectionResetError:
            return b""


def test_a_port_serves_editors_at_once_and_refuses_a_web_page():
    Path("a.ss").write_text(LOOP)
    Path("effect.ss").write_text("%write out.txt 1")
    body = b"".join(
        framed({"seq": 1, "type": "request", "command": command, "arguments": {"program": "effect.ss"}})
        for command in ("launch", "configurationDone")
    )
    with listening("ss-debug", "--port", 0) as server, socket.create_connection(server.address):
        assert server.address[0] == "127.0.0.1"
        assert answer_to(server, b"POST / HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)) == b""
        assert b"refused a connection: this is not the Debug Adapter Protocol" in server.stderr.readline()
        first, second = connect(server), connect(server)
        first.begin(points=[3])
        second.begin(points=[6])
        assert (first.stop(), second.stop(), second.go()) == (("breakpoint", 3), ("breakpoint", 6), ("exited", 0))
        taken = run("ss-debug", "--port", server.address[1])
        assert (taken.status, "Address already in use" in taken.err) == (2, True)
        server.terminate()
        assert (first.stop(), server.wait(60), os.path.exists("out.txt")) == (("exited", 130), 143, False)
        first.close(), second.close()


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="it takes root to be another user")
def test_a_port_refuses_another_user():
    with listening("ss-debug", "--port", 0) as server:
        code = (
            "import os, socket; os.setuid(65534); connection = socket.socket(); "
            f"connection.connect({server.address}); connection.sendall({INITIALIZE}); print(connection.recv(9))"
        )
        done = subprocess.run([sys.executable, "-c", f"import encodings.idna; {code}"], capture_output=True, timeout=60)
        assert (done.stdout, b"not from this user" in server.stderr.readline()) == (b"b''\n", True)
        assert answer_to(server, INITIALIZE).startswith(b"Content-Length")


def test_attaching_to_the_end_of_a_pipe():
    os.mkdir("sub")
    Path("sub/a.ss").write_text(f"%print $prompt\n{LOOP}")
    bash("cd sub && ss-decode a.ss > ../a.ir")
    with open("a.ir") as ir, listening("ss-vm", "--debug-port", 0, "hello", stdin=ir) as vm:
        assert answer_to(vm, b"GET / HTTP/1.1\r\n\r\n") == b""
        mistaken = connect(vm)
        assert "this port runs" in refusal(mistaken, "launch", program="other.ss")
        mistaken.ask("disconnect")
        mistaken.close()
        editor = connect(vm)
        editor.begin(request="attach", stopOnEntry=True)
        assert editor.stop() == ("entry", 1)
        assert editor.ask("stackTrace", threadId=1)["stackFrames"][0]["source"]["path"] == os.path.abspath("sub/a.ss")
        editor.break_at(4, path="sub/a.ss")
        assert (editor.go(), editor.output("stderr")) == (("breakpoint", 4), "hello\n")
        editor.close()
        result = finish(vm, None)
        assert (result.status, result.records, result.err.endswith("hello\n")) == (0, [{"text": "12"}], True)


@pytest.mark.parametrize(
    ("request_", "leaving", "status"),
    [("attach", {}, 0), ("attach", {"terminateDebuggee": True}, 130), ("launch", {}, 130)],
)
def test_leaving_a_run_of_ss_vm(request_, leaving, status):
    Path("a.ss").write_text("$a = 1\n%write out.txt $a")
    with listening("ss-vm", "-p", "a.ss", "--debug-port", 0) as vm:
        editor = connect(vm)
        editor.begin(points=[2], request=request_)
        assert editor.stop() == ("breakpoint", 2)
        editor.ask("disconnect", **leaving)
        result = finish(vm)
        assert (result.status, bool(result.out), os.path.exists("out.txt")) == (status, not status, not status)
        editor.close()
