"""ai-classify against sem_map with the labels in its instruction. Each label is equally common."""

from collections.abc import Callable
from dataclasses import dataclass

from evaluation import scoring
from evaluation.data import BANKING, CLINC
from evaluation.filters import TRAVEL_INTENTS, among
from evaluation.task import CLOSED_REPLY_TOKENS, Case, Task

DOMAINS = {"banking": "banking", "kitchen_and_dining": "food", "travel": "travel", "work": "work"}
INTENTS = (
    "card_arrival change_pin exchange_rate lost_or_stolen_card request_refund terminate_account top_up_failed "
    "transfer_timing"
)


def domain(row):
    if row["domain"] == "travel" and not among(row["intent"], TRAVEL_INTENTS):
        return None
    # These intents of the domain work read as banking too, or name no employer.
    if among(row["intent"], "direct_deposit insurance insurance_change rollover_401k taxes"):
        return None
    return DOMAINS.get(row["domain"])


@dataclass
class Labels(Task):
    name: str
    labels: list[str]
    file: str
    rule: Callable
    group = "labels"

    def cases(self, sampler):
        shares = dict.fromkeys(self.labels, 1 / len(self.labels))
        sample = sampler.stratified(sampler.read(self.file), self.name, self.rule, shares, sampler.records)
        records = [{"text": row["text"]} for row, _ in sample]
        return [Case(",".join(self.labels), records, [label for _, label in sample])]

    def ours(self, case, commands):
        return commands.run("ai-classify", "--into", case.instruction, records=case.records).field("label")

    def lotus(self, case, lotus):
        instruction = f"Classify {{text}} as one of: {', '.join(self.labels)}. Reply with only the label."
        output = lotus.run("sem_map", instruction, records=case.records, max_tokens=CLOSED_REPLY_TOKENS)
        return [scoring.first_label(reply or "", self.labels) or reply for reply in output.field("_map")]

    def score(self, cases, answers):
        return scoring.exact(cases[0].texts, cases[0].gold, answers[0])


TASKS = [
    Labels("domains4", list(DOMAINS.values()), CLINC, domain),
    Labels("intents8", INTENTS.split(), BANKING, lambda row: row["category"]),
]
