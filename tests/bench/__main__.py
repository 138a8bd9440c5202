import argparse
import compileall
import os
import platform
import tempfile
from importlib import import_module

from bench.harness import Bench
from support.provider import Provider
from support.shell import ROOT

MODULES = "plumbing operators shapes formats attachments media tools skills"
MODULES += " scripts debugger web bees cluster judgement"
SUITES = {name: suite for each in MODULES.split() for name, suite in import_module(f"bench.{each}").SUITES.items()}

parser = argparse.ArgumentParser(prog="make bench BENCH=...")
parser.add_argument("--data", metavar="CSV", help="messages in a column named text; the default is made-up ones")
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of: {', '.join(SUITES)}")
arguments = parser.parse_args()
if unknown := set(arguments.suites) - SUITES.keys():
    parser.error(f"no suite {min(unknown)}")

# An installed package has its bytecode, as the peers do. Under PYTHONDONTWRITEBYTECODE a changed file has none.
compileall.compile_dir(ROOT / "src", quiet=1)
print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}.")
print("Times and costs are plumbing: they say nothing of a model's judgement.")
with tempfile.TemporaryDirectory() as folder, Provider(keep_calls=False, slots=32) as provider:
    for name in arguments.suites or SUITES:
        SUITES[name](Bench(folder, provider), arguments.data)
