"""The viewer's read-only HTTP server, on loopback."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import htpy as h

from bethink import BethinkError, SetupError
from bethink.core.journal import Journal
from bethink.core.text import shorten
from bethink.evals import comparison, evaluation
from bethink.report import eval_pages, files, page, queries, run_list, run_page

_MAX_EVALS = 50  # in the list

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
        # Checking the Host header prevents DNS rebinding.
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
        """No access log: it would scroll the viewer's URL away."""


async def _runs(journal: Journal, query: Query) -> _Response:
    chosen = run_list.Filter(*(query.get(name, "") for name in ("q", "outcome", "model", "cause")))
    everything = await queries.list_runs(journal)
    matching = await queries.with_diagnoses(journal, list(filter(chosen.matches, everything)))
    body = run_list.render(everything, matching, chosen, max(int(query.get("page", 1)), 1))
    return _Response(page.document("Runs", body, section="Runs"))


async def _run(journal: Journal, query: Query) -> _Response:
    record = await queries.load_run(journal, query.get("id", ""))
    record = replace(record, around=int(query.get("around", 0)))
    if query.get("since") == str(record.version):
        return _UNCHANGED
    may_change = record.result.status in ("unfinished", "waiting", "in_doubt")
    version = record.version if may_change else None
    title, body = shorten(record.result.task, 60), run_page.render(record, is_served=True)
    return _Response(page.document(title, body, section="Runs", version=version))


async def _raw(journal: Journal, query: Query) -> _Response:
    steps = (await queries.load_run(journal, query.get("id", ""))).result.steps
    try:
        seen = steps[int(query.get("step", 1)) - 1].observations[int(query.get("call", 0))]
    except IndexError:
        raise SetupError("the run has no such observation") from None
    return _Response(seen.text, "text/plain")


async def _evals(journal: Journal, query: Query) -> _Response:
    headers = (await evaluation.headers(journal))[:_MAX_EVALS]
    body = eval_pages.listing([await evaluation.read(journal, name) for name, _ in headers])
    return _Response(page.document("Evals", body, section="Evals"))


async def _eval(journal: Journal, query: Query) -> _Response:
    found = await evaluation.read(journal, query.get("id", ""))
    if query.get("since") == str(len(found.items)):
        return _UNCHANGED
    table = h.a(href=page.url("/eval.csv", id=found.id), download="eval.csv")["Download as CSV"]
    body = eval_pages.eval_page(
        found, await queries.similar_evals(journal, found), eval_pages.served_link, table
    )
    version = None if found.is_complete else len(found.items)
    return _Response(page.document(found.id, body, section="Evals", version=version))


async def _table(journal: Journal, query: Query) -> _Response:
    found = await evaluation.read(journal, query.get("id", ""))
    return _Response(files.spreadsheet(found), "text/csv")


async def _compare(journal: Journal, query: Query) -> _Response:
    sides = [await evaluation.read(journal, query.get(side, "")) for side in ("before", "after")]
    body = eval_pages.comparison_page(comparison.compare(*sides), eval_pages.served_link)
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
