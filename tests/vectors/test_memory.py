import hashlib
import shutil
import sqlite3

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pipebee
from pipebee.vectors import memory
from support.shell import bash, finish, jsonl, run, start


@pytest.fixture(autouse=True)
def lexical(monkeypatch):
    monkeypatch.setenv("AI_EMBED_MODEL", "mock")


def test_save_recall_forget_count_clear():
    notes = [{"id": 1, "text": "red fox", "tags": ["a"]}, {"id": "two", "text": "blue whale"}, {"text": "green frog"}]
    for _ in range(2):
        assert [each["id"] for each in run("ai-memory", "save", input=jsonl(notes)).records][:2] == [1, "two"]
    assert run("ai-memory", "count").records == [{"count": 3}]
    assert run("ai-memory", "recall", "red fox", "--top", 1).records == [{**notes[0], "score": pytest.approx(1)}]
    run("ai-memory", "save", input=jsonl([{"id": 1, "text": "grey wolf"}]))
    recalled = run("ai-memory", "recall", "--top", 1, input="wolf\nfrog\n").records
    assert [(each["query"], each["text"]) for each in recalled] == [("wolf", "grey wolf"), ("frog", "green frog")]
    assert run("ai-memory", "forget", 1, "absent").records == [{"forgotten": 1}]
    assert bash("ai-memory recall frog --top 1 | ai-memory forget").records == [{"forgotten": 1}]
    assert run("ai-memory", "recall", "frog").texts == ["blue whale"]
    assert run("ai-memory", "clear").records == [{"forgotten": 1}]
    assert vars(run("ai-memory", "recall", "frog")) == {"status": 0, "out": b"", "err": ""}


def test_chunks_of_one_record_are_all_kept_and_forgotten_together(tmp_path):
    with pipebee.Memory(tmp_path / "m.db") as store:
        for _ in range(2):
            store.save(pipebee.ai_chunk([{"id": name, "text": "One. Two. Six."} for name in ("d", "d1")], size=5))
        assert store.count() == 6
        assert (store.forget(store.recall("Two", top=1)), store.forget("d1"), store.count()) == (1, 3, 2)
    assert (run("ai-memory", "recall", "x", "--db", "typo.db").status, (tmp_path / "typo.db").exists()) == (2, False)


def test_a_memory_keeps_to_its_model(provider, monkeypatch):
    run("ai-memory", "save", "--db", "m.db", input="a\n")
    for action in (["save"], ["recall", "a"]):
        result = run("ai-memory", *action, "--db", "m.db", "-m", "compat:m", input="b\n")
        assert (result.status, "mock" in result.err, provider.requests) == (2, True, 0)
    monkeypatch.delenv("AI_EMBED_MODEL")
    assert run("ai-memory", "--db", "m.db", "recall", "a").texts == ["a"]


def test_the_file_alone_holds_everything_and_forgotten_text_is_gone(tmp_path):
    run("ai-memory", "save", "--db", "m.db", input=jsonl([{"id": 1, "text": "a secret"}, {"id": 2, "text": "kept"}]))
    run("ai-memory", "forget", "--db", "m.db", 1)
    shutil.copy("m.db", "copy.db")
    assert run("ai-memory", "recall", "--db", "copy.db", "x").texts == ["kept"]
    assert b"a secret" not in (tmp_path / "copy.db").read_bytes()


def test_another_programs_database_is_left_alone(tmp_path):
    sqlite3.connect("theirs.db").execute("CREATE TABLE items (x)").connection.close()
    before = (tmp_path / "theirs.db").read_bytes()
    assert run("ai-memory", "clear", "--db", "theirs.db").status == 2
    assert (tmp_path / "theirs.db").read_bytes() == before


def test_parallel_writers_and_a_kill_lose_nothing_that_was_confirmed(tmp_path):
    for writer in range(5):
        count = 100_000 if writer == 0 else 300
        (tmp_path / f"{writer}.jsonl").write_text(
            jsonl({"id": f"{writer}-{n}", "text": f"w{writer} n{n}"} for n in range(count))
        )
    doomed, *others = [start("ai-memory", "save", "--db", "m.db", f"{writer}.jsonl") for writer in range(5)]
    confirmed = [doomed.stdout.readline() for _ in range(500)]
    doomed.kill()
    assert [finish(process).status for process in others] == [0] * 4
    with pipebee.Memory("m.db") as store:
        assert store.count() >= 1200 + len(confirmed)
        for text in ("w0 n499", "w1 n0", "w4 n299"):
            assert text in [each["text"] for each in store.recall(text) if each["score"] > 0.9999]
    assert sqlite3.connect("m.db").execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_any_sequence_of_changes_recalls_exactly(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_BLOCK_ROWS", 3)
    store, rng = pipebee.Memory(tmp_path / "m.db"), np.random.default_rng(0)

    @settings(max_examples=40)
    @given(st.lists(st.tuples(st.booleans(), st.lists(st.integers(0, 12), max_size=8)), max_size=6))
    def check(changes):
        store.clear()
        expected = {}
        for saving, ids in changes:
            if saving:
                vectors = {id: rng.normal(size=4) for id in ids}
                store.save({"id": id, "embedding": list(vectors[id]), "embedding_model": "mock"} for id in ids)
                expected |= {id: vector[0] / np.linalg.norm(vector) for id, vector in vectors.items()}
            else:
                assert store.forget(ids) == len([expected.pop(id) for id in set(ids) & expected.keys()])
        found = store.recall([1, 0, 0, 0], top=99)
        assert {each["id"]: each["score"] for each in found} == pytest.approx(expected, abs=1e-5)

    check()


def passages(path, *texts):
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n\n".join(texts))
    return [
        {"text": text, "source": path.name, "line": 2 * number + 1, "chunk": number, "start": 0, "end": 1}
        for number, text in enumerate(texts)
    ]


def stored_texts(store):
    return sorted(each["text"] for each in store.recall("any", top=100))


def test_saving_a_file_again_replaces_it_and_no_other(tmp_path, monkeypatch):
    with pipebee.Memory(tmp_path / "m.db") as store:
        store.save([{"text": "a note", "source": "c.md"}])
        for folder, texts in [("a", ["one", "60 minutes"]), ("b", ["other"]), ("a", ["new", "one", "5 minutes"])]:
            records = passages(tmp_path / folder / "c.md", *texts)
            monkeypatch.chdir(tmp_path / folder)
            store.save(records[:1])
            store.save(records[1:])
        assert stored_texts(store) == ["5 minutes", "a note", "new", "one", "other"]


def test_a_file_saved_with_bare_digests_is_replaced_too(tmp_path):
    [old] = passages(tmp_path / "c.md", "old")
    digest = hashlib.sha256(b'{"text":"old","source":"c.md"}').hexdigest()[:16]
    with pipebee.Memory("m.db") as store:
        store.save([{"id": digest, **old}, {"id": "sixteen letters!", **old, "text": "mine"}])
        store.save(passages(tmp_path / "c.md", "new"))
        assert stored_texts(store) == ["mine", "new"]


def test_a_shorter_version_leaves_no_old_chunks():
    with pipebee.Memory("m.db") as store:
        for text in ("One. Two. Six.", "Ten."):
            store.save(pipebee.ai_chunk([{"id": "d", "text": text}], size=5))
        assert stored_texts(store) == ["Ten."]


def test_blank_ids_are_kept_apart_and_equal_ones_are_reported():
    said = []
    with pipebee.Memory("m.db", report=said.append) as store:
        store.save({"id": id, "text": f"text {n}"} for n, id in enumerate(["", " ", "", 7, "7"]))
        assert store.count() == 4
    assert len(said) == 1
    assert "1 record replaced an earlier one of this input with the same id (first at item:5, id 7)" in said[0]
