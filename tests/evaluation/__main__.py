import argparse
import os
import platform
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from evaluation.data import DEFAULT_RECORDS, EvaluationError, Sampler
from evaluation.results import ResultFolder, cells, print_misses, print_report
from evaluation.systems import Commands, Lotus
from pipebee.core.errors import UsageError

MODULES = "agents filters labels matching sorting writing"
TASKS = [task for each in MODULES.split() for task in import_module(f"evaluation.{each}").TASKS]
NAMES = list(dict.fromkeys(name for task in TASKS for name in (task.group, task.name)))


def parse_arguments():
    parser = argparse.ArgumentParser(prog="make eval DATA=DIR MODEL=... EVAL=...")
    parser.add_argument("--data", metavar="DIR", type=Path, help="the folder of labelled data sets")
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM3-3B:Q4_0", help="as -m takes it")
    parser.add_argument("--half", choices=("tune", "report"), default="report", help="try prompts only on tune")
    parser.add_argument(
        "--records", metavar="N", type=int, default=DEFAULT_RECORDS, help="for each task; small tasks scale with it"
    )
    parser.add_argument("--only", choices=("ours", "lotus"), help="run one side; the other's saved results are shown")
    parser.add_argument("--results", metavar="DIR", type=Path, help="save results here, and reuse those already here")
    parser.add_argument("--refresh", action="store_true", help="run again, and replace saved results")
    parser.add_argument("--misses", action="store_true", help="print the wrong answers")
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"tasks or groups: {', '.join(NAMES)}")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.tasks) - set(NAMES):
        parser.error(f"no task {min(unknown)}; there are {', '.join(NAMES)}")
    if arguments.records < 1:
        parser.error("--records must be at least 1")
    return arguments


def evaluate(arguments, scratch):
    """Print the report, and return whether every run finished."""
    tasks = [task for task in TASKS if not arguments.tasks or {task.name, task.group} & set(arguments.tasks)]
    sampler = Sampler(arguments.data or Path("DATA"), arguments.half, arguments.records)
    sampler.require(dict.fromkeys(task.file for task in tasks if task.file))
    cases = {task.name: task.cases(sampler) for task in tasks}
    folder = ResultFolder(arguments.results or scratch, arguments.model, sampler)
    results, skipped, finished = {}, {}, True
    # All of ours go first, since LOTUS's server holds its copy of the model until the process ends.
    for system in (Commands(arguments.model), Lotus(arguments.model)):
        is_chosen = arguments.only in (None, system.name)
        for task in tasks:
            key = task.name, system.name
            if not (is_chosen and arguments.refresh) and (saved := folder.load(task, cases[task.name], system)):
                results[key] = saved
            elif is_chosen and (reason := system.cannot_run(task)):
                skipped[key] = reason
            elif is_chosen:
                try:
                    results[key] = folder.measure(task, cases[task.name], system)
                    print(" | ".join(filter(None, cells(results[key]))), file=sys.stderr)
                except EvaluationError as error:
                    skipped[key], finished = "the run failed", False
                    print(f"eval: {task.name}: {error}", file=sys.stderr)
    machine = f"{os.cpu_count()} cores, {platform.machine()}"
    print_report(f"{arguments.model}, the {sampler.half} half, {machine}", tasks, results, skipped)
    if arguments.misses:
        print_misses(result for result in results.values() if arguments.only in (None, result.system))
    return finished


with tempfile.TemporaryDirectory() as scratch:
    try:
        sys.exit(0 if evaluate(parse_arguments(), Path(scratch)) else 1)
    except (EvaluationError, UsageError) as error:
        sys.exit(f"eval: {error}")
