import base64
import json
import subprocess
import sys
from urllib.parse import parse_qs, urlsplit

import pytest
from ddgs.exceptions import DDGSException

from bethink import Call, SetupError, Source, ToolError, Web
from tools.web.network import OTHER_PUBLIC, SITE, read, search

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
