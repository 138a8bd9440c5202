"""ai-map against sem_extract and sem_map."""

import re

from evaluation import scoring
from evaluation.data import CRANFIELD, PRODUCTS
from evaluation.task import Case, Task

FIELDS = ("brand", "model_number")


def has_plain_fields(product):
    """Whether the title starts with the brand, and the model number is its only word that looks like one."""
    codes = [word for word in product["title"].split() if len(word) >= 5 and re.search(r"\d", word)]
    return (
        "brand" in product and product["title"].startswith(f"{product['brand']} ") and codes == [product.get("modelno")]
    )


class Extraction(Task):
    """The gold values are the shop's own fields. Letter case and outer spaces do not count."""

    name, group, file = "extraction", "writing", PRODUCTS

    def cases(self, sampler):
        products = [row[side] for row in sampler.read(PRODUCTS) for side in "ab" if has_plain_fields(row[side])]
        by_brand = {}
        for product in sampler.pool([{**each, "text": each["title"]} for each in products], self.name):
            by_brand.setdefault(product["brand"], product)
        sample = list(by_brand.values())[: sampler.scaled(12)]
        records = [{"text": product["title"]} for product in sample]
        gold = [[product["brand"], product["modelno"]] for product in sample]
        return [Case("extract the brand and the model number", records, gold)]

    def ours(self, case, commands):
        schema = ",".join(f"{name}:string" for name in FIELDS)
        return self._values(commands.run("ai-map", case.instruction, "--schema", schema, records=case.records))

    def lotus(self, case, lotus):
        columns = {name: f"the {name.replace('_', ' ')}" for name in FIELDS}
        return self._values(lotus.run("sem_extract", ["text"], columns, records=case.records, max_tokens=96))

    def _values(self, output):
        return [list(values) for values in zip(*map(output.field, FIELDS), strict=True)]

    def score(self, cases, answers):
        [case], [values] = cases, answers
        scores = {}
        for index, name in enumerate(FIELDS):
            found = [each[index] and str(each[index]).strip().lower() for each in values]
            scores[name] = scoring.exact(case.texts, [each[index].lower() for each in case.gold], found)
        misses = [miss for score in scores.values() for miss in score.misses]
        total = len(FIELDS) * len(values)
        note = ", ".join(f"{name} {score.right}/{score.total}" for name, score in scores.items())
        return scoring.Score(total - len(misses), total, misses, note=note)


class Summaries(Task):
    """Abstracts of 60 to 110 words, judged by `scoring.summary_fault`."""

    name, group, file = "summaries", "writing", CRANFIELD

    def cases(self, sampler):
        short = [row for row in sampler.read(CRANFIELD) if 60 <= len(scoring.words(row["text"])) <= 110]
        sample = sampler.pool(short, self.name)[: sampler.scaled(6)]
        return [Case("summarize", [{"text": row["text"]} for row in sample], [None] * len(sample))]

    def ours(self, case, commands):
        return commands.run("ai-map", case.instruction, records=case.records).field("text")

    def lotus(self, case, lotus):
        # A reply that reaches this limit is too long already, so the limit only saves LOTUS time.
        return lotus.run("sem_map", "Summarize {text}", records=case.records, max_tokens=200).field("_map")

    def score(self, cases, answers):
        misses = [
            f"{fault}: {summary!r} for: {source}"
            for source, summary in zip(cases[0].texts, answers[0], strict=True)
            if (fault := scoring.summary_fault(source, summary))
        ]
        return scoring.Score(len(answers[0]) - len(misses), len(answers[0]), misses)


TASKS = [Extraction(), Summaries()]
