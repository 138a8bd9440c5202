"""--cluster, on real Dask processes."""

import asyncio
import contextlib
import os
import signal
import threading
import time

import psutil
import pytest

import pipebee
from support.cluster import Cluster
from support.provider import Http, Provider, each
from support.shell import finish, free_port, jsonl, lines, run, start, wait_until

ITEMS = [f"item {number}" for number in range(600)]
SEVENS = [item for item in ITEMS if "7" in item]
HAS_SEVEN = each(lambda item: "7" in item)
FILTER = ("ai-filter", "has a seven", "-m", "compat:m", "--pack", 30, "--cluster")
PRICED = '[ai.prices."compat:m"]\ninput = 10\noutput = 50\n'


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path) as started:
        yield started


def test_workers_use_their_own_keys_and_the_caller_keeps_order_cache_and_budget(cluster, configure, monkeypatch):
    monkeypatch.setenv("AI_API_KEY", "the-callers-key")
    configure(PRICED)
    full = threading.Barrier(4)
    one, two = (cluster.add(f"key-{n}", script=lambda call: (full.wait(30), HAS_SEVEN(call))[1]) for n in (1, 2))
    result = run(*FILTER, cluster.address, "-j", 2, input=lines(ITEMS))
    assert (result.status, result.texts, result.err) == (0, SEVENS, "")
    assert (sorted(one.items + two.items), one.most_in_flight, two.most_in_flight) == (sorted(ITEMS), 2, 2)
    assert [{call.headers["authorization"] for call in each.calls} for each in (one, two)] == [
        {"Bearer key-1"},
        {"Bearer key-2"},
    ]
    assert list(pipebee.ai_filter(ITEMS, "has a seven", model="compat:m", pack=30, cluster=cluster.address)) == SEVENS
    assert one.requests + two.requests == 20

    for provider in (one, two):
        provider.reset()
        provider.script = HAS_SEVEN
    assert run(*FILTER, cluster.address, "--refresh", "--max-cost", 0.05, input=lines(ITEMS)).status == 4
    assert 0 < sum(each.input_tokens * 10 + each.output_tokens * 50 for each in (one, two)) / 1e6 <= 0.05

    one.script = lambda call: Http(401)
    result = run(*FILTER, cluster.address, "--refresh", input=lines(ITEMS))
    assert (result.status, result.texts, result.err.count("going on without")) == (0, SEVENS, 1)
    two.script = one.script
    result = run(*FILTER, cluster.address, "--refresh", input=lines(ITEMS))
    assert (result.status, "no worker can reach compat:m" in result.err, "401" in result.err) == (2, True, True)


def test_a_killed_worker_loses_and_doubles_nothing(cluster, configure):
    configure(PRICED)
    killed = threading.Event()
    doomed = cluster.add(script=lambda call: (killed.wait(60), HAS_SEVEN(call))[1])
    survivor = cluster.add(script=doomed.script)
    with pipebee.budget(5) as scope:
        process = start(*FILTER, cluster.address, "-j", 2, env=scope.env)
        process.stdin.write(lines(ITEMS).encode())
        process.stdin.flush()
        wait_until(lambda: doomed.in_flight == 2)
        cluster.workers[0].kill()
        cluster.workers[0].wait()
        killed.set()
        result = finish(process)
    assert (result.status, result.texts, sorted(survivor.items)) == (0, SEVENS, sorted(ITEMS))
    assert scope.spent >= sum(each.input_tokens * 10 + each.output_tokens * 50 for each in (doomed, survivor)) / 1e6


@pytest.mark.interop
@pytest.mark.parametrize("fault", [signal.SIGSTOP, signal.SIGKILL])
def test_a_scheduler_that_freezes_or_dies_ends_the_run_in_our_words(cluster, fault):
    provider = cluster.add(script=lambda call: (cluster.scheduler.send_signal(fault), HAS_SEVEN(call))[1])
    result = run(*FILTER, cluster.address, "-j", 2, input=lines(ITEMS))
    assert (result.status, provider.requests > 0) == (2, True)
    [error] = [line for line in result.err.splitlines() if "wait" not in line]
    assert "the scheduler is gone" in error


@pytest.mark.interop
def test_a_frozen_worker_is_left_behind(cluster):
    cluster.add(script=lambda call: (cluster.workers[0].send_signal(signal.SIGSTOP), HAS_SEVEN(call))[1])
    cluster.add(script=HAS_SEVEN)
    result = run(*FILTER, cluster.address, "-j", 2, input=lines(ITEMS))
    assert (result.status, result.texts, "no sign of life" in result.err) == (0, SEVENS, True)


@pytest.mark.interop
def test_a_dearer_worker_cannot_join_a_run_uncounted(cluster, tmp_path):
    cluster.add(script=HAS_SEVEN)
    process = start(*FILTER, cluster.address)
    process.stdin.write(b'{"text": "first 7"}\n')
    process.stdin.flush()
    assert b"first 7" in process.stdout.readline()
    (tmp_path / "config/pipebee").mkdir(parents=True)
    (tmp_path / "config/pipebee/config.toml").write_text(PRICED)
    dearer = cluster.add(script=HAS_SEVEN)
    time.sleep(1)  # new workers are looked for once a second
    result = finish(process, jsonl({"text": item} for item in ITEMS))
    assert (result.texts, dearer.requests, "its price is above" in result.err) == (SEVENS, 0, True)


@pytest.mark.parametrize(
    ("address", "message"), [("a b", "HOST:JOBS"), ("a:0,b", "HOST:JOBS"), ("nonsense://x", "dask scheduler")]
)
def test_a_wrong_address_is_one_line(address, message):
    result = run(*FILTER, address, input="a\n")
    assert (result.status, message in result.err, result.err.count("\n")) == (2, True, 1)


@pytest.mark.interop
def test_no_scheduler_is_one_line():
    result = run(*FILTER, f"127.0.0.1:{free_port()}", input="a\n")
    assert (result.status, "dask scheduler" in result.err, result.err.count("\n")) == (2, True, 1)


@pytest.mark.interop
def test_tls(tmp_path, monkeypatch):
    from distributed import Security

    made, pem = Security.temporary(), tmp_path / "cluster.pem"
    pem.write_text(made.tls_client_key + made.tls_client_cert)
    with Cluster(tmp_path, "--tls-ca-file", pem, "--tls-cert", pem, protocol="tls") as cluster:
        cluster.add(script=HAS_SEVEN)
        assert run(*FILTER, cluster.address, input=lines(ITEMS)).status == 2
        for name in ("CA_FILE", "CLIENT__CERT"):
            monkeypatch.setenv(f"DASK_DISTRIBUTED__COMM__TLS__{name}", str(pem))
        assert run(*FILTER, cluster.address, input=lines(ITEMS)).texts == SEVENS


@contextlib.contextmanager
def ssh_server(home, env):
    """Runs commands in `home` for the user whose home that is. Yields the commands."""
    import asyncssh

    (home / ".ssh").mkdir(parents=True)
    host_key, user_key = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
    user_key.write_private_key(home / ".ssh/id_ed25519")
    port, commands = free_port(), []
    (home / ".ssh/config").write_text(f"Host one two\n  HostName 127.0.0.1\n  Port {port}\n")
    (home / ".ssh/known_hosts").write_text(f"[127.0.0.1]:{port} {host_key.export_public_key().decode()}")

    async def serve(session):
        commands.append(session.command)
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
        connection = {"SSH_CONNECTION": f"127.0.0.1 1 127.0.0.1 {port}"}
        child = await asyncio.create_subprocess_shell(session.command, cwd=home, env=env | connection, **pipes)

        async def copy(source, target, end=lambda: None):
            with contextlib.suppress(OSError, asyncssh.Error):
                while chunk := await source.read(65536):
                    target.write(chunk)
            end()

        feeding = asyncio.create_task(copy(session.stdin, child.stdin, child.stdin.close))
        await asyncio.gather(copy(child.stdout, session.stdout), copy(child.stderr, session.stderr))
        session.exit(await child.wait())
        feeding.cancel()

    async def listen():
        keys = asyncssh.import_authorized_keys(user_key.export_public_key().decode())
        settings = {"server_host_keys": [host_key], "authorized_client_keys": keys, "encoding": None}
        return await asyncssh.listen("127.0.0.1", port, process_factory=serve, **settings)

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    server = asyncio.run_coroutine_threadsafe(listen(), loop).result()
    yield commands
    loop.call_soon_threadsafe(server.close)


@pytest.mark.interop
@pytest.mark.parametrize("is_killed", [False, True])
def test_hosts_over_ssh_get_their_jobs_and_keep_nothing(tmp_path, is_killed):
    home, go = tmp_path / "home", threading.Event()
    with (
        Provider(lambda call: (go.wait(60), HAS_SEVEN(call))[1]) as provider,
        ssh_server(home, {**os.environ, "AI_BASE_URL": f"{provider.url}/v1"}) as commands,
    ):
        process = start(*FILTER, "one:2,two:3", env={**os.environ, "HOME": str(home)})
        process.stdin.write(lines(ITEMS).encode())
        process.stdin.flush()
        wait_until(lambda: provider.in_flight == 5 or process.poll() is not None)
        started = [each for each in psutil.Process().children(True) if "dask_spec" in " ".join(each.cmdline())]
        if is_killed:
            process.kill()
        go.set()
        result = finish(process)
        assert is_killed or (result.status, result.texts, result.err) == (0, SEVENS, "")
        assert (provider.most_in_flight, len(started) >= 3) == (5, True)
        wait_until(lambda: not any(each.is_running() for each in started))
    assert (list(home.glob(".pipebee*")), "PRIVATE KEY" in str(commands)) == ([], False)
