"""OpenAI's Chat Completions, with the `reasoning_content` that compatible servers want back."""

from openai.types.chat.completion_create_params import CompletionCreateParamsBase

from services.base import KEY
from services.openai import OpenAI, call_of, schemas_of, text_and_images
from services.script import Request, Said, pieces, require
from services.shapes import check_shape


class Chat(OpenAI):
    api, thinking = "chat", {}
    sloppiness = None
    """As some compatible servers stream calls: with "no index", "one index" or "no id";
    or end a stream, with "no finish"."""
    no_images = "Invalid content type. image_url is only supported by certain models."

    @property
    def environment(self):
        return {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": KEY}

    def too_long(self, tokens):
        return (
            f"This model's maximum context length is {self.window} tokens. "
            f"However, your messages resulted in {tokens} tokens."
        )

    def read(self, path, body):
        require(path == "/v1/chat/completions", f"there is nothing at {path}")
        messages, streamed = body["messages"], bool(body.get("stream"))
        plain = [_without(message, "reasoning_content") for message in messages]
        check_shape(_without(body, "stream") | {"messages": plain}, CompletionCreateParamsBase)
        require(streamed or "stream_options" not in body, "stream_options needs stream")
        require(body.get("tools") != [], "tools is an empty array")
        needs_tools = {"tool_choice", "parallel_tool_calls"} & body.keys()
        require("tools" in body or not needs_tools, f"{needs_tools} needs tools")
        tools = schemas_of([tool["function"] for tool in body.get("tools", ())])
        system = [m for m in messages if m["role"] in ("system", "developer")]
        require(messages[: len(system)] == system, "a system message must come first")
        instructions = "".join(text_and_images(m["content"])["text"] for m in system)
        said = [_said(message) for message in messages[len(system) :]]
        return Request(body, instructions, tools, said, messages, streamed)

    def reasoning(self, request, reply):
        return [reply.thought] if reply.thought else []

    def whole(self, request, reply, reasoning, bill):
        message = {"role": "assistant", "content": reply.text or None, "refusal": None}
        message |= {"reasoning_content": reply.thought} if reasoning else {}
        message |= {"tool_calls": self._calls(reply)} if reply.calls else {}
        choice = {"index": 0, "message": message, "finish_reason": _finish(reply)}
        return self._envelope("chat.completion", [choice], _usage(bill))

    def events(self, request, reply, reasoning, bill):
        deltas = [{"role": "assistant", "content": ""}]
        deltas += ({"reasoning_content": piece} for piece in pieces(reply.thought))
        deltas += ({"content": piece} for piece in pieces(reply.text))
        for index, call in enumerate(self._calls(reply)):
            parts = [call | {"function": call["function"] | {"arguments": ""}}]
            parts += ({"function": {"arguments": p}} for p in pieces(call["function"]["arguments"]))
            deltas += ({"tool_calls": [self._sloppy({"index": index, **part})]} for part in parts)
        ending = [] if self.sloppiness == "no finish" else [self._chunk({}, _finish(reply))]
        if request.body.get("stream_options", {}).get("include_usage"):
            ending.append(self._envelope("chat.completion.chunk", [], _usage(bill)))
        return [self._chunk(delta) for delta in deltas], [*ending, "[DONE]"]

    def broken(self):
        words = "The server had an error while processing your request."
        return {"error": {"message": words, "type": "server_error", "param": None, "code": None}}

    def _calls(self, reply):
        functions = ({"name": c.tool, "arguments": reply.arguments(c)} for c in reply.calls)
        return [
            {"id": self.new_id("call_", number), "type": "function", "function": function}
            for number, function in enumerate(functions)
        ]

    def _sloppy(self, fragment):
        if self.sloppiness == "one index":
            return fragment | {"index": 0}
        return _without(fragment, {"no index": "index", "no id": "id"}.get(self.sloppiness))

    def _chunk(self, delta, finish=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return self._envelope("chat.completion.chunk", [choice])

    def _envelope(self, kind, choices, usage=None):
        about = {"id": self.new_id("chatcmpl-"), "object": kind, "created": 1, "model": self.model}
        return about | {"choices": choices, "usage": usage}


def _said(message):
    require(message.get("content") or message.get("tool_calls"), "a message is empty")
    require(message.get("tool_calls") != [], "tool_calls is an empty array")
    return Said(
        message["role"],
        calls=[call_of(one["id"], one["function"], 40) for one in message.get("tool_calls", ())],
        answers=message.get("tool_call_id"),
        reasoning=[message["reasoning_content"]] if message.get("reasoning_content") else [],
        **text_and_images(message.get("content")),
    )


def _without(fields, name):
    return {key: value for key, value in fields.items() if key != name}


def _finish(reply):
    return "length" if reply.cut else "tool_calls" if reply.calls else "stop"


def _usage(bill):
    return {
        "prompt_tokens": bill.input,
        "completion_tokens": bill.output,
        "total_tokens": bill.input + bill.output,
        "prompt_tokens_details": {"cached_tokens": bill.cached},
        "completion_tokens_details": {"reasoning_tokens": bill.reasoning},
    }
