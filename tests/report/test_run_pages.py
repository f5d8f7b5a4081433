"""The pages of a run, its prompts, its search nodes and its conversation."""

import asyncio
import json
import re
import shlex
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest
from playwright.sync_api import expect

import bethink
from bethink import Agent, Call, Decision, Lats, Store, TreeOfThoughts, Value, Vote
from bethink.report import searches
from bethink.testing import ScriptedModel
from cli.test_cli import bethink as run_command
from loopback import call
from shop import FIND, Shop


@bethink.tool(effect="read")
def look(place: str) -> str:
    return f"There is a {place} here."


@bethink.tool(approval=lambda amount: amount > 100)
def pay(amount: int) -> str:
    return f"Paid {amount}."


def links(html, path):
    return re.findall(rf'href="/({re.escape(path)}\?[^"#]*)', html)


@pytest.mark.parametrize("settings", [{"instructions": "Be brief."}, {"thoughts": "dense"}])
def test_a_prompt_is_what_the_model_was_sent_in_a_later_turn_and_a_fork(get, settings):
    model = ScriptedModel(["Hello.", FIND, "It cost 40.", "It cost 40."])
    example = bethink.Example("What is a lamp?", (), "A light.")
    agent = Agent(model, Shop().tools, examples=[example], **settings)
    agent.run("Price?", id="b", after=agent.run("Hi", id="a").id)
    agent.fork("b", 1, id="c")
    found = [*links(get("run?id=b"), "prompt"), links(get("run?id=c"), "prompt")[-1]]
    for link, sent in zip(found, model.prompts[1:], strict=True):
        stored = json.loads(get(link.replace("prompt", "prompt.json")))
        assert [one["content"] or "" for one in stored["messages"]] == [m.text for m in sent]
        assert "What is a lamp?" in get(link) and "find_order" in json.dumps(stored["tools"])


def test_a_saved_page_has_neither_instructions_nor_the_path_of_the_store():
    agent = Agent(ScriptedModel([Call("pay", {"amount": 500})]), [pay], instructions="Code: tulip")
    agent.run("Pay", id="r", history=[{"role": "system", "content": "Code: tulip"}])
    run_command("show", "r", "--html", "run.html")
    saved = Path("run.html").read_text()
    assert "Waiting for approval" in saved
    assert not re.search(r'tulip|runs\.db|href="/', saved)


def test_each_call_links_to_its_own_specialist_and_back(get):
    clerk = Agent(ScriptedModel(lambda sent: f"Did {sent[-1].text}")).as_tool("clerk", "A clerk.")
    calls = [Call("clerk", {"task": task}) for task in ("one", "two")]
    agent = Agent(ScriptedModel([calls, "Done.", "Done again."]), [clerk])
    agent.run("Go", id="r")
    agent.fork("r", step=1, id="fork")
    for id in ("r", "fork"):
        found = re.findall(r'Specialist</span><div><a href="/([^"]*)', get(f"run?id={id}"))
        assert [re.findall("Did (one|two)", get(link))[0] for link in found] == ["one", "two"]
    assert "run?id=r" in links(get(found[0]), "run")


def test_a_conversation_reads_as_one_and_leaves_out_its_fork(get):
    script = [Call("ask_user", {"question": "Which one?"}), "It is **blue**.", "Forked.", "Bye."]
    agent = Agent(ScriptedModel(["Hello.", *script]), [bethink.ask_user])
    agent.run("Hi", id="a", files=[("note.txt", b"A note")])
    agent.run("What colour?", id="b", after="a")
    agent.resume("b", Decision.answer("The lamp"))
    agent.fork("b", step=1, id="fork")
    agent.run("Thanks", id="c", after="b")
    said = ["Hi", "Hello.", "What colour?", "Which one?", "The lamp", "<strong>blue", "Bye."]
    for id in "abc":
        turns = get(f"conversation?id={id}").partition("<article")[2]
        assert re.search(".*".join(map(re.escape, said)), turns, re.S)
        assert "Forked" not in turns
    assert "Forked" in get("conversation?id=fork")
    assert {"run?id=a", "run?id=c"} <= {*links(get("run?id=b"), "run")}
    assert "run?id=b" not in links(get(""), "run")


def test_a_long_conversation_opens_at_the_turn_that_led_to_it(get):
    agent = Agent(ScriptedModel(lambda sent: "Yes."))
    for n in range(1, 43):
        agent.run(f"Message {n}", id=f"t{n}", after=f"t{n - 1}" if n > 1 else None)
    assert re.findall(r'id="turn-(\d+)', get("conversation?id=t41")) == ["41", "42"]
    assert len(re.findall(r'id="turn-(\d+)', get("conversation?id=t41&page=1"))) == 40
    [link] = links(get("run?id=t42"), "prompt")
    assert ("Message 2<" in get(link), "Message 2<" in get(f"{link}&whole=1")) == (False, True)


def test_the_python_that_a_waiting_run_shows_answers_it(get):
    program = "print(look('shop'))\nprint(pay(500))"
    model = ScriptedModel([Call("run_code", {"code": program}), "Paid."])
    agent = Agent(model, [bethink.CodeMode([look, pay])])
    agent.run("Pay", id="it's")
    page = get("run?id=it's")
    assert program in page and "There is a shop here." in page
    [line] = re.findall(r">(agent\.resume[^<]*approve[^<]*)", page)
    assert eval(line, {"agent": agent, "Decision": Decision}).status == "done"
    page = get("run?id=it's")
    assert "2 calls made by this one" in page and "agent.resume" not in page


def test_the_command_that_a_waiting_run_shows_answers_it(get, server):
    Path("tools.py").write_text(
        "import bethink\n@bethink.tool(approval=True)\ndef pay(amount: int):\n    return 'Paid.'"
    )
    server.script = [call("pay", {"amount": 5}), "Paid."]
    run_command("ask", "Pay", "--id", "a b", "--model", "openai:m", "--tools", "tools.py")
    [line] = re.findall(r">bethink (resume[^<]*--approve)", get("run?id=a+b"))
    run_command(*shlex.split(line))
    assert Store().result("a b").status == "done"


def test_repeats_fallbacks_records_and_restarts_are_named(get):
    class Rolling:
        name = "rolling"

        async def step(self, state, ctx):
            await ctx.record("dice", lambda: 4)
            state, reading = await ctx.generate(state)
            return await ctx.execute(state, reading.calls)

    down = ScriptedModel([bethink.ModelError("down")])
    spare = ScriptedModel([*[Call("pay", {"amount": 5})] * 2, Call("pay", {"amount": 500})])
    spare.name = "spare"
    Agent([down, spare], [pay], strategy=Rolling()).run("Pay", id="r")
    Agent(ScriptedModel(["Paid."]), [pay]).resume("r", Decision.deny("Too much"))
    page = get("run?id=r")
    for expected in ("dice: 4", "fallback: spare", "Not repeated", "Restarted", "No effect"):
        assert expected in page


def test_an_approval_and_its_call_say_where_each_value_came_from(get):
    @bethink.tool(approval=True)
    def send(order: int, to: str):
        return "Sent."

    script = [Call("send", {"order": 1742, "to": "kim@example.org"}), "ok"]
    agent = Agent(ScriptedModel(script), [send])
    agent.run("Send order 1742", id="r")
    for path in ("run?id=r", "conversation?id=r"):
        assert "\nFrom the user: order\nFrom no source: to" in get(path).partition("next-step")[2]
    agent.resume("r", Decision.approve())
    shown = re.findall(r'pill \w+">([\w ]+)</span> <code>(\w+)', get("run?id=r"))
    assert shown == [("the user", "order"), ("no source", "to")]


def test_a_diagnosis_that_names_an_earlier_turn_leads_there(get):
    agent = Agent(ScriptedModel([Call("pay", {"amount": 7}), "Paid.", "Bye."]), [pay])
    case = bethink.evals.Case("Pay 5", turns=["Thanks"], calls=["pay(amount=5)"], id="c")
    bethink.evals.evaluate(agent, [case], id="e")
    page = get("run?id=e/c/turn-2")
    assert '<a href="/run?id=e%2Fc&around=1#step-1">step 1 of e/c</a>' in page
    assert "first bad step" not in page


def test_a_long_run_is_read_again_when_it_has_grown(get):
    looks = [Call("look", {"place": f"yard{n}"}) for n in range(170)]
    model = ScriptedModel([*looks, Call("pay", {"amount": 500}), "ok"])
    agent = Agent(model, [look, pay], max_steps=200)
    agent.run("Pay", id="r")
    assert "Waiting for approval" in get("run?id=r")
    agent.resume("r", Decision.approve())
    assert "Paid 500." in get("run?id=r")


def test_a_run_whose_process_died_is_not_shown_as_running(get):
    program = (
        "import bethink, time; from bethink.testing import ScriptedModel\n"
        "def wait(): print(flush=True); time.sleep(60)\n"
        "bethink.Agent(ScriptedModel([bethink.Call('wait', {})]), [wait]).run('Wait', id='r')"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        alive = get("run?id=r"), get("?outcome=running")
        process.kill()
    assert ">running<" in alive[0] and "1 of 1 runs" in alive[1]
    assert ">interrupted<" in get("run?id=r") and "agent.resume('r')" in get("run?id=r")
    assert "1 of 1 runs" in get("?outcome=unsuccessful")


def searcher(judge, **options):
    """Its first two branches are the same, and its judge says which place it is rating."""
    places = iter(["barn", "barn", "mill", *(f"yard{n}" for n in range(50))])

    def reply(sent):
        if "Will this work" in sent[0].text:
            return f"I saw {re.findall(r'There is a (.*) here', sent[-1].text)[-1]}, so likely"
        return "1" if "most promising" in sent[0].text else Call("look", {"place": next(places)})

    search = Lats(branches=3, expansions=3, lessons=False, judge=judge, **options)
    return Agent(ScriptedModel(reply), [look], strategy=search, max_steps=9)


@pytest.mark.parametrize("order", [{"search": "bfs", "beam": 2}, {"search": "dfs"}, {}])
def test_a_node_opens_to_its_own_step_and_its_own_verdict(get, order):
    result = searcher(Value(samples=2), **order).run("Find it", id="r")
    nodes = [node for node in result.tree if node.id]
    assert len(nodes) == len(links(get("run?id=r"), "node")) == 9
    for node in nodes:
        page = get(f"node?id=r&search={node.search}&node={node.id}")
        judged, steps = re.findall(r'id="(?:judge|steps)">(.*?)</section>', page, re.S)
        [place] = re.findall('place="(.*?)"', node.text)
        assert re.findall(r"There is a (\w+) here", steps) == [place]
        assert re.findall(r"I saw (\w+)", judged) == [place] * 2 * (node.fate != "merged")


def test_a_node_that_a_function_judged_shows_its_own_score(get):
    scores = (n / 100 for n in count(41))
    result = searcher(lambda state: next(scores)).run("Find it", id="r")
    judged = [node for node in result.tree if node.score]
    pages = (get(f"node?id=r&search={node.search}&node={node.id}") for node in judged)
    assert len(judged) == 8
    assert [re.findall(r"Score (0\.\d+)", page) for page in pages] == [
        [f"{n.score}"] for n in judged
    ]


def test_a_vote_and_a_list_of_proposals_are_shared_by_their_nodes():
    def origins(result):
        entries = asyncio.run(Store().journal.read(result.id))
        return [searches.origin_of(node, entries) for node in result.tree if node.id in ("1", "3")]

    voted = origins(searcher(Vote(votes=2)).run("Find it"))  # as many votes as judged nodes
    assert [(len(one.verdicts), one.shares_verdicts) for one in voted] == [(2, True)] * 2
    proposing = TreeOfThoughts(generate="propose", branches=3, judge=lambda state: 1.0)
    proposed = origins(
        Agent(ScriptedModel(lambda _: "1. a\n2. b\n3. c"), strategy=proposing).run("?")
    )
    assert [(len(o.steps), o.shares_steps, len(o.verdicts)) for o in proposed] == [(1, True, 1)] * 2


@pytest.mark.parametrize("offset", [697, 3000, 2_100_000])
def test_a_claim_leads_to_visible_evidence_wherever_it_is(viewer, page, offset):
    @bethink.tool(effect="read")
    def dump():
        return f"{'x' * offset} 4711 {'y' * 6000}"

    Agent(ScriptedModel([Call("dump", {}), "It is **4711**."]), [dump]).run("Dump", id="r")
    page.goto(f"{viewer.url}run?id=r")
    page.locator(".answer strong .evidence").click()
    expect(page.locator("mark:target")).to_have_text("4711")
    expect(page.locator("mark:target")).to_be_in_viewport()


def test_a_live_update_keeps_focus_folds_and_the_place_on_the_page(viewer, page):
    reached, go_on, numbers = threading.Event(), threading.Event(), count(1)

    @bethink.tool(effect="read")
    def read(number: int):
        if number == 20:
            reached.set()
            go_on.wait(30)
        return f"Page {number}\n" * 120 if number < 30 else f"{number}"

    def reply(sent):
        return Call("read", {"number": n}) if (n := next(numbers)) <= 301 else "Line\n\n" * 9

    with ThreadPoolExecutor() as pool:
        pool.submit(Agent(ScriptedModel(reply), [read], max_steps=400).run, "Read", id="r")
        reached.wait(30)
        page.goto(f"{viewer.url}run?id=r")
        fold = page.locator("#step-15 summary")
        fold.press("Enter")
        before = fold.bounding_box()
        go_on.set()
    expect(page.locator(".answer")).to_be_attached()
    expect(fold).to_be_focused()
    expect(page.locator("#step-15 details")).to_have_attribute("open", "")
    assert fold.bounding_box() == pytest.approx(before, abs=1)


def test_no_page_is_wider_than_a_phone(viewer, page, get):
    long, table = "w" * 300, "|".join("abcdefghijklmnopqrst")
    script = [
        Call("look", {"place": long}),
        f"{table}\n{re.sub('[a-z]', '-', table)}\n\n    {long}",
    ]
    agent = Agent(ScriptedModel([*script, Call("pay", {"amount": 500}), "4", "5"]), [look, pay])
    agent.run(long, id="b", after=agent.run(long, id="a").id)
    for name in ("e" * 40, "f"):
        bethink.evals.evaluate(agent, [bethink.evals.Case(long, "4")], id=name)
    searcher(Value()).run("Find it", id="tree")
    paths = ["", "run?id=a", "run?id=b", "conversation?id=a", "evals", "eval?id=f", "run?id=tree"]
    paths += [f"compare?before={'e' * 40}&after=f"]
    paths += [links(get("run?id=b"), "prompt")[0], links(get("run?id=tree"), "node")[0]]
    page.set_viewport_size({"width": 390, "height": 800})
    for path in paths:
        page.goto(viewer.url + path)
        overflowing = page.evaluate(
            "[document.documentElement, ...document.querySelectorAll('.scroll:not(.tree)')]"
            ".filter((one) => one.scrollWidth > one.clientWidth).length"
        )
        assert overflowing == 0, path
