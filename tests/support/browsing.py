"""The example CRM, with room for a test's own pages, and the calls that work it."""

import importlib.util
import sys
from pathlib import Path

from bethink import Call

PASSWORD = 'c0rrect "horse" & ünicorn'


def example(name):
    path = Path(__file__).parents[2] / "examples" / f"{name}.py"
    spec = importlib.util.spec_from_file_location(name, path)
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


crm = example("crm")


class Site(crm.CRM):
    """`pages` has, by path, HTML or a function of the request's handler."""

    def __init__(self):
        super().__init__(PASSWORD)
        self.RequestHandlerClass = _Pages
        self.pages, self.requests = {}, []

    @property
    def posts(self):
        return [path for method, path in self.requests if method == "POST"]


class _Pages(crm.Pages):
    def do_GET(self):
        self.serve(super().do_GET)

    def do_POST(self):
        self.serve(super().do_POST)

    def serve(self, as_usual):
        self.server.requests.append((self.command, self.path))
        page = self.server.pages.get(self.path.partition("?")[0])
        if page is None:
            return as_usual()
        self.rfile.read(int(self.headers["Content-Length"] or 0))
        return page(self) if callable(page) else self.page("Test", page)


def go(url):
    return Call("browser_open", {"url": url})


def click(ref, label, url):
    return Call("browser_click", {"ref": ref, "label": label, "url": url})


def type_in(ref, label, text):
    return Call("browser_type", {"ref": ref, "label": label, "text": text})


def select(ref, label, option):
    return Call("browser_select", {"ref": ref, "label": label, "option": option})


def signing_in(url):
    fill = [type_in(1, "User", "ops"), type_in(2, "Password", "{{password}}")]
    return [go(f"{url}/login"), *fill, click(3, "Sign in", f"{url}/login")]


def refunding(url, amount="40"):
    page = f"{url}/customers/1"
    fill = [type_in(1, "Amount", amount), select(2, "Reason", "Damaged")]
    return [go(page), *fill, click(3, "Refund", page)]
