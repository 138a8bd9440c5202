import pytest

from pipebee.llm.text_tool_calls import find_calls
from support.shell import ROOT, run

CALL = '{"name": "add", "arguments": {"a": 1, "b": 2}}'
TOOLS = ROOT / "examples/tools.py"


@pytest.mark.parametrize(
    "text",
    [
        f"Let me see.\n<tool_call>\n{CALL}\n</tool_call>",
        f"<tool_call>{CALL}",
        f"[TOOL_CALLS][{CALL}]",
        '[TOOL_CALLS]add[ARGS]{"a": 1, "b": 2}',
        '<|python_tag|>{"name": "add", "parameters": {"a": 1, "b": 2}}',
        '<function=add>{"a": 1, "b": 2}</function>',
        "<tool_call>\n<function=add>\n<parameter=a>\n1\n</parameter>\n<parameter=b>2</parameter></function></tool_call>",
        CALL,
        f"```json\n{CALL}\n```",
    ],
)
def test_each_familys_way_of_writing_a_call(text):
    assert [(call.name, call.arguments) for call in find_calls(text, ["add"], "c")] == [("add", {"a": 1, "b": 2})]


@pytest.mark.parametrize(
    "text",
    ["It is 3.", '{"name": "Ada", "args": {}}', '{"name": "add"}', "Calls open with `<tool_call>` in that model."],
)
def test_an_answer_is_no_call(text):
    assert find_calls(text, ["add"], "c") == ()


def test_a_call_in_text_is_run(provider):
    provider.script = lambda call: (
        f"<tool_call>{CALL}</tool_call>" if provider.requests == 1 else f"It is {call.prompt}"
    )
    assert run("ai", "-n", "--tool", TOOLS, "1 + 2?").text == "It is 3.0\n"


def test_a_call_that_cannot_be_read_is_never_the_answer(provider):
    provider.script = lambda call: "<tool_call>add(1, 2)</tool_call>"
    result = run("ai", "-n", "--tool", TOOLS, "1 + 2?")
    assert (result.status, result.out, "tool call cannot be read" in result.err) == (3, b"", True)
