"""Our adapters against llama.cpp's server and Ollama, both running the converted SmolLM2."""

import os
import subprocess

import httpx2
import pytest

from support.shell import free_port, lines, run, wait_until

pytestmark = pytest.mark.interop


def answers(url):
    try:
        return httpx2.get(url, trust_env=False).status_code == 200
    except httpx2.TransportError:
        return False


@pytest.fixture(scope="module", params=["llama-server", "ollama"])
def server(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    gguf = run("pipebee", "pull", "tiny").records[0]["path"]
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    env = {
        **os.environ,
        "HOME": str(folder),
        "OLLAMA_HOST": url,
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_CONTEXT_LENGTH": "2048",
    }
    is_ollama = request.param == "ollama"
    argv = (
        ["ollama", "serve"]
        if is_ollama
        else ["llama-server", "-m", gguf, "--port", str(port), "-c", "2048", "-np", "1"]
    )
    with open(folder / "log", "wb") as log, subprocess.Popen(argv, env=env, stdout=log, stderr=log) as process:
        try:
            wait_until(lambda: answers(url + ("/api/version" if is_ollama else "/health")))
            if is_ollama:
                turn = "<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n"
                template = f"{{{{ range .Messages }}}}{turn}{{{{ end }}}}<|im_start|>assistant\n"
                (folder / "Modelfile").write_text(f'FROM {gguf}\nTEMPLATE """{template}"""\nPARAMETER num_thread 2\n')
                subprocess.run(["ollama", "create", "smol"], cwd=folder, env=env, check=True, capture_output=True)
            yield url
        finally:
            process.terminate()


@pytest.fixture(params=["compat", "anthropic", "openai"], autouse=True)
def route(request, server, monkeypatch, configure):
    """Chat Completions, Messages and Responses in turn."""
    configure('[ai.openai]\nwire = "responses"\n')
    monkeypatch.setenv("AI_MODEL", f"{request.param}:smol")
    for name, url in {"AI": f"{server}/v1", "OPENAI": f"{server}/v1", "ANTHROPIC": server}.items():
        monkeypatch.setenv(f"{name}_BASE_URL", url)
    return request.param


QUESTION = ["ai", "--temperature", 0, "What is the capital of France?"]


def test_streamed_and_whole_answers_have_true_usage():
    assert "Paris" in run(*QUESTION).text
    assert "Paris" in run(*QUESTION, "--json", "--refresh").records[0]["text"]
    streamed, whole = run("pipebee", "history").records
    assert streamed["input_tokens"] == whole["input_tokens"] > 12  # our own estimate would be 8
    assert min(streamed["output_tokens"], whole["output_tokens"]) > 3


def test_a_length_stop_is_a_failure():
    result = run("ai", "--json", "--temperature", 0, "--max-tokens", 16, "Write a long story about a bee.")
    assert (result.status, "--max-tokens" in result.err) == (3, True), result


def test_an_overlong_prompt_is_never_answered_from_a_part():
    result = run("ai", "--json", "--temperature", 0, "Say yes.", input="bee " * 3000)
    assert (result.status, result.out) == (3, b"")
    assert "context" in result.err


def test_schemas_and_packs(route):
    result = run("ai", "--temperature", 0, "--schema", "city:string", "Name a city in France, as JSON.")
    if (
        route != "compat" and result.status == 3
    ):  # these routes may ignore a schema, and the model is too small to read it
        assert result.out == b""
        return
    assert list(result.records[0]) == ["city"]
    if route == "compat":
        result = run("ai-map", "guess its size", "--schema", "size:small|large", input=lines(["ant", "whale", "bee"]))
        assert [(record["text"], record["size"] in ("small", "large")) for record in result.records] == [
            ("ant", True),
            ("whale", True),
            ("bee", True),
        ]
