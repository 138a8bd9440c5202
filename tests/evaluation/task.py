"""What every task provides. To add a family, write a module with a list TASKS and name it in `__main__.MODULES`."""

from dataclasses import dataclass

CLOSED_REPLY_TOKENS = 24


@dataclass(frozen=True)
class Case:
    """The input of one command. `gold` has an entry for each record, and is never passed to a system."""

    instruction: str
    records: list[dict]
    gold: list

    @property
    def texts(self):
        return [" | ".join(record.values()) for record in self.records]


class Task:
    """A question with known answers. Answers are JSON values, one for each record, and None for a failed one."""

    name: str
    group: str
    file: str | None  # the data set that it needs
    without_lotus = ""  # why LOTUS does not take part, if it does not

    def cases(self, sampler):
        """A list of Case."""
        raise NotImplementedError

    def ours(self, case, commands):
        """The answers of `systems.Commands`."""
        raise NotImplementedError

    def lotus(self, case, lotus):
        """The answers of `systems.Lotus`."""
        raise NotImplementedError

    def score(self, cases, answers):
        """The `scoring.Score` of a list of answers for each case."""
        raise NotImplementedError
