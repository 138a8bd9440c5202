from pathlib import Path

import skills_ref

from support.shell import run
from support.skills import make_skill, write

FRONTMATTERS = {
    "plain": "name: plain\ndescription: Fine.",
    "full": "name: full\ndescription: >-\n  Two\n  lines.\nlicense: MIT\nallowed-tools: Bash\nmetadata:\n  a: b",
    "données": "name: données\ndescription: Fine.",
    "007": "name: 007\ndescription: Fine.",
    "longest": f"name: longest\ndescription: {'x' * 1024}",
    "too-long": f"name: too-long\ndescription: {'x' * 1025}",
    "needs": f"name: needs\ndescription: Fine.\ncompatibility: {'x' * 501}",
    "Upper": "name: Upper\ndescription: Fine.",
    "two--hyphens": "name: two--hyphens\ndescription: Fine.",
    "under_score": "name: under_score\ndescription: Fine.",
    "n" * 65: f"name: {'n' * 65}\ndescription: Fine.",
    "misnamed": "name: other\ndescription: Fine.",
    "nameless": "description: Fine.",
    "silent": "name: silent\ndescription: ''",
    "colon": "name: colon\ndescription: Use when: asked",
    "flow": "name: flow\ndescription: Fine.\nallowed-tools: [Bash, Read]",
    "vendor": "name: vendor\ndescription: Fine.\nmodel: some",
    "twice": "name: twice\nname: twice\ndescription: Fine.",
    "empty": "",
}


def test_check_agrees_with_the_reference_validator():
    for name, frontmatter in FRONTMATTERS.items():
        write(f"root/{name}/SKILL.md", f"---\n{frontmatter}\n---\nBody.\n")
    write("root/marked/SKILL.md", "\ufeff---\nname: marked\ndescription: Fine.\n---\n")
    write("root/bare/SKILL.md", "# No frontmatter")
    result = run("skill", "check", "root")
    invalid = {folder.name for folder in Path("root").iterdir() if skills_ref.validate(folder)}
    assert result.status == 1
    assert {each["skill"] for each in result.records} == invalid
    assert len(invalid) == 16
    assert all(each["fix"] for each in result.records)


def test_fix_mends_what_has_one_mending_and_keeps_the_rest():
    path = write("root/mine/SKILL.md", "\ufeff---\nname: Mine\n# a note\ndescription: Use when: asked\n---\nBody.\n")
    assert run("skill", "check", "root", "--fix").status == 0
    assert skills_ref.read_properties(path.parent).to_dict() == {"name": "mine", "description": "Use when: asked"}
    assert (path.read_text().endswith("---\nBody.\n"), "# a note" in path.read_text()) == (True, True)
    assert vars(run("skill", "check", "root")) == {"status": 0, "out": b"", "err": ""}


def test_fix_leaves_what_it_would_have_to_guess():
    text = "---\nname: mine\ndescription: Fine.\nmetadata:\n  author: me\n  note: see: this\n---\n"
    path = write("root/mine/SKILL.md", text)
    assert (run("skill", "check", "root", "--fix").status, path.read_text()) == (1, text)


def test_undeclared_imports_and_a_bad_schedule_are_found():
    declared = '# /// script\n# dependencies = ["PyYAML"]\n# ///\nimport yaml, os, c, a\n'
    optional = "try:\n    import rich\nexcept ImportError:\n    pass\n"
    make_skill("s", {"a.py": "import json\nimport requests\ndef f(x): pass", "b.py": declared, "c.py": optional})
    write(
        "root/SCHEDULER.toml",
        """
        [never]
        schedule = "munday 9am"
        task = {run = "true"}
        [lacking]
        interval = "5m"
        task = {skill_name = "s", function = "f"}
        """,
    )
    write("root/s/references/requests.md", "")
    imports, through_a, never, lacking = run("skill", "check", "root").records
    assert (imports["line"], imports["text"]) == (2, "requests is imported but not declared")
    assert (through_a["file"].endswith("b.py"), through_a["text"]) == (True, imports["text"])
    assert ("task never" in never["text"], lacking["text"]) == (True, "task lacking: f needs x")


def test_a_new_skill_is_valid_runs_and_replaces_nothing():
    assert run("skill", "new", "root", "greeter", "-d", "Use when: greeting").status == 0
    assert (skills_ref.validate(Path("root/greeter")), run("skill", "check", "root").status) == ([], 0)
    assert run("skill", "run", "root", "greeter", "greet", "--each", input="you\n").texts == ["Hello, you!"]
    assert [run("skill", "new", "root", name).status for name in ("greeter", "../up", "Bad")] == [2, 2, 2]
