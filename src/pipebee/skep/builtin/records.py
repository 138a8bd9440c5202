"""Records as a cell."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pipebee.core import jsonio, limits, records
from pipebee.core.errors import RecordError
from pipebee.core.text import count
from pipebee.skep.builtin.common import page
from pipebee.skep.engine.bees import Spawn
from pipebee.skep.engine.cells import Cell
from pipebee.skep.engine.loop import Context
from pipebee.skep.engine.markup import Markup, tag
from pipebee.skep.engine.views import cut


def records_cell(items: Iterable[Mapping[str, Any] | str], name: str = "records") -> Cell:
    """Page through, search and count records with the key `read`, or divide them among bees."""
    data = [{"text": item} if isinstance(item, str) else records.without_vector(item) for item in items]
    fields = cut(", ".join(dict.fromkeys(key for record in data for key in record)), 500)
    cell = Cell(name, f"{count(len(data), 'record')}, with the fields: {fields}")

    def listed(numbers: Iterable[int], more: str) -> str:
        numbers = list(numbers) if not isinstance(numbers, range) else numbers
        lines, has_more = page(f"{number}: {jsonio.as_text(data[number - 1])}" for number in numbers)
        return "\n".join(lines) + (f"\n[{more} {numbers[len(lines)]}.]" if has_more else "")

    def values(share: range, field: str | None) -> Iterator[tuple[int, str]]:
        has_any = False
        for number in share:
            with contextlib.suppress(RecordError):
                record = data[number - 1]
                yield number, jsonio.as_text(records.field(record, field)) if field else records.prose(record)
                has_any = True
        if share and not has_any:
            raise RecordError(f"no record has a field {field}; the fields are: {fields}")

    @cell.enter
    def enter(ctx: Context, share: range = range(1, len(data) + 1)) -> dict[str, Any]:
        return {"share": share, "page": listed(share, "Read on from") if "read" in ctx.keys else None}

    @cell.show
    def show(state: dict[str, Any]) -> Markup:
        share = state["share"]
        return tag("records", state["page"], count=len(share), first=share.start, last=share.stop - 1)

    @cell.action(locks="read")
    def read(ctx: Context, start: int, skip: int = 0) -> str:
        """Read a page of records, from the one numbered `start`. To read on in a long one, `skip` its characters."""
        if start not in (share := ctx.state["share"]):
            raise RecordError(f"your records are numbered {share.start} to {share.stop - 1}")
        if skip > 0:
            return cut(f"{start}: {jsonio.as_text(data[start - 1])}"[skip:], limits.PAGE_CHARACTERS) or "No more."
        return listed(range(start, share.stop), "Read on from")

    @cell.action(locks="read")
    def search(ctx: Context, text: str, field: str | None = None, start: int = 1) -> str:
        """Count and show the records that contain a text, in any case, in one field or in any."""
        wanted = text.casefold()
        found = [number for number, value in values(ctx.state["share"], field) if wanted in value.casefold()]
        shown = listed([number for number in found if number >= start], "Search again with start")
        return f"{count(len(found), 'record')} found.\n{shown}".strip()

    @cell.action(locks="read")
    def tally(ctx: Context, field: str) -> str:
        """Count the records with each value of a field, the commonest first."""
        counts = Counter(value for _, value in values(ctx.state["share"], field))
        lines, has_more = page(f"{times} {cut(value, 200)}" for value, times in counts.most_common())
        return "\n".join(lines) + (f"\n[And {count(len(counts) - len(lines), 'rarer value')}.]" if has_more else "")

    @cell.action(locks="read")
    def divide(ctx: Context, goal: str, bees: int) -> None:
        """Share your records out among several bees that all have one goal, and wait for their results."""
        share = ctx.state["share"]
        if not 2 <= bees <= len(share):
            raise RecordError(f"bees must be at least 2, and no more than your {count(len(share), 'record')}")
        parts = (share[len(share) * n // bees : len(share) * (n + 1) // bees] for n in range(bees))
        ctx.spawn_all(Spawn(cell, goal, {"share": part}) for part in parts)

    return cell
