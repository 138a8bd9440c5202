"""Our media requests, and the stand-in's replies, against the vendors' own SDKs."""

from pathlib import Path

import pytest

import pipebee
from support import media_fixtures
from support.media import Upload, png, wav
from support.typed_dicts import problems

pytestmark = pytest.mark.interop
server = media_fixtures.server


@pytest.fixture(autouse=True)
def samples(isolated):
    for name, content in (("a.png", png()), ("mask.png", png(alpha=True)), ("a.wav", wav("hello"))):
        Path(name).write_bytes(content)


def test_json_requests_and_replies_fit_openais_types(server):
    from openai import types
    from openai.types.audio import SpeechCreateParams
    from openai.types.image_generate_params import ImageGenerateParamsNonStreaming

    for model in ("openai", "compat"):
        pipebee.ai_image("a bee", model=model, size="1536x1024", quality="high", transparent=True, format="webp")
    pipebee.ai_speak("hi", model="compat", style="calm", speed=1.5, format="mp3")
    pipebee.ai_moderate("hi")
    drawing = (ImageGenerateParamsNonStreaming, types.ImagesResponse)
    kinds = [
        drawing,
        drawing,
        (SpeechCreateParams, None),
        (types.ModerationCreateParams, types.ModerationCreateResponse),
    ]
    for (call, reply), (request_type, reply_type) in zip(server.replies, kinds, strict=True):
        if request_type is types.ModerationCreateParams:  # whose list of strings is a protocol that `problems` lacks
            assert call.body.keys() == request_type.__annotations__.keys()
        else:
            assert problems(call.body, request_type) == []
        assert reply_type is None or reply_type.model_validate(reply)


def sent(server):
    """What has arrived since last time, less what the SDKs are free to choose."""

    def plain(value):
        return (
            list(map(plain, value))
            if isinstance(value, list)
            else value.content
            if isinstance(value, Upload)
            else value
        )

    calls = [(c.method, c.path, c.query, {name: plain(value) for name, value in c.body.items()}) for c in server.calls]
    server.calls.clear()
    return calls


def test_forms_are_those_that_openais_sdk_sends(server):
    import openai

    sdk = openai.OpenAI(_strict_response_validation=True)
    picture, mask, sound = Path("a.png"), Path("mask.png"), Path("a.wav")
    shared = {"model": "gpt-image-2.6-flare", "prompt": "a hat", "output_format": "png"}
    sdk.images.edit(image=picture, mask=mask, **shared)
    sdk.images.edit(image=[picture, mask], **shared)
    heard = {"file": sound, "response_format": "json", "prompt": "Ada"}
    assert sdk.audio.transcriptions.create(model="gpt-transcribe", languages=["en"], **heard).text == "hello"
    sdk.audio.transcriptions.create(model="default", language="en", **heard)
    sdk.moderations.create(model="omni-moderation-latest", input=["hi"])
    theirs = sent(server)
    pipebee.ai_image("a hat", edit=picture, mask=mask)
    pipebee.ai_image("a hat", edit=picture, references=[mask])
    for model in ("openai", "compat"):
        pipebee.ai_transcribe(sound, model=model, language="en", hint="Ada")
    pipebee.ai_moderate("hi")
    assert sent(server) == theirs


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_file_requests_are_those_that_the_sdks_send(provider, server):
    import anthropic
    import openai

    paths = [Path(name) for name in ("a.png", "mask.png", "a.wav")]
    if provider == "openai":
        sdk = openai.OpenAI(_strict_response_validation=True).files
        ids = [sdk.create(file=path, purpose="user_data").id for path in paths]
        describe, download = sdk.retrieve, sdk.content
    else:
        sdk = anthropic.Anthropic(_strict_response_validation=True).files
        ids = [sdk.upload(file=path).id for path in paths]
        describe, download = sdk.retrieve_metadata, sdk.download
    assert [file.id for file in sdk.list(limit=1000)] == ids
    assert (describe(ids[0]).filename, download(ids[0]).read()) == ("a.png", png())
    assert [sdk.delete(id).id for id in ids] == ids
    theirs = sent(server)
    server.numbers = iter(range(1, 9))
    store = pipebee.Files(provider, jobs=1)
    store.upload(paths)
    store.list()
    store.get(ids[0], output="back.png")
    store.delete(ids)
    assert sent(server) == theirs


def test_gemini_requests_and_replies_fit_its_types(server):
    from google.genai import types

    for size in ("16:9", "2K"):
        pipebee.ai_image("a hat", model="gemini", edit="a.png", size=size)
    pipebee.ai_speak("hi", style="calm")
    for model in ("gemini", "gemini:gemini-3.5-transcribe"):
        pipebee.ai_transcribe("a.wav", model=model, language="en", hint="Ada, Babbage")
    assert len(server.replies) == 5
    for call, reply in server.replies:  # these types refuse a field that they do not know
        assert call.body.keys() == {"contents", "generationConfig"}
        types.Content.model_validate(*call.body["contents"])
        config = dict(call.body["generationConfig"])
        types.ImageConfig.model_validate(config.pop("imageConfig", {}))
        types.GenerationConfig.model_validate(config)
        assert types.GenerateContentResponse.model_validate(reply).parts
