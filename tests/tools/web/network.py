"""A made-up internet on one loopback server, and pages to put on it."""

import asyncio
import base64
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from bethink import Web

PUBLIC, OTHER_PUBLIC = "93.184.216.34", "93.184.216.35"
SITE = "http://site.test"
PROSE = "The ferry to Oster has run since 1902, and carries 140 people in any weather. " * 5
ARTICLE = f"""<!doctype html><html><head><title>The Oster ferry</title><script>track()</script>
</head><body><nav><a href="/about">About us</a></nav><article><h1>Crossing</h1><p>{PROSE}</p>
<p>See the <a href="times?day=1&amp;dir=out">timetable</a> before you leave for the quay.</p>
</article></body></html>"""
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
PDF = (
    b"%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n"
    b"2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
    b"3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 400 99]/Contents 4 0 R/Resources"
    b"<</Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>endobj\n"
    b"4 0 obj<</Length 42>>stream\nBT /F1 12 Tf 20 50 Td (Tide at noon) Tj ET\nendstream endobj\n"
    b"trailer<</Root 1 0 R>>"
)


class Net(ThreadingHTTPServer):
    """One loopback server that plays the whole internet, and the resolver for it."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.names = {"site.test": [PUBLIC]}
        self.pages = {}
        self.down = set()
        self.dialled = []
        self.requests = []
        self.tls = None
        self.closing = threading.Event()

    def serve(self, path, body="", kind="text/html", status=200, **headers):
        """A body that is not text or bytes is a sequence of chunks, of no stated length."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        body = body.encode() if isinstance(body, str) else body
        if isinstance(body, bytes):
            headers, body = {"Content-Length": len(body), **headers}, [body]
        self.pages[path] = status, {"Content-Type": kind, **headers}, body

    def resolve(self, host, *_, **__):
        if host in self.names:
            answers = self.names[host]() if callable(self.names[host]) else self.names[host]
        elif ":" in host:
            answers = [host]
        else:
            try:
                answers = [socket.inet_ntoa(socket.inet_aton(host))]  # parses, and asks nobody
            except OSError:
                raise socket.gaierror("no such name") from None
        family = {False: socket.AF_INET, True: socket.AF_INET6}
        return [(family[":" in one], socket.SOCK_STREAM, 6, "", (one, 0)) for one in answers]

    def get_request(self):
        connection, peer = super().get_request()
        return self.tls.wrap_socket(connection, server_side=True) if self.tls else connection, peer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self)
        status, headers, chunks = self.server.pages.get(urlsplit(self.path).path, (404, {}, []))
        with suppress(OSError):  # the reader hangs up on what it refuses
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, str(value))
            self.end_headers()
            for chunk in chunks:
                self.wfile.write(chunk)

    def log_message(self, *_):
        pass


def search(query="ferry", **options):
    web_search, _ = Web(**options)
    return asyncio.run(web_search(query))


def read(url, **options):
    _, read_page = Web(**options)
    return asyncio.run(read_page(url))
