"""One run for each record of a stream."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from pipebee.core.errors import RecordError, UsageError
from pipebee.core.parallel import ordered_map
from pipebee.core.records import Batches, Entry, Failure, Record, Stream, check_unused
from pipebee.ss.errors import Stopped
from pipebee.ss.language.ir import Declared
from pipebee.ss.vm.host import Host
from pipebee.ss.vm.inputs import bind
from pipebee.ss.vm.ordering import OrderedMachine, RunOrder
from pipebee.ss.vm.watched_files import digest


def run_each(
    batches: Batches, host: Host, constants: Mapping[str, Any], *, into: str | None = None, with_registers: bool = False
) -> Stream:
    """Each record with its outputs added, in order. Streams. Its fields fill the inputs that `constants` leave."""
    program, seen, order = host.program, Counter[str](), RunOrder(host)
    added = [into] if into else [each.name for each in program.outputs] + ["registers"] * with_registers

    def prepared() -> Iterator[tuple[Entry, OrderedMachine | None] | None]:
        for batch in batches:
            if not batch:
                yield None
            for entry in batch:
                if isinstance(entry, Failure):
                    yield entry, None
                    continue
                check_unused(entry, added)
                try:
                    inputs = bind(program, _given(entry, program.inputs, constants))
                except UsageError as error:
                    yield Failure(entry, str(error)), None
                    continue
                name = entry.place
                if host.journal:  # a record is known by its inputs, so the others may come and go
                    seen[name := digest(inputs)] += 1
                    name = f"{name}-{seen[name]}"
                yield entry, OrderedMachine(order, inputs, name)

    def run(job: tuple[Entry, OrderedMachine | None]) -> Entry | None:
        entry, machine = job
        if machine is None or isinstance(entry, Failure):
            return entry
        try:
            fields = machine.run().record(with_registers=with_registers)
            return entry.adding({into: fields if len(fields) > 1 else fields["text"]} if into else fields)
        except RecordError as error:
            machine.pass_turn()
            return Failure(entry, str(error))
        except Stopped:
            return None
        except BaseException:
            order.end()
            raise

    try:
        for batch in ordered_map(run, prepared(), host.jobs):
            yield [entry for entry in batch if entry is not None]
    finally:
        order.close()


def _given(record: Record, inputs: list[Declared], constants: Mapping[str, Any]) -> dict[str, Any]:
    """A record's `text` fills the first input that has no field, unless it is an input itself.

    It does not replace a default, except that of the very first input.
    """
    names = [each.name for each in inputs]
    fillable = [each.name for each in inputs if each is inputs[0] or not each.default]
    given = {name: record.data[name] for name in (*names, "prompt") if name in record.data} | dict(constants)
    if "text" in record.data and "text" not in names:
        given.setdefault(next((name for name in fillable if name not in given), "text"), record.data["text"])
    return given
