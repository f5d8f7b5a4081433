"""The chat page. It holds no data: its script reads all of it from the JSON API."""

from functools import cache

from starlette.responses import HTMLResponse, Response

from bethink.report.page import asset, policy_for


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
    style = asset("page.css") + asset("chat.css", "bethink.serve")
    script, html = asset("chat.js", "bethink.serve"), asset("chat.html", "bethink.serve")
    html = html.replace("<style>", f"<style>{style}").replace("<script>", f"<script>{script}")
    return html, f"{policy_for(style, script)}; form-action 'none'; frame-ancestors 'none'"
