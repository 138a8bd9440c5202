"""The plumbing of the agent tasks in `make eval`, with the stand-in for a model."""

import json
import re

from evaluation import agents
from evaluation.data import Sampler
from evaluation.systems import Commands
from support.provider import Say


def test_only_the_right_calls_to_the_real_server_score(provider, tmp_path):
    task = agents.TASKS[1]
    [case] = task.cases(Sampler(tmp_path, "tune", 16))

    def model(call):
        last = call.texts[-1]
        if last == case.texts[1]:
            return "It is L12345."
        if last == case.texts[0]:
            return Say("", calls=[("get_order", {"order_id": int(re.search(r"\d+", last)[0])})])
        if "tracking_code" in last:
            return Say("", calls=[("get_customer", {"customer_id": json.loads(last)["customer_id"]})])
        return f"It is {json.loads(last)['loyalty_card']}."

    provider.script, commands = model, Commands("compat:m")
    score = task.score([case], [task.ours(case, commands)])
    assert (score.right, score.total, commands.usage.requests) == (1, 2, 4)
