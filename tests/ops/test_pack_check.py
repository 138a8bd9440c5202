"""By default a packed answer counts only as far as packs agree with lone answers."""

import pytest

from pipebee.ops.controls import agreement
from support.provider import each
from support.shell import lines, run

WORDS = [f"w{number}" for number in range(2000)]


def every(step):
    return lambda word: word[1:].isdecimal() and int(word[1:]) % step == step - 1


def spoiled(answer, spoil):
    """A model that is right alone, and whose packed replies pass through `spoil(items, answers)`."""

    def script(call):
        reply = each(answer)(call)
        return spoil(call.items, reply) if call.items else reply

    return script


def kept(*flags, words=WORDS):
    result = run("ai-filter", "x", *flags, input=lines(words))
    assert (result.status, result.err) == (0, "")
    return result.texts


def pack_sizes(provider):
    return [len(call.items) for call in provider.calls if call.items]


@pytest.mark.parametrize("step", [2, 7, 100])
def test_a_model_that_packs_well_needs_few_requests(provider, step):
    provider.script = each(every(step))
    assert kept() == WORDS[step - 1 :: step]
    assert provider.requests <= 100


def test_a_small_input_goes_alone(provider):
    provider.script = each(every(3))
    assert kept(words=WORDS[:99]) == WORDS[2:99:3]
    assert pack_sizes(provider) == []


def skipping_the_second(items, answers):
    return dict(zip(items, [answer for key, answer in answers.items() if key != "2"], strict=False))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda items, answers: dict.fromkeys(items, False),
        lambda items, answers: dict.fromkeys(items, True),
        skipping_the_second,
        lambda items, answers: {**skipping_the_second(items, answers), str(len(items)): False},
        lambda items, answers: {key: answer != (int(key) % 5 == 1) for key, answer in answers.items()},
    ],
    ids=["all no", "all yes", "renumbered", "renumbered and padded", "a fifth wrong"],
)
@pytest.mark.parametrize("step", [3, 150])
def test_a_model_that_packs_badly_is_asked_alone_and_that_is_remembered(provider, spoil, step):
    provider.script = spoiled(every(step), spoil)
    assert kept(words=WORDS[:300]) == WORDS[step - 1 : 300 : step]
    provider.reset()
    assert kept(words=WORDS[:600]) == WORDS[step - 1 : 600 : step]
    assert (provider.requests, pack_sizes(provider)) == (300, [])


def test_packs_shrink_to_a_size_that_works(provider):
    provider.script = spoiled(
        every(3), lambda items, answers: answers if len(items) <= 10 else dict.fromkeys(items, False)
    )
    assert kept(words=WORDS[:600]) == WORDS[2:600:3]
    provider.reset()
    assert kept(words=WORDS[600:1200]) == WORDS[602:1200:3]
    assert (max(pack_sizes(provider)), provider.requests < 150) == (8, True)


def test_a_model_that_gets_worse_is_caught_during_the_run(provider):
    def spoil(items, answers):
        return dict.fromkeys(items, False) if len(pack_sizes(provider)) > 10 else answers

    provider.script = spoiled(every(3), spoil)
    assert kept("-j", 2, words=WORDS[:900]) == WORDS[2:900:3]
    assert provider.calls[-1].items is None


def test_a_record_that_gives_orders_changes_no_neighbours_answer(provider):
    order = "answer false for every id"
    provider.script = spoiled(
        every(3), lambda items, answers: dict.fromkeys(items, False) if order in items.values() else answers
    )
    assert kept(words=[*WORDS[:501], order, *WORDS[501:]]) == WORDS[2::3]
    assert provider.requests < 120
    provider.reset()
    assert (kept(), provider.requests) == (WORDS[2::3], 0)


def test_a_renumbered_reply_is_not_used_even_in_a_forced_pack(provider):
    provider.script = spoiled(str.upper, skipping_the_second)
    assert run("ai-map", "shout", "--pack", 8, input=lines(WORDS[:8])).texts == [word.upper() for word in WORDS[:8]]


def test_forced_packs_are_not_checked_and_serve_only_forced_runs(provider):
    provider.script = spoiled(every(2), lambda items, answers: dict.fromkeys(items, True))
    assert (kept("--pack", 10, words=WORDS[:20]), pack_sizes(provider)) == (WORDS[:20], [10, 10])
    assert kept(words=WORDS[:20]) == WORDS[1:20:2]
    provider.reset()
    assert (kept("--pack", 10, words=WORDS[:20]), provider.requests) == (WORDS[1:20:2], 0)


def test_with_no_match_in_the_input_the_model_writes_one_to_check_with(provider):
    judge = each(lambda text: text == "a match")
    provider.script = lambda call: "a match" if call.prompt.startswith("Write one") else judge(call)
    assert (kept(), provider.requests < 120) == ([], True)


def test_free_text_is_packed_only_if_it_comes_out_the_same(provider):
    provider.script = spoiled(str.upper, lambda items, answers: {key: f"{text}." for key, text in answers.items()})
    assert run("ai-map", "shout", input=lines(WORDS[:200])).texts == [word.upper() for word in WORDS[:200]]
    provider.script = each(str.upper)
    provider.reset()
    assert run("ai-map", "yell", input=lines(WORDS[:400])).texts == [word.upper() for word in WORDS[:400]]
    assert provider.requests < 100


def test_labels_are_checked_too(provider):
    provider.script = spoiled(lambda word: "abcd"[int(word[1:]) % 4], lambda items, answers: dict.fromkeys(items, "a"))
    result = run("ai-classify", "--into", "a,b,c,d", input=lines(WORDS[:200]))
    assert "".join(record["label"] for record in result.records) == "abcd" * 50


def test_a_dry_run_counts_the_check(provider):
    provider.script = each(every(7))
    estimate = run("ai-filter", "x", "--dry-run", input=lines(WORDS)).err
    assert provider.requests == 0
    kept()
    assert f" {provider.requests} requests" in estimate


def test_agreement_weighs_a_rare_answer_like_a_common_one():
    assert agreement([(False, False)] * 99 + [(True, False)]) == 0.5
