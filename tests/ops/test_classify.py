import pytest

import pipebee
from pipebee.ops.classify import parse_labels
from support.provider import each
from support.shell import jsonl, lines, run


@pytest.mark.parametrize(
    "answer", ["not_so_positive", "positive, negative", "neutral", "", None, ["positive", "negative"]]
)
def test_a_label_outside_the_list_is_never_written(provider, answer):
    provider.script = each(lambda text: answer if text == "odd" else " Positive")
    result = run("ai-classify", "--into", "positive,negative", input="a\nodd\n")
    assert (result.status, result.records) == (3, [{"text": "a", "label": "positive"}])
    assert '"enum":["positive","negative"]' in str([call.body for call in provider.calls]).replace("'", '"').replace(
        " ", ""
    )


def test_multi_gives_labels_once_each_in_the_lists_order(provider):
    provider.script = each({"x": ["c", "a", "a"], "y": [], "z": "b"}.get)
    result = run("ai-classify", "--into", "a,b,c", "--multi", "--as", "tags", input="x\ny\nz\n")
    assert [record["tags"] for record in result.records] == [["a", "c"], [], ["b"]]


@pytest.mark.parametrize(
    "content",
    [
        "bug: it broke, badly\nask\n",
        "\ufeffbug\tit broke, badly\r\n\r\nask\r\n",
        '{"bug": "it broke, badly", "ask": ""}',
    ],
)
def test_labels_from_a_file(tmp_path, content):
    (tmp_path / "labels").write_bytes(content.encode())
    assert parse_labels("@labels") == {"bug": "it broke, badly", "ask": ""}


@pytest.mark.parametrize("labels", ["a", "a,a", "", "@absent", [1, 2]])
def test_wrong_labels_are_refused(labels):
    with pytest.raises(pipebee.UsageError):
        pipebee.ai_classify(["x"], labels)


def test_the_first_argument_is_a_hint_unless_it_names_a_file(provider, tmp_path):
    provider.script = each(lambda text: "a")
    (tmp_path / "in").write_text("x\n")
    assert run("ai-classify", "--into", "a,b", "in").texts == run("ai-classify", "--into", "a,b", "by tone", "in").texts
    assert ["by tone" in call.texts[0] for call in provider.calls] == [False, True]
    assert run("ai-classify", "--into", "a,b", "mistyped.csv").status == 2


def test_a_users_label_is_not_overwritten(provider):
    result = run("ai-classify", "--into", "a,b", input=jsonl([{"text": "x", "label": "mine"}]))
    assert (result.status, "--as" in result.err, provider.requests) == (2, True, 0)


@pytest.mark.parametrize(
    ("command", "yes", "no"), [(["ai-filter", "x"], True, False), (["ai-classify", "--into", "a,b"], "a", "b")]
)
def test_an_audit_shows_where_packing_changes_answers(provider, command, yes, no):
    provider.script = lambda call: each(lambda text: no if not call.items and int(text) % 4 == 0 else yes)(call)
    command = [*command, "--pack", 32]
    plain = run(*command, input=lines(range(64)))
    provider.reset()
    audited = run(*command, "--audit", 100, input=lines(range(64)))
    assert (audited.status, audited.out) == (0, plain.out)
    assert (
        "48 of 64 records got the same answer alone (75.0% agreement); they differ at stdin:1, stdin:5" in audited.err
    )
    assert [len(call.asked) for call in provider.calls] == [1] * 64
    assert " of 10 records" in run(*command, "--audit", 10, input=lines(range(64))).err


def test_tiny_classifies_and_sorts_by_similarity():
    texts = ["somebody stole my card", "how many euros for a dollar?"]
    labelled = pipebee.ai_classify(texts, ["exchange_rate", "lost_card"], model="tiny")
    assert [record["label"] for record in labelled] == ["lost_card", "exchange_rate"]
    assert list(pipebee.ai_sort(texts, "about currencies", model="tiny")) == texts[::-1]
