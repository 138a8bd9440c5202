import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipebee
from pipebee.core.config import Config
from pipebee.llm.models import choose_embedder
from pipebee.vectors import arrays
from pipebee.vectors.chunks import sentence_spans, sliding_spans
from support.provider import Http
from support.shell import ROOT, bash, jsonl, lines, run


@given(
    st.text("ab .!\n#\u3002", max_size=200),
    st.integers(1, 40),
    st.data(),
    st.sampled_from([sentence_spans, sliding_spans]),
)
def test_chunks_fit_advance_and_lose_nothing(text, size, data, spans_of):
    overlap = data.draw(st.integers(0, size - 1))
    covered, last_start = 0, -1
    for start, end in spans_of(text, size, overlap):
        assert (0 < end - start <= size, start > last_start, end > covered, covered - start <= overlap) == (True,) * 4
        assert not text[covered:start].strip()
        covered, last_start = end, start
    assert not text[covered:].strip()


def test_chunks_end_at_sentences_and_say_where_they_lie(tmp_path):
    text = "Dr. Lee came at 3.15 today. She sat.\nIt rained! We all left early. The end."
    (tmp_path / "story.txt").write_text(text)
    chunks = run("ai-chunk", "--size", 40, "--overlap", 12, "story.txt").records
    assert [(chunk["text"], chunk["line"]) for chunk in chunks] == [
        ("Dr. Lee came at 3.15 today. She sat.", 1),
        ("She sat.\nIt rained! We all left early.", 1),
        ("The end.", 2),
    ]
    assert [text[chunk["start"] : chunk["end"]] for chunk in chunks] == [chunk["text"] for chunk in chunks]


def test_sliding_chunks_keep_other_fields_but_not_a_stale_embedding():
    chunks = pipebee.ai_chunk(
        [{"id": 1, "text": "abcdefg", "embedding": [1]}], size=4, overlap=1, sliding=True, as_="at"
    )
    assert list(chunks) == [
        {"id": 1, "text": "abcd", "at": {"chunk": 0, "start": 0, "end": 4}},
        {"id": 1, "text": "defg", "at": {"chunk": 1, "start": 3, "end": 7}},
    ]
    with pytest.raises(pipebee.UsageError, match="name a new one with as_="):
        list(pipebee.ai_chunk([{"text": "x", "start": "Monday"}]))


def test_chunks_of_a_nested_field_do_not_carry_all_of_it():
    first, _ = pipebee.ai_chunk([{"doc": {"body": "One. Two.", "n": 1}}], size=5, field="doc.body")
    assert (first["doc"], first["text"]) == ({"n": 1}, "One.")


@pytest.fixture(params=["openai", "voyage", "gemini", "ollama", "compat"])
def hosted(request, provider, configure, monkeypatch):
    configure("".join(f'[ai.{name}]\nbase_url = "{provider.url}/v1"\n' for name in ("voyage", "gemini", "ollama")))
    monkeypatch.setenv("AI_EMBED_MODEL", f"{request.param}:m")
    provider.spec = f"{request.param}:m"
    return provider


def test_each_text_gets_its_own_vector_in_batches_and_once(hosted):
    texts = ["a" * number + "b" for number in range(200)]
    records = run("ai-embed", input=lines(texts * 2)).records
    assert {record["embedding_model"] for record in records} == {hosted.spec}
    assert [round(record["embedding"][0] / record["embedding"][7]) - 1 for record in records] == [*range(200)] * 2
    assert sorted(text for call in hosted.calls for text in call.texts) == sorted(texts)
    assert hosted.requests <= 7
    cannot_cut = {"voyage:m": {"truncation": False}, "ollama:m": {"truncate": False}}.get(hosted.spec, {})
    assert cannot_cut.items() <= hosted.calls[0].body.items()


def test_a_long_text_is_pooled_from_pieces_that_fit_even_an_unknown_window(hosted):
    count = hosted.embed
    hosted.embed = lambda call: Http(400) if max(map(len, call.texts)) > 1000 else count(call)
    short, long = pipebee.ai_embed(["c", "aaaa " * 8000 + "bbbb " * 8000])
    assert long["embedding"][:3] == pytest.approx([0.707, 0.707, 0], abs=0.01)
    assert np.argmax(short["embedding"]) == 2


@pytest.mark.parametrize("fault", [Http(400), [[0.0] * 8], [[float("inf")] * 8], []])
def test_one_bad_text_does_not_sink_its_batch(provider, fault, monkeypatch):
    count = provider.embed
    provider.embed = lambda call: (fault if len(call.texts) == 1 else Http(400)) if "bad" in call.texts else count(call)
    monkeypatch.setenv("OLLAMA_HOST", provider.url)
    result = run("ai-embed", "-m", "ollama:m", input="a\nb\nbad\nc\n")
    assert (result.status, result.texts, result.err.count("\n")) == (3, ["a", "b", "c"], 1)


def test_minilm_reads_to_the_end_of_a_long_text_and_ignores_neighbours():
    filler = "The committee met again to discuss the agenda. " * 40
    texts = [
        filler + "Bake the bread with flour and yeast. " * 40,
        filler + "The telescope saw a distant galaxy. " * 40,
    ]
    assert [found["text"] for found in pipebee.ai_search(texts, "astronomy", top=1)] == texts[1:]
    alone = next(pipebee.ai_embed(["one text"], cache=False))
    assert next(pipebee.ai_embed(["one text", *texts], cache=False)) == alone
    assert (len(alone["embedding"]), alone["embedding_model"]) == (384, "local:Xenova/all-MiniLM-L6-v2")


def test_search_gives_the_same_from_an_index_as_from_plain_records():
    chunks, query = f"ai-chunk --size 250 {ROOT}/examples/docs/*.md", 'ai-search --top 2 "how do I get my money back?"'
    indexed, plain = bash(f"{chunks} | ai-embed | {query}").records, bash(f"{chunks} | {query}").records
    assert [(each["text"], pytest.approx(each["score"], abs=1e-5)) for each in indexed] == [
        (each["text"], each["score"]) for each in plain
    ]
    assert ("refund" in indexed[0]["text"], "embedding" in indexed[0], indexed[0]["score"] > indexed[1]["score"]) == (
        True,
        False,
        True,
    )


def test_search_is_exact_over_many_batches(provider):
    vectors = np.random.default_rng(0).normal(size=(3000, 8))
    records = [
        {"id": id, "embedding": vector.tolist(), "embedding_model": "compat:m"} for id, vector in enumerate(vectors)
    ]
    cosines = vectors.sum(axis=1) / np.linalg.norm(vectors, axis=1) / 8**0.5
    found = run("ai-search", "xyz", "--top", 25, input=jsonl(records)).records
    assert [each["id"] for each in found] == np.argsort(-cosines)[:25].tolist()
    assert (found[0]["score"], provider.requests) == (pytest.approx(cosines.max(), abs=1e-5), 1)


@pytest.mark.parametrize(
    ("second", "flags"),
    [
        ({"embedding_model": "compat:other"}, []),
        ({}, ["-m", "mock"]),
        ({"embedding": [1, 2]}, []),
        ({"embedding_model": None}, []),
    ],
)
def test_vectors_of_two_models_are_never_compared(provider, second, flags):
    first = {"embedding": [1] * 8, "embedding_model": "compat:m"}
    result = run("ai-search", "x", *flags, input=jsonl([first, first | second]))
    assert (result.status, result.out, result.err.count("\n")) == (2, b"", 1)


def test_the_embedding_chain(monkeypatch, configure):
    seen = []
    for name in ("OPENAI_API_KEY", "VOYAGE_API_KEY"):
        monkeypatch.setenv(name, "key")
        seen.append(choose_embedder(Config()).provider)
    configure('[ai.routing]\nembed = "ollama"\n')
    seen.append(choose_embedder(Config()).provider)
    monkeypatch.setenv("AI_EMBED_MODEL", "gemini")
    seen += [choose_embedder(Config()).provider, choose_embedder(Config(), "mock").provider]
    assert seen == ["local", "voyage", "ollama", "gemini", "mock"]


def test_a_rewritten_text_loses_its_vector():
    with pipebee.mock({"apples": "oranges", "pears": "pears"}):
        records = list(pipebee.ai_embed([{"text": "apples"}, {"text": "pears"}], model="mock"))
        changed, same = pipebee.ai_map(records, "swap")
        beside = next(pipebee.ai_map(records, "swap", as_="other"))
        found = next(iter(pipebee.ai_search([same, changed], "oranges")))
    assert (changed, same, beside) == ({"text": "oranges"}, records[1], {**records[0], "other": "oranges"})
    assert (found["text"], found["score"]) == ("oranges", pytest.approx(1))


@pytest.mark.parametrize("earlier", [False, True])
@pytest.mark.parametrize("count", [1, 4, 9, 100])
def test_the_tiled_search_finds_what_a_full_sort_does(monkeypatch, count, earlier):
    monkeypatch.setattr(arrays, "_TILE_ROWS", 7)
    rows = np.random.default_rng(count).integers(-2, 3, (40, 3)).astype(np.float32)  # with many ties
    for start in (0, 25):
        found = arrays.nearest(rows[start:], rows, count, earlier=earlier)
        for number, near in zip(range(start, 40), found, strict=True):
            scores = enumerate((rows[: number if earlier else None] @ rows[number]).tolist())
            assert near == sorted(scores, key=lambda pair: -pair[1])[:count]
