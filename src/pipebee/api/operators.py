"""The record operators, as lazy iterators. Keywords mean what the commands' flags mean."""

from collections.abc import Generator, Iterable, Mapping
from typing import Any, Unpack

from pipebee.api.items import BARE, FileOptions, Item, Items, Names, Options, batches_of, names, operate
from pipebee.core.records import Record
from pipebee.llm.schema import Schema

Dicts = Generator[dict[str, Any], None, None]


def _schema(spec: Any) -> Schema | None:
    return None if spec is None else Schema.parse(spec)


def ai_filter(
    items: Iterable[Item],
    criterion: str,
    *,
    invert: bool = False,
    pack: int | None = None,
    threshold: float | None = None,
    audit: int | None = None,
    approx: float | None = None,
    seed: int = 0,
    **options: Unpack[FileOptions],
) -> Generator[Item, None, None]:
    """The items that meet `criterion`, in order."""
    from pipebee.ops.filter import keep

    own: dict[str, Any] = {"invert": invert, "pack": pack, "threshold": threshold, "audit": audit}
    return operate("filter", keep, items, options, criterion, approx=approx, seed=seed, attaching=None, **own)


def ai_match(item: str | Mapping[str, Any], criterion: str, **options: Unpack[FileOptions]) -> bool:
    """Whether one item meets `criterion`."""
    return bool(list(ai_filter([item], criterion, **options)))


def ai_map(
    items: Items,
    instruction: str,
    *,
    schema: Any = None,
    as_: str | None = None,
    pack: int | None = None,
    max_tokens: int | None = None,
    **options: Unpack[FileOptions],
) -> Generator[Any, None, None]:
    """The result for each item: a string for a string; for a dict, or given `schema` or `as_`, a new dict."""
    from pipebee.ops.map import transform

    def result(record: Record) -> Any:
        return record.data["text"] if record.source == BARE and schema is None and not as_ else record.data

    own: dict[str, Any] = {"schema": _schema(schema), "into": as_, "pack": pack, "max_tokens": max_tokens}
    return operate("map", transform, items, options, instruction, result=result, attaching=None, **own)


def ai_classify(
    items: Items,
    into: str | Iterable[str] | Mapping[str, str],
    hint: str = "",
    *,
    multi: bool = False,
    as_: str | None = None,
    pack: int | None = None,
    threshold: float | None = None,
    audit: int | None = None,
    **options: Unpack[FileOptions],
) -> Dicts:
    """Each item as a new dict with `label`. `into` lists the labels, or maps them to descriptions."""
    from pipebee.ops.classify import classify, parse_labels

    own: dict[str, Any] = {"hint": hint, "multi": multi, "pack": pack, "threshold": threshold, "audit": audit}
    return operate("classify", classify, items, options, parse_labels(into), into=as_, attaching=None, **own)


def ai_sort(
    items: Iterable[Item], criterion: str, *, top: int | None = None, **options: Unpack[Options]
) -> Generator[Item, None, None]:
    """The items, best first."""
    from pipebee.ops.sort import sort

    return operate("sort", sort, items, options, criterion, top=top)


def ai_dedupe(
    items: Items,
    hint: str = "",
    *,
    groups: bool = False,
    as_: str | None = None,
    candidates: int | None = None,
    pack: int | None = None,
    threshold: float | None = None,
    **options: Unpack[Options],
) -> Generator[Any, None, None]:
    """The first item of each group; with `groups`, each item as a new dict with `group`."""
    from pipebee.ops.dedupe import dedupe

    own: dict[str, Any] = {"hint": hint, "groups": groups, "candidates": candidates, "pack": pack}
    return operate("dedupe", dedupe, items, options, into=as_, threshold=threshold, **own)


def ai_reduce(
    items: Items,
    instruction: str,
    *,
    by: Names = (),
    schema: Any = None,
    as_: str | None = None,
    max_tokens: int | None = None,
    **options: Unpack[Options],
) -> Dicts:
    """One dict with the answer for all the items, or one for each value of `by`."""
    from pipebee.ops.reduce import reduce

    own: dict[str, Any] = {"by": names(by), "schema": _schema(schema), "into": as_, "max_tokens": max_tokens}
    return operate("reduce", reduce, items, options, instruction, **own)


def ai_join(
    items: Items,
    criterion: str,
    others: Items,
    *,
    left: bool = False,
    other_fields: Names = (),
    as_: str | None = None,
    candidates: int | None = None,
    pack: int | None = None,
    threshold: float | None = None,
    **options: Unpack[Options],
) -> Dicts:
    """A new dict for each pair that meets `criterion`, with the one of `others` under `match`."""
    from pipebee.ops.join import join

    own: dict[str, Any] = {"left": left, "other_fields": names(other_fields), "candidates": candidates, "pack": pack}
    return operate("join", join, items, options, criterion, batches_of(others), into=as_, threshold=threshold, **own)
