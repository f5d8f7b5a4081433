from urllib.parse import parse_qsl, urlsplit

import pytest

from bethink import Context, SetupError, ToolError, Wikipedia
from loopback import Response, Server

PAGES = {
    "Mercury": {"extract": "Mercury may refer to:", "pageprops": {"disambiguation": ""}},
    "Mercury (planet)": {"extract": "Mercury is a planet. It has no moon."},
    "Mercury (element)": {"extract": "Mercury is a metal."},
}
REDIRECTS = {"Quicksilver": "Mercury (element)"}


class Wiki(Server):
    def __init__(self):
        self.faults, self.agents = [], []

    def respond(self, handler):
        self.agents.append(handler.headers["User-Agent"])
        if self.faults:
            return self.faults.pop(0)
        asked = dict(parse_qsl(urlsplit(handler.path).query))
        assert asked["formatversion"] == "2"
        if asked.get("list") == "search":
            hits = [{"title": title} for title in PAGES if asked["srsearch"][:4] in title]
            return Response(200, {"query": {"search": hits}})
        title = asked["titles"]
        title = REDIRECTS.get(title, title) if "redirects" in asked else title
        page = {"title": title, "fullurl": f"/wiki/{title}", **PAGES.get(title, {"missing": True})}
        return Response(200, {"query": {"pages": [page]}})


@pytest.fixture
def wiki():
    with Wiki() as wiki:
        wiki.search, wiki.lookup = Wikipedia("ops@example.org", api=wiki.url)
        yield wiki


def test_a_redirect_is_followed_and_the_operator_named(wiki):
    found = wiki.search("Quicksilver", Context())
    assert found.text == "[Mercury (element)] Mercury is a metal."
    assert found.sources[0].location == "/wiki/Mercury (element)"
    assert wiki.agents == ["bethink (ops@example.org)"]


def test_lookup_reads_the_open_page_without_fetching_it_again(wiki):
    context = Context()
    wiki.search("Mercury (planet)", context)
    assert wiki.lookup("moon", context).text == "(1 of 1) It has no moon."
    assert len(wiki.agents) == 1


def test_a_disambiguation_page_lists_the_meanings(wiki):
    text = wiki.search("Mercury", Context()).text
    assert text.endswith("Search for one: Mercury (planet); Mercury (element)")


def test_a_miss_gives_similar_titles(wiki):
    assert "Similar titles: Mercury;" in wiki.search("Mercurey", Context()).text


class Clock:
    now = 0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr("bethink.tools.wikipedia.time", clock := Clock())
    return clock


@pytest.mark.parametrize(
    ("headers", "times", "waited"),
    [({"Retry-After": 60}, 1, 60), ({"Retry-After": 0}, 3, 0), ({}, 3, 35)],
)
def test_a_429_is_waited_out(wiki, clock, headers, times, waited):
    wiki.faults = [Response(429, "Slow down", headers)] * times
    assert "metal" in wiki.search("Quicksilver", Context()).text
    assert clock.now == waited < wiki.search.timeout


def test_no_request_is_sent_before_a_long_retry_after_has_passed(wiki, clock):
    wiki.faults = [Response(429, "Slow down", {"Retry-After": 600})]
    for _ in range(2):
        with pytest.raises(ToolError, match="Try again in 600 s"):
            wiki.search("Quicksilver", Context())
    assert len(wiki.agents) == 1
    clock.now = 590
    assert "metal" in wiki.search("Quicksilver", Context()).text
    assert clock.now == 600


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (Response(403, "Please set a user-agent"), "403: Please set"),
        (Response(429, "Slow down", {"Retry-After": 600}), "429"),
        (Response(200, {"error": {"info": "Search is too busy"}}), "too busy"),
        (Response(200, "<html>"), "could not be read"),
    ],
)
def test_faults_are_put_into_words(wiki, fault, said):
    wiki.faults = [fault]
    with pytest.raises(ToolError, match=said):
        wiki.search("Quicksilver", Context())


def test_a_contact_is_needed():
    with pytest.raises(SetupError, match="BETHINK_CONTACT"):
        Wikipedia()
