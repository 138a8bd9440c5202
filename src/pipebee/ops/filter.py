"""Keep the records that meet a criterion."""

from collections.abc import Sequence
from typing import Any

from pipebee.core import jsonio
from pipebee.core.errors import UsageError
from pipebee.core.records import Batches, Record, Stream, filled_view, view
from pipebee.core.selection import checked
from pipebee.core.template import Template
from pipebee.llm.client import Client
from pipebee.ops.attached import Attaching
from pipebee.ops.audit import audited
from pipebee.ops.criteria import question_for
from pipebee.ops.engine import written
from pipebee.ops.judging import ClosedQuestion, for_filled_prompts, judge, meets, required, topic_of
from pipebee.ops.limit import run_until


def keep(
    batches: Batches,
    criterion: str,
    client: Client,
    *,
    fields: Sequence[str] = (),
    invert: bool = False,
    pack: int | None = None,
    threshold: float | None = None,
    audit: int | None = None,
    approx: float | None = None,
    seed: int = 0,
    limit: int | None = None,
    attaching: Attaching | None = None,
) -> Stream:
    """The records that meet `criterion`, unchanged, with failures in their places. Streams, unless `approx`.

    With a `limit`, only as many are asked about as it takes to find so many.
    """
    template = Template(required(criterion, "criterion"))
    batches = checked(batches, fields, [*template.fields, *(attaching.fields if attaching else ())])
    question, own_question = _question(criterion, template), Template(question_for(criterion).text)

    def item_of(record: Record) -> Any:
        item = view(record.data, fields) if attaching else filled_view(record, fields)
        return f"{jsonio.as_text(item)}\n\n{own_question.fill(record.data)}" if template.fields else item

    def kept(record: Record, is_met: bool) -> Record | None:
        return record if is_met != invert else None

    if approx is not None:
        from pipebee.ops.approx import keep_approximately

        if (
            attaching
            or audit
            or limit
            or template.fields
            or threshold is not None
            or client.model().judges_by_similarity
        ):
            raise UsageError("--approx cannot go with --attach, --audit, -q, --limit, --threshold, {fields} or -m tiny")
        if not 0.5 <= approx < 1:
            raise UsageError("--approx takes a target from 0.5 up to, but not including, 1")
        return keep_approximately(batches, client, question, fields, invert, pack, approx, seed)
    run = judge(
        client, question, item_of, pack=pack, threshold=threshold, attaching=attaching, assumed=lambda _: not invert
    )
    if client.settings.dry_run and limit:  # any record may be the last to be kept, so all are counted
        return _first_of_all(written(run(batches), kept), limit)
    outcomes = run_until(run, batches, limit, lambda is_met: is_met != invert)
    outcomes = audited(outcomes, client, question.task, item_of, audit, attaches=bool(attaching))
    return written(outcomes, kept)


def _first_of_all(stream: Stream, limit: int) -> Stream:
    for batch in stream:
        yield batch[:limit]
        limit = max(0, limit - len(batch))


def _question(criterion: str, template: Template) -> ClosedQuestion:
    if template.fields:
        task = for_filled_prompts(
            meets(criterion), "You are given a text. Answer the question after it with Yes or No."
        )
        return ClosedQuestion(task, (), lambda scores, least: None)
    criterion = template.fill({})
    return ClosedQuestion(meets(criterion), [topic_of(criterion)], lambda scores, least: scores[0] >= least)
