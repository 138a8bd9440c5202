"""Keep the records that meet a criterion."""

from collections.abc import Sequence

from pipebee.core.errors import UsageError
from pipebee.core.records import Batches, Stream, check_fields, view
from pipebee.llm.client import Client
from pipebee.ops.attached import Attaching
from pipebee.ops.engine import written
from pipebee.ops.judging import ClosedQuestion, judge, meets, required, topic_of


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
    cautious: bool = False,
    attaching: Attaching | None = None,
) -> Stream:
    """The records that meet `criterion`, unchanged, with failures in their places. Streams, unless `approx`.

    `cautious` sends little at first, for a caller who wants only the first match.
    """
    check_fields(fields)
    task = meets(required(criterion, "criterion"))
    question = ClosedQuestion(task, [topic_of(criterion)], lambda scores, least: scores[0] >= least)
    if approx is not None:
        from pipebee.ops.approx import keep_approximately

        if attaching or audit or cautious or threshold is not None or client.model().judges_by_similarity:
            raise UsageError("--approx cannot go with --attach, --audit, -q, --threshold or -m tiny")
        if not 0.5 <= approx < 1:
            raise UsageError("--approx takes a target from 0.5 up to, but not including, 1")
        return keep_approximately(batches, client, question, fields, invert, pack, approx, seed)
    outcomes = judge(
        batches,
        client,
        question,
        lambda record: view(record.data, fields),
        pack=pack,
        threshold=threshold,
        audit=audit,
        cautious=cautious,
        attaching=attaching,
    )
    return written(outcomes, lambda record, is_met: record if is_met != invert else None)
