"""Ollama's native routes. What the real one would ignore or cut in silence is a complaint here."""

import base64

import ollama
from ollama._types import ChatRequest

import bethink
from loopback import Response
from services.base import KEY, Service
from services.script import Bill, Request, Said, dumps, pieces, require
from services.shapes import subschemas

_DEFAULT_WINDOW = 4096
_TOOL_PROPERTY = {"anyOf", "type", "items", "description", "enum", "properties", "required"}


class Ollama(Service):
    model, provider = "qwen3:8b", "ollama"
    stream_type = "application/x-ndjson"
    thinking, option = {}, {"think": True}

    @property
    def model_class(self):
        return bethink.OllamaModel

    @property
    def environment(self):
        return {"OLLAMA_HOST": self.url}

    @property
    def context_length(self):
        return self.window or 40_960

    def client(self, headers):
        return ollama.AsyncClient(self.url, headers=headers)

    def admits(self, key):
        return key in ("", KEY)

    def error(self, kind, message="", tokens=0, wait=0):
        status, words = {
            "invalid": (400, message),
            "key": (401, message),
            "option": (400, f'"{self.model}" does not support thinking'),
            "image": (500, "this model is missing data required for image input"),
            "busy": (503, "server busy, please try again.  maximum pending requests exceeded"),
            "quota": (402, "you have reached your usage limit, please upgrade to continue"),
        }[kind]
        return Response(status, {"error": words})

    def route(self, path, body):
        if body["model"] != self.model:
            return Response(404, {"error": f"model '{body['model']}' not found"})
        if path != "/api/show":
            return super().route(path, body)
        able = {"completion": 1, "tools": 1, "vision": not self.blind, "thinking": not self.fussy}
        about = {"general.architecture": "qwen3", "qwen3.context_length": self.context_length}
        return Response(200, {"capabilities": [c for c in able if able[c]], "model_info": about})

    def read(self, path, body):
        require(path == "/api/chat", f"there is nothing at {path}")
        _only_fields_of(ChatRequest, body)
        _only_fields_of(ollama.Options, body.get("options") or {})
        require(not (body.get("tools") and body.get("format")), "a format suppresses tool calls")
        messages = body["messages"]
        functions = [tool["function"] for tool in body.get("tools") or ()]
        tools = {function["name"]: function["parameters"] for function in functions}
        for parameter in (one for tool in tools.values() for one in tool["properties"].values()):
            dropped = {key for one in subschemas(parameter) for key in one} - _TOOL_PROPERTY
            require(not dropped, f"{dropped} would be dropped from a parameter")
        system = "".join(m["content"] for m in messages if m["role"] == "system")
        said = [_said(message) for message in messages if message["role"] != "system"]
        return Request(body, system, tools, said, messages, body.get("stream", True))

    def limit_met(self, request):
        asked = (request.body.get("options") or {}).get("num_ctx", _DEFAULT_WINDOW)
        if request.tokens > (window := min(asked, self.context_length)):
            self.complaints.append(f"{request.tokens} tokens were silently cut to {window}")
        limit = super().limit_met(request)
        return None if limit == "overflow" else limit

    def bill(self, request):
        return Bill(request.tokens, 0, 0)

    def frame(self, event):
        return dumps(event) + "\n"

    def reasoning(self, request, reply):
        return [reply.thought] if reply.thought else []

    def whole(self, request, reply, reasoning, bill):
        thinking = {"thinking": reply.thought} if reasoning else {}
        calls = {"tool_calls": _calls(reply)} if reply.calls else {}
        return self._chunk(content=reply.text, **thinking, **calls) | _ending(reply, bill)

    def events(self, request, reply, reasoning, bill):
        events = [self._chunk(thinking=piece) for piece in pieces(reply.thought)]
        events += (self._chunk(content=piece) for piece in pieces(reply.text))
        events += (self._chunk(tool_calls=[call]) for call in _calls(reply))
        return events, [self._chunk() | _ending(reply, bill)]

    def broken(self):
        return {"error": "an error was encountered while running the model"}

    def _chunk(self, **fields):
        message = {"role": "assistant", "content": "", **fields}
        return {"model": self.model, "message": message, "done": False}


def _only_fields_of(kind, fields):
    unknown = fields.keys() - kind.model_fields.keys()
    require(not unknown, f"{unknown} would be ignored")
    kind.model_validate(fields)


def _said(message):
    require(message["role"] in ("user", "assistant", "tool"), "the role is invalid")
    _only_fields_of(ollama.Message, message | {"images": None})
    functions = [call["function"] for call in message.get("tool_calls") or ()]
    return Said(
        message["role"],
        message.get("content") or "",
        [(None, function["name"], function["arguments"]) for function in functions],
        message.get("tool_name"),
        images=[base64.b64decode(one, validate=True) for one in message.get("images") or ()],
        reasoning=[message["thinking"]] if message.get("thinking") else [],
    )


def _calls(reply):
    return [{"function": {"name": call.tool, "arguments": call.args}} for call in reply.calls]


def _ending(reply, bill):
    counts = {"prompt_eval_count": bill.input, "eval_count": bill.output}
    return {"done": True, "done_reason": "length" if reply.cut else "stop", **counts}
