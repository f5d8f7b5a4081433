"""A mock model server, and its replies in the format that each library expects."""

import asyncio
import json
import threading

from aiohttp import web


def serve(respond, route="/v1/chat/completions"):
    app, loop = web.Application(client_max_size=2**26), asyncio.new_event_loop()
    app.router.add_post(route, respond)
    loop.run_until_complete((runner := web.AppRunner(app)).setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0, backlog=1000).start())
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return f"http://127.0.0.1:{runner.addresses[0][1]}/v1"


def is_dspy(request):
    return "<next_thought>" in str(request["messages"][0]["content"])


def call_reply(request, name, arguments):
    """`arguments` is text, so that it may be broken."""
    if is_dspy(request):
        calls = f'{{"tool_calls": [{{"name": "{name}", "args": {arguments}'
        calls += "}]}\n</tool_calls>" * arguments.endswith("}")  # or else it was cut off
        return {"content": f"<next_thought>\nGo on.\n</next_thought>\n\n<tool_calls>\n{calls}"}
    function = {"name": name, "arguments": arguments}
    call = {"id": f"call{len(request['messages'])}", "type": "function", "function": function}
    return {"content": None, "tool_calls": [call]}


def answer_reply(request, answer):
    if is_dspy(request):
        return call_reply(request, "submit", json.dumps({"answer": answer}))
    if any(tool["function"]["name"] == "final_answer" for tool in request.get("tools") or ()):
        return call_reply(request, "final_answer", json.dumps({"answer": answer}))
    return {"content": answer}


def completion(message, size, finish=None):
    finish = finish or ("tool_calls" if message.get("tool_calls") else "stop")
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
    usage = {"prompt_tokens": size // 4, "completion_tokens": 10, "total_tokens": size // 4 + 10}
    about = {"id": "1", "object": "chat.completion", "created": 1, "model": "test"}
    return about | {"choices": [choice], "usage": usage}
