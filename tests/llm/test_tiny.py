"""Real models, in process. `make test` downloads them first."""

import re

import httpx2
import pytest

import pipebee
from pipebee.core.config import Config
from pipebee.llm import models
from pipebee.llm.embedded import local
from support.plausible import plausible
from support.shell import ROOT, bash, run


def test_the_demo_runs_the_pipeline_on_tiny_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("AI_CONFIG", str(tmp_path / "no-local-model.toml"))
    (tmp_path / "no-local-model.toml").write_text('[ai.local]\nmodel = "not/downloaded"\n')
    result = bash(f"{ROOT}/examples/demo.sh")
    assert (result.status, "-m tiny" in result.err) == (0, True), result.err
    assert ["cach" in text.lower() for text in result.texts] == [True] * 3


def test_the_demo_prefers_the_users_model(provider):
    provider.script = plausible
    result = bash(f"{ROOT}/examples/demo.sh")
    assert (result.status, "compat:m" in result.err, len(result.records)) == (0, True, 7)


def test_tiny_filters_by_similarity():
    texts = ["Redis keeps hot keys in memory to avoid cache misses", "The soup needs more salt"]
    assert list(pipebee.ai_filter(texts, "about caching", model="tiny")) == texts[:1]
    assert list(pipebee.ai_filter(texts, "about cooking", model="tiny")) == texts[1:]
    assert list(pipebee.ai_filter(texts, "about caching", model="tiny", threshold=-1)) == texts


def test_the_converted_model_knows_things_and_obeys_a_schema():
    assert "Paris" in run("ai", "-m", "tiny", "--temperature", 0, "What is the capital of France?").text
    [record] = run("ai-map", "-m", "tiny", "extract the age", "--schema", "age:int", input="Ada is 36").records
    assert type(record["age"]) is int


def test_a_gguf_path_works_and_its_port_needs_the_key():
    path = local.weights(models.choose(Config(), "ai", "tiny"))
    model = models.choose(Config(), "ai", f"local:{path}")
    address, _ = local.serve(model, 1024, 1)
    assert address.startswith("http://127.0.0.1:")
    assert httpx2.post(f"{address}/chat/completions", json={"messages": []}, trust_env=False).status_code == 401


def test_input_that_the_estimate_lets_through_is_still_not_cut():
    result = run("ai", "-m", "tiny", "add these", input="7 " * 9000)
    assert (result.status, result.out, "context" in result.err) == (3, b"", True)


@pytest.mark.parametrize("content", [b"", b"GGUF broken"])
def test_a_file_that_is_no_model_is_one_line(tmp_path, content):
    (tmp_path / "m.gguf").write_bytes(content)
    result = run("ai", "-m", "local:m.gguf", "hi")
    assert (result.status, result.err.count("\n")) == (2, 1)


def test_the_readme_shows_real_output():
    command, shown = re.search(r"```console\n\$ (.*?)\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL).groups()
    assert bash(command).text == shown
