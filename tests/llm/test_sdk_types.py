"""Our requests, and the stand-in's replies, against the types in the vendors' own SDKs."""

import base64
import dataclasses
import json
import typing

import pydantic
import pytest

import pipebee
from support import wires
from support.batches import Batches
from support.provider import Say, each
from support.typed_dicts import problems
from support.wired import CITED, SAMPLES, every_wire, use

pytestmark = pytest.mark.interop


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


def check_gemini(body):
    """The SDK's models refuse unknown keys. What it would itself send for each part must be what we send."""
    from google.genai import types

    kinds = {
        "contents": list[types.Content],
        "systemInstruction": types.Content,
        "generationConfig": types.GenerationConfig,
        "tools": list[types.Tool],
    }
    for name, value in body.items():
        adapter = pydantic.TypeAdapter(kinds[name])
        again = adapter.dump_json(adapter.validate_json(json.dumps(value)), by_alias=True, exclude_none=True)
        # pydantic writes bytes in the URL-safe alphabet, and the API reads both.
        assert json.loads(again.replace(b"-", b"+").replace(b"_", b"/")) == json.loads(
            json.dumps(value).replace("-", "+").replace("_", "/")
        )


def check_ollama(body):
    from ollama import _types as types

    # The SDK does not know these two. test_real_servers.py shows that the server does.
    assert (body["truncate"], body["shift"]) == (False, False)
    assert body.keys() - {"truncate", "shift"} <= types.ChatRequest.model_fields.keys()
    types.ChatRequest.model_validate(body)
    assert types.Options(**body["options"]).model_dump(exclude_none=True) == body["options"]
    for message in body["messages"]:
        images = [types.Image(value=base64.b64decode(each)) for each in message.get("images", ())]
        theirs = types.Message(**message | ({"images": images} if images else {}))
        assert theirs.model_dump(exclude_none=True) == message


def check(call):
    if "contents" in call.body:
        check_gemini(call.body)
    elif call.path == "/api/chat":
        check_ollama(call.body)
    else:
        # Self-hosted servers know one more field. test_real_servers.py shows that they take it.
        own = ("chat_template_kwargs",) if call.path == "/v1/chat/completions" else ()
        body = {name: value for name, value in call.body.items() if name not in own}
        assert problems(body, request_type(call.path, call.body["stream"])) == []
        assert call.body.get("store") is (False if call.path == "/v1/responses" else None)


@every_wire
def test_our_requests_fit(provider, spec):
    use(provider, spec)
    turns = [{"role": role, "content": "text " * 1000} for role in ("system", "user", "assistant", "user")]
    list(pipebee.ai_stream(turns, thinking=True, attachments=[SAMPLES / "bee.png", SAMPLES / "app.log"]))
    if spec != "ollama":
        pipebee.ai("hi", attachments=[SAMPLES / "lease.pdf", SAMPLES / "app.log"], citations=spec == "anthropic")
    provider.script = each(lambda item: {"tags": ["a"]})
    pipebee.ai("hi", schema="tags:string[]")
    list(pipebee.ai_map(["a", "b"], "tag", schema="tags:string[]"))
    provider.script = each(bool)
    list(pipebee.ai_filter(["a", "b"], "x"))
    list(pipebee.ai_filter(["c", "d"], "x", pack=2))
    provider.script = lambda call: "done" if "42" in call.prompt else Say("", calls=[("answer", {"x": 1})])

    def answer(x: int):
        return 42

    for prompt in ("first", "again"):  # the second time, the earlier call is rebuilt from the stored session
        pipebee.ai(prompt, tools=[answer], session="s")
    assert provider.requests == 11 + (spec != "ollama")
    for call in provider.calls:
        check(call)
        [turns] = call.body.keys() & {"input", "messages", "contents"}
        for wrong in ({"invented": 1}, {turns: [{"role": "x", "invented": 1}]}):
            with pytest.raises((AssertionError, KeyError, pydantic.ValidationError)):
                check(dataclasses.replace(call, body=call.body | wrong))


def test_the_sdks_own_clients_use_our_routes_and_read_the_stand_in(provider, monkeypatch):
    import ollama
    from google import genai

    provider.script = lambda call: Say("some longer text", thinking="hmm", calls=[("add", {"a": 1})])
    google = genai.Client(api_key="key", http_options={"base_url": provider.url, "api_version": "v1beta"})
    chunks = list(google.models.generate_content_stream(model="m", contents="hi"))
    assert chunks[-2].function_calls[0].args == {"a": 1}
    lines = list(ollama.Client(provider.url).chat("m", [{"role": "user", "content": "hi"}], stream=True))
    assert "".join(line.message.content for line in lines) == "some longer text"
    assert [each.name for each in google.models.list()] == ["models/m"]
    assert [each.model for each in ollama.Client(provider.url).list().models] == ["m:latest"]
    provider.script = lambda call: "hello"
    monkeypatch.setenv("GEMINI_API_KEY", "key")
    for spec in ("gemini:m", "ollama:m"):
        use(provider, spec)
        list(pipebee.ai_stream("hi"))
    routes = [(call.path, call.query, call.headers.get("x-goog-api-key")) for call in provider.calls]
    assert routes[2:] == routes[:2]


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


@pytest.mark.parametrize(
    "say", [Say("text", "length"), Say("text", more="c2ln"), Say("", thinking="hmm", calls=[("add", {})])]
)
def test_the_stand_ins_gemini_and_ollama_replies_fit(say):
    from google.genai.types import GenerateContentResponse
    from ollama import ChatResponse

    for wire, kind in ((wires.gemini, GenerateContentResponse), (wires.ollama, ChatResponse)):
        body, events = wire(say, 5, 4)
        for each_reply in (body, *events):
            parsed = kind.model_validate_json(json.dumps(each_reply))
            assert parsed.model_dump(mode="json", by_alias=True, exclude_none=True) == each_reply


def test_the_stand_ins_citations_and_reasoning_fit():
    from anthropic.types import Message, RawMessageStreamEvent
    from openai.types.responses import Response, ResponseStreamEvent

    for wire, whole, event_type in (
        (wires.messages, Message, RawMessageStreamEvent),
        (wires.responses, Response, ResponseStreamEvent),
    ):
        body, events = wire(Say("text", thinking="hmm", citations=CITED), 5, 4)
        whole.model_validate(body)
        pydantic.TypeAdapter(list[event_type]).validate_python([each for each in events if each["type"] != "ping"])


@pytest.mark.parametrize("vendor", ["anthropic", "openai"])
def test_batches_fit_the_sdks(vendor, provider, configure, monkeypatch):
    import anthropic
    import openai
    from anthropic.types.messages.batch_create_params import BatchCreateParams as AnthropicBatch
    from openai.types import BatchCreateParams as OpenAIBatch

    configure('[ai.openai]\nwire = "responses"\n')
    provider.script = each(lambda item: True)
    with Batches(provider) as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        assert list(pipebee.ai_filter(["a", "b"], "is one", model=vendor, batch=True, pack=8)) == ["a", "b"]
        [job], strictly = server.jobs, {"api_key": "key", "_strict_response_validation": True}
        [(request_id, path, body)] = job.entries
        assert problems(body, request_type(path, stream=False)) == []
        assert problems(job.sent, AnthropicBatch if vendor == "anthropic" else OpenAIBatch) == []
        if vendor == "anthropic":
            [line] = anthropic.Anthropic(**strictly).messages.batches.results(job.id)
            assert (line.custom_id, line.result.type) == (request_id, "succeeded")
        else:
            sdk, expiry = openai.OpenAI(**strictly), {"anchor": "created_at", "seconds": 172800}
            assert request_id in sdk.files.content(sdk.batches.retrieve(job.id).output_file_id).text
            sdk.files.with_raw_response.create(file=b"{}", purpose="batch", expires_after=expiry)
            ours, theirs = ({**form, "file": None} for form in server.files.values())
            assert ours == theirs
