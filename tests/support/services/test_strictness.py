"""The servers themselves, with no adapter: they speak as the SDKs' types say, and do refuse."""

import json

import httpx
import ollama
import pytest
from anthropic.types import Message, RawMessageStreamEvent
from google.genai.types import GenerateContentResponse
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from services import KEY, Anthropic, Chat, Gemini, Ollama, Reply, Responses
from shop import FIND

CLIENT = httpx.Client(trust_env=False)
USER = {"role": "user", "content": "Hello"}
WIRES = {  # the path, the conversation's field, the rest of a body, a reply's type, an event's
    Chat: ("/v1/chat/completions", "messages", {}, ChatCompletion, ChatCompletionChunk),
    Responses: ("/v1/responses", "input", {}, Response, ResponseStreamEvent),
    Anthropic: ("/v1/messages", "messages", {"max_tokens": 99}, Message, RawMessageStreamEvent),
    Gemini: (f"/v1beta/models/{Gemini.model}:", "contents", {}, *[GenerateContentResponse] * 2),
    Ollama: ("/api/chat", "messages", {}, *[ollama.ChatResponse] * 2),
}


def post(service, body, stream=False):
    path = WIRES[type(service)][0]
    if isinstance(service, Gemini):
        path += "streamGenerateContent?alt=sse" if stream else "generateContent"
    else:
        body = body | {"model": service.model, "stream": stream}
    headers = {service.key_header: KEY, "anthropic-version": "2023-06-01"}
    return CLIENT.post(service.host + path, json=body, headers=headers)


def opening(service):
    service.script = [Reply("Looking.", FIND, thought="Hm."), "Done."]
    _, field, rest, *_ = WIRES[type(service)]
    first = {"role": "user", "parts": [{"text": "Hello"}]} if field == "contents" else USER
    return {field: [first], **rest}


def continuation(service, reply):
    match service:
        case Chat():
            said = reply["choices"][0]["message"]
            id = said["tool_calls"][0]["id"]
            return [said, {"role": "tool", "tool_call_id": id, "content": "17"}]
        case Responses():
            result = {"type": "function_call_output", "call_id": reply["output"][-1]["call_id"]}
            return [*reply["output"], result | {"output": "17"}]
        case Anthropic():
            result = {"type": "tool_result", "tool_use_id": reply["content"][-1]["id"]}
            said = {"role": "assistant", "content": reply["content"]}
            return [said, {"role": "user", "content": [result | {"content": "17"}]}]
        case Gemini():
            result = {"functionResponse": {"name": FIND.tool, "response": {"output": "17"}}}
            return [reply["candidates"][0]["content"], {"role": "user", "parts": [result]}]
        case Ollama():
            return [reply["message"], {"role": "tool", "tool_name": FIND.tool, "content": "17"}]


@pytest.mark.parametrize("kind", WIRES)
def test_replies_are_of_the_sdks_types(kind):
    whole, event = map(TypeAdapter, WIRES[kind][3:])
    with kind() as service:
        whole.validate_json(post(service, opening(service)).text)
        lines = post(service, opening(service), stream=True).text.replace("data: ", "").split("\n")
    events = [line for line in lines if line.startswith("{") and '"ping"' not in line]
    assert len([event.validate_json(line) for line in events]) > 3


def _swap(items, first):
    items[first : first + 2] = reversed(items[first : first + 2])


def _schema(**function):
    return [{"functionDeclarations": [{"name": "find", **function}]}]


SPOILT = [  # each is given the body and its conversation
    *((kind, lambda b, c: b.update(colour=1), "colour") for kind in WIRES),
    *((kind, lambda b, c: c.pop(), "model's own") for kind in WIRES),
    (Chat, lambda b, c: c.insert(2, USER), "no result follows"),
    (Chat, lambda b, c: c[2].update(tool_call_id="other"), "answers no call"),
    (Chat, lambda b, c: c[1].pop("reasoning_content"), "reasoning is missing"),
    (Chat, lambda b, c: c[2].update(content=[{"type": "image_url"}]), "messages.2.content"),
    (Responses, lambda b, c: c.pop(1), "changed"),
    (Responses, lambda b, c: _swap(c, 1), "reordered"),
    (Responses, lambda b, c: c[1].pop("encrypted_content"), "changed"),
    (Responses, lambda b, c: c[3].pop("phase"), "phase"),
    (Responses, lambda b, c: c[4].update(id="call_1"), "fc_"),
    (Anthropic, lambda b, c: b.pop("max_tokens"), "max_tokens: Field required"),
    (Anthropic, lambda b, c: b.update(system="Be brief."), "different conversation"),
    (Anthropic, lambda b, c: _swap(c[1]["content"], 0), "reordered"),
    (Anthropic, lambda b, c: c[1]["content"][2].update(text=" "), "non-empty"),
    (Anthropic, lambda b, c: c[1]["content"][3].update(id="find:0"), "is invalid"),
    (Anthropic, lambda b, c: c.insert(2, USER), "no result follows"),
    (Gemini, lambda b, c: c[1]["parts"][1].pop("thoughtSignature"), "missing a thought_signature"),
    (Gemini, lambda b, c: c[1]["parts"][1].update(thoughtSignature="AAAA"), "changed"),
    (Gemini, lambda b, c: c[2]["parts"].append(c[2]["parts"][0]), "do not match"),
    (Gemini, lambda b, c: b.update(tools=_schema(parameters={"const": 1})), "const"),
    (Gemini, lambda b, c: b.update(tools=_schema(parametersJsonSchema={"$schema": ""})), "$schema"),
    (Ollama, lambda b, c: c[1].pop("thinking"), "reasoning is missing"),
    (Ollama, lambda b, c: c[2].update(content="word " * 4000), "silently cut"),
]


@pytest.mark.parametrize(("kind", "spoil", "why"), SPOILT)
def test_a_good_request_is_taken_and_a_spoilt_one_is_not(kind, spoil, why):
    with kind() as service:
        body, field = opening(service), WIRES[kind][1]
        body[field] += continuation(service, post(service, body).json())
        assert (post(service, body).status_code, service.complaints) == (200, [])
        body = json.loads(json.dumps(body))
        spoil(body, body[field])
        assert post(service, body).status_code == (200 if why == "silently cut" else 400)
    assert why in service.complaints[0]
