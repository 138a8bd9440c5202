"""The rows of a pandas, polars or Arrow table, read without importing any of those libraries."""

from collections.abc import Iterable, Iterator
from typing import Any

_ROWS_AT_ONCE = 1024


def rows_of(items: Any) -> Iterable[Any]:
    """A table's rows as dicts, or a column's values, with None for what is missing. Any other iterable is unchanged."""
    library = {kind.__module__.partition(".")[0] for kind in type(items).__mro__}
    if "pandas" in library and hasattr(items, "iloc"):
        return _pandas_rows(items)
    if "polars" in library and hasattr(items, "lazy"):
        return items.lazy().collect().iter_rows(named=True)  # type: ignore[no-any-return]
    if "pyarrow" in library:
        return _arrow_rows(items)
    return items  # type: ignore[no-any-return]


def _pandas_rows(table: Any) -> Iterator[Any]:
    if table.ndim == 2 and any(table.index.names):  # a named index holds data, such as an id
        table = table.reset_index(allow_duplicates=False)
    for start in range(0, len(table), _ROWS_AT_ONCE):
        part = table.iloc[start : start + _ROWS_AT_ONCE]
        part = part.astype(object).where(part.notna(), None)
        yield from part.to_dict("records") if table.ndim == 2 else part.tolist()


def _arrow_rows(table: Any) -> Iterator[Any]:
    if not hasattr(table, "to_pylist"):  # a reader of batches
        parts = table
    else:
        parts = (table.slice(start, _ROWS_AT_ONCE) for start in range(0, len(table), _ROWS_AT_ONCE))
    for part in parts:
        yield from part.to_pylist()
