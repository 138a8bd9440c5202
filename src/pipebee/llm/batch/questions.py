"""Whole questions, answered through batches."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass

from pipebee.core.errors import BudgetError, PipebeeError, RecordError, UsageError
from pipebee.llm.batch.results import Keys, Outcomes
from pipebee.llm.batch.submitter import BatchRequest, BatchSubmitter
from pipebee.llm.client import Client
from pipebee.llm.models import Model
from pipebee.llm.questions import (
    LIKELY_TOKENS,
    TRIES,
    Answer,
    Question,
    cached,
    checked,
    correction,
    key_of,
    remember,
    request_for,
    scripted,
)
from pipebee.llm.types import BadReply, CutOff, NotSent, Reply, Request, Transient

QuestionOutcome = Answer | RecordError | None

_LEAST_TOKENS = 1024  # rather than squeeze many answers below this, some of them wait for a later job


@dataclass
class _PendingQuestion:
    """One distinct question, and its answer so far."""

    question: Question
    model: Model
    request: Request
    answer: Answer
    result: QuestionOutcome = None
    may_retry: bool = True


def ask_all(client: Client, questions: Sequence[Question]) -> tuple[list[QuestionOutcome], PipebeeError | None]:
    """The outcome of each question, None if it was not asked; and what stopped the run, if anything did."""
    asked: dict[bytes, _PendingQuestion] = {}
    places: list[Answer | RecordError | _PendingQuestion] = []
    model_of = functools.cache(client.model)
    for question in questions:
        try:
            model = model_of(question.model)
            request = request_for(model, question)
            key = key_of(client, model, request, question)
            known = scripted(client, model, question) or cached(client, model, key, question)
        except RecordError as error:
            places.append(error)
            continue
        answer = Answer("", model.spec, **question.extras)
        places.append(known or asked.setdefault(key, _PendingQuestion(question, model, request, answer)))
    stop = _rounds(client, asked)
    seen: set[int] = set()
    results: list[QuestionOutcome] = []
    for place in places:
        result = place.result if isinstance(place, _PendingQuestion) else place
        if isinstance(result, Answer) and id(result) in seen:  # only the first of equal questions paid
            result = dataclasses.replace(result, usd=0.0, input_tokens=0, output_tokens=0, cached=True)
        seen.add(id(result))
        results.append(result)
    return results, stop


def _rounds(client: Client, asked: dict[bytes, _PendingQuestion]) -> PipebeeError | None:
    submitters = {
        model: BatchSubmitter(client, model) for model in dict.fromkeys(each.model for each in asked.values())
    }
    try:
        for tries in range(TRIES):
            least = 10**9 if tries else _LEAST_TOKENS if len(asked) > 1 else 16
            started = [_start(submitter, model, asked, least) for model, submitter in submitters.items()]
            for outcomes in started:
                for [key], outcome in outcomes:
                    _take(client, key, asked[key], outcome)
    except (BudgetError, UsageError) as error:
        for each in asked.values():
            each.result = None if each.may_retry else each.result
        return error
    for each in asked.values():
        if each.result is None and not client.settings.dry_run:
            each.result = RecordError("the batch ended without an answer")
    return None


def _start(
    submitter: BatchSubmitter, model: Model, asked: dict[bytes, _PendingQuestion], least_tokens: int
) -> Outcomes:
    def batch_request(key: bytes) -> BatchRequest:
        return BatchRequest((key,), dataclasses.replace(asked[key].request, min_tokens=least_tokens), LIKELY_TOKENS)

    def request_of(keys: Keys) -> Request:
        return asked[keys[0]].request

    keys = [key for key, each in asked.items() if each.model == model and each.may_retry]
    try:
        return submitter.start(keys, lambda new: map(batch_request, new), request_of=request_of)
    except NotSent:
        for key in keys:
            asked[key].may_retry = False
        return iter(())


def _take(client: Client, key: bytes, asked: _PendingQuestion, outcome: Reply | RecordError) -> None:
    if isinstance(asked.result, Answer):
        return
    if isinstance(outcome, RecordError):
        asked.result = outcome
        asked.may_retry = isinstance(outcome, Transient | BadReply) and not isinstance(outcome, CutOff)
        return
    asked.answer.take(outcome)
    try:
        asked.result, asked.may_retry = checked(asked.answer, asked.question.schema), False
        remember(client, key, asked.answer, asked.question)
    except BadReply as error:
        asked.result, turns = error, correction(outcome, error)
        asked.request = dataclasses.replace(asked.request, messages=(*asked.request.messages, *turns))
