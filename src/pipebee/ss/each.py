"""One run for each record of a stream."""

import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from pipebee.core.errors import RecordError, UsageError
from pipebee.core.parallel import ordered_map
from pipebee.core.records import Batches, Entry, Failure, Record, Stream, check_unused
from pipebee.ss.errors import Stopped
from pipebee.ss.host import Host
from pipebee.ss.inputs import bind
from pipebee.ss.journal import digest
from pipebee.ss.machine import Machine
from pipebee.ss.work import Halted

_POLL_SECONDS = 0.1


class _InTurn(Machine):
    """Effects keep the order of the records. So does a read of a file that the program also writes."""

    before: threading.Event  # set when the records before this one have had their effects
    own: threading.Event
    written: list[Any]
    ended: threading.Event

    def before_call(self, kind: str) -> None:
        if kind == "effect" or self.instruction["args"][:1] in self.written:
            self._wait_for_turn()

    def program_ended(self) -> None:
        if self.written:
            self._wait_for_turn()
            if self.work.last_effect:
                self.work.wait(self.work.last_effect)
        self.own.set()

    def _wait_for_turn(self) -> None:
        while not self.before.wait(_POLL_SECONDS):
            if self.ended.is_set():
                self.stop()
            if self.work.halted:
                raise Halted


def run_each(
    batches: Batches, host: Host, constants: Mapping[str, Any], *, into: str | None = None, with_registers: bool = False
) -> Stream:
    """Each record with its outputs added, in order. Streams. Its fields fill the inputs that `constants` leave."""
    program, seen, ended = host.program, Counter[str](), threading.Event()
    added = [into] if into else [each.name for each in program.outputs] + ["registers"] * with_registers
    written = _written(host)

    def prepared() -> Iterator[tuple[Entry, _InTurn | None] | None]:
        turn = threading.Event()
        turn.set()
        for batch in batches:
            if not batch:
                yield None
            for entry in batch:
                if isinstance(entry, Failure):
                    yield entry, None
                    continue
                check_unused(entry, added)
                try:
                    inputs = bind(program, _given(entry, [each.name for each in program.inputs], constants))
                except UsageError as error:
                    yield Failure(entry, str(error)), None
                    continue
                name = entry.place
                if host.journal:  # a record is known by its inputs, so the others may come and go
                    seen[name := digest(inputs)] += 1
                    name = f"{name}-{seen[name]}"
                machine = _InTurn(host, inputs, name=name)
                machine.before, machine.own, machine.written, machine.ended = turn, threading.Event(), written, ended
                turn = machine.own
                yield entry, machine

    def run(job: tuple[Entry, _InTurn | None]) -> Entry | None:
        entry, machine = job
        if machine is None or isinstance(entry, Failure):
            return entry
        try:
            fields = machine.run().record(with_registers=with_registers)
            return entry.adding({into: fields if len(fields) > 1 else fields["text"]} if into else fields)
        except RecordError as error:
            while written and not (machine.before.wait(_POLL_SECONDS) or ended.is_set()):
                pass
            if machine.before.is_set():
                machine.own.set()
            return Failure(entry, str(error))
        except Stopped:
            return None
        except BaseException:
            ended.set()
            raise

    try:
        for batch in ordered_map(run, prepared(), host.jobs):
            yield [entry for entry in batch if entry is not None]
    finally:
        ended.set()


def _given(record: Record, names: list[str], constants: Mapping[str, Any]) -> dict[str, Any]:
    """A record's `text` fills the first input that has no field, unless it is an input itself."""
    given = {name: record.data[name] for name in (*names, "prompt") if name in record.data} | dict(constants)
    if "text" in record.data and "text" not in names:
        given.setdefault(next((name for name in names if name not in given), "text"), record.data["text"])
    return given


def _written(host: Host) -> list[Any]:
    """For each call that may be an effect: [its path] if it writes a file, else None."""
    program = host.program
    owners = {each["name"] for each in program.having("IMPORT") if each["kind"] != "prompt"}
    written: list[Any] = [[each.path] for each in program.outputs if each.path]
    for each in program.having("CALL"):
        if each["name"] in ("write", "append_to_file"):
            written.append(each["args"][:1])
        elif each["name"] == "print" or each["name"].partition(".")[0] in owners:
            written.append(None)
    return written
