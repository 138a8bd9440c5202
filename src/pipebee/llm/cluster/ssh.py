"""A cluster that lasts for one run, started over SSH.

Whoever can talk to Dask can run code, so it speaks only TLS, with a certificate made for the run.
"""

import asyncio
import contextlib
import os
import shlex
import sys
import threading
from collections.abc import Iterator
from typing import Any

from pipebee.core.errors import UsageError, missing_extra
from pipebee.core.text import excerpt
from pipebee.llm.cluster.worker import JOBS_VARIABLE

_TLS_SETTINGS = ("CA_FILE", "SCHEDULER__CERT", "WORKER__CERT")
_SERVER = {"preload": [__name__], "protocol": "tls", "dashboard": False, "dashboard_address": "127.0.0.1:0"}


def dask_setup(server: object) -> None:
    """Dask calls this in each process that we start. It ends with its SSH session, however the caller ends."""
    threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()


@contextlib.contextmanager
def started(hosts: list[tuple[str, int | None]], python: str | None) -> Iterator[Any]:
    """A worker on each [USER@]HOST, for so many jobs, and the scheduler on the first."""
    from distributed import Security, SSHCluster

    security = Security.temporary()  # type: ignore[no-untyped-call]
    python = shlex.quote(python or sys.executable)
    names = [name for name, _ in hosts]
    pem = f".pipebee-{os.urandom(8).hex()}.pem"
    # A command line is no place for a key, so it goes as a file, which Dask needs only to start.
    prepare = f"{python} -c 'import distributed, pipebee' && umask 077 && cat > {pem} && echo $SSH_CONNECTION"
    settings = " ".join(f"DASK_DISTRIBUTED__COMM__TLS__{name}={pem}" for name in _TLS_SETTINGS)
    launchers = [f"{settings} {JOBS_VARIABLE}={jobs or ''} {python}" for _, jobs in (hosts[0], *hosts)]
    try:
        outputs = _on_each(names, prepare, security.tls_worker_key + security.tls_worker_cert)
        scheduler_host = outputs[0].split()[-2]  # the address by which we reach it
        logins = [_login(name) for name in (names[0], *names)]
        try:
            cluster = SSHCluster(
                [host for host, _ in logins],
                [options for _, options in logins],
                worker_options={**_SERVER, "nthreads": 1, "memory_limit": 0},
                scheduler_options={**_SERVER, "host": scheduler_host, "port": 0},
                worker_class="distributed.Worker",
                remote_python=launchers,
                security=security,
                shutdown_scheduler=False,
            )
        except Exception as error:
            raise UsageError(f"--cluster: {error}; check that the hosts can reach one another") from None
    finally:
        with contextlib.suppress(UsageError):
            _on_each(names, f"rm -f {pem}")
    with contextlib.closing(cluster):
        yield cluster


def _login(name: str) -> tuple[str, dict[str, Any]]:
    user, _, host = name.rpartition("@")
    return host, {"connect_timeout": 20, **({"username": user} if user else {})}


def _on_each(names: list[str], command: str, text: str = "") -> list[str]:
    """The output of a command on each host. Every one has ended when the first failure is raised."""
    try:
        import asyncssh
    except ImportError as error:
        raise missing_extra("cluster", error) from None

    async def run(name: str) -> str | UsageError:
        host, options = _login(name)
        try:
            async with asyncssh.connect(host, **options) as connection:
                done = await connection.run(command, input=text or None)
        except (OSError, asyncssh.Error) as error:
            return UsageError(f"--cluster: {name}: {error or 'no answer'}; check that `ssh {name}` asks for nothing")
        if done.returncode:
            cause = excerpt(str(done.stderr).strip().rpartition("\n")[2], 200)
            return UsageError(f"--cluster: {name}: {cause}; install pipebee[cluster] there, and set cluster.python")
        return str(done.stdout)

    async def run_all() -> list[str | UsageError]:
        return await asyncio.gather(*map(run, dict.fromkeys(names)))

    results = asyncio.run(run_all())
    for result in results:
        if isinstance(result, UsageError):
            raise result
    return list(map(str, results))
