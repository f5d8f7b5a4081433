import gzip
import ssl
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import bethink
from bethink import Source, ToolError
from tools.web.network import OTHER_PUBLIC, PDF, PNG, PUBLIC, SITE, read, search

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
