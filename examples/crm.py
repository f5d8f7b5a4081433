"""A small CRM site with a login, for the operations agent to work in.

`python examples/crm.py` serves it on this machine, to be looked at by hand.
"""

import secrets
import threading
from dataclasses import dataclass, field
from html import escape
from http.cookies import SimpleCookie
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

USER = "ops"
REASONS = ("Goodwill", "Damaged", "Late")
LOGIN = """<form method="post" action="/login">
  <label>User <input name="user"></label>
  <label>Password <input name="password" type="password"></label>
  <button>Sign in</button>
</form>"""


@dataclass
class Customer:
    name: str
    order: str
    paid: int
    refunds: list[tuple[int, str]] = field(default_factory=list)


class CRM(ThreadingHTTPServer):
    """Serves for the length of a `with` block. It keeps everything in memory."""

    def __init__(self, password: str) -> None:
        super().__init__(("127.0.0.1", 0), Pages)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.password = password
        self.sessions: set[str] = set()
        self.customers = {
            "/customers/1": Customer("Ada Lovelace", "Desk lamp", 40),
            "/customers/2": Customer("Ada Byron", "Bookcase", 220),
            "/customers/3": Customer("Alan Turing", "Bicycle chain", 15),
        }

    def __enter__(self) -> "CRM":
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self.shutdown()
        self.server_close()


class Pages(BaseHTTPRequestHandler):
    server: CRM

    def do_GET(self) -> None:
        path = urlsplit(self.path).path
        if path == "/login":
            self.page("Sign in", LOGIN)
        elif not self.is_signed_in():
            self.redirect("/login")
        elif path == "/":
            self.page("Customers", table(self.server.customers))
        elif customer := self.server.customers.get(path):
            self.page(customer.name, account(customer))
        else:
            self.page("Not found", "There is no such page.", 404)

    def do_POST(self) -> None:
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        if self.path == "/login":
            self.sign_in(form)
        elif not self.is_signed_in():
            self.redirect("/login")
        elif customer := self.server.customers.get(self.path):
            self.refund(customer, form)
        else:
            self.page("Not found", "There is no such page.", 404)

    def sign_in(self, form: dict[str, str]) -> None:
        if (form.get("user"), form.get("password")) != (USER, self.server.password):
            self.page("Sign in", f'<p role="alert">Wrong user or password.</p>{LOGIN}')
            return
        self.server.sessions.add(session := secrets.token_hex())
        self.redirect("/", cookie=f"session={session}; HttpOnly; SameSite=Lax")

    def refund(self, customer: Customer, form: dict[str, str]) -> None:
        amount, reason = form.get("amount", ""), form.get("reason", "")
        left = customer.paid - sum(amount for amount, _ in customer.refunds)
        if amount.isdecimal() and 0 < int(amount) <= left and reason in REASONS:
            customer.refunds.append((int(amount), reason))
            self.redirect(self.path)
        else:  # like many a real site, it says no with a status that says yes
            refusal = f'<p role="alert">Refund a whole number of euros, at most {left}.</p>'
            self.page(customer.name, refusal + account(customer))

    def is_signed_in(self) -> bool:
        cookie = SimpleCookie(self.headers["Cookie"]).get("session")
        return cookie is not None and cookie.value in self.server.sessions

    def page(self, title: str, body: str, status: int = 200) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.end_headers()
        title = escape(title)
        self.wfile.write(f"<!doctype html><title>{title}</title><h1>{title}</h1>{body}".encode())

    def redirect(self, to: str, cookie: str = "") -> None:
        self.send_response(303)
        self.send_header("Location", to)
        if cookie:
            self.send_header("Set-Cookie", cookie)
        self.end_headers()

    def log_message(self, *words: object) -> None:
        pass


def table(customers: dict[str, Customer]) -> str:
    rows = "".join(
        f'<tr><td><a href="{path}">{escape(one.name)}</a><td>{escape(one.order)}'
        for path, one in customers.items()
    )
    return f"<table><tr><th>Name<th>Order{rows}</table>"


def account(customer: Customer) -> str:
    refunds = "".join(f"<li>Refunded {amount} euros: {why}" for amount, why in customer.refunds)
    options = "".join(f"<option>{reason}" for reason in REASONS)
    return f"""<p>{escape(customer.order)}, paid {customer.paid} euros.</p><ul>{refunds}</ul>
<form method="post">
  <label>Amount <input name="amount"></label>
  <label>Reason <select name="reason">{options}</select></label>
  <button>Refund</button>
</form>
<a href="/">All customers</a>"""


if __name__ == "__main__":
    with CRM(secrets.token_urlsafe(9)) as crm:
        input(f"Sign in at {crm.url} as {USER}, with the password {crm.password}. Enter stops it. ")
