"""Markdown from a model, as safe HTML. The viewer and the chat page share it."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape


def render(text: str, decorate: Callable[[str], Markup] = escape) -> Markup:
    """HTML in it stays text. An image becomes a link, since loading it could send data away.

    `decorate` renders each piece of text that is outside links and code blocks.
    """
    return Markup(_parser().render(text, {"decorate": decorate}))


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("https://", "http://", "mailto:"))


@cache
def _parser() -> MarkdownIt:
    parser = _Parser("commonmark", {"html": False, "breaks": True})
    parser.enable(["table", "strikethrough"]).disable("image")
    for kinds, rule in {
        ("text", "code_inline"): _text,
        ("link_open", "link_close"): _link,
        ("th_open", "td_open"): _cell,
    }.items():
        for kind in kinds:
            parser.add_render_rule(kind, rule)
    return parser


def _text(renderer: Any, tokens: Sequence[Token], at: int, options: Any, env: Any) -> str:
    html = (escape if env.get("in_link") else env["decorate"])(tokens[at].content)
    return f"<code>{html}</code>" if tokens[at].type == "code_inline" else str(html)


def _link(renderer: Any, tokens: Sequence[Token], at: int, options: Any, env: Any) -> str:
    env["in_link"] = tokens[at].type == "link_open"
    return str(renderer.renderToken(tokens, at, options, env))


def _cell(renderer: Any, tokens: Sequence[Token], at: int, options: Any, env: Any) -> str:
    """The content security policy allows no style attributes."""
    if style := tokens[at].attrs.pop("style", None):
        tokens[at].attrSet("class", str(style).replace("text-align:", "align-"))
    return str(renderer.renderToken(tokens, at, options, env))
