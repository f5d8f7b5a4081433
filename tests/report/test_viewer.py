import http.client
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

import bethink
from bethink import Agent, Call, Lats, Reflexion, evals
from bethink.evals import Case
from bethink.testing import ScriptedModel
from cli.test_cli import bethink as run_command
from shop import FIND, Shop

MARKUP = '</pre></title><img src="x" onerror="window.ran=1"><script>window.ran=1</script>'


def fetch(viewer, path, method="GET", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", viewer.server_port)
    connection.request(method, path, headers=headers)
    response = connection.getresponse()
    return response.status, response.read().decode()


def search_path(run):
    return bethink.Store().result(run).tree[0].search


def test_it_answers_only_on_loopback_to_its_own_name_and_only_reads(viewer):
    assert viewer.server_address[0] == "127.0.0.1"
    assert fetch(viewer, "/")[0] == fetch(viewer, "/evals", Host="localhost:9")[0] == 200
    assert not Path("runs.db").exists()
    for host in ("example.org", "127.0.0.1.example.org", "localhost@example.org", ""):
        assert fetch(viewer, "/", Host=host)[0] == 403
    assert {fetch(viewer, "/", method)[0] for method in ("POST", "PUT", "DELETE")} == {501}
    for path in ("/run?id=none", "/run", "/eval?id=x", "/?page=x", "/../page.py", "/compare"):
        assert fetch(viewer, path)[0] == 404
    for path in ("/conversation?id=x", "/prompt?id=x&entry=1", "/node?id=x", "/raw?id=x&entry=1"):
        assert fetch(viewer, path)[0] == 404


@pytest.mark.skipif(sys.platform != "linux" or os.getuid() != 0, reason="it needs a second user")
def test_another_user_of_the_machine_is_refused(viewer):
    script = (
        f"exec 3<>/dev/tcp/127.0.0.1/{viewer.server_port}; "
        r"printf 'GET / HTTP/1.0\r\nHost: localhost\r\n\r\n' >&3; head -1 <&3"
    )
    ours, theirs = (subprocess.check_output(["bash", "-c", script], user=one) for one in (0, 65534))
    assert (ours.split()[1], theirs.split()[1]) == (b"200", b"403")


def test_an_observation_too_long_for_the_page_is_there_whole(viewer):
    def dump():
        return "x " * 2_500_000 + "end"

    Agent(ScriptedModel([Call("dump", {}), "Done."]), [dump]).run("Dump", id="r")
    assert "more characters are in the journal" in fetch(viewer, "/run?id=r")[1]
    assert fetch(viewer, "/raw?id=r&step=1") == (200, dump())


def test_each_step_of_a_long_run_can_be_opened(viewer, page):
    script = [Call("find_order", {"email": f"{n}@example.org"}) for n in range(160)]
    Agent(ScriptedModel([*script, "Done."]), Shop().tools, max_steps=200).run("Go", id="r")
    html, seen = fetch(viewer, "/run?id=r")[1], "Order 17 of 79@"
    assert (seen in html, "around=80#step-80" in html) == (False, True)
    page.goto(f"{viewer.url}run?id=r#step-80", wait_until="commit")
    expect(page.get_by_text(seen)).to_be_in_viewport()


def test_from_the_list_to_the_bad_step_by_keyboard(viewer, page):
    @bethink.tool(effect="read")
    def stock(item: str):
        raise ConnectionError("the warehouse is down")

    Agent(ScriptedModel(["Hello."])).run("Greet me")
    Agent(ScriptedModel(lambda _: Call("stock", {"item": "lamp"})), [stock]).run("Count lamps")
    page.goto(viewer.url)
    expect(page.locator(".bars a")).to_have_text("tool fault in stock")
    page.keyboard.press("/")
    page.keyboard.type("LAMPS\n")
    expect(page.get_by_role("status")).to_have_text("1 of 2 runs")
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator(".callout h2")).to_have_text("Tool fault in stock, at step 1")
    expect(page.locator(".culprit")).to_contain_text("the warehouse is down")


def test_the_answer_leads_to_its_evidence_in_light_and_dark(viewer, page):
    Agent(ScriptedModel([FIND, "It cost 40 euros, in 1999."]), Shop().tools).run("Price?", id="r")
    page.goto(f"{viewer.url}run?id=r")
    expect(page.locator(".unfounded")).to_have_text("1999")
    page.locator(".evidence").click()
    expect(page.locator("#step-1 mark:target")).to_have_text("40")
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 245, 242)")
    page.get_by_text("Light or dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(18, 19, 22)")


def test_a_live_run_grows(viewer, page):
    begun, go_on = threading.Event(), threading.Event()

    def wait():
        begun.set()
        return go_on.wait(30) and "It has come."

    agent = Agent(ScriptedModel([Call("wait", {}), "At last."]), [wait])
    with ThreadPoolExecutor() as pool:
        pool.submit(agent.run, "Wait", id="r")
        begun.wait(30)
        page.goto(f"{viewer.url}run?id=r")
        expect(page.get_by_text("no outcome yet")).to_be_visible()
        go_on.set()
    expect(page.locator(".answer")).to_have_text("At last.")
    expect(page.locator(".live")).to_have_count(0)


def test_trees_trials_and_plots_are_drawn_and_markup_stays_text(viewer, page):
    @bethink.tool(effect="read")
    def echo(text: str):
        return bethink.Observation(text, (bethink.Source(MARKUP, "javascript:window.ran=1"),))

    def reply(sent):
        is_first = len(sent) == 2 and "failed" not in sent[0].text
        return Call("echo", {"text": f"{next(turn)}{MARKUP}"}) if is_first else MARKUP

    turn = count()
    search = Lats(branches=3, judge=lambda state: 0.5, search="bfs", beam=1, lessons=False)
    strategy = Reflexion(search, evaluator=lambda state: MARKUP, trials=2)
    agent, case = (
        Agent(ScriptedModel(reply), [echo], strategy=strategy),
        Case(MARKUP, MARKUP, id=MARKUP, group=MARKUP),
    )
    for name in ("a", "<b>"):
        [row] = evals.evaluate(agent, [case], id=name).items
    run_command("show", row.run, "--html", "run.html")
    run_command("report", "<b>", "--html", "eval.html")
    files = [Path(name).absolute().as_uri() for name in ("run.html", "eval.html")]
    served = ["", "evals", "eval?id=a", "compare?before=a&after=%3Cb%3E"]
    query = urlencode({"id": row.run})
    served += [f"{path}?{query}" for path in ("run", "conversation")]
    served += [f"prompt?{query}&entry=2", f"node?{query}&search={search_path(row.run)}&node=1"]
    for address in [*(viewer.url + path for path in served), *files]:
        assert page.goto(address).status == 200
        assert page.locator("main img, main script").count() == 0
        assert page.evaluate("window.ran") is None
    assert page.locator("svg.plot").count() == 2
    page.locator("td .stop").click()
    expect(page.locator(".inset .trials article")).to_have_count(2)
    expect(page.locator(".inset .note")).to_have_text(f"Lesson {MARKUP}")
    assert page.locator(".tree .pruned rect").count() >= 2
