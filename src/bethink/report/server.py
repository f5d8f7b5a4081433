"""The viewer's read-only HTTP server, on loopback."""

import asyncio
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import htpy as h

from bethink import BethinkError, SetupError
from bethink.core.journal import Journal
from bethink.report import page, peers, routes
from bethink.report.routes import Response, Route

# docs/reference.md promises to keep these. The others are reached by links, and may change.
_ROUTES: dict[str, Route] = {
    "/": routes.runs,
    "/run": routes.run,
    "/raw": routes.raw,
    "/evals": routes.evals,
    "/eval": routes.one_eval,
    "/eval.csv": routes.eval_csv,
    "/compare": routes.compare,
}
_ALL_ROUTES = _ROUTES | {
    "/conversation": routes.conversation,
    "/node": routes.node,
    "/prompt": routes.prompt,
    "/prompt.json": routes.prompt_json,
}


class Viewer(ThreadingHTTPServer):
    def __init__(self, journal: Journal, port: int = 0) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise SetupError(f"cannot listen on port {port}: {error.strerror}") from None
        self.journal, self.url = journal, f"http://127.0.0.1:{self.server_port}/"


class _Handler(BaseHTTPRequestHandler):
    server: Viewer
    timeout = 30

    def do_GET(self) -> None:
        response = self._response()
        body = response.text.encode(errors="replace")
        headers = {
            "Content-Type": f"{response.kind}; charset=utf-8",
            "Content-Length": str(len(body)),
            "Content-Security-Policy": f"{page.policy()}; frame-ancestors 'none'",
            "Cross-Origin-Resource-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
            "Referrer-Policy": "no-referrer",
            "Cache-Control": "no-store",
        }
        with suppress(ConnectionError):
            self.send_response(response.status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def _response(self) -> Response:
        # Checking the Host header prevents DNS rebinding.
        hosts = [host.lower().partition(":")[0] for host in self.headers.get_all("Host", [])]
        if hosts not in (["127.0.0.1"], ["localhost"]):
            return Response(f"The viewer answers only at {self.server.url}", "text/plain", 403)
        if peers.is_other_user(self.client_address[1], self.server.server_port):
            return Response("The viewer answers only the user who started it", "text/plain", 403)
        try:
            address = urlsplit(self.path)
            if address.path not in _ALL_ROUTES:
                raise SetupError("there is no such page")
            query = dict(parse_qsl(address.query))
            return asyncio.run(_ALL_ROUTES[address.path](self.server.journal, query))
        except (BethinkError, ValueError) as error:
            body = [h.h1["That cannot be shown"], h.p[str(error)]]
            status = 404 if isinstance(error, SetupError | ValueError) else 500
            return Response(page.document("Not shown", body, section="Error"), status=status)

    def log_message(self, format: str, *args: object) -> None:
        """No access log: it would scroll the viewer's URL away."""
