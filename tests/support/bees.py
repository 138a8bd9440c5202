"""Decisions for scripted bees."""


def do(action, **args):
    return {"action": action, "args": args}


def dispatch(cell, count=1, **order):
    return do("dispatch", bees=[{"cell": cell, "goal": f"goal {n}", **order} for n in range(1, count + 1)])


def of_kind(events, kind):
    return [event for event in events if event["event"] == kind]


DONE = do("resolve", outcome="succeeded", summary="done")
