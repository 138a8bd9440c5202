"""Our adapters against llama.cpp's server and Ollama, both running the converted SmolLM2."""

import os
import subprocess

import httpx2
import pytest

from support.shell import free_port, lines, run, wait_until
from support.wired import SAMPLES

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


@pytest.fixture(params=["compat", "anthropic", "openai", "ollama"], autouse=True)
def route(request, server, monkeypatch, configure):
    """Chat Completions, Messages, Responses and Ollama's own route in turn."""
    if request.param == "ollama" and not answers(f"{server}/api/version"):
        pytest.skip("only Ollama has this route")
    monkeypatch.setenv("OLLAMA_HOST", server)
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


def test_an_overlong_prompt_is_never_answered_from_a_part(route):
    words = 9000 if route == "ollama" else 3000  # there the window can be widened, up to the model's 8,192
    result = run("ai", "--json", "--temperature", 0, "Say yes.", input="bee " * words)
    assert (result.status, result.out) == (3, b"")
    assert "context" in result.err


def test_schemas_and_packs(route):
    result = run("ai", "--temperature", 0, "--schema", "city:string", "Name a city in France, as JSON.")
    enforces = route in ("compat", "ollama")
    if not enforces and result.status == 3:  # the model is too small to read a schema
        assert result.out == b""
        return
    assert list(result.records[0]) == ["city"]
    if enforces:
        result = run("ai-map", "guess its size", "--schema", "size:small|large", input=lines(["ant", "whale", "bee"]))
        assert [(record["text"], record["size"] in ("small", "large")) for record in result.records] == [
            ("ant", True),
            ("whale", True),
            ("bee", True),
        ]


def test_a_closed_question_costs_one_token_where_there_are_probabilities(route):
    if route not in ("compat", "ollama"):
        pytest.skip("this format has no probabilities")
    assert run("ai-filter", "about animals", "-j", 1, input=lines(["a cat", "a tax form", "a horse"])).status == 0
    assert run("pipebee", "history").records[-1]["output_tokens"] == 1


only_ollama = pytest.mark.parametrize("route", ["ollama"], indirect=True)


@only_ollama
def test_ollama_would_truncate_but_reads_everything_or_fails(server):
    prompt = "1 " * 1100 + "What is the capital of France?"  # two tokens a digit, which our estimate does not foresee
    body = {"model": "smol", "messages": [{"role": "user", "content": prompt}], "options": {"num_predict": 1}}
    unguarded = httpx2.post(f"{server}/api/chat", json=body | {"stream": False}, trust_env=False, timeout=120)
    assert (unguarded.status_code, unguarded.json()["prompt_eval_count"]) == (200, 2048)
    pinned = run("ai", "--option", "num_ctx=2048", input=prompt)
    assert (pinned.status, pinned.out, "exceeds the context length" in pinned.err) == (3, b"", True)
    run("ai", "--max-tokens", 2, input=prompt)
    assert run("pipebee", "history").records[-1]["input_tokens"] > 2200


@only_ollama
@pytest.mark.parametrize("flags", [["-a", SAMPLES / "bee.png"], ["--thinking"], ["--tool", "read_file"]])
def test_what_an_ollama_model_lacks_is_an_error(flags):
    result = run("ai", "-n", "hi", *flags)
    assert (result.status, result.out, "ollama:smol cannot" in result.err) == (2, b"", True)


def test_the_catalogue_and_a_ping(route):
    assert len(run("pipebee", "models", route).records) == 1
    assert run("pipebee", "doctor", "--ping").records[-1]["latency_ms"] > 0
