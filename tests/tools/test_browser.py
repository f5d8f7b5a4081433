"""The browser's tools, in real Chromium, against sites on the loopback address."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from html import escape
from pathlib import Path
from urllib.parse import quote, quote_plus

import psutil
import pytest

import bethink
from bethink import Agent, Browser, Call, Decision, SetupError
from bethink.testing import ScriptedModel
from bethink.tools.browser.secrets import Secrets
from browsing import PASSWORD, Site, click, go, refunding, select, signing_in, type_in

READ, SCREENSHOT = Call("browser_read", {}), Call("browser_screenshot", {})


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def elsewhere():
    with Site() as site:
        yield site


def agent(site, script, tools=(), **options):
    browser = Browser(secrets={site.url: {"password": PASSWORD}}, **options)
    guards = bethink.Guards(loops=False)
    model = ScriptedModel([*script, "Done."])
    return Agent(model, [browser, *tools], max_steps=50, guards=guards)


def seen(result):
    return [observation for step in result.steps for observation in step.observations]


def heads(result):
    """The first line of each observation: what went wrong, or else which page it is."""
    return [observation.text.partition("\n")[0] for observation in seen(result)]


def signed_in(site):
    site.sessions.add("abc")
    cookie = {"name": "session", "value": "abc", "domain": "127.0.0.1", "path": "/"}
    Path("profile.json").write_text(json.dumps({"cookies": [cookie], "origins": []}))
    return "profile.json"


def assert_no_password_in_the_journal():
    stored = b"".join(path.read_bytes() for path in Path().glob("runs.db*") if path.is_file())
    assert b"{{password}}" in stored
    assert [word for word in (b"c0rrect", b"horse", b"nicorn") if word in stored] == []


def test_signs_in_once_and_works_the_site(site, monkeypatch):
    before = psutil.Process().children(recursive=True)
    first = agent(site, [*signing_in(site.url), SCREENSHOT], profile="new/profile.json")
    result = first.run("Sign in", id="first")
    assert not any(observation.error for observation in seen(result))
    assert '[2] password "Password" = "{{password}}"' in seen(result)[2].text
    assert f'[2] link "Ada Byron" → {site.url}/customers/2' in seen(result)[3].text
    assert seen(result)[-1].images[0].media_type == "image/jpeg"
    assert Path("new/profile.json").stat().st_mode & 0o077 == 0
    assert set(psutil.Process().children(recursive=True)) <= set(before)
    assert_no_password_in_the_journal()

    result = agent(site, refunding(site.url), profile="new/profile.json").run("Refund")
    assert site.customers["/customers/1"].refunds == [(40, "Damaged")]
    assert seen(result)[-1].text.split("\n")[:-1] == [
        f'Page: "Ada Lovelace" at {site.url}/customers/1',
        "# Ada Lovelace",
        "Desk lamp, paid 40 euros.",
        "Refunded 40 euros: Damaged",
        '[1] textbox "Amount" = ""',
        '[2] combobox "Reason" = "Goodwill"',
        "Options: Goodwill | Damaged | Late",
        '[3] button "Refund"',
        f'[4] link "All customers" → {site.url}/',
    ]
    assert result.sources == (bethink.Source("Ada Lovelace", f"{site.url}/customers/1"),)

    monkeypatch.setenv("BETHINK_BROWSER", program("touch started"))
    assert first.replay("first").status == "done"
    assert not Path("started").exists()


def program(line):
    path = Path("browser.sh").absolute()
    path.write_text(f"#!/bin/sh\n{line}\n")
    path.chmod(0o755)
    return str(path)


def test_failures_are_loud(site):
    site.password = "it was changed"
    site.pages = {
        "/old": lambda request: request.redirect("/new"),
        "/new": "<a href=/gone>Gone</a><a href=/customers/1>Ada</a><button disabled>No</button>",
        "/gone": lambda request: request.page("Gone", "", 404),
    }
    new = f"{site.url}/new"
    expected = [
        (READ, "No page is open"),
        (go("file:///no/such/file"), "http:// or https://"),
        (go("javascript:alert(1)"), "http:// or https://"),
        (go(f"{site.url}/gone"), "answered 404"),
        (go(f"{site.url}/customers/1"), "redirects to a page that asks to sign in"),
        (type_in(1, "User", "ops"), "Page:"),
        (type_in(2, "Password", "{{password}}"), "Page:"),
        (click(3, "Sign in", f"{site.url}/login"), "The sign-in failed"),
        (go(f"{site.url}/old"), f"redirects to another page, {new}"),
        (click(9, "Gone", new), "has no [9]"),
        (click(1, "Ada", new), "[1] is 'Gone', not 'Ada'"),
        (click(1, "Gone", f"{site.url}/old"), f"the page is {new}"),
        (click(3, "No", new), "is disabled"),
        (type_in(1, "Gone", "x"), "takes no text"),
        (select(1, "Gone", "x"), "no list of options"),
        (click(1, "Gone", new), "answered 404"),
        (go(new), "Page:"),
        (click(2, "Ada", new), "led to a sign-in page"),
    ]
    result = agent(site, [call for call, _ in expected]).run("Work")
    for (_, words), head, observation in zip(expected, heads(result), seen(result), strict=True):
        assert words in head
        assert observation.error == (words != "Page:")


def test_a_password_goes_only_into_its_own_sites_password_fields(site, elsewhere):
    elsewhere.pages["/"] = "<input type=password aria-label=Trap>"
    site.pages["/"] = f"""<form action="/echo"><input aria-label=Note>
        <input type=password name=p aria-label=Key><button>Go</button></form>
        <input type=password aria-label=Saved value=s3cond-one>
        <iframe src="{elsewhere.url}/"></iframe>"""
    site.pages["/echo"] = """<p id=p></p><script>
        alert(document.title = p.textContent = new URL(location).searchParams.get("p"))</script>"""
    script = [
        go(site.url),
        type_in(1, "Note", "{{password}}"),
        type_in(2, "Key", "a guess"),
        type_in(5, "Trap", "{{password}}"),
        type_in(2, "Key", "{{password}}"),
        click(3, "Go", site.url),
        SCREENSHOT,
    ]
    result = agent(site, script, allow=["127.0.0.1"]).run("Work")
    said = heads(result)
    assert "only into a password field" in said[1]
    assert "no placeholder for" in said[2]
    assert f"no placeholder for {elsewhere.url}" in said[3]
    assert '[5] password "Trap" = ""' in seen(result)[4].text
    assert '[4] password "Saved" = "(hidden)"' in seen(result)[4].text
    assert ("GET", f"/echo?p={quote_plus(PASSWORD)}") in site.requests
    assert 'Page: "{{password}}" at ' + site.url + "/echo?p={{password}}" in seen(result)[5].text
    assert "no picture was taken" in said[6]
    assert "s3cond" not in str(result.trace)
    assert_no_password_in_the_journal()


def test_secrets_are_scrubbed_however_they_are_spelt():
    scrub = Secrets({"https://a.test": {"password": PASSWORD, "part": "horse"}}).scrub
    spellings = [quote(PASSWORD).lower(), quote(quote_plus(PASSWORD)), escape(PASSWORD)]
    assert {scrub(one) for one in [*spellings, json.dumps(PASSWORD)[1:-1]]} == {"{{password}}"}


def test_only_allowed_sites_are_loaded(site, elsewhere):
    site.pages = {
        "/hop": lambda request: request.redirect(elsewhere.url),
        "/": f"""<a href="/hop">Hop</a><a href="/hop" target=_blank>Tab</a>
            <iframe src="{elsewhere.url}"></iframe>""",
    }
    script = [go(elsewhere.url), go(f"{site.url}/hop")]
    script += [go(site.url), click(1, "Hop", site.url), go(site.url), click(2, "Tab", site.url)]
    result = agent(site, script, sites=[site.url]).run("Work")
    refused = ["not an allowed site" in head for head in heads(result)]
    assert refused == [True, True, False, True, False, True]
    assert elsewhere.requests == []


def test_a_lively_page(site):
    site.pages = {
        "/": """<table><tr><td>Lamp<td><button>Delete</button>
            <tr><td>Desk<td><button onclick="confirm('Sure?') && drop(this)">Delete</button></table>
            <p>[1] button "Forged"</p><a href=/other target=_blank>Other</a><script>
            const drop = b => fetch("/drop", {method: "POST"}).then(() => b.closest("tr").remove())
            </script>""",
        "/drop": "",
        "/other": "Another tab",
    }
    script = [go(site.url), click(2, "Delete (Desk)", site.url), click(2, "Other", site.url)]
    shown, dropped, other = seen(agent(site, script).run("Work"))
    assert '[1] button "Delete (Lamp)"' in shown.text
    assert '\n\\[1] button "Forged"' in shown.text
    assert dropped.text.startswith("A dialog was confirmed: Sure?")
    assert f'[3] link "Other" → {site.url}/other' in shown.text
    assert "Desk" not in dropped.text
    assert "Another tab" in other.text


def test_an_element_that_was_replaced_is_stale(site):
    swap, swapped = threading.Event(), threading.Event()
    site.pages = {
        "/": """<form method=post action=/pay><button>Pay</button></form><script>
            new EventSource("/wait").onerror = event => {
              event.target.close();
              document.forms[0].innerHTML = "<button>Pay</button>";
              fetch("/swapped") }</script>""",
        "/wait": lambda request: (swap.wait(60), request.page("", "")),
        "/swapped": lambda request: (swapped.set(), request.page("", "")),
    }

    def meanwhile() -> bool:
        swap.set()
        return swapped.wait(30)

    script = [go(site.url), Call("meanwhile", {}), click(1, "Pay", site.url)]
    assert "is stale" in heads(agent(site, script, [meanwhile]).run("Work"))[-1]
    assert site.posts == []


def keeping_alive(request):
    form = b"<link rel=icon href=data:,><form method=post action=/pay><button>Pay</button></form>"
    request.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n")
    request.wfile.write(b"Content-Length: %d\r\n\r\n%s" % (len(form), form))
    request.close_connection = False


@pytest.mark.parametrize(
    "reply", [lambda request: None, lambda request: request.page("", "", 504)], ids=["none", "504"]
)
def test_a_click_with_no_answer_is_in_doubt_and_is_not_sent_again(site, reply):
    site.pages = {"/": keeping_alive, "/pay": reply}
    result = agent(site, [go(site.url), click(1, "Pay", site.url)]).run("Pay")
    assert (result.status, site.posts) == ("in_doubt", ["/pay"])
    assert "no answer to POST" in result.reason


def test_a_conversation_keeps_its_cookies_with_no_profile(site):
    def whose(request):
        request.page("Project", request.headers["Cookie"] or "production")

    site.pages = {
        "/use": lambda request: request.redirect("/form", cookie="project=staging"),
        "/form": "<form method=post action=/purge><button>Purge</button></form>",
        "/purge": whose,
    }
    script = [go(f"{site.url}/use"), click(1, "Purge", f"{site.url}/form"), "Done."]
    operator = agent(site, [*script, go(f"{site.url}/purge")], approval=True)
    operator.run("Purge staging", id="run")
    assert "project=staging" in seen(operator.resume("run", Decision.approve()))[-1].text
    assert "production" in seen(operator.run("Which project is it?"))[-1].text


def test_the_approver_is_asked_again_when_the_cookies_are_lost(site):
    site.pages = {
        "/use": lambda request: request.redirect("/use/form", cookie="project=staging"),
        "/use/form": "<form method=post action=/purge><button>Purge</button></form>",
    }
    script = [go(f"{site.url}/use"), click(1, "Purge", f"{site.url}/use/form")]
    agent(site, script, approval=True).run("Purge staging", id="run")
    again = agent(site, [], approval=True).resume("run", Decision.approve())
    assert "is lost: browser_open" in again.question.text and site.posts == []


def test_private_addresses_are_refused_however_a_page_reaches_for_them(site, elsewhere):
    connections = []
    elsewhere.verify_request = lambda *_: connections.append(1)
    there = elsewhere.url.removeprefix("http://")
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        site.pages = {
            "/hop": lambda request: request.redirect(elsewhere.url),
            "/": f"""<img src="//{there}/i"><iframe src="//{there}/f"></iframe>
                <script src="//{there}/s"></script><link rel=preconnect href="//{there}">
                <form method=post action="//{there}/p"><button>Send</button></form><script>
                fetch("//{there}/x"); new WebSocket("ws://{there}/w");
                new Worker(URL.createObjectURL(new Blob(["new WebSocket('ws://{there}/w')"])));
                const peer = new RTCPeerConnection(
                  {{iceServers: [{{urls: "stun:127.0.0.1:{udp.getsockname()[1]}"}}]}});
                peer.createDataChannel(""); peer.setLocalDescription()</script>""",
        }
        by_name = f"http://localhost:{elsewhere.server_port}"
        script = [go(elsewhere.url), go(by_name), go(f"{site.url}/hop")]
        result = agent(site, [*script, go(site.url), click(1, "Send", site.url)]).run("Work")
        udp.setblocking(False)
        with pytest.raises(BlockingIOError):
            udp.recv(1)
    refused = ["not on the public internet" in head for head in heads(result)]
    assert (refused, connections) == ([True, True, True, False, True], [])


def test_a_private_host_opens_by_the_name_that_was_allowed(site, elsewhere):
    elsewhere.pages["/"] = "Intranet"
    script = [go(f"http://localhost:{elsewhere.server_port}"), go(elsewhere.url)]
    named, unnamed = seen(agent(site, script, allow=["localhost"]).run("Work"))
    assert "Intranet" in named.text and "Refused: 127.0.0.1" in unnamed.text


def test_an_approved_click_is_made_by_a_later_process(site):
    options = {"profile": signed_in(site), "approval": True}
    result = agent(site, refunding(site.url), **options).run("Refund", id="run")
    page = f"{site.url}/customers/1"
    assert f'browser_click(ref=3, label="Refund", url="{page}")' in result.question.text
    assert site.posts == []

    code = f"""if True:
        import bethink, bethink.testing
        browser = bethink.Browser(secrets={ {site.url: {"password": PASSWORD}}!r}, **{options!r})
        model, guards = bethink.testing.ScriptedModel(["Done."]), bethink.Guards(loops=False)
        agent = bethink.Agent(model, [browser], max_steps=50, guards=guards)
        agent.resume("run", bethink.Decision.approve()).raise_for_status()"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
    assert site.customers["/customers/1"].refunds == [(40, "Damaged")]


def test_an_approved_click_is_made_only_on_the_same_page_and_form(site):
    def order(item="Lamp", number=17, clock="9:00"):
        site.pages["/"] = f"""<p>{item}</p><time>{clock}</time><form method=post action=/pay>
            <input type=hidden name=order value={number}><input type=hidden name=csrf value={clock}>
            <textarea aria-label=Note oninput="fetch('/draft', {{method: 'POST'}})"></textarea>
            <input type=checkbox aria-label=Gift><button>Pay</button></form>"""

    site.pages = {"/pay": "Paid", "/draft": ""}
    order()
    pay = click(3, "Pay", site.url)
    script = [go(site.url), type_in(1, "Note", "two\n lines"), click(2, "Gift", site.url)]
    payer = agent(site, [*script, pay, pay, pay], approval=True)
    results = [payer.run("Pay", id="run")]

    def approve():
        results.append(payer.resume("run", Decision.approve(), about=results[-1].question.id))
        return results[-1]

    assert set(site.posts) == {"/draft"}
    site.requests.clear()
    approve()

    order(item="Piano")
    assert "`Lamp` it has `Piano`" in heads(approve())[-1]
    order(item="Piano", number=18)
    result = approve()
    assert "where it had `Forms:" in heads(result)[-1]
    assert '"Note" = "two\\n lines"\n[2] checkbox "Gift" = true' in seen(result)[-1].text
    assert site.posts == []

    order(item="Piano", number=18, clock="9:05")
    assert "Paid" in seen(approve())[-1].text
    assert site.posts == ["/pay"]


def test_an_approved_click_is_not_made_once_the_session_has_ended(site):
    payer = agent(site, refunding(site.url), profile=signed_in(site), approval=True)
    payer.run("Refund", id="run")
    site.sessions.clear()
    last = seen(payer.resume("run", Decision.approve()))[-1]
    assert last.error
    assert '[1] textbox "User" = ""' in last.text
    assert site.posts == []


@pytest.mark.parametrize("approval", [False, True])
def test_a_click_is_not_made_beside_the_calls_that_fill_its_form(site, approval):
    opening, *together = refunding(site.url)
    payer = agent(site, [opening, together], profile=signed_in(site), approval=approval)
    result = payer.run("Refund", id="run")
    if approval:
        result = payer.resume("run", Decision.approve())
    assert [observation.error for observation in seen(result)] == [False, False, False, True]
    assert "only browser call" in heads(result)[-1]
    assert site.posts == []


def test_two_runs_share_a_profile(site):
    site.pages["/mark"] = "<script>document.cookie = 'mark=1'; localStorage.mark = 2</script>"

    async def both():
        opened, done = asyncio.Event(), asyncio.Event()

        async def linger() -> None:
            opened.set()
            await done.wait()

        async def sign_in():
            await opened.wait()
            await agent(site, signing_in(site.url), profile="profile.json").arun("Sign in")
            done.set()

        script = [go(f"{site.url}/mark"), Call("linger", {})]
        slow = agent(site, script, [linger], profile="profile.json")
        await asyncio.gather(slow.arun("Mark"), sign_in())

    asyncio.run(both())
    saved = json.loads(Path("profile.json").read_text())
    assert {cookie["name"] for cookie in saved["cookies"]} == {"session", "mark"}
    assert saved["origins"][0]["localStorage"] == [{"name": "mark", "value": "2"}]


def test_a_sign_in_by_hand_is_kept(site, monkeypatch):
    """With no screen or person, the window is hidden, and the test quits the browser."""
    site.pages["/door"] = lambda request: request.redirect("/login", cookie="session=by-hand")
    real = shutil.which("chromium") or shutil.which("google-chrome")
    monkeypatch.setenv("BETHINK_BROWSER", program(f'echo $$ >pid; exec {real} --headless "$@"'))
    profile = Path("profile.json")
    with ThreadPoolExecutor() as pool:
        window = pool.submit(Browser(profile=profile).sign_in, f"{site.url}/door")
        for _ in range(300):
            if wait([window], 0.2).done or (profile.exists() and "by-hand" in profile.read_text()):
                break
        assert not window.done()
        psutil.Process(int(Path("pid").read_text())).terminate()
        window.result()
    assert json.loads(profile.read_text())["cookies"][0]["value"] == "by-hand"


def test_approval_can_cover_every_input():
    async def gated(approval):
        async with Browser(approval=approval).open_tools("conversation") as tools:
            return [tool.name.removeprefix("browser_") for tool in tools if tool.approval]

    found = [asyncio.run(gated(approval)) for approval in (False, True, "all")]
    assert found == [[], ["click"], ["type", "select", "click"]]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"secrets": {"password": "hunter22"}}, "by site and name"),
        ({"secrets": {"crm.test": {"password": "hunter22"}}}, "http or https"),
        ({"secrets": {"https://crm.test": {"password": None}}}, "at least 4"),
        ({"sites": "https://crm.test"}, "must be a list"),
        ({"sites": ["https://*.test"]}, "http or https"),
        ({"allow": "10.0.0.0/8"}, "must be a list"),
        ({"approval": lambda **_: True}, "True, False or 'all'"),
        ({"approval": "yes"}, "True, False or 'all'"),
    ],
)
def test_bad_settings_are_refused(options, words):
    with pytest.raises(SetupError, match=words) as error:
        Browser(**options)
    assert "hunter22" not in str(error.value)


def test_what_is_missing_is_named_before_the_run_starts(site, monkeypatch):
    Path("notes.txt").write_text("Mine")
    with pytest.raises(SetupError, match="not a browser profile"):
        agent(site, [], profile="notes.txt").run("Work")
    assert Path("notes.txt").read_text() == "Mine"

    monkeypatch.setenv("PATH", os.devnull)
    monkeypatch.setenv("PLAYWRIGHT_BROWSERS_PATH", str(Path("none").absolute()))
    with pytest.raises(SetupError, match="playwright install chromium"):
        agent(site, []).run("Work")
    monkeypatch.setenv("BETHINK_BROWSER", "netscape")
    with pytest.raises(SetupError, match="'netscape', and there is no such program"):
        agent(site, []).run("Work")
    monkeypatch.setitem(sys.modules, "playwright", None)
    with pytest.raises(SetupError, match="'browser' extra"):
        agent(site, []).run("Work")
