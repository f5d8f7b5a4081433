"""The page layout and shared components.

htpy escapes all text. The content security policy allows only the page's own style and script.
"""

import base64
import hashlib
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from functools import cache
from importlib.resources import files
from urllib.parse import urlencode

import htpy as h
from htpy import Node
from markupsafe import Markup

from bethink.core.messages import Image, Message

_GOOD, _BAD = ("done", "passed"), ("failed", "stuck", "wrong", "error", "interrupted")
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")


@cache
def asset(name: str, package: str = "bethink.report") -> str:
    return files(package).joinpath(name).read_text(encoding="utf-8")


def policy_for(style: str, script: str) -> str:
    """A content security policy that allows this style and script, and loads nothing."""

    def allowed(source: str) -> str:
        return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"

    return (
        f"default-src 'none'; style-src {allowed(style)}; script-src {allowed(script)}; "
        "img-src data:; connect-src 'self'; base-uri 'none'"
    )


@cache
def policy() -> str:
    return f"{policy_for(_style(), asset('viewer.js'))}; form-action 'self'"


def _style() -> str:
    return asset("page.css") + asset("viewer.css")


def document(title: str, body: Node, *, section: str = "", version: str | None = None) -> str:
    """A served page has a `section`. A page with a `version` polls for updates."""
    tabs = {"Runs": "/", "Evals": "/evals"} if section else {}
    head = h.head[
        h.meta(charset="utf-8"),
        h.meta(http_equiv="Content-Security-Policy", content=policy()),
        h.meta(name="viewport", content="width=device-width, initial-scale=1"),
        h.meta(name="referrer", content="no-referrer"),
        h.link(rel="icon", href="data:,"),
        h.title[f"{title} · bethink"],
        h.style[Markup(_style())],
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
    main = h.main("#main", data_version=version)[body]
    return str(h.html(lang="en")[head, h.body[bar, main, h.script[Markup(asset("viewer.js"))]]])


def url(path: str, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{path}?{given}" if given else path


def tone(word: str) -> str:
    if word == "running":
        return "live"
    return "good" if word in _GOOD else "bad" if word in _BAD else "warn"


def pill(word: str, before: str = "") -> Node:
    return h.span(class_=f"pill {tone(word)}")[before, word.replace("_", " ")]


def card(title: str, *body: Node, note: str = "", id: str | None = None) -> Node:
    """A live update matches the parts of a page by their ids."""
    return h.section(".card", id=id)[h.h2[title, note and h.small[note]], body]


def tiles(figures: Mapping[str, str | tuple[str, str]]) -> Node:
    """Each value is a figure, or a figure and a note."""
    pairs = ((name, (v, "") if isinstance(v, str) else v) for name, v in figures.items() if v)
    return h.dl(".tiles")[
        (h.div[h.dt[name], h.dd[value, note and h.small[note]]] for name, (value, note) in pairs)
    ]


def table(columns: Iterable[str], rows: Iterable[Iterable[Node]], *, stacks: bool = True) -> Node:
    """On a narrow screen, a table that `stacks` shows each row as a block."""
    return h.div(".scroll")[
        h.table(class_=["list", {"stacks": stacks}])[
            h.thead[h.tr[(h.th(scope="col")[name] for name in columns)]],
            h.tbody[(h.tr[(h.td[cell] for cell in row)] for row in rows)],
        ]
    ]


def pager(
    number: int, total: int, size: int, link: Callable[[int], str], back: str, forward: str
) -> Node:
    """Links to the pages before and after this one, of `total` items."""
    last = -(-total // size)
    return (
        last > 1
        and h.p(".pages")[
            number > 1 and h.a(href=link(min(number - 1, last)), rel="prev")[f"← {back}"],
            muted(f"Page {number:,} of {last:,}"),
            number < last and h.a(href=link(number + 1), rel="next")[f"{forward} →"],
        ]
    )


def row(label: str, body: Node, kind: str = "") -> Node:
    return h.div(class_=f"row {kind}")[h.span[label], h.div[body]]


def copyable(text: str) -> Node:
    return h.div(".copyable")[h.pre(".code")[text], h.button(".copy", type="button")["Copy"]]


def images(shown: Iterable[Image], description: str) -> Node:
    return [h.img(src=one.url, alt=description) for one in shown if one.media_type in _IMAGES]


def attachments(message: Message | None) -> Node:
    if message is None:
        return None
    named = (h.small[f"Attached: {file.name}"] for file in message.files)
    return [images(message.images, "An attached image"), named]


def nav_link(to: str, text: str) -> Node:
    """A link that the j and k keys move to."""
    return h.a(".stop", href=to)[text]


def muted(text: str) -> Node:
    return h.span(".quiet")[text]


def when(time: float) -> str:
    return f"{datetime.fromtimestamp(time):%d %b %H:%M}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
