"""A real Dask scheduler and workers on loopback, each worker with a stand-in provider of its own."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

from support.provider import Provider
from support.shell import SETTING_PREFIXES, free_port

DASK = Path(sys.executable).with_name("dask")
_LOCAL = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class Cluster(contextlib.ExitStack):
    def __init__(self, folder, *flags, protocol="tcp"):
        super().__init__()
        self._folder, self._flags, self.providers, self.workers = folder, flags, [], []
        self.address = f"{protocol}://127.0.0.1:{(port := free_port())}"
        self.scheduler = self._start("Scheduler at", "scheduler", "--port", port, "--protocol", protocol)

    def add(self, key="", **behaviour):
        provider = self.enter_context(Provider(**behaviour))
        settings = {"AI_BASE_URL": f"{provider.url}/v1", "AI_API_KEY": key, "PIPEBEE_HOME": f"{self._folder}/worker"}
        self.providers.append(provider)
        self.workers.append(self._start("Registered to", "worker", self.address, "--no-nanny", **settings))
        return provider

    def _start(self, ready, *arguments, **settings):
        env = {name: value for name, value in os.environ.items() if not name.startswith(SETTING_PREFIXES)}
        argv = [DASK, *map(str, (*arguments, *_LOCAL, *self._flags))]
        process = subprocess.Popen(argv, env=env | settings, stderr=subprocess.PIPE, text=True, cwd=self._folder)
        self.enter_context(process)
        self.callback(process.kill)
        assert any(ready in line for line in process.stderr)
        return process
