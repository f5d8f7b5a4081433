"""No test here can reach anything but its own server: see the fixture `net`."""

import asyncio
import base64
import gzip
import json
import runpy
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import ddgs
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from ddgs.exceptions import DDGSException

import bethink
from bethink import Call, SetupError, Source, ToolError, Web
from bethink.testing import ScriptedModel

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


@pytest.fixture(autouse=True)
def net(monkeypatch):
    """Whatever address is dialled, guard or no guard, the socket connects to this test's server."""
    net, really_connect = Net(), socket.socket.connect

    def connect(sock, address):
        net.dialled.append(address[0])
        if sock.family != socket.AF_INET or address[0] in net.down:
            raise ConnectionRefusedError
        really_connect(sock, net.server_address)

    monkeypatch.setattr(socket, "getaddrinfo", net.resolve)
    monkeypatch.setattr(socket.socket, "connect", connect)
    monkeypatch.setattr(socket.socket, "connect_ex", connect)
    threading.Thread(target=net.serve_forever, args=[0.005], daemon=True).start()
    net.serve("/ferry/", ARTICLE)
    yield net
    net.closing.set()
    net.shutdown()
    net.server_close()


@pytest.fixture(autouse=True)
def engine(monkeypatch):
    """In place of ddgs, whose sockets are not Python's."""

    class Stub:
        results = ({"title": "Ferry", "href": f"{SITE}/ferry/", "body": "To Oster."},)

        def text(self, query, *, max_results):
            Stub.asked = query
            if isinstance(self.results, Exception):
                raise self.results
            return list(self.results)

    monkeypatch.setattr(ddgs, "DDGS", Stub)
    return Stub


def search(query="ferry", **options):
    web_search, _ = Web(**options)
    return asyncio.run(web_search(query))


def read(url, **options):
    _, read_page = Web(**options)
    return asyncio.run(read_page(url))


# Reading


def test_a_page_is_its_address_its_main_text_and_whole_links(net):
    page = read(f"{SITE}/ferry/")
    assert page.sources == (Source("The Oster ferry", f"{SITE}/ferry/"),)
    assert page.text.startswith(f"{SITE}/ferry/\nThe Oster ferry\n")
    assert "since 1902" in page.text and "track()" not in page.text
    assert page.text.count(f"[timetable]({SITE}/ferry/times?day=1&dir=out)") == 1
    assert page.text.endswith(f"Other links:\n- [About us]({SITE}/about)")
    assert net.requests[0].headers["Host"] == "site.test"


def test_a_page_of_links_can_be_followed_despite_broken_ones(net):
    items = "".join(f'<li><a href="n{n}">Notice {n}</a>' for n in range(5))
    odd = '<a href="javascript:go()">Go</a> <a href="http://[">Broken</a>' + "](" * 20_000
    net.serve("/", f'<html><head><base href="/news/"></head><body><ul>{items}</ul>{odd}</body>')
    text = read(SITE).text
    assert all(f"[Notice {n}]({SITE}/news/n{n})" in text for n in range(5))


@pytest.mark.parametrize(
    ("kind", "body", "expected"),
    [
        ("text/plain", b"one\n  <b>two</b>", "one\n  <b>two</b>"),
        ("application/json", '{"quay": "Åby"}'.encode(), '{"quay": "Åby"}'),
        ("text/plain; charset=koi8-r", "паром".encode("koi8-r"), "паром"),
        ("text/plain; charset=iso-8859-1", "“5 €”".encode("cp1252"), "“5 €”"),
        ("text/plain; charset=utf-8", "café crème".encode("cp1252"), "café crème"),
        ("text/plain; charset=zlib", "café crème".encode("cp1252"), "café crème"),
        ("text/plain", "café".encode("utf-16"), "café"),
        ("text/html", '<meta charset="shift_jis"><p>渡し船</p>'.encode("shift_jis"), "渡し船"),
        ("text/html", b"Closed today.", "Closed today."),
        ("", b"<html><body><p>Fish &amp; chips</p></body></html>", "Fish & chips"),
        ("application/octet-stream", PDF, "(page 1)\nTide at noon"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_kinds_and_encodings(net, kind, body, expected):
    net.serve("/it", gzip.compress(body), kind, Content_Encoding="gzip")
    assert read(f"{SITE}/it").text == f"{SITE}/it\n\n{expected}"


def test_an_image_is_shown(net):
    net.serve("/map", PNG, "image/png")
    assert read(f"{SITE}/map").images == (bethink.Image.of(PNG),)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ({"status": 404}, "404 Not Found"),
        ({"body": "<html><body><script>draw()</script></body></html>"}, "JavaScript"),
        ({"body": b"PK\x03\x04\0\0\x01\xff", "kind": "application/zip"}, r"zip\) is not text"),
        ({"body": b"BM..", "kind": "image/bmp"}, "not a PNG"),
        ({"body": PDF[:20], "kind": "application/pdf"}, "cannot be opened"),
        ({"body": "half", "Content_Length": 8}, "request to site.test failed"),
        ({"body": "plain", "Content_Encoding": "gzip"}, "request to site.test failed"),
        ({"status": 302, "Location": "http://[::"}, "not valid"),
    ],
)
def test_what_cannot_be_read_says_why(net, reply, cause):
    net.serve("/it", **reply)
    with pytest.raises(ToolError, match=cause):
        read(f"{SITE}/it")


def test_a_redirect_is_followed_and_both_addresses_are_named(net):
    net.serve("/old", status=301, Location="/ferry/")
    page = read(f"{SITE}/old")
    assert page.text.startswith(f"{SITE}/ferry/ (asked for as {SITE}/old)")
    assert page.sources[0].location == f"{SITE}/ferry/"


def test_the_next_address_is_tried_when_one_is_down(net):
    net.names["site.test"], net.down = [PUBLIC, OTHER_PUBLIC], {PUBLIC}
    assert "1902" in read(f"{SITE}/ferry/").text
    assert net.dialled == [PUBLIC, OTHER_PUBLIC]


# Where the reader may go

NOT_PUBLIC = """
    127.0.0.1 127.8.9.1 0.0.0.0 10.0.0.7 172.16.0.7 192.168.0.7 169.254.0.7 100.64.0.7 192.0.0.77
    198.18.0.7 203.0.113.7 224.0.0.77 240.0.0.7 255.255.255.255 :: ::1 fe80::7 fc00::7 fec0::7
    ff0e::7 ::ffff:127.0.0.1 ::ffff:100.64.0.7 ::127.0.0.1 ::ffff:0:a00:7 64:ff9b::a00:7
    64:ff9b:1::7 2002:a00:7:: 2001::f5ff:fff8 2001:db8::7
"""


@pytest.mark.parametrize("address", NOT_PUBLIC.split())
def test_an_address_that_is_not_public_is_refused(net, address):
    net.names |= {"inner.test": [address], "mixed.test": [PUBLIC, address, OTHER_PUBLIC]}
    for host in ("inner.test", "mixed.test", f"[{address}]" if ":" in address else address):
        with pytest.raises(ToolError, match="not on the public internet"):
            read(f"http://{host}/ferry/")
    assert net.dialled == []


@pytest.mark.parametrize("address", ["2606:2800::7", f"64:ff9b::{PUBLIC}"])
def test_a_public_ipv6_answer_is_no_reason_to_refuse(net, address):
    net.names["site.test"] = [address, PUBLIC]
    assert "1902" in read(f"{SITE}/ferry/").text


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("http://2130706433/", "Refused"),
        ("http://0x7f.1/", "Refused"),
        ("http://017700000001/", "Refused"),
        ("http://127.1/", "Refused"),
        ("http://site.test@127.0.0.1/", "Refused"),
        ("http://0177.0.0.1/", "not valid"),
        ("http://site.test:99999/", "not valid"),
        ("http://site.test/a\r\nX: y", "not valid"),
        ("http://nowhere.test/", "cannot be found"),
        ("file:///notes.txt", "http:// or https://"),
        ("ftp://site.test/", "http:// or https://"),
        ("site.test/ferry/", "http:// or https://"),
        ("", "http:// or https://"),
    ],
)
def test_odd_addresses(net, url, cause):
    with pytest.raises(ToolError, match=cause):
        read(url)
    assert net.dialled == []


@pytest.mark.parametrize("location", ["http://inner.test/", "//127.0.0.1/", "file:///notes.txt"])
def test_every_redirect_is_checked(net, location):
    net.names["inner.test"] = ["10.0.0.7"]
    net.serve("/a", status=302, Location="/b")
    net.serve("/b", status=307, Location=location)
    with pytest.raises(ToolError, match=r"Refused|http:// or https://"):
        read(f"{SITE}/a")
    assert net.dialled == [PUBLIC, PUBLIC]


def test_a_name_that_changes_its_answer_gains_nothing(net):
    answers = iter([[PUBLIC]])
    net.names["site.test"] = lambda: next(answers, ["127.0.0.1"])
    net.serve("/again", status=302, Location="/ferry/")
    with pytest.raises(ToolError, match="Refused"):
        read(f"{SITE}/again")
    assert net.dialled == [PUBLIC]


@pytest.mark.parametrize("allowed", ["Wiki.Test", "10.2.0.7", "10.2.0.0/16"])
def test_allow_opens_only_what_it_names(net, allowed):
    net.names |= {"wiki.test": ["10.2.0.7"], "sub.wiki.test": ["10.3.0.7"]}
    net.serve("/out", status=302, Location="http://sub.wiki.test/ferry/")
    assert "1902" in read("http://wiki.test/ferry/", allow=[allowed]).text
    with pytest.raises(ToolError, match=r"Refused: sub\.wiki\.test"):
        read("http://wiki.test/out", allow=[allowed])
    assert set(net.dialled) == {"10.2.0.7"}


def test_proxies_in_the_environment_are_not_used(net, monkeypatch):
    for name in ("http_proxy", "all_proxy"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{net.server_port}")
    read(f"{SITE}/ferry/")
    assert net.dialled == [PUBLIC]


def certificate(name, path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject, day = x509.Name.from_rfc4514_string(f"CN={name}"), timedelta(days=1)
    draft = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
    draft = draft.add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    path.write_bytes(draft.sign(key, hashes.SHA256()).public_bytes(pem) + secret)
    return str(path)


def test_a_certificate_is_checked_against_the_name(net, tmp_path, monkeypatch):
    pem = certificate("site.test", tmp_path / "site.pem")
    net.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    net.tls.load_cert_chain(pem)
    net.names["other.test"] = [PUBLIC]
    net.serve("/hop", status=302, Location="https://other.test/ferry/")
    with pytest.raises(ToolError, match="CERTIFICATE_VERIFY_FAILED"):
        read("https://site.test/ferry/")
    monkeypatch.setenv("SSL_CERT_FILE", pem)
    assert "1902" in read("https://site.test/ferry/").text
    with pytest.raises(ToolError, match=r"not valid for 'other\.test'"):
        read("https://site.test/hop")


# Limits


def test_size_is_capped_however_it_arrives(net):
    net.serve("/fits", "a" * 5000, "text/plain")
    net.serve("/stated", Content_Length=5001)
    net.serve("/endless", iter(lambda: b"a" * 1000, None))
    net.serve("/packed", gzip.compress(b"a" * 2_000_000), Content_Encoding="gzip")
    assert read(f"{SITE}/fits", max_bytes=5000).text.endswith("a" * 5000)
    for path in ("stated", "endless", "packed"):
        with pytest.raises(ToolError, match="limit of 5,000 bytes"):
            read(f"{SITE}/{path}", max_bytes=5000)


def test_nested_compression_is_refused(net):
    net.serve("/it", gzip.compress(gzip.compress(b"a")), Content_Encoding="gzip, gzip")
    with pytest.raises(ToolError, match="more than once"):
        read(f"{SITE}/it")


def test_redirects_are_capped(net):
    net.serve("/round", status=302, Location="/round")
    with pytest.raises(ToolError, match="more than 10 times"):
        read(f"{SITE}/round")
    assert len(net.requests) == 11


def test_time_is_capped_for_a_drip_and_for_a_resolver_that_hangs(net):
    def drip():
        while not net.closing.wait(0.02):
            yield b"a"

    net.serve("/drip", drip())
    net.serve("/search", drip())
    net.names["slow.test"] = lambda: net.closing.wait() and []
    for url in (f"{SITE}/drip", "http://slow.test/"):
        with pytest.raises(ToolError, match=r"limit of 0\.3 s"):
            read(url, timeout=0.3)
    with pytest.raises(ToolError, match=r"limit of 0\.3 s"):
        search(searxng=SITE, timeout=0.3)


# Searching


def test_the_keyless_search(engine):
    found = search(" Oster ferry ")
    assert engine.asked == "Oster ferry"
    assert found.text == f"Ferry\n{SITE}/ferry/\nTo Oster."
    assert found.sources == (Source("Ferry", f"{SITE}/ferry/"),)
    assert found.leads == (Call("read_page", {"url": f"{SITE}/ferry/"}),)


def test_a_keyless_search_that_gives_nothing_is_not_taken_as_proof(engine):
    engine.results = DDGSException("No results found.")
    with pytest.raises(ToolError, match=r"No results found.*refusing"):
        search()


@pytest.mark.parametrize("query", [" ", "a" * 501], ids=["empty", "long"])
def test_a_query_has_limits(query):
    with pytest.raises(ToolError, match="1 to 500"):
        search(query)


@pytest.mark.parametrize("path", ["/sx", "/sx/", "/sx/search?q=x"])
def test_searxng(net, monkeypatch, path):
    results = [{"url": f"{SITE}/{n // 2}", "title": f"Page\n{n // 2}"} for n in range(30)]
    net.serve("/sx/search", json.dumps({"results": [{"url": "magnet:?x"}, *results]}))
    monkeypatch.setenv("BETHINK_SEARXNG", f"http://127.0.0.1:{net.server_port}{path}")
    found = search("fish & chips #1")
    assert found.sources == tuple(Source(f"Page {n}", f"{SITE}/{n}") for n in range(8))
    asked = parse_qs(urlsplit(net.requests[0].path).query)
    assert asked == {"q": ["fish & chips #1"], "format": ["json"]}
    with pytest.raises(ToolError, match="Refused"):
        read(f"http://127.0.0.1:{net.server_port}/ferry/")


def test_searxng_with_no_results(net):
    net.serve("/search", '{"results": [], "unresponsive_engines": []}')
    assert search(searxng=SITE).text.startswith("No results")


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ({"status": 403}, r"add json to search\.formats in its settings\.yml"),
        ({"status": 429}, "answered 429"),
        ({"body": "<html>Sign in</html>"}, "not SearXNG's JSON"),
        ({"body": '{"results": [3]}'}, "not SearXNG's JSON"),
        ({"body": '{"results": [], "unresponsive_engines": [["a", "CAPTCHA"]]}'}, "a: CAPTCHA"),
    ],
)
def test_searxng_faults(net, reply, cause):
    net.serve("/search", **reply)
    with pytest.raises(ToolError, match=cause):
        search(searxng=SITE)


def test_a_searxng_password_goes_to_that_server_alone(net):
    net.names["other.test"] = [OTHER_PUBLIC]
    net.serve("/search", status=302, Location="http://other.test/gone")
    with pytest.raises(ToolError) as raised:
        search(searxng="http://ada:sesame@site.test")
    sent = [request.headers["Authorization"] for request in net.requests]
    assert sent == [f"Basic {base64.b64encode(b'ada:sesame').decode()}", None]
    assert "sesame" not in str(raised.value)


# Setting up


@pytest.mark.parametrize(
    "options",
    [
        {"allow": "localhost"},
        {"allow": ["http://wiki.test"]},
        {"allow": ["localhost:8000"]},
        {"allow": ["10.2.0.7/16"]},
        {"allow": ["10.2"]},
        {"searxng": "localhost:8080"},
        {"timeout": 0},
        {"max_bytes": "1 MB"},
    ],
    ids=str,
)
def test_a_bad_option_is_named(options):
    with pytest.raises(SetupError, match=next(iter(options))):
        Web(**options)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "trafilatura", None)
    with pytest.raises(SetupError, match="'web' extra"):
        Web()


def test_nothing_heavy_is_imported_before_a_call():
    code = "import sys, bethink; bethink.Web(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"httpx2", "trafilatura", "ddgs"} & set(loaded)


# The research example


def research(monkeypatch, script):
    model, real = ScriptedModel(script), bethink.Agent
    monkeypatch.setattr(bethink, "Agent", lambda **options: real(model, **options))
    monkeypatch.setattr(sys, "argv", ["research.py", "Since when has the ferry run?"])
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / "research.py"), run_name="__main__")
    return [prompt[-1].text for prompt in model.prompts]


def test_research_is_sent_back_until_it_cites_what_it_read(monkeypatch, capsys):
    answer = f"Since 1902 <{SITE}/ferry/>."
    told = research(
        monkeypatch,
        [
            Call("web_search", {"query": "ferry"}),
            f"It goes to Oster <{SITE}/ferry/>.",
            Call("read_page", {"url": f"{SITE}/ferry/"}),
            "Since 1902.",
            f"Since 1899 <{SITE}/ferry/>.",
            answer,
        ],
    )
    assert f"Not read: {SITE}/ferry/" in told[2]
    assert "Cite the pages" in told[4]
    assert "1899" in told[5]
    assert capsys.readouterr().out == answer + "\n"


def test_research_gives_no_answer_from_a_page_that_it_could_not_read(monkeypatch, capsys):
    script = [Call("read_page", {"url": f"{SITE}/gone"}), *[f"Always <{SITE}/gone>."] * 9]
    with pytest.raises(SystemExit, match="No answer with sources"):
        research(monkeypatch, script)
    assert capsys.readouterr().out == ""
