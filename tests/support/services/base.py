"""What every service does: hold a request to the common rules, then follow the script."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise

from loopback import Response
from services.script import Bill, Fault, Refused, Reply, Said, dumps, require

KEY = "sk-loopback-0123456789abcdef"
_STALE = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."


@dataclass
class Stream:
    events: list
    breaks: str | None = None


class Service:
    """A subclass gives `read`, `error`, `reasoning`, `whole`, `events` and `broken`, on the wire.

    For the tests it names its `model_class` and `model`, the `environment` and the `client` that
    reach it, the options that ask for `thinking`, and one that a `fussy` model refuses.
    """

    key_header = "Authorization"
    stream_type = "text/event-stream"
    binds_reasoning = False
    marks_errors = False

    def __init__(self):
        self.script = ["Done."]
        """Replies, texts, calls, faults and raw responses. The last one repeats."""
        self.window, self.blind, self.fussy = None, False, False
        self.requests, self.bills, self.headers = [], [], []
        self.complaints = []
        """Why requests were refused that no client should have sent."""
        self._answered, self._reasonings, self._owed = [], [], []
        self._closed = threading.Event()

    def __enter__(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.service = self
        self.host = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._http.shutdown()
        self._http.server_close()

    @property
    def url(self):
        return self.host

    @property
    def only_grew(self):
        """Each request extends the one before."""
        return all(later.extends(earlier) for earlier, later in pairwise(self.requests))

    def connect(self, **settings):
        reach = {} if "client" in settings else {"base_url": self.url, "api_key": KEY}
        return self.model_class(self.model, **reach | settings)

    def respond(self, path, headers, body):
        self.headers.append(headers)
        key = headers.get(self.key_header, "").removeprefix("Bearer ")
        if not self.admits(key):  # some gateways quote the key, and so does Google
            return self.error("key", f"The API key {key} is not valid.")
        try:
            return self.route(path, body)
        except Refused as refusal:
            self.complaints.append(str(refusal))
            return self.error("invalid", str(refusal))
        except Exception as error:
            self.complaints.append(f"the request could not be read: {error!r}")
            return self.error("invalid", "The request could not be read.")

    def admits(self, key):
        return key == KEY

    def route(self, path, body):
        request = self.read(path, body)
        self.requests.append(request)
        _check_pairs(request.said)
        self._check_reasoning(request)
        if limit := self.limit_met(request):
            return self.error(limit, tokens=request.tokens)
        reply = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        if isinstance(reply, Response):
            return reply
        if isinstance(reply, Fault):
            if reply.kind != "empty":
                return self.error(reply.kind, wait=reply.wait)
            return Stream([]) if request.streamed else Response(200, {})
        return self._answer(request, reply if isinstance(reply, Reply) else Reply(reply))

    def limit_met(self, request):
        """A refusal that a client can only learn of by trying."""
        if self.fussy and self.holds_option(request.body):
            return "option"
        if self.blind and request.images:
            return "image"
        return "overflow" if self.window and request.tokens > self.window else None

    def holds_option(self, body):
        return self.option.keys() <= body.keys()

    def bill(self, request):
        cached = max((one.tokens for one in self._answered if request.extends(one)), default=0)
        return Bill(request.tokens, cached, 0)

    def frame(self, event):
        name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
        return f"{name}data: {event if isinstance(event, str) else dumps(event)}\n\n"

    def new_id(self, prefix, number=0):
        return f"{prefix}{self._http.server_port}x{len(self.requests)}x{number}"

    def _answer(self, request, reply):
        reasoning, bill = self.reasoning(request, reply), self.bill(request)
        self._reasonings.append((reasoning, self._binding(request)))
        if not reply.breaks:
            self._answered.append(request)
            self.bills.append(bill)
        if reasoning and not (reply.cut or reply.breaks):
            calls = [(None, call.tool, call.args) for call in reply.calls]
            self._owed.append((Said("assistant", reply.text, calls).gist, self._binding(request)))
        if not request.streamed:
            return Response(200, self.whole(request, reply, reasoning, bill))
        content, ending = self.events(request, reply, reasoning, bill)
        if reply.breaks:
            ending = [self.broken()] if reply.breaks == "error" else []
        return Stream([*content, *ending], reply.breaks)

    def _check_reasoning(self, request):
        for place, said in enumerate(request.said):
            prefix = self._binding(request, place)
            if said.reasoning:
                bound = [one for sent, one in self._reasonings if sent == said.reasoning]
                require(bound, f"reasoning was changed, reordered or made up: {said.reasoning}")
                require(prefix in bound, _STALE)
            elif said.role == "assistant":
                is_owed = (said.gist, prefix) in self._owed
                require(not is_owed, f"reasoning is missing from {said.gist}")

    def _binding(self, request, place=None):
        return self.binds_reasoning and (request.system, request.tools, request.said[:place])


def _check_pairs(conversation):
    require(conversation, "there are no messages")
    require(conversation[-1].role != "assistant", "the last message is the model's own")
    unanswered = []
    for said in conversation:
        if said.role == "tool":
            require(said.answers in unanswered, f"the result for {said.answers} answers no call")
            unanswered.remove(said.answers)
        else:
            require(not unanswered, f"no result follows {unanswered}")
            unanswered = [id or name for id, name, _ in said.calls]
    require(not unanswered, f"no result follows {unanswered}")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # for chunks: without them a drop looks like an ending
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        response = self.server.service.respond(self.path, self.headers, body)
        with suppress(ConnectionError):
            if isinstance(response, Stream):
                self._stream(self.server.service, response)
            else:
                data = dumps(response.body).encode()
                headers = {"Content-Length": len(data), **response.headers}
                self._begin(response.status, "application/json", headers)
                self.wfile.write(data)

    def _stream(self, service, stream):
        self._begin(200, service.stream_type, {"Transfer-Encoding": "chunked"})
        for event in stream.events:
            data = service.frame(event).encode()
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
        if stream.breaks == "hangs":
            service._closed.wait(30)
        elif stream.breaks != "drops":
            self.wfile.write(b"0\r\n\r\n")

    def _begin(self, status, kind, headers):
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Connection": "close", **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        pass
