"""A mind for browser.py with no model in it. It answers "where is NAME defined?" by rule.

It uses nothing of pipebee: a mind is any program that answers each line of JSON with another.
"""

import json
import re
import sys
from xml.etree import ElementTree


def resolve(succeeded, summary):
    return "resolve", {"outcome": "succeeded" if succeeded else "failed", "summary": summary}


def decide(goal, view, actions):
    if not (asked := re.search(r"where is (\w+)", goal, re.IGNORECASE)):
        return resolve(False, 'I only know how to answer "where is NAME defined?"')
    name = asked[1]
    if results := view.findall("results/result"):
        answers = [result.text for result in results if result.get("outcome") == "succeeded"]
        return resolve(answers, "\n".join(answers) or f"{name} is not defined in this project.")
    if "dispatch" in actions:
        return "dispatch", {"bees": [{"cell": "project", "goal": goal}]}
    if "find" in actions:
        if (seen := view.findtext("observations/observation")) is None:
            return "find", {"text": name}
        if not seen.startswith("Found in: "):
            return resolve(False, f"No file mentions {name}.")
        return "send_readers", {"paths": seen.removeprefix("Found in: ").split(", "), "goal": goal}
    path, definition = view.find("cell/module").get("path"), view.find(f"cell/module/definition[@name='{name}']")
    if definition is None:
        return resolve(False, f"{path} only mentions {name}.")
    if not definition.text:
        return "unfold", {"name": name}
    return resolve(True, f"{path}:{definition.get('line')}: {definition.text.strip().splitlines()[0]}")


for line in sys.stdin:
    turn = json.loads(line)
    view = ElementTree.fromstring(f"<view>{turn['view']}</view>")
    action, args = decide(turn["goal"], view, [each["name"] for each in turn["actions"]])
    print(json.dumps({"bee": turn["bee"], "action": action, "args": args}), flush=True)
