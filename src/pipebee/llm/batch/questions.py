"""Whole questions, answered through batches."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass

from pipebee.core.errors import BudgetError, PipebeeError, RecordError, UsageError
from pipebee.llm import ask
from pipebee.llm.ask import Answer, Question
from pipebee.llm.batch.results import Keys, Outcomes
from pipebee.llm.batch.submitter import BatchRequest, BatchSubmitter
from pipebee.llm.client import Client, NotSent
from pipebee.llm.models import Model
from pipebee.llm.types import BadReply, CutOff, Reply, Request, Transient

Result = Answer | RecordError | None

_LEAST_TOKENS = 1024  # rather than squeeze many answers below this, some of them wait for a later job


@dataclass
class _Open:
    """One distinct question, and its answer so far."""

    question: Question
    model: Model
    request: Request
    answer: Answer
    result: Result = None
    may_retry: bool = True


def ask_all(client: Client, questions: Sequence[Question]) -> tuple[list[Result], PipebeeError | None]:
    """The outcome of each question, None if it was not asked; and what stopped the run, if anything did."""
    asked: dict[bytes, _Open] = {}
    places: list[Answer | RecordError | _Open] = []
    model_of = functools.cache(client.model)
    for question in questions:
        try:
            model = model_of(question.model)
            request = ask.request_for(model, question)
            key = ask.key_of(client, model, request, question)
            known = ask.scripted(client, model, question) or ask.cached(client, model, key, question)
        except RecordError as error:
            places.append(error)
            continue
        answer = Answer("", model.spec, **question.extras)
        places.append(known or asked.setdefault(key, _Open(question, model, request, answer)))
    stop = _rounds(client, asked)
    seen: set[int] = set()
    results: list[Result] = []
    for place in places:
        result = place.result if isinstance(place, _Open) else place
        if isinstance(result, Answer) and id(result) in seen:  # only the first of equal questions paid
            result = dataclasses.replace(result, usd=0.0, input_tokens=0, output_tokens=0, cached=True)
        seen.add(id(result))
        results.append(result)
    return results, stop


def _rounds(client: Client, asked: dict[bytes, _Open]) -> PipebeeError | None:
    desks = {model: BatchSubmitter(client, model) for model in dict.fromkeys(each.model for each in asked.values())}
    try:
        for tries in range(ask.TRIES):
            least = 10**9 if tries else _LEAST_TOKENS if len(asked) > 1 else 16
            started = [_start(desk, model, asked, least) for model, desk in desks.items()]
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


def _start(desk: BatchSubmitter, model: Model, asked: dict[bytes, _Open], least_tokens: int) -> Outcomes:
    def order(key: bytes) -> BatchRequest:
        return BatchRequest((key,), dataclasses.replace(asked[key].request, min_tokens=least_tokens), ask.LIKELY_TOKENS)

    def request_of(keys: Keys) -> Request:
        return asked[keys[0]].request

    keys = [key for key, each in asked.items() if each.model == model and each.may_retry]
    try:
        return desk.start(keys, lambda new: map(order, new), request_of=request_of)
    except NotSent:
        for key in keys:
            asked[key].may_retry = False
        return iter(())


def _take(client: Client, key: bytes, asked: _Open, outcome: Reply | RecordError) -> None:
    if isinstance(asked.result, Answer):
        return
    if isinstance(outcome, RecordError):
        asked.result = outcome
        asked.may_retry = isinstance(outcome, Transient | BadReply) and not isinstance(outcome, CutOff)
        return
    asked.answer.take(outcome)
    try:
        asked.result, asked.may_retry = ask.checked(asked.answer, asked.question.schema), False
        ask.remember(client, key, asked.answer, asked.question)
    except BadReply as error:
        asked.result, turns = error, ask.correction(outcome, error)
        asked.request = dataclasses.replace(asked.request, messages=(*asked.request.messages, *turns))
