"""One LOTUS operator, run by LOTUS's own Python: a job on standard input, and rows and usage on standard output."""

import contextlib
import json
import sys
import time
from collections import Counter

import lotus
import numpy
import pandas
from lotus.models import LM

usage = Counter()


class CountingLM(LM):
    def _update_stats(self, response, is_cached=False):
        if isinstance(response, Exception):
            raise response
        usage["requests"] += 1
        usage["input_tokens"] += response.usage.prompt_tokens
        usage["reused_tokens"] += getattr(response.usage.prompt_tokens_details, "cached_tokens", 0) or 0
        usage["output_tokens"] += response.usage.completion_tokens


job = json.load(sys.stdin)
with contextlib.redirect_stdout(sys.stderr):
    model = CountingLM(
        f"openai/{job['model']}",
        api_base=job["address"],
        api_key=job["key"],
        temperature=0,
        max_tokens=job["max_tokens"],
        max_batch_size=job["jobs"],
        extra_body={"chat_template_kwargs": {"enable_thinking": False}},
    )
    lotus.settings.configure(lm=model, enable_cache=False)
    numpy.random.seed(0)  # sem_topk draws its pivots at random
    operator = getattr(pandas.DataFrame(job["records"]), job["operator"])
    started = time.perf_counter()
    frame = operator(*job["arguments"], **job["options"])
    usage["seconds"] = time.perf_counter() - started
json.dump({"rows": json.loads(frame.to_json(orient="records")), "usage": usage}, sys.stdout)
