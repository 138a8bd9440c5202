"""--audit: asking again, alone, about a sample of the records, and reporting how many answers stayed."""

import random

from pipebee.core.errors import RecordError, UsageError
from pipebee.core.records import Failure
from pipebee.core.text import count
from pipebee.llm.client import Client
from pipebee.ops.engine import Answered, ItemOf, Outcomes
from pipebee.ops.packed import engine_for
from pipebee.ops.task import Task

_DISAGREEMENTS_SHOWN = 5


def audited(
    outcomes: Outcomes, client: Client, task: Task, item_of: ItemOf, size: int | None, *, attaches: bool
) -> Outcomes:
    """The outcomes, followed by the audit of `size` of them if there is a size."""
    if not size:
        return outcomes
    if client.model().judges_by_similarity:
        raise UsageError("--audit checks packing, and -m tiny judges each record alone")
    if attaches:
        raise UsageError("--audit checks packing, and --attach asks about each record alone")
    return _audited(outcomes, client, task, item_of, size)


def _audited(outcomes: Outcomes, client: Client, task: Task, item_of: ItemOf, size: int) -> Outcomes:
    sample: list[Answered] = []
    rng, seen = random.Random(0), 0  # the same sample each time, so that a rerun is free
    for batch in outcomes:
        yield batch
        for outcome in batch:
            if not isinstance(outcome, Failure):
                seen += 1
                if len(sample) < size:
                    sample.append(outcome)
                elif (place := rng.randrange(seen)) < size:
                    sample[place] = outcome
    again = engine_for(client, task, pack=1).answers([item_of(record) for record, _ in sample])
    pairs = [
        (*first, second) for first, second in zip(sample, again, strict=True) if not isinstance(second, RecordError)
    ]
    if client.settings.dry_run:
        return
    differing = [record.place for record, first, second in pairs if first != second]
    agreed = len(pairs) - len(differing)
    line = f"audit: {agreed} of {count(len(pairs), 'record')} got the same answer alone"
    line += f" ({agreed / len(pairs):.1%} agreement)" if pairs else ""
    line += f"; {len(sample) - len(pairs)} more could not be asked" if len(pairs) < len(sample) else ""
    line += f"; they differ at {', '.join(differing[:_DISAGREEMENTS_SHOWN])}" if differing else ""
    client.settings.report(line + (", ..." if len(differing) > _DISAGREEMENTS_SHOWN else ""))
