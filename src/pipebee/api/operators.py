"""The record operators, as lazy iterators. Keywords mean what the commands' flags mean."""

import functools
from collections.abc import Generator, Iterable, Mapping
from dataclasses import field
from typing import Any

from pipebee.api.items import BARE, Dicts, Item, Items, batches_of, operate
from pipebee.api.keywords import keywords_after
from pipebee.core.records import Record
from pipebee.service.operators import (
    ClassifyOptions,
    DedupeOptions,
    FilterOptions,
    JoinOptions,
    MapOptions,
    ReduceOptions,
    SortOptions,
)


@keywords_after(FilterOptions)
def ai_filter(items: Iterable[Item], options: FilterOptions) -> Generator[Item, None, None]:
    """The items that meet `criterion`, in order."""
    return operate("filter", options.apply, items, options)


@keywords_after(FilterOptions)
def ai_match(item: str | Mapping[str, Any], options: FilterOptions) -> bool:
    """Whether one item meets `criterion`."""
    return bool(list(operate("filter", options.apply, [item], options)))


@keywords_after(MapOptions)
def ai_map(items: Items, options: MapOptions) -> Generator[Any, None, None]:
    """The result for each item: a string for a string; for a dict, or given `schema` or `as_`, a new dict."""

    def result(record: Record) -> Any:
        is_text = record.source == BARE and options.schema is None and not options.as_
        return record.data["text"] if is_text else record.data

    return operate("map", options.apply, items, options, result)


@keywords_after(ClassifyOptions)
def ai_classify(items: Items, options: ClassifyOptions) -> Dicts:
    """Each item as a new dict with `label`. `into` lists the labels, or maps them to descriptions."""
    return operate("classify", options.apply, items, options)


@keywords_after(SortOptions)
def ai_sort(items: Iterable[Item], options: SortOptions) -> Generator[Item, None, None]:
    """The items, best first."""
    return operate("sort", options.apply, items, options)


@keywords_after(DedupeOptions)
def ai_dedupe(items: Items, options: DedupeOptions) -> Generator[Any, None, None]:
    """The first item of each group; with `groups`, each item as a new dict with `group`."""
    return operate("dedupe", options.apply, items, options)


@keywords_after(ReduceOptions)
def ai_reduce(items: Items, options: ReduceOptions) -> Dicts:
    """One dict with the answer for all the items, or one for each value of `by`."""
    return operate("reduce", options.apply, items, options)


class _JoinArguments(JoinOptions):
    others: Items = field(kw_only=False)


@keywords_after(_JoinArguments)
def ai_join(items: Items, options: _JoinArguments) -> Dicts:
    """A new dict for each pair that meets `criterion`, with the one of `others` under `match`."""
    return operate("join", functools.partial(options.apply, others=batches_of(options.others)), items, options)
