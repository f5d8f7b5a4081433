"""Gemini's generateContent, as a model that wants its calls signed and gives them no ids."""

import base64
import json
import re
from typing import ClassVar

from google import genai
from google.genai import types
from pydantic import ValidationError

import bethink
from loopback import Response
from services.base import KEY, Service
from services.script import Refused, Request, Said, pieces, require

_PLACEHOLDER = b"skip_thought_signature_validator"
_RPC = "type.googleapis.com/google.rpc."


class _Body(types.Content.__base__):
    """With the SDK's own base, which takes either spelling of a field and no unknown one."""

    contents: list[types.Content]
    system_instruction: types.Content | None = None
    tools: tuple[types.Tool, ...] = ()
    tool_config: types.ToolConfig | None = None
    generation_config: types.GenerationConfig | None = None
    safety_settings: tuple[types.SafetySetting, ...] = ()


class Gemini(Service):
    model, provider = "gemini-2.5-flash", "gemini"
    key_header, marks_errors = "X-Goog-Api-Key", True
    thinking: ClassVar = {"thinking_config": {"include_thoughts": True}}
    option: ClassVar = {"thinking_config": {"thinking_level": "LOW"}}

    @property
    def model_class(self):
        return bethink.GeminiModel

    @property
    def environment(self):
        return {"GOOGLE_GEMINI_BASE_URL": self.url, "GEMINI_API_KEY": KEY}

    def client(self, headers):
        return genai.Client(api_key=KEY, http_options={"base_url": self.url, "headers": headers})

    def holds_option(self, body):
        return _thinking(body).thinking_level

    def error(self, kind, message="", tokens=0, wait=0):
        if kind in ("busy", "quota"):  # the two differ only in the quota's name
            period = "Minute" if kind == "busy" else "Day"
            quota = {"quotaId": f"GenerateRequestsPer{period}PerProjectPerModel"}
            details = [
                {"@type": f"{_RPC}QuotaFailure", "violations": [quota]},
                {"@type": f"{_RPC}RetryInfo", "retryDelay": f"{wait}s"},
            ]
            words = "You exceeded your current quota, please check your plan and billing details."
            return Response(429, _error(429, "RESOURCE_EXHAUSTED", words, details=details))
        words = {
            "option": "Thinking level is not supported for this model.",
            "image": f"Image input modality is not enabled for models/{self.model}",
            "overflow": f"The input token count ({tokens}) exceeds the maximum number of tokens "
            f"allowed ({self.window}).",
        }.get(kind, message)
        return Response(400, _error(400, "INVALID_ARGUMENT", words))

    def read(self, path, body):
        method = re.sub(f"^/v1(beta)?/models/{self.model}:", "", path)
        methods = ("generateContent", "streamGenerateContent?alt=sse")
        require(method in methods, f"there is nothing at {path}")
        typed = _typed(body)
        functions = [one for tool in typed.tools for one in tool.function_declarations or ()]
        tools = {function.name: _schema(function) for function in functions}
        wants_json = typed.generation_config and typed.generation_config.response_mime_type
        require(not (tools and wants_json), "function calling cannot have a response mime type")
        said = []
        for content in typed.contents:
            require(content.role in ("user", "model"), "the role must be user or model")
            require(content.parts, "contents.parts must not be empty")
            read = _reply if content.role == "model" else _from_user
            said += read(content.parts, said)
        system = typed.system_instruction
        instructions = "".join(part.text for part in system.parts) if system else ""
        return Request(body, instructions, tools, said, body["contents"], method == methods[1])

    def reasoning(self, request, reply):
        """The bytes are not text, and their two kinds of base64 differ."""
        signature = b"\xfb\xff\xfe" + self.new_id("signature").encode()
        place = "call 0" if reply.calls else "text"
        return [(place, signature)] if reply.calls or reply.thought else []

    def whole(self, request, reply, reasoning, bill):
        parts = self._parts(request, reply, reasoning, lambda text: [text] * bool(text))
        return self._response(parts, reply, bill)

    def events(self, request, reply, reasoning, bill):
        parts = self._parts(request, reply, reasoning, pieces)
        last = [parts.pop()] if parts and parts[-1].get("text") == "" else [{"text": ""}]
        return [self._response([part]) for part in parts], [self._response(last, reply, bill)]

    def broken(self):
        return _error(503, "UNAVAILABLE", "The model is overloaded. Please try again later.")

    def _parts(self, request, reply, reasoning, split):
        shown = reply.thought if _thinking(request.body).include_thoughts else ""
        thoughts = [{"text": piece, "thought": True} for piece in split(shown)]
        texts = [{"text": piece} for piece in split(reply.text)]
        calls = [{"functionCall": {"name": call.tool, "args": call.args}} for call in reply.calls]
        for _, signature in reasoning:
            if not calls and (request.streamed or not texts):
                texts.append({"text": ""})
            signed = calls[0] if calls else texts[-1]
            signed["thoughtSignature"] = base64.b64encode(signature).decode()
        return thoughts + texts + calls

    def _response(self, parts, reply=None, bill=None):
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
        response = {"candidates": [candidate], "modelVersion": self.model}
        if reply:
            candidate["finishReason"] = "MAX_TOKENS" if reply.cut else "STOP"
            response["usageMetadata"] = {
                "promptTokenCount": bill.input,
                "candidatesTokenCount": bill.output - bill.reasoning,
                "thoughtsTokenCount": bill.reasoning,
                "totalTokenCount": bill.input + bill.output,
            } | ({"cachedContentTokenCount": bill.cached} if bill.cached else {})
        return response


def _error(code, status, message, **more):
    return {"error": {"code": code, "message": message, "status": status, **more}}


def _typed(body):
    try:
        return _Body.model_validate_json(json.dumps(body))
    except ValidationError as error:
        raise Refused(f"Invalid JSON payload received. {error}") from None


def _thinking(body):
    config = _typed(body).generation_config
    return (config and config.thinking_config) or types.ThinkingConfig()


def _schema(function):
    require(re.fullmatch(r"[A-Za-z_][\w.:-]{0,127}", function.name), "invalid function name")
    if function.parameters:
        require(not function.parameters_json_schema, "a function has two schemas")
        schema = function.parameters.model_dump(mode="json", exclude_none=True)
        unknown = re.search(r"'(additional_properties|defs|ref)':", str(schema))
        require(not unknown, f"Unknown name {unknown and unknown[1]} in parameters")
        return schema
    require("$schema" not in (function.parameters_json_schema or {}), "Unknown name $schema")
    return function.parameters_json_schema


def _content(parts):
    for part in parts:
        holds = part.text or part.inline_data or part.function_call or part.thought_signature
        require(holds, "a part is empty")
    text = "".join(part.text or "" for part in parts if not part.thought)
    blobs = [part.inline_data for part in parts if part.inline_data]
    images = [blob.data for blob in blobs if blob.mime_type.startswith("image/")]
    pdfs = [blob.data for blob in blobs if blob.mime_type == "application/pdf"]
    return {"text": text, "images": images, "pdfs": pdfs}


def _reply(parts, before):
    called = [part for part in parts if part.function_call]
    if called:
        require(before and before[-1].role != "assistant", "a call must follow a user's turn")
        require(called[0].thought_signature, "a function call is missing a thought_signature")
    signatures = [
        (f"call {called.index(part)}" if part.function_call else "text", part.thought_signature)
        for part in parts
        if part.thought_signature
        not in (None, _PLACEHOLDER, base64.urlsafe_b64decode(_PLACEHOLDER))
    ]
    calls = [(one.id, one.name, one.args or {}) for one in (p.function_call for p in called)]
    return [Said("assistant", calls=calls, reasoning=signatures, **_content(parts))]


def _from_user(parts, before):
    results = [part.function_response for part in parts if part.function_response]
    names = [name for _, name, _ in before[-1].calls] if before else []
    require([one.name for one in results] == names, "the responses do not match the calls")
    said = []
    for part in parts:
        if not (result := part.function_response):
            said.append(Said("user", **_content([part])))
            continue
        text, failed = "".join(map(str, result.response.values())), "error" in result.response
        images = [one.inline_data.data for one in result.parts or ()]
        said.append(Said("tool", text, [], result.id or result.name, failed, images))
    return said
