"""The page layout and shared components.

htpy escapes all text. The content security policy allows only the page's own style and script.
"""

import base64
import hashlib
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.resources import files
from urllib.parse import urlencode

import htpy as h
from htpy import Node
from markupsafe import Markup

_GOOD, _BAD = ("done", "passed"), ("failed", "stuck", "wrong", "error")


@cache
def _asset(name: str) -> str:
    return files("bethink.report").joinpath(name).read_text(encoding="utf-8")


@cache
def policy() -> str:
    def allowed(name: str) -> str:
        digest = hashlib.sha256(_asset(name).encode()).digest()
        return f"'sha256-{base64.b64encode(digest).decode()}'"

    return (
        f"default-src 'none'; style-src {allowed('page.css')}; script-src {allowed('page.js')}; "
        "img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'"
    )


def document(title: str, body: Node, *, section: str = "", version: int | None = None) -> str:
    """A served page has a `section`. A page with a `version` polls for updates."""
    tabs = {"Runs": "/", "Evals": "/evals"} if section else {}
    head = h.head[
        h.meta(charset="utf-8"),
        h.meta(http_equiv="Content-Security-Policy", content=policy()),
        h.meta(name="viewport", content="width=device-width, initial-scale=1"),
        h.link(rel="icon", href="data:,"),
        h.title[f"{title} · bethink"],
        h.style[Markup(_asset("page.css"))],
    ]
    bar = h.header[
        h.a(".skip", href="#main")["Skip to the content"],
        h.span(".brand")["bethink"],
        h.nav[
            (
                h.a(href=to, aria_current=name == section and "page")[name]
                for name, to in tabs.items()
            )
        ],
        h.span(".keys")[h.kbd["j"], h.kbd["k"], " move", section and [" ", h.kbd["/"], " search"]],
        h.button("#theme", type="button")["Light or dark"],
    ]
    main = h.main("#main", data_version=None if version is None else str(version))[body]
    return str(h.html(lang="en")[head, h.body[bar, main, h.script[Markup(_asset("page.js"))]]])


def url(path: str, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{path}?{given}" if given else path


def tone(word: str) -> str:
    return "good" if word in _GOOD else "bad" if word in _BAD else "warn"


def pill(word: str, before: str = "") -> Node:
    return h.span(class_=["pill", tone(word)])[before, word.replace("_", " ")]


def card(title: str, *body: Node, note: str = "") -> Node:
    return h.section(".card")[h.h2[title, note and h.small[note]], body]


def tiles(figures: Mapping[str, str | tuple[str, str]]) -> Node:
    """Each value is a figure, or a figure and a note."""
    pairs = ((name, (v, "") if isinstance(v, str) else v) for name, v in figures.items() if v)
    return h.dl(".tiles")[
        (h.div[h.dt[name], h.dd[value, note and h.small[note]]] for name, (value, note) in pairs)
    ]


def table(columns: Iterable[str], rows: Iterable[Iterable[Node]]) -> Node:
    return h.div(".scroll")[
        h.table[
            h.thead[h.tr[(h.th(scope="col")[name] for name in columns)]],
            h.tbody[(h.tr[(h.td[cell] for cell in row)] for row in rows)],
        ]
    ]


def nav_link(to: str, text: str) -> Node:
    """A link that the j and k keys move to."""
    return h.a(".stop", href=to)[text]


def muted(text: str) -> Node:
    return h.span(".quiet")[text]
