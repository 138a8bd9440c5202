"""A script and sample files under which any documented example can run."""

import json
import re
import shutil
import subprocess

from support.shell import ROOT

_BY_TYPE = {"string": "some text", "integer": 1, "number": 1.5, "boolean": True, "null": None}
SCRIPT = """\
# Answer a question.
input $question as string
output $answer as string

$answer = infer "Answer briefly: $question"
"""


def instance(schema, root):
    """The simplest value that fits a schema."""
    if "$ref" in schema:
        return instance(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if "anyOf" in schema:
        return instance(schema["anyOf"][0], root)
    if "enum" in schema or "const" in schema:
        return schema["enum"][0] if "enum" in schema else schema["const"]
    if schema["type"] == "object":
        return {name: instance(child, root) for name, child in schema["properties"].items()}
    return [instance(schema["items"], root)] if schema["type"] == "array" else _BY_TYPE[schema["type"]]


def decision(call):
    """A bee takes its first action once, and then resolves."""
    first = json.loads(call.texts[0].partition("\nActions:\n")[2].split("\n")[0])
    if first["name"] == "resolve" or "</results>" in call.prompt or "</observations>" in call.prompt:
        return {"action": "resolve", "args": {"outcome": "succeeded", "summary": "some text"}}
    schema = first["parameters"]
    args = {name: instance(schema["properties"][name], schema) for name in schema.get("required", ())}
    return {"action": first["name"], "args": args}


def plausible(call):
    """An answer of the shape that was asked for. Every record meets every criterion."""
    if call.texts[0].startswith("You are a bee"):
        return decision(call)
    if call.texts[0].startswith("You write scripts"):
        return f"It asks the model once.\n\n```ss\n{SCRIPT}```"
    if call.prompt.startswith("Sort by: "):
        return {"quantity": "relevance", "unit": "none", "first": "highest"}
    if call.items and call.texts[0].startswith("Rank"):
        return {"ranking": sorted(call.items, key=lambda key: str(call.items[key]))}
    if schema := call.body.get("response_format", {}).get("json_schema", {}).get("schema"):
        return instance(schema, schema)
    if call.items and call.texts[0].startswith("Labels: "):
        return dict.fromkeys(call.items, next(iter(json.loads(call.texts[0].split("\n")[0].removeprefix("Labels: ")))))
    if call.texts[0].startswith("Classify"):
        listed = re.search(r"\n- ([^:\n]+)", call.texts[0]) or re.search(r": ([^,\n]+)[^\n]*\?$", call.prompt)
        return listed[1]
    if call.texts[0].startswith("You are given"):
        return "No" if "Above all" in call.texts[0] or "mean the same" in call.prompt else "Yes"
    if call.items:
        return dict.fromkeys(call.items, "Criterion:" in call.texts[0] if " or false" in call.texts[0] else "some text")
    return "some text"


def write_samples(folder):
    """The files that examples name."""
    for source in ("examples", "tests/samples"):
        shutil.copytree(ROOT / source, folder, dirs_exist_ok=True)
    shutil.copy(ROOT / "examples/docs/caching.md", folder / "notes.md")
    subprocess.run(["git", "init", "--quiet", folder], check=True)
