"""Anthropic's Messages, as a model that binds its thinking to all that came before."""

import base64
import json
import re
from itertools import groupby
from typing import ClassVar

import anthropic
from anthropic.types.message_create_params import MessageCreateParamsBase

import bethink
from loopback import Response
from services.base import KEY, Service
from services.script import Bill, Request, Said, pieces, require
from services.shapes import check_shape


class Anthropic(Service):
    model, provider = "claude-sonnet-4-5", "anthropic"
    binds_reasoning = marks_errors = True
    sloppiness = None
    """As some gateways stream blocks: with "one index" and no ids."""
    thinking: ClassVar = {"thinking": {"type": "adaptive", "display": "summarized"}}
    option: ClassVar = {"temperature": 0.2}

    @property
    def model_class(self):
        return bethink.AnthropicModel

    @property
    def environment(self):
        return {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": KEY}

    def client(self, headers):
        return anthropic.AsyncAnthropic(base_url=self.url, api_key=KEY, default_headers=headers)

    def error(self, kind, message="", tokens=0, wait=0):
        status, type = {
            "key": (401, "authentication_error"),
            "busy": (429, "rate_limit_error"),
        }.get(kind, (400, "invalid_request_error"))
        words = {
            "option": "`temperature` is deprecated for this model.",
            "image": f"'{self.model}' does not support image input.",
            "overflow": f"prompt is too long: {tokens} tokens > {self.window} maximum",
            "busy": "This request would exceed your organization's rate limit.",
            "quota": "Your credit balance is too low to access the API.",
        }.get(kind, message)
        return Response(status, _error(type, words), {"retry-after": wait} if wait else {})

    def read(self, path, body):
        require(path == "/v1/messages", f"there is nothing at {path}")
        require(self.headers[-1]["anthropic-version"], "anthropic-version: header is required")
        typed = {k: v for k, v in body.items() if k not in ("stream", "temperature")}
        check_shape(typed, MessageCreateParamsBase)
        require(body["max_tokens"] > body.get("thinking", {}).get("budget_tokens", 0), "max_tokens")
        require(json.dumps(body).count('"cache_control"') <= 4, "more than 4 cache breakpoints")
        require("tools" in body or "tool_choice" not in body, "tool_choice needs tools")
        tools = {tool["name"]: tool["input_schema"] for tool in body.get("tools", ())}
        for name, schema in tools.items():
            require(re.fullmatch(r"[\w-]{1,128}", name, re.A), "a tool's name is invalid")
            require(schema.get("type") == "object", "input_schema.type must be object")
            combined = {"oneOf", "allOf", "anyOf"} & schema.keys()
            require(not combined, f"input_schema does not support {combined} at the top level")
        require(all(message["content"] for message in body["messages"]), "a message is empty")
        said, items = [], []
        for role, messages in groupby(body["messages"], lambda message: message["role"]):
            blocks = [block for message in messages for block in _blocks(message["content"])]
            said += [_reply(blocks)] if role == "assistant" else _from_user(blocks)
            items += ((role, block) for block in blocks)
        ids = [call[0] for one in said for call in one.calls]
        require(len(set(ids)) == len(ids), "tool_use ids must be unique")
        system = _content(body.get("system") or [])["text"]
        return Request(body, system, tools, said, items, bool(body.get("stream")))

    def bill(self, request):
        if '"cache_control"' not in json.dumps(request.body) or request.tokens < 3:
            return Bill(request.tokens, 0, 0)
        cached = min(super().bill(request).cached, request.tokens - 3)
        return Bill(request.tokens, cached, request.tokens - cached - 3)

    def reasoning(self, request, reply):
        shown = reply.thought if "thinking" in request.body else ""
        thinking = {"type": "thinking", "thinking": shown, "signature": self.new_id("Eq+/")}
        redacted = {"type": "redacted_thinking", "data": self.new_id("Em+/")}
        return [thinking, redacted] if reply.thought else []

    def whole(self, request, reply, reasoning, bill):
        text = {"type": "text", "text": reply.text, "citations": None}
        calls = [
            {"type": "tool_use", "id": self.new_id("toolu_", n), "name": c.tool, "input": c.args}
            for n, c in enumerate(reply.calls)
        ]
        usage = {
            "input_tokens": bill.input - bill.cached - bill.written,
            "cache_read_input_tokens": bill.cached,
            "cache_creation_input_tokens": bill.written,
            "output_tokens": bill.output,
        }
        about = {"id": self.new_id("msg_"), "type": "message", "role": "assistant"}
        return about | {
            "model": self.model,
            "content": [*reasoning, *[text] * bool(reply.text), *calls],
            "stop_reason": "max_tokens" if reply.cut else "tool_use" if calls else "end_turn",
            "stop_sequence": None,
            "usage": usage,
        }

    def events(self, request, reply, reasoning, bill):
        message = self.whole(request, reply, reasoning, bill)
        usage = message["usage"]
        opening = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
        events = [{"type": "message_start", "message": message | opening}, {"type": "ping"}]
        arguments = map(reply.arguments, reply.calls)
        for index, block in enumerate(message["content"]):
            if self.sloppiness:
                index, block = 0, {key: block[key] for key in block if key != "id"}
            events += (event | {"index": index} for event in _events_of(block, arguments))
        delta = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        ending = {"type": "message_delta", "delta": delta, "usage": usage}
        return events, [ending, {"type": "message_stop"}]

    def broken(self):
        return _error("overloaded_error", "Overloaded")


def _error(type, message):
    return {"type": "error", "error": {"type": type, "message": message}}


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _content(content):
    texts = [block["text"] for block in _blocks(content) if block["type"] == "text"]
    require(all(text.strip() for text in texts), "text content blocks must be non-empty")
    sources = [block["source"] for block in _blocks(content) if block["type"] == "image"]
    images = [base64.b64decode(source["data"], validate=True) for source in sources]
    pdfs = [
        base64.b64decode(b["source"]["data"]) for b in _blocks(content) if b["type"] == "document"
    ]
    return {"text": "".join(texts), "images": images, "pdfs": pdfs}


def _reply(blocks):
    reasoning = [block for block in blocks if block["type"].endswith("thinking")]
    require(blocks[: len(reasoning)] == reasoning, "thinking blocks have been moved")
    require(reasoning != blocks, "the final block of a message cannot be thinking")
    calls = [(b["id"], b["name"], b["input"]) for b in blocks if b["type"] == "tool_use"]
    for id, name, _ in calls:
        require(re.fullmatch(r"[\w-]+", id, re.A), f"the tool_use id {id!r} is invalid")
        require(name, "a tool_use has no name")
    return Said("assistant", calls=calls, reasoning=reasoning, **_content(blocks))


def _from_user(blocks):
    for block in blocks:
        if block["type"] != "tool_result":
            yield Said("user", **_content([block]))
            continue
        content, failed = block.get("content") or [], block.get("is_error", False)
        require(content or not failed, "content cannot be empty if is_error is true")
        said = Said("tool", answers=block["tool_use_id"], error=failed, **_content(content))
        require(not (failed and said.images), "all content must be text if is_error is true")
        yield said


def _events_of(block, arguments):
    opening, deltas = {}, []
    if block["type"] == "thinking":
        opening = {"thinking": "", "signature": ""}
        deltas = [{"type": "thinking_delta", "thinking": p} for p in pieces(block["thinking"])]
        deltas.append({"type": "signature_delta", "signature": block["signature"]})
    elif block["type"] == "text":
        opening = {"text": ""}
        deltas = [{"type": "text_delta", "text": piece} for piece in pieces(block["text"])]
    elif block["type"] == "tool_use":
        opening, text = {"input": {}}, next(arguments)
        parts = ["", *pieces(text if block["input"] else "")]
        deltas = [{"type": "input_json_delta", "partial_json": part} for part in parts]
    yield {"type": "content_block_start", "content_block": block | opening}
    yield from ({"type": "content_block_delta", "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop"}
