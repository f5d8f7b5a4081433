"""The chat page. It holds no data: its script reads all of it from the JSON API."""

import base64
import hashlib
from functools import cache
from importlib.resources import files

from starlette.responses import HTMLResponse, Response


def response(status: int) -> Response:
    html, policy = _page()
    headers = {
        "Content-Security-Policy": policy,
        "Cache-Control": "no-store",
        "Referrer-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
    }
    headers |= {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    return HTMLResponse(html, status, headers)


@cache
def _page() -> tuple[str, str]:
    style = _asset("report", "page.css") + _asset("serve", "chat.css")
    script = _asset("serve", "chat.js")
    html = _asset("serve", "chat.html").replace("<style>", f"<style>{style}")
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; "
        "img-src data:; connect-src 'self'; form-action 'none'; base-uri 'none'; "
        "frame-ancestors 'none'"
    )
    return html.replace("<script>", f"<script>{script}"), policy


def _asset(package: str, name: str) -> str:
    return files(f"bethink.{package}").joinpath(name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
