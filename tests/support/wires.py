"""Replies in each vendor's wire format. test_sdk_types.py checks them against the vendors' SDKs."""

import base64
import math
import re
import struct

from pipebee.core.jsonio import as_text


def pieces(text):
    return [text[start : start + 7] for start in range(0, len(text), 7)]


def chat(say, input_tokens, output_tokens):
    head = {"id": "chatcmpl-1", "created": 1, "model": "m"}
    finish = {"done": "stop", "length": "length", "refusal": "content_filter"}[say.stop]
    usage = {
        "prompt_tokens": input_tokens,
        "completion_tokens": output_tokens,
        "total_tokens": input_tokens + output_tokens,
        "prompt_tokens_details": {"cached_tokens": say.cache_read_tokens},
    }
    usage = usage if say.report_usage else None
    message = {
        "role": "assistant",
        "content": say.text,
        **({"reasoning_content": say.thinking} if say.thinking else {}),
    }
    if say.calls:
        functions = ({"name": name, "arguments": as_text(arguments)} for name, arguments in say.calls)
        calls = [{"id": f"c{n}", "type": "function", "function": function} for n, function in enumerate(functions)]
        message, finish = (
            {**message, "content": None, "tool_calls": calls},
            "tool_calls" if finish == "stop" else finish,
        )
    choice = {"index": 0, "finish_reason": finish, "message": message}
    if say.probabilities:
        candidates = [{"token": token, "logprob": math.log(p)} for token, p in say.probabilities.items()]
        choice["logprobs"] = {"content": [{**candidates[0], "top_logprobs": candidates}]}

    def events():
        chunk = {**head, "object": "chat.completion.chunk"}
        for piece in pieces(say.thinking):
            yield {**chunk, "choices": [{"index": 0, "delta": {"reasoning_content": piece}}]}
        for piece in pieces(say.text):
            yield {**chunk, "choices": [{"index": 0, "delta": {"content": piece}}]}
        for index, call in enumerate(message.get("tool_calls", ())):
            first = {**call, "function": {**call["function"], "arguments": ""}}
            for part in (first, *({"function": {"arguments": piece}} for piece in call["function"]["arguments"])):
                yield {**chunk, "choices": [{"index": 0, "delta": {"tool_calls": [{"index": index, **part}]}}]}
        yield {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}
        yield {**chunk, "choices": [], "usage": usage}
        yield "[DONE]"

    return {**head, "object": "chat.completion", "choices": [choice], "usage": usage}, events()


def messages(say, input_tokens, output_tokens):
    stop = {"done": "end_turn", "length": "max_tokens", "refusal": "refusal"}[say.stop]
    usage = {
        "input_tokens": input_tokens - say.cache_read_tokens - say.cache_write_tokens,
        "cache_creation_input_tokens": say.cache_write_tokens,
        "cache_read_input_tokens": say.cache_read_tokens,
        "output_tokens": output_tokens,
    }
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m"}
    thinking = {"type": "thinking", "thinking": say.thinking or "hmm", "signature": "c2ln"}

    def events():
        yield {"type": "message_start", "message": {**head, "content": [], "usage": {**usage, "output_tokens": 1}}}
        yield {"type": "ping"}
        yield {
            "type": "content_block_start",
            "index": 0,
            "content_block": {**thinking, "thinking": "", "signature": ""},
        }
        yield {
            "type": "content_block_delta",
            "index": 0,
            "delta": {"type": "thinking_delta", "thinking": thinking["thinking"]},
        }
        yield {"type": "content_block_delta", "index": 0, "delta": {"type": "signature_delta", "signature": "c2ln"}}
        yield {"type": "content_block_stop", "index": 0}
        yield {"type": "content_block_start", "index": 1, "content_block": {"type": "text", "text": ""}}
        for piece in pieces(say.text):
            yield {"type": "content_block_delta", "index": 1, "delta": {"type": "text_delta", "text": piece}}
        for cited in say.citations:
            yield {"type": "content_block_delta", "index": 1, "delta": {"type": "citations_delta", "citation": cited}}
        yield {"type": "content_block_stop", "index": 1}
        for index, call in enumerate(calls, 2):
            yield {"type": "content_block_start", "index": index, "content_block": {**call, "input": {}}}
            for piece in as_text(call["input"]):
                yield {
                    "type": "content_block_delta",
                    "index": index,
                    "delta": {"type": "input_json_delta", "partial_json": piece},
                }
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": output_tokens}}
        yield {"type": "message_stop"}

    calls = [
        {"type": "tool_use", "id": f"c{n}", "name": name, "input": given} for n, (name, given) in enumerate(say.calls)
    ]
    text = {"type": "text", "text": say.text, **({"citations": list(say.citations)} if say.citations else {})}
    content = [thinking, *(calls or [text])]
    stop = "tool_use" if calls and stop == "end_turn" else stop
    return {**head, "content": content, "stop_reason": stop, "usage": usage}, events()


def responses(say, input_tokens, output_tokens):
    part = {"type": "output_text", "text": say.text, "annotations": []}
    part = {"type": "refusal", "refusal": "no"} if say.stop == "refusal" else part
    status = "incomplete" if say.stop == "length" else "completed"
    summary = [{"type": "summary_text", "text": say.thinking}] if say.thinking else []
    response = {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "model": "m",
        "status": status,
        "error": None,
        "incomplete_details": {"reason": "max_output_tokens"} if say.stop == "length" else None,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "output": [
            {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "c2ln"},
            {"type": "message", "id": "msg_1", "role": "assistant", "status": status, "content": [part]},
            *(
                {"type": "function_call", "call_id": f"c{n}", "name": name, "arguments": as_text(arguments)}
                for n, (name, arguments) in enumerate(say.calls)
            ),
        ],
        "usage": {
            "input_tokens": input_tokens,
            "input_tokens_details": {
                "cached_tokens": say.cache_read_tokens,
                "cache_write_tokens": say.cache_write_tokens,
            },
            "output_tokens": output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": input_tokens + output_tokens,
        },
    }

    def events():
        for piece in pieces(say.thinking):
            place = {"item_id": "rs_1", "output_index": 0, "summary_index": 0, "sequence_number": 0}
            yield {"type": "response.reasoning_summary_text.delta", "delta": piece, **place}
        place = {"item_id": "msg_1", "output_index": 1, "content_index": 0, "logprobs": []}
        for number, piece in enumerate(pieces(say.text) if say.stop != "refusal" else []):
            yield {"type": "response.output_text.delta", "delta": piece, "sequence_number": number, **place}
        yield {"type": f"response.{status}", "response": response, "sequence_number": len(say.text)}

    return response, events()


def gemini(say, input_tokens, output_tokens):
    reason = {"done": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}[say.stop]
    ending = {"finishReason": "CONTINUATION", "continuationToken": say.more} if say.more else {"finishReason": reason}
    usage = {
        "promptTokenCount": input_tokens,
        "cachedContentTokenCount": say.cache_read_tokens,
        "candidatesTokenCount": output_tokens - output_tokens // 2,
        "thoughtsTokenCount": output_tokens // 2,
    }
    thoughts = [{"text": say.thinking, "thought": True}] if say.thinking else []
    calls = [
        {"functionCall": {"id": f"c{n}", "name": name, "args": given}, "thoughtSignature": "c2ln"}
        for n, (name, given) in enumerate(say.calls)
    ]

    def chunk(parts, **end):
        candidate = {"content": {"role": "model", "parts": parts}, **end}
        return {"candidates": [candidate], **({"usageMetadata": usage} if end and say.report_usage else {})}

    parts = [*thoughts, *({"text": piece} for piece in pieces(say.text)), *calls]
    return chunk(parts, **ending), [*(chunk([part]) for part in parts), chunk([], **ending)]


def ollama(say, input_tokens, output_tokens):
    ending = {"done": True, "done_reason": "stop" if say.stop == "done" else say.stop}
    ending |= {"prompt_eval_count": input_tokens, "eval_count": output_tokens} if say.report_usage else {}
    calls = [{"function": {"name": name, "arguments": given}} for name, given in say.calls]
    extras = {name: value for name, value in {"thinking": say.thinking, "tool_calls": calls}.items() if value}

    def line(text, **more):
        return {"model": "m", "message": {"role": "assistant", "content": text, **more}, "done": False}

    lines = [*([line("", **extras)] if extras else []), *map(line, pieces(say.text)), line("") | ending]
    return line(say.text, **extras) | ending, lines


BY_PATH = {"/v1/chat/completions": chat, "/v1/messages": messages, "/v1/responses": responses, "/api/chat": ollama}


def chat_wire(path):
    return gemini if re.fullmatch(r"/v1(beta)?/models/[^/]+:(g|streamG)enerateContent", path) else BY_PATH.get(path)


# What a provider says of its models. The list is in OpenAI's form and Anthropic's at once.
CATALOGUES = {
    "/v1/models": {"data": [{"id": "m"}], "has_more": False},
    "/v1beta/models": {"models": [{"name": "models/m"}]},
    "/api/tags": {"models": [{"name": "m:latest", "model": "m:latest"}]},
    "/api/show": {"capabilities": ["completion", "vision"], "model_info": {}},
}


def embeddings(vectors, tokens, request):
    if request.get("encoding_format") == "base64":
        vectors = [base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode() for vector in vectors]
    data = [{"object": "embedding", "index": index, "embedding": vector} for index, vector in enumerate(vectors)]
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return {"object": "list", "model": "m", "data": data[::-1], "usage": usage}


EMBEDDINGS = {
    "/v1/embeddings": embeddings,
    "/api/embed": lambda vectors, tokens, request: {"embeddings": vectors, "prompt_eval_count": tokens},
    "/v1/models/m:batchEmbedContents": lambda vectors, *_: {"embeddings": [{"values": each} for each in vectors]},
}
for _name in ("m", "gemini-embedding-2"):
    EMBEDDINGS[f"/v1beta/models/{_name}:batchEmbedContents"] = EMBEDDINGS["/v1/models/m:batchEmbedContents"]
