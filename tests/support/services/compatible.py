"""Servers that copy Chat Completions, each with the rules and errors that are its own.

A client can learn these rules only by breaking them, so they count as `refusals`, not complaints.
"""

import json
import re
from itertools import pairwise

from loopback import Response
from services.chat import Chat
from services.openai import error_body
from services.script import pieces


class Compatible(Chat):
    """A subclass gives `refusal`, and `to_wire` and `from_wire` for its form of reasoning."""

    def __init__(self):
        super().__init__()
        self.refusals = []

    def route(self, path, body):
        if refusal := self.refusal(body):
            self.refusals.append(refusal.body)
            return refusal
        return super().route(path, body | {"messages": [*map(self.from_wire, body["messages"])]})

    def whole(self, request, reply, reasoning, bill):
        body = super().whole(request, reply, reasoning, bill)
        self.to_wire(body["choices"][0]["message"], "whole")
        return body

    def _chunk(self, delta, finish=None):
        self.to_wire(delta, "delta")
        return super()._chunk(delta, finish)

    def refusal(self, body):
        return None

    def to_wire(self, message, kind):
        pass

    def from_wire(self, message):
        return message


class Mistral(Compatible):
    """The validator of mistral-common, closed message schemas, and reasoning as content parts."""

    def refusal(self, body):
        messages = body["messages"]
        for place, message in enumerate(messages):
            for key in message.keys() - {"role", "content", "tool_calls", "tool_call_id"}:
                where = ["body", "messages", place, message["role"], key]
                why = {
                    "type": "extra_forbidden",
                    "loc": where,
                    "msg": "Extra inputs are not permitted",
                }
                return Response(422, {"detail": [why]})
            ids = [call["id"] for call in message.get("tool_calls", ())]
            for id in (id for id in ids if not re.fullmatch("[a-zA-Z0-9]{9}", id)):
                return self._no(
                    f"Tool call id was {id} but must be a-z, A-Z, 0-9, with a length of 9."
                )
        if ("tool", "user") in pairwise(message["role"] for message in messages):
            return self._no("Unexpected role 'user' after role 'tool'")
        return None

    def new_id(self, prefix, number=0):
        return f"M{len(self.requests):04}{number:04}"

    def to_wire(self, message, kind):
        if thought := message.pop("reasoning_content", None):
            text = [{"type": "text", "text": message["content"]}] if message.get("content") else []
            thinking = {"type": "thinking", "thinking": [{"type": "text", "text": thought}]}
            message["content"] = [thinking, *text]

    def from_wire(self, message):
        match message["content"]:
            case [{"type": "thinking", "thinking": [{"text": thought}]}, *rest]:
                return message | {"reasoning_content": thought, "content": rest}
        return message

    def _no(self, words):
        return Response(400, {"object": "error", "message": words, "type": "invalid_request_error"})


class DeepSeek(Compatible):
    """In thinking mode: `reasoning_content` must come back with each call, even if it was empty."""

    def refusal(self, body):
        if any(m.get("tool_calls") and "reasoning_content" not in m for m in body["messages"]):
            words = "The `reasoning_content` in the thinking mode must be passed back to the API."
            return Response(400, error_body(words, None))
        return None

    def to_wire(self, message, kind):
        if "role" in message:
            message.setdefault("reasoning_content", "")

    def _check_reasoning(self, request):
        """It has no signatures, so it cannot tell a placeholder from reasoning of its own."""

    def _envelope(self, kind, choices, usage=None):
        if usage:
            usage["prompt_cache_hit_tokens"] = usage.pop("prompt_tokens_details")["cached_tokens"]
        return super()._envelope(kind, choices, usage)


class Groq(Compatible):
    """The prompt and `max_tokens` together count against a limit for each minute."""

    tokens_per_minute = 8000

    def refusal(self, body):
        asked = len(json.dumps(body["messages"])) // 4 + body.get("max_tokens", 0)
        if asked <= self.tokens_per_minute:
            return None
        words = (
            f"Request too large for model `{self.model}` in organization `org_1` service tier "
            f"`on_demand` on tokens per minute (TPM): Limit {self.tokens_per_minute}, "
            f"Requested {asked}, please reduce your message size and try again."
        )
        return Response(413, error_body(words, None, "rate_limit_exceeded"))

    def rejects(self, generation):
        """Its answer when the model's call does not parse, or does not fit the tool's schema."""
        body = error_body("Failed to call a function.", None, "tool_use_failed")
        return Response(400, {"error": body["error"] | {"failed_generation": generation}})


class OpenRouter(Compatible):
    """In front of Anthropic: a block of reasoning must come back whole, with its signature."""

    def refusal(self, body):
        blocks = [block for m in body["messages"] for block in m.get("reasoning_details", ())]
        if all(block.get("signature") == block.get("text", "")[::-1] for block in blocks):
            return None
        return self.upstream("messages.1.content.0: Invalid `signature` in `thinking` block")

    def upstream(self, words):
        raw = json.dumps({"type": "error", "error": {"message": words}})
        error = {"message": "Provider returned error", "code": 400, "metadata": {"raw": raw}}
        return Response(400, {"error": error})

    def to_wire(self, message, kind):
        if thought := message.pop("reasoning_content", None):
            signature = thought[::-1] if kind == "whole" else ""
            message |= {"reasoning": thought, **_details(text=thought, signature=signature)}

    def from_wire(self, message):
        plain = {key: value for key, value in message.items() if not key.startswith("reasoning")}
        blocks = message.get("reasoning_details", ())
        return plain | {"reasoning_content": "".join(block["text"] for block in blocks)}

    def events(self, request, reply, reasoning, bill):
        content, ending = super().events(request, reply, reasoning, bill)
        if reasoning:
            signed = self._chunk(_details(signature=reply.thought[::-1]))
            content.insert(1 + len(pieces(reply.thought)), signed)
        return content, ending


def _details(**fields):
    return {"reasoning_details": [{"type": "reasoning.text", "index": 0, **fields}]}
