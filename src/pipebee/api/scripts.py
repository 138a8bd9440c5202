"""Decoding and running .ss scripts."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

from pipebee.api.keywords import keywords_after, keywords_after_arguments
from pipebee.core import jsonio
from pipebee.core.errors import PipebeeError
from pipebee.service.base import Path
from pipebee.service.options import MaxTokens, ModelOptions, OnEvent

if TYPE_CHECKING:
    from pipebee.ss.language.ir import Declared, Program
    from pipebee.ss.vm.machine import Machine


class _DecodeArguments(ModelOptions):
    text: str = field(kw_only=False)
    name: str = field(default="script", kw_only=False)
    folder: str | None = None
    strict: bool = False


class _LoadArguments(ModelOptions):
    path: Path = field(kw_only=False)
    strict: bool = False


class ScriptOptions(ModelOptions):
    """The options of one run of a script."""

    inputs: dict[str, Any] | None = None
    journal: Path | None = None
    max_tokens: MaxTokens = None
    on_event: OnEvent | None = None
    on_print: Callable[[str], object] | None = None
    on_statement: Callable[["Machine"], object] | None = None
    on_error: Callable[["Machine", PipebeeError], object] | None = None


@dataclass
class Result:
    """`usage` has requests, cached, input_tokens, output_tokens and usd."""

    text: str
    outputs: dict[str, Any]
    registers: dict[str, Any]
    usage: dict[str, Any]


class Script:
    """A decoded script, which can be run any number of times. Problems in its text raise DecodeError."""

    def __init__(self, program: "Program") -> None:
        self.program = program

    @classmethod
    @keywords_after(_DecodeArguments)
    def decode(cls, options: _DecodeArguments) -> Self:
        """From a script's text. Its imports are found from `folder`. Vibe lines ask a model, unless `strict`."""
        from pipebee.ss.language.decode import decode

        with options.client("ss-decode") as client:
            return cls(decode(options.text, options.name, options.folder, None if options.strict else lambda: client))

    @classmethod
    @keywords_after(_LoadArguments)
    def load(cls, options: _LoadArguments) -> Self:
        """From a file that holds a script or its IR."""
        from pipebee.ss.language.decode import load

        with options.client("ss-decode") as client:
            return cls(load(os.fspath(options.path), None if options.strict else lambda: client))

    @property
    def inputs(self) -> list["Declared"]:
        return self.program.inputs

    @property
    def outputs(self) -> list["Declared"]:
        return self.program.outputs

    @property
    def ir(self) -> str:
        """What `ss-decode` would write."""
        return "".join(f"{jsonio.as_text(record)}\n" for record in self.program.records())

    @keywords_after_arguments(ScriptOptions)
    def run(self, *arguments: Any, options: ScriptOptions) -> Result:
        """Run it. `arguments` fill the inputs in order, and `inputs` by name."""
        return Execution(self.program, arguments, options).run()

    @keywords_after_arguments(ScriptOptions)
    def prepare(self, *arguments: Any, options: ScriptOptions) -> "Execution":
        """A run that has not begun, for a caller who may have to stop it. Wrong inputs are refused now."""
        return Execution(self.program, arguments, options)


class Execution:
    """`run` it once. `stop`, from any thread and at any time, makes that raise Stopped."""

    def __init__(self, program: "Program", arguments: tuple[Any, ...], options: ScriptOptions) -> None:
        from pipebee.ss.vm.host import Host, to_stderr
        from pipebee.ss.vm.inputs import bind, by_name
        from pipebee.ss.vm.machine import Machine

        self._inputs = bind(program, by_name(program, arguments, options.inputs or {}))
        self._client, self._journal = options.client("ss-vm"), options.journal
        on_print = options.on_print or to_stderr
        self._host = Host(
            program,
            lambda: self._client,
            jobs=options.jobs,
            max_tokens=options.max_tokens,
            on_event=options.on_event,
            on_print=on_print,
        )
        self._machine = Machine(self._host, self._inputs, on_statement=options.on_statement, on_error=options.on_error)

    def run(self) -> Result:
        with self._client, self._host:
            if self._journal:
                self._host.keep_journal(os.fspath(self._journal), self._inputs)
            return Result(*self._machine.run(), self.usage)

    def stop(self) -> None:
        self._machine.stop()

    @property
    def usage(self) -> dict[str, Any]:
        """So far; also after a failure."""
        return self._host.usage()
