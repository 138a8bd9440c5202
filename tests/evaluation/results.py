"""Running a task once, keeping its answers, and printing the tables."""

import json
from dataclasses import asdict, dataclass
from statistics import mean
from urllib.parse import quote

from bench.harness import row, table
from evaluation import scoring
from evaluation.systems import Usage
from evaluation.task import Task

HEADER = ("Task", "System", "Right (95% interval)", "Precision", "Recall", "F1", "Seconds", "Requests")
HEADER += ("Tokens in", "Evaluated", "Tokens out", "Note")
SYSTEM_NAMES = {"ours": "pipebee", "lotus": "LOTUS"}


@dataclass(frozen=True)
class Result:
    task: Task
    system: str
    score: scoring.Score
    usage: Usage


class ResultFolder:
    """One JSON file for each model, half, size, task and system. Answers are saved, and scored when they are read."""

    def __init__(self, folder, model, sampler):
        self.folder = folder / f"{quote(model, safe='')}-{sampler.half}-{sampler.records}"
        self.folder.mkdir(parents=True, exist_ok=True)

    def load(self, task, cases, system):
        """The saved result, unless there is none or it answers other questions than these."""
        path = self._path(task, system)
        if not path.exists() or (saved := json.loads(path.read_text()))["cases"] != [asdict(case) for case in cases]:
            return None
        return Result(task, system.name, task.score(cases, saved["answers"]), Usage(**saved["usage"]))

    def measure(self, task, cases, system):
        system.usage = Usage()
        answers = [system.answer(task, case) for case in cases]
        saved = {"cases": [asdict(case) for case in cases], "answers": answers, "usage": asdict(system.usage)}
        path = self._path(task, system)
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps(saved, indent=1))
        partial.replace(path)
        return self.load(task, cases, system)

    def _path(self, task, system):
        return self.folder / f"{task.name}.{system.name}.json"


def cells(result):
    score, usage = result.score, result.usage
    right = f"{score.right}/{score.total}, {score.right / score.total:.0%}"
    if score.independent:
        low, high = scoring.wilson(score.right, score.total)
        right += f" ({low * 100:.0f}-{high:.0%})"
    matches = [f"{value:.2f}" for value in asdict(score.matches).values()] if score.matches else [""] * 3
    counts = usage.requests, usage.input_tokens, usage.input_tokens - usage.reused_tokens, usage.output_tokens
    used = [f"{usage.seconds:.1f}", *(f"{count:,}" for count in counts)]
    return result.task.name, SYSTEM_NAMES[result.system], right, *matches, *used, score.note


def print_report(title, tasks, results, skipped):
    """`results` and `skipped`, which holds reasons, are keyed by the names of a task and a system."""
    table(title, *HEADER)
    for task in tasks:
        for system, shown in SYSTEM_NAMES.items():
            if result := results.get((task.name, system)):
                row(*cells(result))
            elif reason := skipped.get((task.name, system)):
                row(task.name, shown, *[""] * (len(HEADER) - 3), f"left out: {reason}")
    print("\nEvaluated is the input that the server did not take from its prefix cache.")
    print("pipebee's time includes starting up and loading the model; LOTUS's includes neither.\n")
    filters = [task for task in tasks if task.group == "filters"]
    for system, shown in SYSTEM_NAMES.items():
        if scores := [results[task.name, system].score for task in filters if (task.name, system) in results]:
            print(f"- {shown}: mean F1 {mean(score.matches.f1 for score in scores):.2f} (filters: {len(scores)}).")
    for name, chosen in (("filters", filters), ("all tasks", tasks)):
        if shared := [task for task in chosen if all((task.name, system) in results for system in SYSTEM_NAMES)]:
            ours, lotus = (sum(results[task.name, system].usage.seconds for task in shared) for system in SYSTEM_NAMES)
            print(f"- Time on {name} that both ran: pipebee {ours:.0f} s, LOTUS {lotus:.0f} s, {lotus / ours:.1f}x.")


def print_misses(results):
    for result in results:
        if result.score.misses:
            print(f"\nWrong answers of {SYSTEM_NAMES[result.system]} on {result.task.name}\n")
            for miss in result.score.misses:
                print("-", " ".join(miss.split()))
