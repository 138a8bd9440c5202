"""Puts a task to each record of a stream: with its files or without, as samples, or in a dry run."""

import functools
from collections.abc import Callable
from typing import Any

from pipebee.core import jsonio
from pipebee.core.records import Batches, Failure, Record
from pipebee.llm.answers import Answers
from pipebee.llm.cache import keyer
from pipebee.llm.client import Client
from pipebee.ops.attached import Attaching
from pipebee.ops.engine import ItemOf, Outcomes, WithFiles
from pipebee.ops.limit import Runner
from pipebee.ops.packed import engine_for
from pipebee.ops.task import Task


def runner_for(
    client: Client,
    task: Task,
    item_of: ItemOf,
    pack: int | None,
    attaching: Attaching | None,
    placeholder: Callable[[Any], Any],
) -> Runner:
    """What gives each record its answer. In a dry run, an item that would be asked about gets its `placeholder`."""
    if not attaching:
        engine = engine_for(client, task, pack, placeholder)
        return functools.partial(engine.run, item_of=_sampled(client, task, item_of))
    run = attaching.runner(client, task, item_of, pack)

    def dry(batches: Batches) -> Outcomes:
        for batch in batches:
            outcomes = [each for part in run([batch]) for each in part]
            known = {id(each.record if isinstance(each, Failure) else each[0]): each for each in outcomes}
            yield [
                entry if isinstance(entry, Failure) else known.get(id(entry)) or (entry, placeholder(entry.data))
                for entry in batch
            ]

    return dry if client.settings.dry_run else run


def _sampled(client: Client, task: Task, item_of: ItemOf) -> ItemOf:
    """At a temperature above 0, each item is told from equal ones by the key of its sample."""
    model = client.model()
    answers = Answers(client, model)
    if not answers.is_sampling():
        return item_of
    key = keyer(client.identity(model), task.identity)

    def sample_of(record: Record) -> WithFiles:
        item = item_of(record)
        return WithFiles(item, answers.key_for_asking(key(jsonio.dumps(item))), tuple)

    return sample_of
