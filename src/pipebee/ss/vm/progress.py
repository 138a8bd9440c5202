"""Events as lines for a person: what is being called, and in the end what it used."""

from collections.abc import Callable, Iterator
from typing import Any

from pipebee.core import jsonio
from pipebee.core.text import excerpt


class Progress:
    """An event listener. With `each_call` it says what is started; it always keeps the counts for `table`."""

    def __init__(self, say: Callable[[str], object], *, each_call: bool) -> None:
        self._say, self._each_call = say, each_call
        self._rows: dict[tuple[int, str], list[int]] = {}

    def __call__(self, event: dict[str, Any]) -> None:
        if event["event"] == "call" and self._each_call and event["name"] != "%print":
            first = excerpt(jsonio.as_text(event["arguments"][0])) if event["arguments"] else ""
            self._say(f"line {event['line']}: {event['name']} {first}")
        elif event["event"] == "result" and "input_tokens" in event:
            row = self._rows.setdefault((event["line"], event["name"]), [0, 0, 0, 0])
            for column, more in enumerate((1, event["cached"], event["input_tokens"], event["output_tokens"])):
                row[column] += more

    def table(self, usage: dict[str, Any]) -> Iterator[str]:
        """Tokens by line. `recommend` shares its requests with the operators, so it is counted with the rest."""
        rows: list[list[Any]] = [[*place, *counts] for place, counts in sorted(self._rows.items())]
        totals = usage["input_tokens"], usage["output_tokens"]
        rest = [total - sum(row[column] for row in rows) for column, total in enumerate(totals, 4)]
        rows += [["", "recommend, other", "", "", *rest]] if any(rest) else []
        if rows:
            for row in (
                ["line", "", "calls", "cached", "tokens in", "tokens out"],
                *rows,
                ["", "total", "", "", *totals],
            ):
                yield "{:>6}  {:<18}{:>7}{:>8}{:>11}{:>12}".format(*row)
