"""The two kinds of job: running a script, and having one written."""

import os
import tempfile
from contextlib import ExitStack
from typing import Any

from pipebee.core.errors import PipebeeError, UsageError
from pipebee.ss.create.generator import ScriptRequest, write
from pipebee.ss.language.decode import decode, plain
from pipebee.ss.vm.host import Host
from pipebee.ss.vm.inputs import bind, by_name
from pipebee.ss.vm.machine import Machine
from pipebee.ss.web.jobs import Payload, WebJob
from pipebee.ss.web.protocol import CreateRequest, RunRequest
from pipebee.ss.web.script_folder import ScriptFolder


def run(job: WebJob, request: RunRequest, scripts: ScriptFolder, *, strict: bool, max_tokens: int | None) -> Payload:
    name, text = request.agent, request.text
    if text is None:
        if name is None:
            raise UsageError("give the agent to run, or a script's text")
        text = scripts.read(name).text
    folder = scripts.root if name is None else os.path.dirname(scripts.script(name))
    program = decode(text, name or "script", folder, None if strict else lambda: job.client)
    job.has_tools = any(each.kind != "prompt" and not each.source.endswith(".py") for each in program.imports.values())

    def on_event(event: Payload) -> None:
        job.emit(event if event["event"] == "call" else {**event, "usage": job.used()})

    with ExitStack() as stack:
        given = by_name(program, request.arguments, request.inputs)
        for each in program.inputs:
            if each.type == "file" and each.name in given:
                given[each.name] = _file(given[each.name], scripts, stack)
        inputs = bind(program, given)
        # What is printed is also the result of its call, so the events have it.
        jobs = job.client.settings.jobs
        host = Host(
            program,
            lambda: job.client,
            jobs=jobs,
            max_tokens=max_tokens,
            on_event=on_event,
            on_print=len,
            python_variables=job.tool_variables,
        )
        machine = Machine(stack.enter_context(host), inputs)
        job.on_stop(machine.stop)
        try:
            outcome = machine.run()
        except PipebeeError:
            job.registers = machine.known_registers()
            raise
    return {"text": outcome.text, "outputs": outcome.outputs, "registers": outcome.writable()}


def _file(value: Any, scripts: ScriptFolder, stack: ExitStack) -> str:
    """The path of a file in the folder, or of an uploaded one, which lasts as long as the run."""
    match value:
        case str():
            return scripts.input_file(value)
        case {"name": str(name), "text": str(text)} if "\0" not in name and os.path.basename(name).strip("."):
            path = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), os.path.basename(name))
            with open(path, "wb") as file:
                file.write(text.encode(errors="backslashreplace"))
            return path
    raise UsageError('a file input is a path in the served folder, or {"name": ..., "text": ...}')


def create(job: WebJob, request: CreateRequest, max_tokens: int | None) -> Payload:
    def on_event(event: Payload) -> None:
        job.check()
        job.emit(event)

    wanted = ScriptRequest(request.description, plain(request.text), earlier=request.earlier)
    return write(job.client, wanted, max_tokens=max_tokens, on_event=on_event)._asdict()
