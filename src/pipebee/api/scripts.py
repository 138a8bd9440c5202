"""Decoding and running .ss scripts."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, Unpack

from pipebee.api.scopes import RunOptions, new_client
from pipebee.core import jsonio
from pipebee.core.errors import PipebeeError
from pipebee.llm.client import Client

if TYPE_CHECKING:
    from pipebee.ss.language.ir import Declared, Program
    from pipebee.ss.vm.machine import Machine


class ScriptOptions(RunOptions, total=False):
    inputs: dict[str, Any]
    journal: str | os.PathLike[str] | None
    on_event: Callable[[dict[str, Any]], object]
    on_print: Callable[[str], object]
    on_statement: Callable[["Machine"], object]
    on_error: Callable[["Machine", PipebeeError], object]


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
    def decode(
        cls,
        text: str,
        name: str = "script",
        *,
        folder: str | None = None,
        strict: bool = False,
        **options: Unpack[RunOptions],
    ) -> Self:
        """From a script's text. Its imports are found from `folder`. Vibe lines ask a model, unless `strict`."""
        from pipebee.ss.language.decode import decode

        with new_client("ss-decode", options) as client:
            return cls(decode(text, name, folder, None if strict else lambda: client))

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, strict: bool = False, **options: Unpack[RunOptions]) -> Self:
        """From a file that holds a script or its IR."""
        from pipebee.ss.language.decode import load

        with new_client("ss-decode", options) as client:
            return cls(load(os.fspath(path), None if strict else lambda: client))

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

    def run(self, *arguments: Any, **options: Unpack[ScriptOptions]) -> Result:
        """Run it. `arguments` fill the inputs in order, and `inputs` by name."""
        return self.prepare(*arguments, **options).run()

    def prepare(self, *arguments: Any, **options: Unpack[ScriptOptions]) -> "Execution":
        """A run that has not begun, for a caller who may have to stop it. Wrong inputs are refused now."""
        from pipebee.ss.vm.inputs import bind, by_name

        inputs = bind(self.program, by_name(self.program, arguments, options.get("inputs", {})))
        own = ScriptOptions.__annotations__.keys() - RunOptions.__annotations__.keys()
        client = new_client("ss-vm", {name: value for name, value in options.items() if name not in own})
        return Execution(self.program, inputs, client, options)


class Execution:
    """`run` it once. `stop`, from any thread and at any time, makes that raise Stopped."""

    def __init__(self, program: "Program", inputs: dict[str, Any], client: Client, options: ScriptOptions) -> None:
        from pipebee.ss.vm.host import Host, to_stderr
        from pipebee.ss.vm.machine import Machine

        get: Any = options.get
        self._client, self._inputs, self._journal = client, inputs, get("journal")
        self._host = Host(
            program, lambda: client, jobs=get("jobs"), on_event=get("on_event"), on_print=get("on_print", to_stderr)
        )
        self._machine = Machine(self._host, inputs, on_statement=get("on_statement"), on_error=get("on_error"))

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
