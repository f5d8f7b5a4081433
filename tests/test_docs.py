"""Each page's Python examples run in order and assert their results. Its links and paths exist."""

import re
import shutil
from copy import copy
from pathlib import Path

import pytest

from loopback import call

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
LADDER = {"cold": "cord", "cord": "card", "card": "ward", "ward": "warm"}


def climb(request):
    """Proposes the word after the furthest one in the prompt, and rates every state as sure."""
    text = request["messages"][-1]["content"]
    if "Give the next word" not in text:
        return "sure"
    return f"1. {LADDER[['cold', *re.findall(r'> (card|cord|ward)', text)][-1]]}"


REPLIES = {  # of the default model, for examples that name none; otherwise it says "Done."
    "README.md": [
        call("find_order", {"email": "ada@example.org"}),
        call("refund", {"order": 17, "amount": 40}),
        "Refunded 40 euros.",
        "It was 40 euros.",
    ],
    "agents.md": [
        call("search", {"query": "Harrowgate Light"}),
        "Marit Ellefsen",
        call("search", {"query": "Marit Ellefsen"}),
        "Kvalby",
        call("search", {"query": "Gannet Rock Light"}),
        "28 metres",
    ],
    "from-langchain.md": [call("weather", {"town": "Whitby"}), "Yes."],
    "strategies.md": climb,
}


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"\]\(.*?\)", "", prose(page)), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page)], ids=lambda page: page.name
)
def test_examples_run(page, server, monkeypatch):
    monkeypatch.setenv("BETHINK_MODEL", "openai:test")
    server.script = copy(REPLIES.get(page.name, server.script))
    shutil.copytree(ROOT / "demo", "demo")
    names = {"__name__": "example"}
    for example in examples(page):
        assert "assert" in example, f"this example checks nothing:\n{example}"
        exec(compile(example, page.name, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def exists(link):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!http)([^)]+)", prose(page))
    assert [link for link in links if not exists(link)] == []


def test_files_that_are_named_exist():
    package = ROOT / "src/bethink"
    folders = ["src", "tests", "examples", "recipes", *(p.name for p in package.glob("*/"))]
    pattern = rf"(?<=[` ])(?:{'|'.join(folders)})/[a-z\d_/]*(?:\.\w+)?(?=[` ])"
    named = {path for page in PAGES for path in re.findall(pattern, page.read_text("utf-8"))}
    assert "runtime/scope.py" in named
    assert {p for p in named if not ((ROOT / p).exists() or (package / p).exists())} == set()
