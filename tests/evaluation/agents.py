"""`ai` with the tools of a real MCP server. An answer is right if it has the code that only the right calls give."""

import random
import shlex
from collections.abc import Callable
from dataclasses import dataclass

from evaluation import scoring, shop_server
from evaluation.shop_server import code
from evaluation.task import Case, Task
from support.shell import BIN

RECORDS_FOR_EACH_GOAL = 8  # a goal takes two or three requests, each with a long reply
SERVER = "stdio:" + shlex.join([str(BIN / "mcp-serve"), shop_server.__file__])


@dataclass
class Goals(Task):
    """`goal` makes a prompt and its code from an order's number and a sum of dollars."""

    name: str
    goal: Callable
    group = "agents"
    file = None
    without_lotus = "it has no MCP client"

    def cases(self, sampler):
        draw = random.Random(f"{self.name} {sampler.half}")
        count = max(2, sampler.records // RECORDS_FOR_EACH_GOAL)
        goals = [self.goal(draw.randrange(1000, 10000), draw.randrange(5, 100)) for _ in range(count)]
        return [Case("", [{"prompt": prompt} for prompt, _ in goals], [gold for _, gold in goals])]

    def ours(self, case, commands):
        return commands.run("ai", "--mcp", SERVER, "--max-turns", "5", records=case.records).field("text")

    def score(self, cases, answers):
        gold = cases[0].gold
        found = [wanted if wanted in (text or "") else text for wanted, text in zip(gold, answers[0], strict=True)]
        return scoring.exact(cases[0].texts, gold, found)


def one_call(order, dollars):
    return f"What is the tracking code of order {order}?", code("T", order)


def two_calls(order, dollars):
    return f"What is the loyalty card number of the customer who placed order {order}?", code("L", code("C", order))


def action(order, dollars):
    if dollars % 2:
        return f"Give ${dollars} back on order {order}, and tell me the receipt number.", code(
            "R", f"{order} {dollars}"
        )
    return f"Order {order} is no longer wanted. Cancel it, and tell me the receipt number.", code("R", order)


TASKS = [Goals("agent-lookup", one_call), Goals("agent-chain", two_calls), Goals("agent-action", action)]
