"""ai-sort against sem_topk, on lists whose order is common knowledge. A model wrote the lists."""

import math

from evaluation import scoring
from evaluation.data import shuffled
from evaluation.task import CLOSED_REPLY_TOKENS, Case, Task

# Our criterion, and then LOTUS's question and the items in their true order.
LISTS = {
    "tune": {
        "heaviest first": (
            "Which {text} is the heaviest?",
            "blue whale, elephant, hippopotamus, horse, lion, wolf, house cat, rat, sparrow, ant",
        ),
        "earliest invention first": (
            "Which {text} was invented earliest?",
            "the wheel, paper, the printing press, the telescope, the steam locomotive, the telephone, the airplane, "
            "the transistor, the World Wide Web, the iPhone",
        ),
        "largest population first": (
            "Which {text} has the largest population?",
            "India, United States, Brazil, Japan, Germany, Canada, Netherlands, New Zealand, Iceland, Monaco",
        ),
    },
    "report": {
        "fastest first": (
            "Which {text} is the fastest?",
            "light, a space rocket, a fighter jet, an airliner, a high-speed train, a cheetah, a bicycle, "
            "a person walking, a tortoise, a snail",
        ),
        "earliest event first": (
            "Which {text} happened earliest?",
            "the building of the Great Pyramid, the death of Julius Caesar, the Battle of Hastings, "
            "Columbus reaching America, the French Revolution, the American Civil War, the sinking of the Titanic, "
            "the attack on Pearl Harbor, the first Moon landing, the fall of the Berlin Wall",
        ),
        "largest area first": (
            "Which {text} has the largest area?",
            "Russia, Australia, India, Mexico, France, United Kingdom, Switzerland, Luxembourg, Malta, Vatican City",
        ),
    },
}


class Sorting(Task):
    name, group, file = "sorting", "sorting", None

    def cases(self, sampler):
        cases = []
        for criterion, (_, listed) in LISTS[sampler.half].items():
            ordered = listed.split(", ")
            items = shuffled(ordered, self.name)
            cases.append(Case(criterion, [{"text": item} for item in items], [ordered.index(item) for item in items]))
        return cases[: sampler.scaled(len(cases))]

    def ours(self, case, commands):
        return commands.run("ai-sort", case.instruction, records=case.records).positions

    def lotus(self, case, lotus):
        question, _ = (LISTS["tune"] | LISTS["report"])[case.instruction]
        options = {"K": len(case.records), "method": "quick", "max_tokens": CLOSED_REPLY_TOKENS}
        return lotus.run("sem_topk", question, records=case.records, **options).positions

    def score(self, cases, answers):
        right, total, misses = 0, 0, []
        for case, ranks in zip(cases, answers, strict=True):
            in_order, pairs = scoring.pairs_in_order(case.gold, ranks), math.comb(len(ranks), 2)
            right, total = right + in_order, total + pairs
            if in_order < pairs:
                ranked = sorted((rank, text) for rank, text in zip(ranks, case.texts, strict=True) if rank is not None)
                misses.append(f"{case.instruction}, {in_order} of {pairs}: {', '.join(text for _, text in ranked)}")
        return scoring.Score(right, total, misses, independent=False, note="pairs in order")


TASKS = [Sorting()]
