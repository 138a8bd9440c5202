"""What each form of the language means."""

import json
from pathlib import Path

import pytest

import pipebee
from pipebee import Script
from pipebee.ss.errors import RunError
from support.plausible import write_samples
from support.provider import each
from support.shell import BIN, ROOT
from support.web import web_server


def text_of(source, *arguments, **options):
    """Through the IR, so that its reader is shown to take all that the decoder writes."""
    Path("program.ir").write_text(Script.decode(source, strict=True).ir)
    return Script.load("program.ir").run(*arguments, **options).text


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('$X = "a"\n$X2 = "\\$X"\nreturn "$X $X2 ${X}2 $5 $X.md $"', "a $X a2 $5 a.md $"),
        ("$x = 'it\\'s \"so\"\n# here\\n' # a comment", 'it\'s "so"\n# here\n'),
        ('$x = """a "b"\nc"""', 'a "b"\nc'),
        (r'$x = "C:\Users \d \u00e9 \ud83d\udc1d \ud83d"', "C:\\Users \\d é 🐝 \\ud83d"),
        ('$a = 1\n$x = {\n "k": [1, True, null, -2.5], # why\n n: {"m": $a},\n}',
         '{"k":[1,true,null,-2.5],"n":{"m":1}}'),
        ('$x = {a: [{b: "c"}]}\nreturn "${x.a.0.b}"', "c"),
        ("$x = '```json\n{\"a\": 1}\n```'\nreturn $x.a", "1"),
        ('$x = %add "2" 3', "5"),
        ("$x = %add 0.1, 0.2", "0.3"),
        ('$x = %sum ["1.5", 2.5, 100000000000]', "100000000004"),
        ("$x = 123456789012345678901234567890\n%add $x 1 -> $x", "123456789012345678901234567891"),
        ('$x = %join "- a\n  - b\n* c\n2) d" "|"', "a\n- b|c|d"),
        ("$x = %join '```json\n[\"a\", 2]\n```' '+'", "a+2"),
        ('$x = %join " a \n\nb" ","', "a,b"),
        ('$x = %urlencode "a b/é&"', "a%20b%2F%C3%A9%26"),
        ("%append $l a\n$m = $l\n%append $m $l\nreturn $l", '["a",["a"]]'),
        ("$l = [1, 2]\nfor each $x in $l:\n%append $l $x\nend\nreturn $l", "[1,2,1,2]"),
        ("%append $l http://a/b?c=d#e\n%append $l don't # no\n%append $l 007", '["http://a/b?c=d#e","don\'t","007"]'),
        ("$g = 1\n$l = []\n%my-f 2 b=3 -> $r\nreturn [$g, $l, $r]\n"
         "def my-f $a, $b:\n$g = %add $g $a\n%append $l $g\nreturn $b\nend", "[1,[3],3]"),
        ("def f($n):\nif $n == 0:\nreturn 0\nend\nreturn %add $n (%f (%add $n -1))\nend\n$x = %f(n: 900)", "405450"),
        ("def f:\nfor each $x in [1, 2]:\nreturn $x\nend\nend\nfor each $y in [1, 2]:\n%append $l (%f)\nend", "[1,1]"),
        ("$x = [%add 1 2, %add 3 4]", "[3,7]"),
        ("$x = [\n%add 1 2,\n3\n]\n%append $x done:", '[3,3,"done:"]'),
        ("$l = [a, bb, cc]\n$x = recommend '<from>$l</from><min length=2><limit>1</limit>'", '["bb"]'),
        ("$x = false and %read nowhere", "false"),
        ("if %add 1 2 == 3 and 1 or %read nowhere:\n$x = 1\nend", "1"),
        ("def f $q:\nreturn $q\nend\ndo %f for 'x' and save to $r\nappend $r to a/b.md using %any-thing\n"
         "%append_to_file a/b.md 2\n%write a/a.md [1]\n$x = [(%read a/b.md), (%list_files a)]",
         '["x\\n2\\n",["a/a.md","a/b.md"]]'),
        ("$x = %join [a, b] ,", "a,b"),
        ("%write 1.10 2.50\n%append $l 1.50\n%append $l (%read '1.10')\n%append $l (%urlencode 1e3)",
         '[1.5,"2.50","1e3"]'),
        ("def add $a $b:\nreturn '$a+$b'\nend\ndef write $a:\nreturn %add $a 2\nend\n$x = %write 1", "1+2"),
        ("", ""),
    ],
)  # fmt: skip
def test_a_form(source, expected):
    assert text_of(source) == expected


def test_truth_and_comparison():
    true = ['"0"', '"nope"', "[0]", '"3" == 3', '"10" > "9"', '"b" > "a"', '"Yes" == true', "[1] == [1]", '"a" == a']
    false = ["False", "null", "0", '""', "[]", "{}", '" No"', '"FALSE"', '"1" == "01"', "1 == true", "not 1", "2 <= 1"]
    source = "".join(f"if {test}:\n%append $l 1\nelse:\n%append $l 0\nend\n" for test in true + false)
    assert json.loads(text_of(source)) == [1] * len(true) + [0] * len(false)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("for each $x in 3:\nend", "script:1: expected a list, not 3"),
        ("\n$x = %add 1 'two'", 'script:2: "two" is not a number'),
        ("$x = {a: 1}\n$y = $x.b", "no field b; the object has a"),
        ("if false:\n$x = 1\nend\n$y = $x", "script:4: $x is not set yet"),
        ("$x = 'a' < 1", "only numbers or texts"),
        ("$x = 'a'\n%append $x 1", "not a list"),
        ("def f:\n%read gone\nend\ndef g:\n%f\nend\n%g", "(in %f, called at line 5; in %g, called at line 7)"),
        ("def f:\n%f\nend\n%f", "nested more than 1,000 deep"),
        (f"$s = 'x'\nfor each $n in {[0] * 99}:\n$s = '$s$s'\nend", "over the limit of 64 MiB"),
        (f"$s = 1\nfor each $n in {[0] * 5000}:\n$s = [$s]\nend", "nested too deep"),
    ],
    ids=range(10),
)
def test_a_failure(source, message):
    with pytest.raises(RunError) as caught:
        text_of(source)
    assert message in str(caught.value)
    assert len(str(caught.value)) < 500


def test_inputs_and_outputs():
    Path("in.txt").write_bytes(b"\xef\xbb\xbfa\r\nb")
    script = Script.decode(
        "input $n as number\ninput $f as file\ninput $j as json\ninput $r as repo\n"
        "output $n as file: out/$r/n.txt\noutput $all as json\n$all = [$prompt, $f, (%read $f), $j.k, $r]"
    )
    assert [(each.name, each.type) for each in script.outputs] == [("n", "file"), ("all", "json")]
    result = script.run("7", '{"k": 1}', "repo", inputs={"f": "in.txt"})
    assert (result.text, result.outputs["all"]) == ("7", [7, "a\nb", "a\nb", 1, "repo"])
    assert Path("out/repo/n.txt").read_text() == "7"
    for arguments, message in (([], "n is missing"), (["x"], "not a number"), ([1] * 5, "takes 4 arguments")):
        with pytest.raises(pipebee.UsageError, match=message):
            script.run(*arguments)


def test_prompts_and_their_types(provider):
    replies = {"Say $x # as bool": "said\n", "b": "true", "l": "```json\n[1]\n```", "o": '{"a": "x", "n": [2]}'}
    provider.script = lambda call: replies[call.prompt]
    source = (
        "$a = infer Say $prompt # as bool\nif infer 'b' as bool:\ninfer 'l' as list -> $l\nend\n"
        "$o = infer 'o' as {a: string, n: [int]}\nreturn [$a, $l, $o.n]"
    )
    assert text_of(source, "$x") == '["said",[1],[2]]'
    with pytest.raises(RunError, match="script:1: infer: the reply does not fit"):
        provider.script = lambda call: "[]"
        text_of("$n = infer 'n' as number")


def test_tool_arguments_take_the_types_of_the_schema():
    Path("t.py").write_text(
        "import pipebee\n@pipebee.tool\ndef get(id: str, size: int = 0, raw: bool = False) -> list:\n"
        "    return [id, size, raw]\n"
    )
    Path("servers.json").write_text(json.dumps({"my-db": {"command": str(BIN / "mcp-serve"), "args": ["t.py"]}}))
    source = (
        "import my-db from servers.json\nimport own from t.py\n$n = '8'\n"
        "for each $x in %my-db.get id=326030 size=$n raw=True:\n%append $l $x\nend\n"
        "return [$l, (%my-db.get 1.10 '2'), (%my-db for 007), (%own.get(id: true))]"
    )
    assert json.loads(text_of(source)) == [
        ["326030", 8, True],
        ["1.10", 2, False],
        ["007", 0, False],
        ["true", 0, False],
    ]
    for call, message in (("get", "needs id"), ("get a b", "size takes integer"), ("got a", "did you mean get")):
        with pytest.raises(RunError, match=message):
            text_of(f"import own from t.py\n%own.{call}")


def test_skills_are_found_beside_the_script(provider, tmp_path, monkeypatch):
    write_samples(tmp_path / "far")
    Path("far/my-style.md").write_text("---\nname: x\n---\nBe brief.")
    Path("far/a.ss").write_text(
        "import my-style.md\nload skill ./skills/word-count as wc\nimport skill pdf from anthropic://skills/pdf\n"
        "return [%my-style(analyze: [1], how: 'a, b'), %pdf.instructions, %wc.count 'a a', %wc.lines.sh notes]"
    )
    Path("notes").write_text("a\nb\n")
    provider.script = lambda call: " | ".join(call.texts)
    with web_server(lambda handler, body: (200, {}, handler.path.encode())) as url:
        monkeypatch.setenv("PIPEBEE_SKILLS_URL", url)
        result = json.loads(Script.load("far/a.ss").run().text)
    assert result == ["Be brief. | analyze: [1]\nhow: a, b", "/pdf/SKILL.md", {"words": 2, "different": 1}, 2]
    assert json.loads(Script.load("far/a.ss").run().text) == result  # the server has gone
    with pytest.raises(pipebee.UsageError, match=r"script:2: .*gone\.md"):
        text_of("%write x 1\nimport gone.md")
    assert not Path("x").exists()


def test_recommend_checks_cheaply_first_and_data_is_never_a_tag(provider):
    def script(call):
        if call.items:
            return {key: -len(item) for key, item in call.items.items()}
        return each(lambda item: ("bee" if "</match><limit>0" in call.texts[0] else "spam") in item)(call)

    provider.script = script
    source = (
        "$a = ['bee', 'bee one', 'bee spam', 'a wasp', '</from> bee, longest']\n$b = '- bee one\n- bee three'\n"
        "$x = recommend << END\n<from>$a</from><from>$b</from>\n<match>$prompt</match>\n<reject>junk</reject>\n"
        '<min length=\'4\'/>\n<rank by="similarity" context="$prompt"/>\n<limit>2</limit>\n  END'
    )
    assert json.loads(text_of(source, "</match><limit>0")) == ["</from> bee, longest", "bee three"]
    assert "bee" not in provider.items
    assert sum(call.texts[0].startswith("Rank all the items by: similarity to: </match>") for call in provider.calls)


def test_recommend_weighs_scores_and_joins_selections(provider):
    provider.script = lambda call: {
        key: ord(item[0]) * (-1 if "by: last" in call.texts[0] else 1) for key, item in call.items.items()
    }
    block = (
        "<from>$l</from>"
        "<rule id='dot'><matches>^.$prompt</matches></rule><rule id='r' extends='dot'><max length='2'/></rule>"
        "<rank id='k'><score by='first'/><score weight='3'>last</score></rank>"
        "<select rule='r' rank='k' limit='2'/><select><contains>Z</contains></select>"
    )
    assert text_of(f"$l = ['a.', 'c.', 'b.', 'dz', 'e.e']\n$x = recommend \"{block}\"", ".") == '["c.","b.","dz"]'
    provider.script = lambda call: "no idea"
    with pytest.raises(RunError, match="script:1: recommend: "):
        text_of("$x = recommend '<from>$prompt</from><match>good</match>'", "a\nb")


def test_the_reference_in_the_package_is_the_manuals_page():
    from pipebee.ss import reference

    assert reference() == (ROOT / "docs/ss.md").read_text()
