"""Our requests, and the stand-in's replies, against the types in the vendors' own SDKs."""

import collections.abc
import types
import typing

import pydantic
import pytest
import typing_extensions

import pipebee
from support import wires
from support.provider import Say, each

pytestmark = pytest.mark.interop


def problems(value, kind):
    """Where `value` does not fit a TypedDict type. pydantic would pass unknown keys and skip iterables."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        return problems(value, arguments[0])
    if origin in (typing.Union, types.UnionType):
        return min((problems(value, option) for option in arguments), key=len)
    if typing_extensions.is_typeddict(kind):
        if not isinstance(value, dict):
            return [f"{value!r} is not a {kind.__name__}"]
        fields = typing.get_type_hints(kind, include_extras=True)
        required = {name for name, field in fields.items() if typing.get_origin(field) is typing.Required}
        found = [f"{kind.__name__}: {name}" for name in (value.keys() - fields.keys()) | (required - value.keys())]
        return found + [
            problem for name in value.keys() & fields.keys() for problem in problems(value[name], fields[name])
        ]
    if origin in (list, collections.abc.Iterable, collections.abc.Sequence):
        return (
            [p for item in value for p in problems(item, arguments[0])]
            if isinstance(value, list)
            else [f"{value!r}: no list"]
        )
    if origin is typing.Literal:
        fits = value in arguments
    else:
        fits = isinstance(value, (int, float) if kind is float else origin or kind)
    return [] if fits else [f"{value!r} is not {kind}"]


def request_type(path, stream):
    from anthropic.types import message_create_params
    from openai.types.chat import completion_create_params
    from openai.types.responses import response_create_params

    module, name = {
        "/v1/messages": (message_create_params, "MessageCreateParams"),
        "/v1/chat/completions": (completion_create_params, "CompletionCreateParams"),
        "/v1/responses": (response_create_params, "ResponseCreateParams"),
    }[path]
    return getattr(module, name + ("Streaming" if stream else "NonStreaming"))


def test_our_requests_fit(any_wire):
    turns = [{"role": role, "content": "text"} for role in ("system", "user", "assistant", "user")]
    list(pipebee.ai_stream(turns))
    any_wire.script = each(lambda item: {"tags": ["a"]})
    pipebee.ai("hi", schema="tags:string[]")
    list(pipebee.ai_map(["a", "b"], "tag", schema="tags:string[]"))
    any_wire.script = each(bool)
    list(pipebee.ai_filter(["a", "b"], "x"))
    any_wire.script = lambda call: "done" if "42" in call.prompt else Say("", calls=[("answer", {"x": 1})])

    def answer(x: int):
        return 42

    for prompt in ("first", "again"):  # the second time, the earlier call is rebuilt from the stored session
        pipebee.ai(prompt, tools=[answer], session="s")
    assert any_wire.requests == 8
    for call in any_wire.calls:
        kind = request_type(call.path, call.body["stream"])
        assert problems(call.body, kind) == []
        assert problems({**call.body, "invented": 1}, kind)
        assert problems({**call.body, "input" if "input" in call.body else "messages": [{"role": "x"}]}, kind)
        assert call.body.get("store") is (False if call.path == "/v1/responses" else None)


def test_embeddings_fit(provider):
    from openai.types import CreateEmbeddingResponse, EmbeddingCreateParams

    for model in ("openai", "compat"):
        list(pipebee.ai_embed(["a", "b"], model=model))
        assert problems(provider.calls[-1].body, EmbeddingCreateParams) == []
    assert CreateEmbeddingResponse.model_validate(wires.embeddings([[0.5]], 1, {})).model_extra == {}


def test_default_models_and_headers_are_the_sdks():
    import anthropic
    from openai.types import ChatModel

    from pipebee.llm import catalog
    from pipebee.llm.providers import messages

    assert catalog.PROVIDERS["openai"].default_model in typing.get_args(ChatModel)
    assert catalog.PROVIDERS["anthropic"].default_model in typing.get_args(typing.get_args(anthropic.types.Model)[0])
    theirs = {name.lower(): value for name, value in anthropic.Anthropic(api_key="k").default_headers.items()}
    theirs |= {name.lower(): value for name, value in anthropic.Anthropic(api_key="k").auth_headers.items()}
    assert all(messages.headers("k")[name] == theirs[name] for name in ("anthropic-version", "authorization"))


@pytest.mark.parametrize("calls", [(), [("add", {"a": 1})]])
@pytest.mark.parametrize("stop", ["done", "length", "refusal"])
def test_the_stand_ins_replies_fit(stop, calls):
    from anthropic.types import Message, RawMessageStreamEvent
    from openai.types.chat import ChatCompletion, ChatCompletionChunk
    from openai.types.responses import Response, ResponseStreamEvent

    for wire, whole, event_type in (
        (wires.messages, Message, RawMessageStreamEvent),
        (wires.chat, ChatCompletion, ChatCompletionChunk),
        (wires.responses, Response, ResponseStreamEvent),
    ):
        body, events = wire(Say("some longer text", stop, calls=calls), 5, 4)
        assert whole.model_validate(body).model_extra == {}
        for event in events:
            if event not in ("[DONE]", {"type": "ping"}):
                assert pydantic.TypeAdapter(event_type).validate_python(event).model_extra == {}
