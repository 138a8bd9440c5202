"""ss-web on a free port."""

import contextlib
import json

import httpx2

from support.shell import start


class Server(httpx2.Client):
    """A client that has the token. `address` is what the command printed."""

    def __init__(self, process):
        self.process, self.address = process, process.stderr.readline().decode().split()[-1]
        self.origin, _, self.token = self.address.partition("/?token=")
        headers = {"authorization": f"Bearer {self.token}"}
        super().__init__(base_url=self.origin, headers=headers, timeout=60, trust_env=False)

    def run(self, **body):
        return self.post("/run", json=body)

    @contextlib.contextmanager
    def events(self, path, **body):
        with self.stream("POST", path, json={**body, "stream": True}) as response:
            yield map(json.loads, response.iter_lines())


@contextlib.contextmanager
def ss_web(*arguments, **options):
    with start("ss-web", *arguments, "--port", 0, **options) as process:
        try:
            with Server(process) as server:
                yield server
        finally:
            process.terminate()
