"""Telling whether two shops list the same product: pair by pair, and by ai-dedupe."""

from itertools import combinations

from evaluation import scoring
from evaluation.data import PRODUCTS, EvaluationError, shuffled
from evaluation.filters import Verdicts
from evaluation.task import CLOSED_REPLY_TOKENS, Case, Task


def describe(product):
    details = [f"{name}: {product[key]}" for key, name in (("brand", "brand"), ("modelno", "model")) if key in product]
    return "; ".join([product["title"], *details])


def read_pairs(sampler):
    pairs = []
    for row in sampler.read(PRODUCTS):
        a, b = describe(row["a"]), describe(row["b"])
        first, second = ("".join(scoring.words(row[side].get("modelno", ""))) for side in "ab")
        pair = {"text": f"{a}\n{b}", "a": a, "b": b, "same": row["same"], "brand": row["a"].get("brand")}
        pairs.append(pair | {"models_agree": first == second if first and second else None})
    return pairs


class Products(Verdicts):
    """Just the labelled pairs, as records with fields a and b. ai-join would choose pairs that have no label."""

    name, group, file = "products", "matching", PRODUCTS

    def cases(self, sampler):
        shares = {True: 0.3, False: 0.7}
        sample = sampler.stratified(read_pairs(sampler), self.name, lambda row: row["same"], shares, sampler.scaled(32))
        records = [{"a": row["a"], "b": row["b"]} for row, _ in sample]
        return [Case("a and b are the same product", records, [same for _, same in sample])]

    def ours(self, case, commands):
        return commands.run("ai-filter", case.instruction, "-f", "a", "-f", "b", records=case.records).kept()

    def lotus(self, case, lotus):
        claim = "{a} and {b} are the same product"
        return lotus.run("sem_filter", claim, records=case.records, max_tokens=CLOSED_REPLY_TOKENS).kept()


class Duplicates(Task):
    """Both listings of some products, and for two in three of them a listing that is labelled as another product.

    Each product has a brand of its own, so that the pairs without a label are safely different. With so few
    pairs one wrong label would show, so a pair is used only if its model numbers bear its label out.
    """

    name, group, file = "duplicates", "matching", PRODUCTS
    without_lotus = "sem_dedup uses an embedding model and a threshold, not the language model"

    def cases(self, sampler):
        pairs = [pair for pair in read_pairs(sampler) if pair["same"] == pair["models_agree"]]
        same = [pair for pair in pairs if pair["same"]]
        matched = {pair["b"] for pair in same}
        near_misses = {pair["a"]: pair["b"] for pair in pairs if not pair["same"] and pair["b"] not in matched}
        usable = [pair for pair in same if pair["brand"] and pair["a"] in near_misses and pair["a"] != pair["b"]]
        by_brand = {}
        for pair in sampler.pool(usable, self.name):
            by_brand.setdefault(pair["brand"], pair)
        if len(by_brand) < (count := sampler.scaled(6)):
            raise EvaluationError(f"the data has only {len(by_brand)} products for {self.name}; lower --records")
        groups = {}
        for number, pair in enumerate(list(by_brand.values())[:count]):
            groups[pair["a"]] = groups[pair["b"]] = 2 * number
            if number % 3 < 2:
                groups[near_misses[pair["a"]]] = 2 * number + 1
        texts = shuffled(groups, self.name)
        return [Case("the same product", [{"text": text} for text in texts], [groups[text] for text in texts])]

    def ours(self, case, commands):
        return commands.run("ai-dedupe", "--groups", case.instruction, records=case.records).field("group")

    def score(self, cases, answers):
        gold, verdicts = scoring.same_group(cases[0].gold), scoring.same_group(answers[0])
        score = scoring.exact(map(" | ".join, combinations(cases[0].texts, 2)), gold, verdicts)
        found = scoring.matches(gold, verdicts)
        return scoring.Score(score.right, score.total, score.misses, found, independent=False, note="pairs; go by F1")


TASKS = [Products(), Duplicates()]
