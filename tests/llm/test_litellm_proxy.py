"""Our adapters against the LiteLLM proxy, a gateway, in front of llama.cpp's server running the converted SmolLM2."""

import contextlib
import json
import os
import subprocess

import httpx2
import pytest

import pipebee
from support.shell import free_port, run, wait_until

pytestmark = pytest.mark.interop

KEY = "sk-only-for-this-test"
# Otherwise it downloads each of these.
BUNDLED = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
QUESTION = "What is the capital of France?"


@contextlib.contextmanager
def serving(argv, health_path, folder):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    env = {**os.environ, "HOME": str(folder), **{f"LITELLM_LOCAL_{name}": "True" for name in BUNDLED}}
    argv, log_path = [*argv, "--host", "127.0.0.1", "--port", str(port)], folder / f"{argv[0]}.log"

    def is_ready():
        assert process.poll() is None, log_path.read_text()
        with contextlib.suppress(httpx2.TransportError):
            return client.get(url + health_path).is_success
        return False

    with (
        httpx2.Client(trust_env=False) as client,
        open(log_path, "wb") as log,
        subprocess.Popen(argv, cwd=folder, env=env, stdout=log, stderr=log) as process,
    ):
        try:
            wait_until(is_ready, 240)
            yield url
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("litellm")
    gguf = run("pipebee", "pull", "tiny").records[0]["path"]
    with serving(["llama-server", "-m", gguf, "-c", "2048", "-np", "1", "-t", "1"], "/health", folder) as server:
        model = {"model_name": "smol", "litellm_params": {"model": "hosted_vllm/smol", "api_base": f"{server}/v1"}}
        settings = {"model_list": [model], "general_settings": {"master_key": KEY}}
        (folder / "config.yaml").write_text(json.dumps(settings))
        with serving(
            ["litellm", "--config", "config.yaml", "--telemetry", "False"], "/health/liveliness", folder
        ) as url:
            yield url


@pytest.fixture
def gateway(proxy, configure, monkeypatch):
    """Makes the proxy the default model, as a server of the user's own that speaks a given wire format."""

    def use(wire="chat"):
        configure(f'[ai.providers.gateway]\nbase_url = "{proxy}/v1"\napi_key_env = "GATEWAY_KEY"\nwire = "{wire}"\n')
        monkeypatch.setenv("GATEWAY_KEY", KEY)
        monkeypatch.setenv("AI_MODEL", "gateway:smol")

    return use


@pytest.mark.parametrize("wire", ["chat", "messages", "responses"])
def test_streamed_and_whole_answers(gateway, wire):
    gateway(wire)
    pieces = list(pipebee.ai_stream(QUESTION, temperature=0))
    assert (len(pieces) > 1, "Paris" in "".join(pieces)) == (True, True)
    answer = pipebee.ask(QUESTION, temperature=0, refresh=True)
    assert ("Paris" in answer.text, answer.input_tokens > 12) == (True, True)  # our own estimate would be 8


def test_a_pack_with_a_schema(gateway):
    gateway()
    sized = list(pipebee.ai_map(["ant", "whale"], "guess its size", schema="size:small|large", pack=2))
    assert [(each["text"], each["size"] in ("small", "large")) for each in sized] == [("ant", True), ("whale", True)]


def test_the_servers_refusal_comes_through(gateway):
    gateway()
    with pytest.raises(pipebee.RecordError, match=r"(?i)context"):
        pipebee.ai("bee " * 3000)
