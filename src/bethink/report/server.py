"""The viewer's server. It listens on loopback, answers only to its own name, and only reads."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import htpy as h

from bethink.core.errors import BethinkError, SetupError
from bethink.core.journal import Journal
from bethink.core.text import shorten
from bethink.evals import comparison, evaluation
from bethink.report import files, page, reading, run, runs, scores

_EVALS = 50  # in the list

Query = dict[str, str]


@dataclass(frozen=True)
class _Response:
    text: str
    kind: str = "text/html"
    status: int = 200


_UNCHANGED = _Response("", status=204)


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

    def _response(self) -> _Response:
        # A page elsewhere can point its own name at 127.0.0.1, and would then be let read this.
        hosts = [host.lower().partition(":")[0] for host in self.headers.get_all("Host", [])]
        if hosts not in (["127.0.0.1"], ["localhost"]):
            return _Response(f"The viewer answers only at {self.server.url}", "text/plain", 403)
        try:
            address = urlsplit(self.path)
            if address.path not in _ROUTES:
                raise SetupError("there is no such page")
            query = dict(parse_qsl(address.query))
            return asyncio.run(_ROUTES[address.path](self.server.journal, query))
        except (BethinkError, ValueError) as error:
            body = [h.h1["That cannot be shown"], h.p[str(error)]]
            status = 404 if isinstance(error, SetupError | ValueError) else 500
            return _Response(page.document("Not shown", body, section="Error"), status=status)

    def log_message(self, format: str, *args: object) -> None:
        """A line for each request would bury the address."""


async def _runs(journal: Journal, query: Query) -> _Response:
    chosen = runs.Filter(*(query.get(name, "") for name in ("q", "outcome", "model", "cause")))
    every = await reading.lines(journal)
    admitted = await reading.diagnosed(journal, list(filter(chosen.admits, every)))
    body = runs.listing(every, admitted, chosen, max(int(query.get("page", 1)), 1))
    return _Response(page.document("Runs", body, section="Runs"))


async def _run(journal: Journal, query: Query) -> _Response:
    record = await reading.run(journal, query.get("id", ""))
    record = replace(record, around=int(query.get("around", 0)))
    if query.get("since") == str(record.version):
        return _UNCHANGED
    version = (
        record.version if record.result.status in ("unfinished", "waiting", "in_doubt") else None
    )
    title, body = shorten(record.result.task, 60), run.whole(record, is_served=True)
    return _Response(page.document(title, body, section="Runs", version=version))


async def _raw(journal: Journal, query: Query) -> _Response:
    steps = (await reading.run(journal, query.get("id", ""))).result.steps
    try:
        seen = steps[int(query.get("step", 1)) - 1].observations[int(query.get("call", 0))]
    except IndexError:
        raise SetupError("the run has no such observation") from None
    return _Response(seen.text, "text/plain")


async def _evals(journal: Journal, query: Query) -> _Response:
    headers = (await evaluation.headers(journal))[:_EVALS]
    body = scores.listing([await evaluation.read(journal, name) for name, _ in headers])
    return _Response(page.document("Evals", body, section="Evals"))


async def _eval(journal: Journal, query: Query) -> _Response:
    found = await evaluation.read(journal, query.get("id", ""))
    if query.get("since") == str(len(found.items)):
        return _UNCHANGED
    table = h.a(href=page.url("/eval.csv", id=found.id), download="eval.csv")["Download as CSV"]
    body = scores.one(found, await reading.peers(journal, found), scores.served, table)
    version = None if found.is_complete else len(found.items)
    return _Response(page.document(found.id, body, section="Evals", version=version))


async def _table(journal: Journal, query: Query) -> _Response:
    found = await evaluation.read(journal, query.get("id", ""))
    return _Response(files.spreadsheet(found), "text/csv")


async def _compare(journal: Journal, query: Query) -> _Response:
    sides = [await evaluation.read(journal, query.get(side, "")) for side in ("before", "after")]
    body = scores.two(comparison.compare(*sides), scores.served)
    return _Response(page.document("Compare", body, section="Evals"))


_ROUTES: dict[str, Callable[[Journal, Query], Coroutine[None, None, _Response]]] = {
    "/": _runs,
    "/run": _run,
    "/raw": _raw,
    "/evals": _evals,
    "/eval": _eval,
    "/eval.csv": _table,
    "/compare": _compare,
}
