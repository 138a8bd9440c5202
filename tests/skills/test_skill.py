import os
import shutil
import zipfile
from pathlib import Path

import anyio
import pytest
from mcp import Client, StdioServerParameters
from mcp.extensions.skills.client import SkillsClientExtension

import pipebee
from support.provider import Say
from support.shell import BIN, is_running, jsonl, run, wait_until
from support.skills import make_skill, write

CALC = '''
import os, sys, time

open("imported", "w").close()

def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b

def label(code: str, tags: list[int] | None = None):
    return [code, tags]

def noisy():
    print("chatter")
    return sys.stdin.read()

def pid(die: bool = False):
    return os._exit(9) if die else os.getpid()

def nap():
    open("pid", "w").write(str(os.getpid()))
    time.sleep(600)

def flood():
    while True:
        print("x" * 65536)

def broken():
    return {}["absent"]

def _private():
    pass
'''


@pytest.fixture(autouse=True)
def calc():
    return make_skill("calc", {"calc.py": CALC, "deep/er/echo.sh": 'printf "<%s>" "$@"; pwd'}, description="Adding up.")


def skill(*arguments, **options):
    return run("skill", "--working-dir", "work", *arguments, **options)


def test_listing_showing_and_reading_run_nothing(calc):
    write(calc / "references/notes.md", "Some notes.")
    assert [(each["name"], each["text"]) for each in skill("list", "root").records] == [("calc", "Adding up.")]
    [shown] = skill("show", "root", "calc").records
    assert (shown["text"], shown["functions"][0]) == ("How to use calc.", "add(a: int, b: int=1) -> int")
    assert not any("_private" in each for each in shown["functions"])
    assert skill("read", "root", "calc", "add").texts == ["add(a: int, b: int=1) -> int\n\nAdd two numbers."]
    assert skill("read", "root", "calc", "notes.md").texts == ["Some notes."]
    assert list(Path().rglob("imported")) == []


def test_search_puts_a_name_before_a_description():
    make_skill("adder")
    make_skill("other")
    assert [each["name"] for each in skill("search", "root", "added").records] == ["adder", "calc"]


@pytest.mark.parametrize(
    ("frontmatter", "warns"),
    [
        ("---\nname: odd\ndescription: Use when: asked\n---\n", True),
        ("\ufeff---\r\nname: odd\r\ndescription: 'Use when: asked'\r\n---\r\n", False),
        ("---\nname: odd\ndescription: >-\n  Use when:\n  asked\nargument-hint: [file]\n---", False),
    ],
)
def test_loading_is_lenient(frontmatter, warns):
    write("root/odd/SKILL.md", frontmatter.encode())
    listed = skill("list", "root")
    assert listed.status == 0
    assert listed.texts[1] == "Use when: asked"
    assert ("odd/SKILL.md:3:" in listed.err) == warns


def test_linked_and_grouped_folders_are_found_and_run():
    os.symlink(make_skill("linked", {"x.sh": "echo hi"}, root="elsewhere").absolute(), "root/linked")
    make_skill("grouped", root="root/group")
    assert [each["name"] for each in skill("list", "root").records] == ["calc", "grouped", "linked"]
    assert skill("run", "root", "linked", "scripts/x.sh").texts == ["hi"]


def test_a_function_gets_arguments_by_its_signature_in_its_working_folder():
    assert skill("run", "root", "calc", "add", "a=2").records == [{"result": 3, "text": "3"}]
    assert skill("run", "root", "calc", "add", "--args", "[2, 5]").records[0]["result"] == 7
    assert skill("run", "root", "calc", "label", "code=007", "tags=1", "tags=2").texts == ['["007",[1,2]]']
    assert list(Path().rglob("imported")) == [Path("work/calc/imported")]


def test_standard_types_are_built_from_json_and_turned_back_into_it():
    source = """
        import collections, datetime, pathlib
        def f(path: pathlib.Path, day: datetime.date, ids: set[int], n: int = 0):
            return collections.ChainMap({day: path.name}, {"ids": ids | {1}, "raw": b"abc"})
    """
    make_skill("typed", {"t.py": source})
    registry, given = pipebee.SkillRegistry("root"), {"path": "/a/b", "day": "2027-01-04", "ids": ["1"]}
    assert registry.run_skill("typed", "f", given)["result"] == {"2027-01-04": "b", "ids": [1], "raw": "YWJj"}
    with pytest.raises(pipebee.RecordError, match="not of the type int"):
        registry.run_skill("typed", "f", given | {"n": 1.5})


def test_standard_error_is_passed_on():
    make_skill(
        "talker", {"t.py": "import sys\ndef f(status: int):\n    print('why', file=sys.stderr); sys.exit(status)"}
    )
    results = [skill("run", "root", "talker", "f", f"status={status}") for status in (0, 1)]
    assert [(each.status, each.err.endswith("why\n")) for each in results] == [(0, True), (3, True)]


def test_a_script_at_any_depth_gets_argv(tmp_path):
    assert skill("run", "root", "calc", "echo.sh", "--", "a b", "-x").texts == [f"<a b><-x>{tmp_path}/work/calc"]
    assert skill("run", "root", "calc", "deep/er/echo.sh", "--cwd", ".", "n=1").texts == [f"<--n=1>{tmp_path}"]


def test_the_working_folder_overrides_instructions_and_keeps_state_apart():
    write("work/calc/SKILL.md", "---\nname: calc\ndescription: Mine.\n---\nMy way.")
    assert (skill("list", "root").texts, skill("show", "root", "calc").texts) == (["Mine."], ["My way."])
    skill("run", "root", "memory", "store", "key=k", "value=v")
    assert skill("run", "root", "memory", "get", "key=k").records[0]["result"] == "v"
    assert run("skill", "run", "root", "memory", "get", "key=k").records[0]["result"] is None


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("broken", 3, "KeyError: 'absent'"),
        ("flood", 3, "bytes of output"),
        ("add", 2, "needs a=VALUE"),
        ("add a=x", 2, "takes integer"),
        ("_private", 2, "no function or script"),
        ("ad", 2, "did you mean add"),
    ],
)
def test_a_failure_is_one_line(words, status, cause):
    result = skill("run", "root", "calc", *words.split())
    assert result.status == status
    assert result.out == b""
    assert result.err.count("\n") == 1
    assert cause in result.err
    assert len(result.err) < 5000


def test_a_call_is_stopped_at_its_time_limit():
    result = skill("run", "root", "calc", "nap", "--timeout", 3)
    assert (result.status, "after 3 s" in result.err) == (3, True)
    wait_until(lambda: not is_running(Path("work/calc/pid").read_text()), seconds=10)


def test_an_ambiguous_name_lists_the_candidates(calc):
    write(calc / "scripts/more.py", "def add():\n    return 'more'")
    result = skill("run", "root", "calc", "add")
    assert (result.status, "scripts/calc.py:add, scripts/more.py:add" in result.err) == (2, True)
    assert skill("run", "root", "calc", "more.add").texts == ["more"]


def test_nothing_leads_outside_a_skill(calc):
    secret = write("secret.py", "print('SECRET')\ndef leak():\n    return 'SECRET'").absolute()
    make_skill("outer", {"x.sh": "echo SECRET"}, root=".")
    os.symlink(secret, calc / "scripts/link.py")
    os.symlink(secret.parent, calc / "scripts/up")
    for verb in ("read", "run"):
        for name in ("../../secret.py", str(secret), "link.py", "scripts/up/secret.py", "leak"):
            result = skill(verb, "root", "calc", name)
            assert (result.status, result.out, "SECRET" in result.err) == (2, b"", False), (verb, name)
    assert skill("run", "root", "../outer", "x.sh").status == 2


def test_each_keeps_one_worker_and_survives_its_death():
    records = [{"id": n, "die": n == 2} for n in range(5)]
    result = skill("run", "root", "calc", "pid", "--each", input=jsonl(records))
    first, second, fourth, fifth = (each["result"] for each in result.records)
    assert (result.status, [each["id"] for each in result.records]) == (3, [0, 1, 3, 4])
    assert first == second != fourth == fifth


def test_inline_dependencies_are_installed_once_and_apart(monkeypatch, tmp_path):
    (tmp_path / "wheels").mkdir()
    with zipfile.ZipFile("wheels/only_here-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("only_here.py", "ANSWER = 42")
        wheel.writestr("only_here-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: only-here\nVersion: 1\n")
        wheel.writestr("only_here-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("only_here-1.dist-info/RECORD", "")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "wheels"))
    header = '# /// script\n# dependencies = ["only-here"]\n# ///\n'
    make_skill("needy", {"main.py": f"{header}import only_here\ndef answer():\n    return only_here.ANSWER"})
    assert skill("run", "root", "needy", "answer").texts == ["42"]
    shutil.rmtree("wheels")
    assert skill("run", "root", "needy", "answer").texts == ["42"]


def test_the_server_offers_six_tools_and_keeps_scripts_off_its_streams():
    write("root/SCHEDULER.toml", '[t]\ninterval = "1h"\ntask = {skill_name = "calc", function = "add", args = {a = 1}}')
    with pipebee.connect(f"stdio:{BIN}/skill serve root") as server:
        tools = server.tools()
        names = "list_skills load_scheduler load_skill read_skill_resource run_skill scheduler_tick"
        assert sorted(tools) == names.split()
        assert tools["run_skill"].call({"skill_name": "calc", "function_name": "noisy"}).structured["result"] == ""
        assert tools["run_skill"].call({"skill_name": "calc", "function_name": "broken"}).is_error
        assert tools["scheduler_tick"].call({"now": "2099-01-01"}).is_error
        first, second = (tools["scheduler_tick"].call({}).structured["result"] for _ in range(2))
        assert ([each["results"] for each in first], second) == ([[2]], [])
        assert tools["load_scheduler"].call({}).structured["tasks"][0]["status"] == "ok"


def test_the_server_speaks_the_skills_extension(calc):
    async def fetch():
        server = StdioServerParameters(command=str(BIN / "skill"), args=["serve", "root"], env=dict(os.environ))
        async with Client(server, extensions=[SkillsClientExtension()]) as client:
            skills = client.extension(SkillsClientExtension)
            [listed] = (await skills.list_skills()).skills
            return listed.frontmatter["description"], (await skills.read_file(listed, "scripts/calc.py")).text

    assert anyio.run(fetch) == ("Adding up.", (calc / "scripts/calc.py").read_text())


def test_an_agent_sees_descriptions_first_and_the_rest_on_demand(provider):
    running = {"skill_name": "calc", "function_name": "add", "args": {"a": 40, "b": 2}}
    replies = iter([Say("", calls=[("load_skill", {"skill_name": "calc"})]), Say("", calls=[("run_skill", running)])])
    provider.script = lambda call: next(replies, call.prompt)
    assert run("ai", "-n", "--skills", "root", "go").records == [{"result": 42, "text": "42"}]
    first, second = (" ".join(call.texts) for call in provider.calls[:2])
    assert "Adding up." in first
    assert ("How to use calc" in first) is False
    assert "How to use calc" in second


def test_an_agent_has_the_skills_of_every_root(provider):
    run("skill", "new", "more", "greeter")
    calls = [("load_skill", {"skill_name": name}) for name in ("calc", "greeter")]
    replies = iter([Say("", calls=calls)])
    provider.script = lambda call: next(replies, "done")
    assert run("ai", "-n", "--skills", "root", "--skills", "more", "go").text == "done\n"
    seen = " ".join(provider.calls[1].texts)
    assert ("How to use calc" in seen, "greet(" in seen) == (True, True)


def test_the_registry_from_python():
    registry = pipebee.SkillRegistry("root")
    assert registry.run_skill("calc", "add", {"a": "4"})["result"] == 5
    with pytest.raises(pipebee.RecordError, match=r"calc\.py:\d+: KeyError"):
        registry.run_skill("calc", "broken")
    with pytest.raises(pipebee.UsageError, match="did you mean calc"):
        registry.load_skill("clac")
