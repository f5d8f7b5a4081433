"""OpenAI's Responses, which here stores nothing."""

from itertools import pairwise

from openai.types.responses.response_create_params import ResponseCreateParamsBase

from services.openai import OpenAI, call_of, schemas_of, text_and_images
from services.script import Request, Said, pieces, require
from services.shapes import check_shape


class Responses(OpenAI):
    api, thinking = "responses", {"reasoning": {"summary": "auto"}}
    no_images = "This model does not support image inputs."

    def too_long(self, tokens):
        return "Your input exceeds the context window of this model."

    def read(self, path, body):
        require(path == "/v1/responses", f"there is nothing at {path}")
        check_shape({k: v for k, v in body.items() if k != "stream"}, ResponseCreateParamsBase)
        require(not body.get("previous_response_id"), "the previous response was not found")
        require(body.get("max_output_tokens", 16) >= 16, "max_output_tokens is below 16")
        items = body["input"]
        for item, following in pairwise([*items, {}]):
            if item.get("type") == "reasoning":
                is_followed = following.get("id", "").startswith(("rs_", "msg_", "fc_"))
                require(is_followed, "a reasoning item came without its following item")
        system = [item for item in items if item.get("role") in ("system", "developer")]
        instructions = "".join(text_and_images(item["content"])["text"] for item in system)
        said = _conversation(item for item in items if item not in system)
        tools, streamed = schemas_of(body.get("tools", [])), bool(body.get("stream"))
        return Request(body, body.get("instructions") or instructions, tools, said, items, streamed)

    def reasoning(self, request, reply):
        if not reply.thought:
            return []
        shown = [reply.thought] if request.body.get("reasoning", {}).get("summary") else []
        return [
            {
                "type": "reasoning",
                "id": self.new_id("rs_", number),
                "summary": [{"type": "summary_text", "text": text} for text in summary],
                "encrypted_content": self.new_id("gAAAA", number),
            }
            for number, summary in enumerate([shown, []])
        ]

    def whole(self, request, reply, reasoning, bill):
        status = "incomplete" if reply.cut else "completed"
        text = {"type": "output_text", "text": reply.text, "annotations": [], "logprobs": []}
        message = {"type": "message", "id": self.new_id("msg_"), "role": "assistant"}
        message |= {"status": status, "content": [text], "phase": _phase(reply)}
        calls = [
            {"type": "function_call", "id": self.new_id("fc_", n), "status": status}
            | {"call_id": self.new_id("call_", n), "name": c.tool, "arguments": reply.arguments(c)}
            for n, c in enumerate(reply.calls)
        ]
        output = [*reasoning, *[message] * bool(reply.text), *calls]
        why = {"reason": "max_output_tokens"} if reply.cut else None
        return self._response(status, output=output, usage=_usage(bill), incomplete_details=why)

    def events(self, request, reply, reasoning, bill):
        response = self.whole(request, reply, reasoning, bill)
        events = [{"type": "response.created", "response": self._response("in_progress")}]
        for index, item in enumerate(response["output"]):
            events += (event | {"output_index": index} for event in _events_of(item))
        events.append({"type": f"response.{response['status']}", "response": response})
        events = [event | {"sequence_number": number} for number, event in enumerate(events)]
        return events[:-1], events[-1:]

    def broken(self):
        error = {"code": "server_error", "message": "The model failed to generate a response."}
        response = self._response("failed", error=error)
        return {"type": "response.failed", "response": response, "sequence_number": 999}

    def _response(self, status, **fields):
        about = {"id": self.new_id("resp_"), "object": "response", "created_at": 1}
        settings = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        outcome = {"status": status, "error": None, "output": [], "usage": None}
        return about | {"model": self.model} | settings | outcome | fields


def _conversation(items):
    """The items that the model made in a row are one message."""
    said = []
    for item in items:
        kind = item.get("type", "message")
        if kind == "function_call_output":
            said.append(Said("tool", answers=item["call_id"], **text_and_images(item["output"])))
        elif item.get("role") == "user":
            require(item["content"], "a message is empty")
            said.append(Said("user", **text_and_images(item["content"])))
        else:
            if not said or said[-1].role != "assistant":
                said.append(Said("assistant"))
            _add(said[-1], kind, item)
    return said


def _add(said, kind, item):
    prefix = {"reasoning": "rs_", "function_call": "fc_", "message": "msg_"}[kind]
    require(item.get("id", prefix).startswith(prefix), f"an item's id must begin with {prefix}")
    if kind == "reasoning":
        require(not (said.text or said.calls), "a reasoning item is out of order")
        said.reasoning.append({k: v for k, v in item.items() if v is not None})
    elif kind == "function_call":
        said.calls.append(call_of(item["call_id"], item, 64))
    else:
        parts = item["content"] if isinstance(item["content"], list) else ()
        require(all(part["type"] != "input_text" for part in parts), "expected output_text")
        require("id" not in item or item.get("phase"), "a message has lost its phase")
        said.text += text_and_images(item["content"])["text"]


def _events_of(item):
    if item["type"] == "reasoning":
        kind, text = "reasoning_summary_text", "".join(one["text"] for one in item["summary"])
        opening, place = {"summary": [], "encrypted_content": "gAA"}, {"summary_index": 0}
    elif item["type"] == "message":
        kind, text = "output_text", item["content"][0]["text"]
        opening, place = {"content": []}, {"content_index": 0, "logprobs": []}
    else:
        kind, text = "function_call_arguments", item["arguments"]
        opening, place = {"arguments": ""}, {}
    yield {"type": "response.output_item.added", "item": item | opening}
    if item["type"] == "message":
        part = {
            "item_id": item["id"],
            "content_index": 0,
            "part": item["content"][0] | {"text": ""},
        }
        yield {"type": "response.content_part.added", **part}
    for piece in pieces(text):
        yield {"type": f"response.{kind}.delta", "item_id": item["id"], "delta": piece, **place}
    yield {"type": "response.output_item.done", "item": item}


def _phase(reply):
    return "commentary" if reply.calls else "final_answer"


def _usage(bill):
    return {
        "input_tokens": bill.input,
        "output_tokens": bill.output,
        "total_tokens": bill.input + bill.output,
        "input_tokens_details": {"cached_tokens": bill.cached, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": bill.reasoning},
    }
