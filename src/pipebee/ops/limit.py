"""Asking about as little of an input as it takes to get a number of results."""

from collections.abc import Callable
from typing import Any

from pipebee.core.records import Batches, Failure, Stream
from pipebee.ops.engine import Outcomes

Runner = Callable[[Batches], Outcomes]
"""Answers records. It may be called again with more of the same input."""


def run_until(
    run: Runner, batches: Batches, limit: int | None, counts: Callable[[Any], bool] = lambda _: True
) -> Outcomes:
    """The outcomes up to the `limit`th whose answer `counts`, or all of them.

    The input is answered in rounds. Each is as long as the rate so far says is needed, but at most doubles what has
    been asked, in case that rate misleads.
    """
    if limit is None:
        yield from run(batches)
        return
    asked = found = 0
    for batch in batches:
        if not batch:
            yield []
        while batch:
            missing = limit - found
            size = min(max(missing, asked), missing * (asked + 1) // (found + 1))
            now, batch = batch[:size], batch[size:]
            asked += len(now)
            for outcomes in run([now]):
                for place, outcome in enumerate(outcomes, 1):
                    found += not isinstance(outcome, Failure) and counts(outcome[1])
                    if found == limit:
                        yield outcomes[:place]
                        return
                yield outcomes


def first_results(stream: Stream, limit: int | None) -> Stream:
    """The stream up to its `limit`th record. Nothing more is asked of it then."""
    for batch in stream:
        for place, entry in enumerate(batch if limit else (), 1):
            if limit and not isinstance(entry, Failure) and (limit := limit - 1) == 0:
                yield batch[:place]
                stream.close()
                return
        yield batch
