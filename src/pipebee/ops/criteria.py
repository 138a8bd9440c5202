"""Turns a criterion, as people type it, into a plain yes-or-no question about a text.

Small models answer "Is this text spam?" much better than a question about "the criterion", and most of them
ignore a "not". So a negated criterion is asked in the positive, and the answer is reversed.
"""

import re
from typing import NamedTuple

_VERBS = """
    accuse address admit advertise agree announce apologize apologise appear apply argue ask belong blame call cite
    claim come compare complain concern confirm contain cover criticize criticise deal demand deny describe disagree
    discuss do end explain express focus give have imply include indicate inform introduce invite involve leak look
    make mention name need offer praise promise promote propose provide quote read recommend refer relate report
    request require reveal say seek seem show sound start state suggest talk tell thank threaten try urge use violate
    want warn
"""
_PREPOSITIONS = "about|against|by|concerning|for|from|in|on|regarding|related|relevant|written"
_SUBJECT = r"(?:it|this|that|(?:the|this) (?:text|item|record))"
_NEGATIONS = (
    (r"(?:(?:is|are) not|isn't|aren't|not|(?:is )?anything (?:but|except|other than)) (?!only|just)(.+)", r"is \1"),
    (r"(?:is )?non-(\S+)", r"is \1"),
    (r"(?:(?:does|do) not|doesn't|don't|never) (.+)", r"does \1"),
    (r"(?:is )?(?:unrelated|irrelevant) to (.+)", r"is related to \1"),
    (r"(?:has )?nothing to do with (.+)", r"is related to \1"),
    (r"(?:(?:has|contains|makes) )?no mention of (.+)", r"mentions \1"),
    (r"(?:(?:has|contains|includes|with) no|(?:is )?(?:free of|without)|lacks) (.+)", r"contains \1"),
    (r"(?:is )?neither (.+) nor (.+)", r"is \1 or \2"),
)
_SECOND_CONDITION = (
    r"\b(?:and|but|unless|except|yet|though|although|because|if|when|while|not|no|never|nor)\b|n't|[;:.]"
)


def _third_person(verb: str) -> str:
    if verb == "have":
        return "has"
    return re.sub(r"(?<=[^aeiou])y$", "ie", verb) + ("es" if verb.endswith(("s", "sh", "ch", "do")) else "s")


_BASE_FORMS = {_third_person(verb): verb for verb in _VERBS.split()}


class PlainQuestion(NamedTuple):
    """A question about "this text". If `negated`, a text meets the criterion when the answer is no."""

    text: str
    negated: bool = False


def question_for(criterion: str) -> PlainQuestion:
    criterion = " ".join(criterion.split())
    if criterion.endswith("?"):
        return PlainQuestion(criterion)
    predicate = re.sub(rf"(?i)^{_SUBJECT} (?=(is|isn't|doesn't|{'|'.join(_BASE_FORMS)}) )", "", criterion.rstrip("."))
    for pattern, positive in _NEGATIONS:
        if (found := re.fullmatch(pattern, predicate.replace("\u2019", "'"), re.IGNORECASE)) and not any(
            map(_has_second_condition, found.groups())
        ):
            return PlainQuestion(_asked(found.expand(positive)), negated=True)
    return PlainQuestion(_asked(predicate))


def pair_question_for(criterion: str) -> str:
    """The question about two texts, A and B."""
    criterion = " ".join(criterion.split()).rstrip(".")
    if criterion.endswith("?"):
        return criterion
    if same := re.fullmatch(r"(?i)(?:(?:a and b |they )?are )?(?:the )?same (.+)", criterion):
        return f"Are A and B the same {same[1]}?"
    if _is_sentence(criterion):
        return f"Is it true that {criterion}?"
    return f'Do A and B meet the condition "{criterion}"?'


def _is_sentence(words: str) -> bool:
    """Whether they have a subject and then a verb, outside any relative clause."""
    main_clause = re.split(r"\b(?:that|which|who|where|whose)\b", words)[0]
    return bool(re.search(rf"\w (?:is|are|was|were|have|{'|'.join(_BASE_FORMS)}) \S", main_clause))


def _has_second_condition(words: str) -> bool:
    """Whether the negation before these words may cover only a part of them."""
    clause = rf"(?:,|\bor) (?:is|are|{'|'.join(_BASE_FORMS)}) "
    return bool(re.search(f"{_SECOND_CONDITION}|{clause}", words, re.IGNORECASE))


def _asked(predicate: str) -> str:
    first, _, rest = predicate.partition(" ")
    word = first.lower()
    if rest and word in ("is", "are"):
        return f"Is this text {rest}?"
    if rest and word == "does":
        return f"Does this text {rest}?"
    if rest and word in _BASE_FORMS:
        return f"Does this text {_BASE_FORMS[word]} {rest}?"
    if rest and re.fullmatch(_PREPOSITIONS, word):
        return f"Is this text {word} {rest}?"
    if _is_sentence(predicate):
        return f"Is it true that {predicate}?"
    if rest and word in ("a", "an"):
        return f"Is this text {word} {rest}?"
    return f'Does this text fit the category "{predicate}"?'
