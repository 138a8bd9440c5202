"""Requests that are corrected, replies that are understood, and estimates that learn."""

import json

import pytest

import pipebee
from pipebee.llm.client import Client, Settings
from pipebee.llm.providers import body_for, chat, embeddings
from pipebee.llm.sending.calls import ChatCall
from pipebee.llm.traits import traits_of
from pipebee.llm.types import EmbeddingRequest, Message, Request, ToolCall, ToolSpec
from support.provider import Http, Say
from support.shell import run

HELLO = (Message("user", "hi"),)
ROUTINE = Request(HELLO, 4096, plain=True, skip_thinking=True, top_tokens=5)
TOOLS = (ToolSpec("t", "", {"type": "object"}),)


def streamed(spec, request):
    with Client("ai", Settings(spec)) as client:
        return "".join(client.exchange(client.model(), request, stream=True))


@pytest.mark.parametrize(
    ("spec", "is_wrong", "complaint"),
    [
        ("compat:m", lambda b: "max_tokens" in b, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'."),
        ("compat:o3", lambda b: "max_tokens" not in b, "Unrecognized request argument: max_completion_tokens"),
        ("compat:m", lambda b: b["stream"], "Your organization must be verified to stream this model."),
        ("compat:m", lambda b: "stream_options" in b, "Unrecognized request argument supplied: stream_options"),
        ("compat:m", lambda b: "temperature" in b, "Unsupported value: 'temperature' does not support 0"),
        ("compat:m", lambda b: "logprobs" in b, "`logprobs` is not supported with this model"),
        ("compat:o3", lambda b: "reasoning_effort" in b, "Unsupported value: 'low' is not supported with this model"),
        ("anthropic", lambda b: "thinking" in b, '"thinking.type.disabled" is not supported for this model'),
        ("gemini", lambda b: "thinkingConfig" in b["generationConfig"], "Thinking level MINIMAL is not supported"),
        ("compat:m", lambda b: b["max_tokens"] > 2048, "This model supports at most 2048 completion tokens"),
        ("compat:m", lambda b: b["max_tokens"] > 512, "`max_tokens` must be less than or equal to `512`"),
        (
            "compat:m",
            lambda b: b["max_tokens"] > 4086,
            "'max_tokens' or 'max_completion_tokens' is too large: 4096. This model's maximum context length is "
            "4096 tokens and your request has 10 input tokens",
        ),
        (
            "compat:m",
            lambda b: b["max_tokens"] > 4086,
            "`inputs` tokens + `max_new_tokens` must be <= 4096. Given: 10 `inputs` tokens and 4096 `max_new_tokens`",
        ),
    ],
)
def test_a_refused_parameter_is_corrected_once_and_remembered(provider, spec, is_wrong, complaint):
    provider.script = lambda call: Http(400, {"error": {"message": complaint}}) if is_wrong(call.body) else "ok"
    assert (streamed(spec, ROUTINE), provider.requests) == ("ok", 2)
    assert (streamed(spec, ROUTINE), provider.requests) == ("ok", 3)


def test_a_correction_that_does_not_help_is_not_remembered(provider):
    provider.script = lambda call: Http(400, {"error": "bad record: the temperature is high"})
    with pytest.raises(pipebee.RecordError):
        streamed("compat:m", ROUTINE)
    provider.script = lambda call: "ok"
    streamed("compat:m", ROUTINE)
    assert ["temperature" in call.body for call in provider.calls] == [True, False, True]


def test_input_that_fills_the_window_is_not_sent_again(provider):
    complaint = "maximum context length is 4096 tokens. However, you requested 9096 (5000 in the messages)"
    provider.script = lambda call: Http(400, {"object": "error", "message": complaint})
    with pytest.raises(pipebee.RecordError, match="context length"):
        pipebee.ai("hi")
    assert provider.requests == 1


def test_claude_gets_no_temperature_and_a_failed_schema_is_retried(provider, capsys):
    failed = {"content": [], "stop_reason": "schema_enforcement_failed"}
    provider.script = lambda call: Http(200, failed) if provider.requests == 1 else "ok"
    assert pipebee.ai("hi", model="anthropic", temperature=0.5) == "ok"
    assert ["temperature" in call.body for call in provider.calls] == [False, False]
    assert "takes no temperature" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("spec", "sent", "expected"),
    [
        ("anthropic:claude-haiku-5-5", ROUTINE, {"thinking": {"type": "disabled"}}),
        ("anthropic:claude-sonnet-5-5", ROUTINE, {"thinking": {"type": "between_tools"}}),
        ("anthropic:claude-opus-5-6", ROUTINE, {"thinking": None, "output_config": {"effort": "low"}}),
        ("deepseek", ROUTINE, {"thinking": {"type": "disabled"}, "chat_template_kwargs": None}),
        ("compat:gpt-6.2-sol", Request(HELLO, 99, tools=TOOLS), {"reasoning_effort": None}),
        ("compat:gpt-6-sol", Request(HELLO, 99, tools=TOOLS), {"reasoning_effort": "none"}),
    ],
)
def test_thinking_is_turned_down_as_each_model_allows(provider, spec, sent, expected):
    with Client("ai", Settings(spec)) as client:
        body = body_for(client.model(), sent, False)
    assert {name: body.get(name) for name in expected} == expected


def test_traits_are_found_under_any_services_name():
    names = ("us.anthropic.claude-haiku-5-5", "anthropic/claude-haiku-5.5", "claude-haiku-5-5@20261001")
    assert {traits_of(name) for name in names} == {traits_of("claude-haiku-5-5")}
    assert [traits_of(f"gemini-{name}").low_effort for name in ("3.1-flash-lite", "3.8-flash")] == ["minimal", "low"]


def test_deepseek_gets_reasoning_back_on_tool_turns():
    turns = (*HELLO, Message("assistant", "", (ToolCall("1", "t", {}),)), Message("tool", "done", call_id="1"))
    with Client("ai", Settings("deepseek")) as client:
        sent = body_for(client.model(), Request(turns, 99, tools=TOOLS), False)["messages"]
    assert [each.get("reasoning_content") for each in sent] == [None, "", None]


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("They want French.\n</think>\n\nBonjour", "Bonjour"),
        ("[THINK]French.[/THINK]Bonjour", "Bonjour"),
        ("It ends with </think> always", None),
        ("Like this:\n```\n</think>\n```", None),
    ],
)
def test_unopened_reasoning_is_no_part_of_the_answer(provider, text, answer):
    provider.script = lambda call: text
    assert pipebee.ai("hi") == (answer or text)
    assert "".join(pipebee.ai_stream("again")) == (answer or text)
    assert "".join(pipebee.ai_stream("hi", model="compat:deepseek-r1")) == (answer or text)


def test_a_pipe_gets_no_unopened_reasoning_from_a_model_that_is_not_yet_known(provider):
    provider.script = lambda call: "They want French.\n</think>\n\nBonjour"
    assert run("ai", "-n", "hi").text == "Bonjour\n"


def test_a_closing_tag_from_the_prompt_is_kept(provider):
    provider.script = lambda call: call.prompt
    assert pipebee.ai("a\n</think>\nb") == "a\n</think>\nb"


@pytest.mark.parametrize(
    "choice",
    [
        {"message": {"content": "a"}, "finish_reason": "STOP", "logprobs": {"content": None}},
        {"message": {"content": ["a"]}, "finish_reason": "eos_token"},
        {"message": {"content": [{"type": "thinking", "thinking": [{"text": "b"}]}, {"type": "text", "text": "a"}]}},
        {"text": "a"},
    ],
)
def test_replies_in_other_shapes(choice):
    reply = chat.parse({"choices": [choice], "usage": {"input_tokens": 3, "output_tokens": 1}}, ROUTINE)
    assert (reply.text, reply.stop, reply.usage.input_tokens) == ("a", "done", 3)


def test_the_body_outranks_its_content_type(provider):
    deltas = [{"name": "t", "arguments": '{"a"'}, {"arguments": ":1}"}]
    events = [{"choices": [{"delta": {"tool_calls": [{"index": 0, "function": each}]}}]} for each in deltas]
    provider.script = lambda call: Http(
        200, "".join(f"data: {json.dumps(e)}\n\n" for e in events).encode() + b"data: [DONE]"
    )
    with Client("ai", Settings()) as client:
        assert client.send(client.model(), Request(HELLO, 99, tools=TOOLS)).calls[0].arguments == {"a": 1}
    whole = {"choices": [{"message": {"content": "a"}}]}
    provider.script = lambda call: Http(200, whole, {"content-type": "text/event-stream"})
    assert streamed("compat:m", ROUTINE) == "a"


@pytest.mark.parametrize(
    "body",
    [
        {"data": [{"embedding": [1, 2]}, {"embedding": [3, 4]}]},
        {"data": [{"embedding": [3, 4], "index": 1}, {"embedding": [1, 2]}]},
        [{"embedding": [[1, 2]], "index": 0}, {"embedding": [[3, 4]], "index": 0}],
        {"embeddings": [[1, 2], [3, 4]]},
    ],
)
def test_embeddings_in_other_shapes(body):
    assert embeddings.parse(body, EmbeddingRequest(("a", "b"), "query")).value == [[1, 2], [3, 4]]


def test_estimates_count_thinking_and_learn_from_usage(provider):
    request = Request((Message("user", "a" * 4000),), 4000)

    def estimate():
        with Client("ai", Settings("anthropic")) as client:
            usage, _ = ChatCall(client.endpoint(client.model()), request, 100).estimate()
        return usage.input_tokens, usage.output_tokens

    assert estimate() == (1600, 960)
    provider.script = lambda call: Say("", input_tokens=2000)
    streamed("anthropic", request)
    assert estimate() == (2000, 200)
