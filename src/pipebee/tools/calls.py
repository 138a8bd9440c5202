"""One tool call for each record of a stream."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from pipebee.core.errors import UsageError, suggest
from pipebee.core.parallel import ordered_map
from pipebee.core.records import Batches, Entry, Failure, Record, Stream, check_unused
from pipebee.core.text import excerpt
from pipebee.tools import arguments
from pipebee.tools.tool import Tool, ToolResult

READ_ONLY_JOBS = 16

_Call = tuple[Entry, Tool | None, dict[str, Any]]


def named(tools: Mapping[str, Tool], name: Any) -> Tool:
    if not isinstance(name, str) or name not in tools:
        raise UsageError(f"there is no tool {name}; {suggest(str(name), tools)}")
    return tools[name]


def complete(given: dict[str, Any], tool: Tool) -> dict[str, Any]:
    """The arguments, if none that the tool requires is missing."""
    if absent := arguments.missing(given, tool.parameters):
        raise UsageError(f"{tool.name} needs {', '.join(f'{name}=VALUE' for name in absent)}")
    return given


def call_each(
    batches: Batches,
    tools: Mapping[str, Tool],
    tool: Tool | None,
    constants: Mapping[str, Any],
    *,
    jobs: int | None = None,
    into: str | None = None,
    added: Sequence[str] = ("structured", "attachments"),
    fields_of: Callable[[ToolResult], dict[str, Any]] = ToolResult.fields,
    before_call: Callable[[], None] = lambda: None,
) -> Stream:
    """Each record with its result added, in order. Streams.

    A record holds the arguments of `tool`, or with no `tool` is {"tool", "arguments"}. Calls go one at a
    time, so that their effects keep their order, unless `jobs` is given or `tool` only reads. `fields_of` makes
    `text` and the fields `added` of a result.
    """

    def prepared(entry: Entry) -> _Call:
        if isinstance(entry, Failure):
            return entry, None, {}
        check_unused(entry, [into] if into else added)
        try:
            chosen = tool or named(tools, entry.data.get("tool"))
            if tool:
                given = _from_record(entry, tool, constants)
            else:
                given = _from_object(entry.data.get("arguments", {}), chosen)
            return entry, chosen, complete(given, chosen)
        except UsageError as error:
            return Failure(entry, str(error)), None, {}

    def calls() -> Iterator[_Call | None]:
        for batch in batches:
            yield from map(prepared, batch) if batch else [None]

    def call(job: _Call) -> Entry:
        entry, chosen, given = job
        if chosen is None or isinstance(entry, Failure):
            return entry
        before_call()
        result = chosen.call(given)
        if result.is_error:
            return Failure(entry, f"{chosen.name}: {excerpt(result.text, 500)}")
        return entry.adding({into: fields_of(result)} if into else fields_of(result))

    return ordered_map(call, calls(), jobs or (READ_ONLY_JOBS if tool and tool.read_only else 1))


def _from_record(record: Record, tool: Tool, constants: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments in a record: the fields that the tool takes, except empty ones where it takes no text.

    A bare text fills the one argument still needed, or else the only one that it could be.
    """
    data = {
        name: value
        for name, value in record.data.items()
        if arguments.accepts(tool.parameters, name) and (value != "" or arguments.takes_text(name, tool.parameters))
    }
    absent = arguments.missing({**data, **constants}, tool.parameters)
    if not (absent or data) and "text" in record.data:
        takes_text = (
            name for name in tool.parameters.get("properties", ()) if arguments.takes_text(name, tool.parameters)
        )
        if len(absent := [name for name in takes_text if name not in constants]) > 1:
            raise UsageError(f"its text could be any of {', '.join(absent)}; give records with such fields")
    if len(absent) == 1 and "text" in record.data and "text" not in data:
        data[absent[0]] = record.data["text"]
    return {**_from_object({name: data[name] for name in data if name not in constants}, tool), **constants}


def _from_object(data: Any, tool: Tool) -> dict[str, Any]:
    if not isinstance(data, dict):
        raise UsageError("arguments must be an object")
    return {name: arguments.retyped(name, value, tool.parameters) for name, value in data.items()}
