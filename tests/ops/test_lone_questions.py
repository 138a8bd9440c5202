"""How one record is asked about, and how the reply is read."""

import pytest

import pipebee
from pipebee.ops.criteria import pair_question_for, question_for
from support.provider import Http, Say, each
from support.shell import lines, run


@pytest.mark.parametrize(
    ("criterion", "question", "negated"),
    [
        ("about caching", "Is this text about caching?", False),
        ("is spam", "Is this text spam?", False),
        ("a positive review", "Is this text a positive review?", False),
        ("It discusses prices.", "Does this text discuss prices?", False),
        ("the customer is angry", "Is it true that the customer is angry?", False),
        ("a card that was stolen", "Is this text a card that was stolen?", False),
        ("bug reports", 'Does this text fit the category "bug reports"?', False),
        ("Was it written by a child?", "Was it written by a child?", False),
        ("not about cars, boats or planes", "Is this text about cars, boats or planes?", True),
        ("doesn't mention a price", "Does this text mention a price?", True),
        ("has nothing to do with sport", "Is this text related to sport?", True),
        ("is not spam and mentions money", "Is this text not spam and mentions money?", False),
        ("is not urgent or is a question", "Is this text not urgent or is a question?", False),
        ("is not only rude", "Is this text not only rude?", False),
    ],
)
def test_a_criterion_becomes_a_plain_question(criterion, question, negated):
    assert question_for(criterion) == (question, negated)


def test_a_criterion_for_pairs_becomes_a_plain_question():
    assert pair_question_for("the same book") == "Are A and B the same book?"
    assert pair_question_for("a answers b?") == "a answers b?"
    assert pair_question_for("a is about the book b") == "Is it true that a is about the book b?"


def test_a_negated_criterion_is_asked_in_the_positive(provider):
    provider.script = each(lambda text: text == "soup")
    assert run("ai-filter", "is not about food", input="soup\nnails\n").texts == ["nails"]
    assert all(call.prompt.endswith("Is this text about food?") for call in provider.calls)


@pytest.mark.parametrize("reply", ["Yes", " yes.", "**Yes**", "Yes, it is.", "Answer: Yes", "true", '{"answer":"Yes"}'])
def test_a_yes_as_models_write_it(provider, reply):
    provider.script = lambda call: reply
    assert (pipebee.ai_match("a", "x"), provider.requests) == (True, 1)


@pytest.mark.parametrize("reply", ["bug", "Bug.", '"bug"', "**bug**", "Label: bug", '{"label":"bug"}'])
def test_a_label_as_models_write_it(provider, reply):
    provider.script = lambda call: reply
    assert [record["label"] for record in pipebee.ai_classify(["a"], ["bug", "billing"])] == ["bug"]


def with_probabilities(yes_for, blank):
    def script(call):
        yes = yes_for.get(call.item, blank)
        return Say("Yes" if yes > 0.5 else "No", probabilities={" Yes": yes, "no": 1 - yes})

    return script


def test_with_probabilities_a_question_costs_one_token_behind_a_shared_prefix(provider):
    provider.script = with_probabilities({"a": 0.99, "b": 0.01, "c": 0.99}, 0.01)
    assert run("ai-filter", "x", "-j", 1, input="a\nb\nc\n").texts == ["a", "c"]
    assert [call.limit for call in provider.calls[1:]] == [1, 1]
    assert len({call.texts[0] for call in provider.calls}) == 1


@pytest.mark.parametrize(("blank", "expected"), [(0.5, "ab"), (0.9, "a"), (0.005, "abc"), (1e-9, "ab")])
def test_the_bias_on_blank_texts_moves_the_threshold_whatever_the_neighbours(provider, blank, expected):
    provider.script = with_probabilities({"a": 0.95, "b": 0.65, "c": 0.3, "d": 0.05}, blank)
    assert "".join(run("ai-filter", "x", input=lines("abcd")).texts) == expected
    assert "".join(text for text in "abcd" if pipebee.ai_match(text, "x", cache=False)) == expected


@pytest.mark.parametrize(("last", "expected"), [("tech", "sport"), ("other", "other")])
def test_a_favourite_label_is_corrected_unless_it_is_for_what_fits_nowhere(provider, last, expected):
    def script(call):
        sport = 0.4 if call.item == "a late goal" else 0.02
        return Say(last, probabilities={last.title(): 1 - sport, "sp": sport})

    provider.script = script
    assert [record["label"] for record in pipebee.ai_classify(["a late goal"], ["sport", last])] == [expected]


def test_the_first_token_of_reasoning_is_no_answer(provider):
    provider.script = lambda call: Say("Yes", thinking="No doubt it is.", probabilities={"No": 0.99, "Yes": 0.01})
    assert pipebee.ai_match("a", "x") is True


@pytest.mark.parametrize("field", ["logprobs", "chat_template_kwargs"])
def test_a_server_that_refuses_a_hint_is_asked_without_it(provider, field):
    refusal = Http(400, {"error": {"message": f"{field} is not supported"}})
    provider.script = lambda call: refusal if field in call.body else "Yes"
    assert (run("ai-filter", "x", "-j", 1, input="a\nb\n").texts, provider.requests) == (["a", "b"], 3)


@pytest.mark.parametrize(
    ("model", "field", "off"),
    [
        ("compat:m", "chat_template_kwargs", {"enable_thinking": False}),
        ("ollama", "think", False),
        ("anthropic", "thinking", {"type": "disabled"}),
    ],
)
def test_operators_turn_thinking_off_and_ai_does_not(provider, model, field, off):
    run("ai-map", "shout", "-m", model, input="a\n")
    run("ai", "-n", "hi", "-m", model)
    assert [call.body.get(field) for call in provider.calls] == [off, None]


def test_a_bare_summarize_is_given_a_length(provider):
    run("ai-map", "summarize", "-j", 1, input=lines(["word " * 50, "word " * 300]))
    assert [call.prompt.rpartition("this text in ")[2] for call in provider.calls] == [
        "one sentence of at most 13 words.",
        "at most 83 words.",
    ]
