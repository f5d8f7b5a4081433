"""Servers on loopback. The chat server refuses what a strict provider refuses."""

import json
import re
import sys
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Response:
    status: int
    body: object
    headers: dict = field(default_factory=dict)


def error(status, message, **headers):
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return Response(status, {"error": {"message": message}}, named)


def calls(*pairs, text=None, finish="tool_calls", **extra):
    """A reply of native calls, each a name and its arguments: an object, or any text."""
    made = [
        {"name": name, "arguments": args if isinstance(args, str) else json.dumps(args)}
        for name, args in pairs
    ]
    return {"content": text, "functions": made, "finish": finish, **extra}


def call(name, args, **options):
    return calls((name, args), **options)


class _Roomy(ThreadingHTTPServer):
    request_queue_size = 128  # past the usual 5, a connection waits a second to be tried again

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # tests kill their clients
            super().handle_error(request, client_address)


class Server:
    """Subclasses give `respond(handler)`."""

    def __enter__(self):
        owner = self

        class Handler(BaseHTTPRequestHandler):
            def handle_request(self):
                response = owner.respond(self)
                body = response.body
                data = (body if isinstance(body, str) else json.dumps(body)).encode()
                self.send_response(response.status)
                for name, value in {"Content-Length": len(data), **response.headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(data)

            do_GET = do_POST = handle_request

            def log_message(self, *_):
                pass

        self._http = _Roomy(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()


class ChatServer(Server):
    """`script` is a list of replies whose last one repeats, or a function of the request."""

    def __init__(self):
        self.script = ["Done."]
        self.requests = []
        self.complaints = []
        self.window = None
        self.drops_tools = False
        self.keys = set()

    @property
    def last_sent(self):
        return self.requests[-1]["messages"][-1]["content"]

    def respond(self, handler):
        request = json.loads(handler.rfile.read(int(handler.headers["Content-Length"])))
        self.keys.add(handler.headers["Authorization"])
        self.requests.append(request)
        if complaint := _complaint(request["messages"]):
            self.complaints.append(complaint)
            return error(400, complaint)
        tokens = sum(len(m["content"] or "") // 4 + 4 for m in request["messages"])
        tokens += len(json.dumps([m.get("tool_calls", "") for m in request["messages"]])) // 8
        tokens += 0 if self.drops_tools else len(json.dumps(request.get("tools", ""))) // 4
        if self.window and tokens > self.window:
            return error(400, f"This model's maximum context length is {self.window} tokens.")
        if callable(self.script):
            reply = self.script(request)
        else:
            reply = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        return reply if isinstance(reply, Response) else self._completion(reply, tokens)

    def _completion(self, reply, tokens):
        message = {"content": reply} if isinstance(reply, str) else dict(reply)
        finish = message.pop("finish", "stop")
        if functions := message.pop("functions", None):
            message["tool_calls"] = [
                {"id": f"call_{len(self.requests)}_{n}", "type": "function", "function": function}
                for n, function in enumerate(functions)
            ]
        choice = {"message": {"role": "assistant", **message}, "finish_reason": finish}
        usage = {"prompt_tokens": tokens, "completion_tokens": 10}
        kind = {"Content-Type": "application/json"}
        return Response(200, {"choices": [choice], "usage": usage}, kind)


def _complaint(messages):
    unanswered = set()
    for message in messages:
        if message["role"] == "tool":
            if message.get("tool_call_id") not in unanswered:
                return "a tool message answers no call"
            unanswered.remove(message["tool_call_id"])
        elif unanswered:
            return "a call has no tool message"
        if not (message["content"] or message.get("tool_calls")):
            return "a message is empty"
        for one in message.get("tool_calls", ()):
            unanswered.add(one["id"])
            if not re.fullmatch(r"[\w-]{1,64}", one["function"]["name"]):
                return "a call has an invalid name"
            try:
                json.loads(one["function"]["arguments"])
            except ValueError:
                return "a call's arguments are not JSON"
    return "a call has no tool message" if unanswered else None
