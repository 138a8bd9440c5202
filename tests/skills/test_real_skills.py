"""What skills that others have written expect of their runner."""

import sys
import zipfile
from pathlib import Path

import pipebee
from pipebee.registry.tools import for_agent
from support.shell import BIN, run
from support.skills import make_skill, write


def result(*arguments, **options):
    done = run("skill", "run", "root", "s", *arguments, **options)
    assert done.status == 0, done.err
    return done.records[0]["result"]


def call(function, args=None):
    return pipebee.SkillRegistry("root").run_skill("s", function, args)["result"]


def test_piped_input_arrives():
    functions = "import sys\ndef upper(text: str): return text.upper()\ndef read(): return sys.stdin.read()\n"
    make_skill("s", {"copy.sh": "cat", "f.py": functions})
    assert [result(target, input="a b\n") for target in ("copy.sh", "upper", "read")] == ["a b", "A B", "a b\n"]


def test_code_imports_from_its_skill_and_has_no_keys(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "k")
    main = "import os\nfrom scripts.util import N\ndef f(): return [N, os.getenv('OPENAI_API_KEY')]\nprint(N)\n"
    make_skill("s", {"util.py": "N = 7", "main.py": main})
    assert (call("main.py"), call("f"), result("f", "-e", "OPENAI_API_KEY")) == (7, [7, None], [7, "k"])


def test_skills_in_a_dot_folder_are_found_and_none_is_said():
    Path("root").mkdir()
    assert "holds no skills" in run("skill", "list", "root").err
    make_skill("s", root="root/.curated")
    make_skill("old", root="root/.git")
    assert [skill["name"] for skill in pipebee.SkillRegistry("root").list_skills()] == ["s"]


def test_structured_arguments_have_their_types():
    source = """
        from __future__ import annotations
        import dataclasses, datetime, typing

        class Pair(typing.NamedTuple):
            day: datetime.date

        @dataclasses.dataclass
        class Order:
            pairs: dict[str, Pair]

        def year(orders: list[Order | str]):
            return orders[0].pairs["a"].day.year
    """
    make_skill("s", {"f.py": source})
    assert call("year", {"orders": [{"pairs": {"a": {"day": "2027-01-04"}}}]}) == 2027


def test_an_agents_skill_sees_the_users_paths():
    make_skill("s", {"show.sh": 'cat "$1"'})
    write("notes.md", "mine")
    run_skill = for_agent(["root"], None, print)[1][2]
    shown = run_skill.call({"skill_name": "s", "function_name": "show.sh", "args": ["notes.md"]})
    assert shown.structured["text"] == "mine"


def test_the_activated_and_the_chosen_python(monkeypatch):
    make_skill("s", {"f.py": "import os\ndef which(): return os.getenv('WHICH')"})
    for name in ("activated", "chosen"):
        write(f"{name}/bin/python", f'#!/bin/sh\nWHICH={name} exec {sys.executable} "$@"\n').chmod(0o755)
    monkeypatch.setenv("VIRTUAL_ENV", str(Path("activated").resolve()))
    assert (call("which"), result("which", "--python", "chosen")) == ("activated", "chosen")


def test_requirements_of_a_skill_and_of_a_tool_file(monkeypatch, tmp_path):
    with zipfile.ZipFile("honey-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("honey.py", "JARS = 3")
        wheel.writestr("honey-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: honey\nVersion: 1\n")
        wheel.writestr("honey-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("honey-1.dist-info/RECORD", "")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    make_skill("s", {"f.py": "import honey\ndef jars(): return honey.JARS"})
    write("root/s/requirements.txt", "# sweet\nhoney\n")
    assert (call("jars"), run("skill", "check", "root").status) == (3, 0)
    block = '# /// script\n# dependencies = ["pipebee", "honey"]\n# ///\n'
    write("t.py", block + "import honey, pipebee\n@pipebee.tool\ndef jars(): return honey.JARS")
    assert run("mcp-call", f"stdio:{BIN}/mcp-serve t.py", "jars").texts == ["3"]
