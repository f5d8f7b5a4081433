"""An external call is not repeated unasked, anywhere in a conversation."""

import asyncio
import socket
import struct
import threading
import urllib.request
from dataclasses import replace
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import aiohttp
import httpx
import pydantic
import pytest
import requests

from bethink import Agent, Call, Decision, DecisionError, ToolError, tool
from bethink.testing import ScriptedModel
from shop import FIND, REFUND, Shop, sent

CHARGE = Call("charge", {})


class Bank(BaseHTTPRequestHandler):
    """Takes the charge, and then fails to say so in the way that the path names."""

    def log_message(self, *_):
        pass

    def do_POST(self):
        self.server.charges += 1
        fault, self.close_connection = self.path.strip("/"), True
        if fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
        elif fault != "closed":
            self.send_response(200 if fault == "cut" else int(fault))
            self.send_header("Content-Length", "9" if fault == "cut" else "0")
            self.end_headers()


@pytest.fixture(scope="module")
def bank():
    with ThreadingHTTPServer(("127.0.0.1", 0), Bank) as server:
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


async def post_with_aiohttp(url):
    async with aiohttp.ClientSession(raise_for_status=True) as session, session.post(url) as reply:
        await reply.read()


CLIENTS = {
    "urllib": lambda url: urllib.request.urlopen(url, b"").read(),
    "requests": lambda url: requests.post(url).raise_for_status(),
    "httpx": lambda url: httpx.post(url, verify=False).raise_for_status(),
    "aiohttp": post_with_aiohttp,
}


def charging(bank, client, fault):
    bank.charges, url = 0, f"http://127.0.0.1:{bank.server_port}/{fault}"
    charge = tool(lambda: CLIENTS[client](url), name="charge", reconcile=lambda: None)
    return Agent(ScriptedModel(lambda _: CHARGE), [charge])


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("fault", ["closed", "reset", "cut", "502", "504"])
def test_a_lost_reply_is_a_doubt(bank, client, fault):
    agent = charging(bank, client, fault)
    assert agent.run("?", id="r").status == agent.resume("r").status == "in_doubt"
    assert bank.charges == 1


@pytest.mark.parametrize("client", CLIENTS)
def test_any_other_exception_may_have_taken_effect(bank, client):
    result = charging(bank, client, "400").run("?")
    assert (result.status, bank.charges) == ("waiting", 1)
    assert all("may have taken effect" in step.observations[0].text for step in result.steps[:2])


def test_only_a_tool_error_lets_the_call_be_tried_again():
    tries = []

    def charge():
        tries.append(1)
        try:
            raise TimeoutError
        except TimeoutError:
            raise ToolError("Nothing was charged.") from None

    result = Agent(ScriptedModel([CHARGE, CHARGE, "No luck."]), [charge]).run("?")
    assert (result.status, len(tries)) == ("done", 2)


def test_the_model_is_shown_the_recorded_result_and_a_person_decides_if_it_insists():
    shop = Shop()
    agent = Agent(model := ScriptedModel([[REFUND] * 3, REFUND, "ok"]), shop.tools)
    result = agent.run("?")
    assert (result.status, result.question.call, len(shop.refunded)) == ("waiting", REFUND, 1)
    assert sent(model).count("not made again") == 2
    assert sent(model).count("Refunded 40 euros.") == 3
    assert (agent.resume(result.id, Decision.approve()).status, len(shop.refunded)) == ("done", 2)


class Line(pydantic.BaseModel):
    price: Decimal
    tags: set[str] = set()


@pytest.mark.parametrize(
    ("second", "made"),
    [
        ({"order": "17", "line": {"price": "4.50", "tags": ["b", "a"]}, "memo": ""}, 1),
        ({"order": 17, "line": {"price": "4.500000000000000000000000000001"}}, 2),
        ({"order": 18, "line": {"price": 4.5, "tags": ["a", "b"]}}, 2),
    ],
)
def test_calls_are_identical_if_their_validated_arguments_are(second, made):
    calls = []

    def bill(order: int, line: Line, memo: str = ""):
        calls.append(order)

    first = Call("bill", {"order": 17, "line": {"price": 4.5, "tags": ["a", "b"]}})
    Agent(ScriptedModel([first, Call("bill", second), "ok"]), [bill]).run("?")
    assert len(calls) == made


def edit(number):
    return Call("edit", {"number": number})


TEST = Call("test", {})


@pytest.mark.parametrize(
    ("script", "once", "status", "tests"),
    [
        ([TEST, edit(1), TEST, TEST, edit(2), TEST, TEST, "ok"], None, "done", 3),
        ([TEST, TEST, edit(1), TEST, TEST, "ok"], None, "done", 2),
        ([TEST, edit(1), TEST, TEST, TEST, TEST], None, "waiting", 2),
        ([TEST, edit(1), TEST, FIND, TEST], None, "waiting", 1),
        ([TEST, edit(-1), TEST, TEST], None, "waiting", 1),
        ([TEST, edit(1), TEST], True, "waiting", 1),
        ([TEST, [TEST, TEST], "ok"], False, "done", 3),
    ],
)
def test_when_a_repeat_runs(script, once, status, tests):
    ran = []

    def edit(number: int):
        if number < 0:
            raise ToolError("There is no such line.")

    tools = [tool(lambda: ran.append(1), name="test", once=once), edit, Shop().tools]
    assert (Agent(ScriptedModel(script), tools).run("?").status, len(ran)) == (status, tests)


def refunding(shop, **options):
    """Its model asks for the refund once in each turn, trial or task."""
    model = ScriptedModel(lambda sent: "ok" if sent[-1].role == "tool" else REFUND)
    return Agent(model, shop.tools, **options)


@pytest.mark.parametrize(("once", "status"), [(None, "done"), (True, "waiting")])
def test_the_record_spans_turns_and_their_alternatives(once, status):
    shop = Shop(once=once)
    Agent(ScriptedModel(["Hello."])).run("Hi", id="1")
    refunding(shop).run("Refund it", after="1", id="2")
    for after in ("2", "1"):
        assert refunding(shop).run("Refund it", after=after).status == status
    assert len(shop.refunded) == 1
    refunding(shop).run("Refund it")
    assert len(shop.refunded) == 2


def test_a_result_for_another_world_is_not_shown():
    shop = Shop()
    refunding(shop).run("Refund it", id="r", world={"user": "ada"})
    result = refunding(shop).run("Mine too", after="r", world={"user": "bob"})
    assert (result.status, len(shop.refunded)) == ("waiting", 1)


def test_the_record_spans_trials():
    shop, verdicts = Shop(), iter(["no", True])
    result = refunding(shop, strategy="reflexion", check=lambda _: next(verdicts)).run("?")
    assert (result.status, len(shop.refunded)) == ("done", 1)


def test_the_record_spans_forks():
    shop = Shop()
    Agent(ScriptedModel([FIND, "No."]), shop.tools).run("?", id="r")
    assert [refunding(shop).fork("r", 0).status for _ in range(2)] == ["done", "done"]
    refunding(shop).run("And now?", after="r")
    assert len(shop.refunded) == 1


@pytest.mark.parametrize("shape", ["in turn", "at once", "after the caller"])
def test_the_record_spans_specialists(shape):
    shop, ask = Shop(), Call("clerk", {"task": "Refund it."})
    script = {"in turn": [ask, ask], "at once": [[ask, ask]], "after the caller": [REFUND, ask]}
    tools = [refunding(shop).as_tool("clerk", "Refunds."), shop.tools]
    assert Agent(ScriptedModel([*script[shape], "ok"]), tools).run("?").status == "done"
    assert len(shop.refunded) == 1


def test_calls_that_change_something_run_in_the_order_written():
    log, barrier = [], asyncio.Barrier(2)

    async def write(name: str):
        await asyncio.sleep(0.02 * (name == "a"))
        log.append(name)

    @tool(effect="read", timeout=5)
    async def read(number: int):
        await barrier.wait()
        return "".join(log)

    a, b, c = (Call("write", {"name": name}) for name in "abc")
    reply = [a, b, Call("read", {"number": 1}), Call("read", {"number": 2}), c]
    result = Agent(ScriptedModel([reply, "ok"]), [write, read]).run("?")
    assert [seen.text for seen in result.steps[0].observations[2:4]] == ["ab", "ab"]
    assert log == ["a", "b", "c"]


@pytest.mark.parametrize(("decision", "mails"), [(Decision.approve(), 1), (Decision.deny(), 0)])
def test_a_call_that_waits_or_is_denied_holds_back_those_behind_it(decision, mails):
    shop, mailed = Shop(approval=True), []
    tools = [shop.tools, tool(lambda: mailed.append(1), name="mail")]
    agent = Agent(ScriptedModel([[REFUND, Call("mail", {}), FIND], "ok"]), tools)
    assert (agent.run("?", id="r").status, mailed, shop.found) == ("waiting", [], [])
    result = agent.resume("r", decision)
    assert (result.status, len(mailed), len(shop.found)) == ("done", mails, mails)
    assert ("was not made" in result.steps[0].observations[1].text) == (not mails)


@pytest.mark.parametrize("first", [Call("fail", {}), Call("refund", {"order": "x"})])
def test_a_call_that_fails_holds_back_those_behind_it(first):
    shop = Shop()
    tools = [shop.tools, tool(lambda: 1 / 0, name="fail")]
    Agent(ScriptedModel([[first, REFUND], "ok"]), tools).run("?")
    assert shop.refunded == []


def test_a_decision_that_names_no_question_answers_only_the_first():
    shop, large = Shop(approval=True), replace(REFUND, args={"order": 18, "amount": 9999})
    agent = Agent(ScriptedModel([REFUND, large, "ok"]), shop.tools)
    question = agent.resume(agent.run("?", id="r").id, Decision.approve()).question
    with pytest.raises(DecisionError, match="about="):
        agent.resume("r", Decision.approve())
    assert shop.refunded == [(17, 40)]
    assert agent.resume("r", Decision.approve(), about=question.id).status == "done"


@pytest.mark.parametrize(
    ("approval", "status"),
    [
        (lambda amount: amount > 100, "done"),
        (lambda amount: amount > 10, "waiting"),
        (lambda amount: amount / 0, "waiting"),
    ],
)
def test_a_function_says_which_calls_need_approval(approval, status):
    shop = Shop(approval=approval)
    assert refunding(shop).run("?").status == status
    assert len(shop.refunded) == (status == "done")


class Server:
    """Its tools act on a selected project, which a restart forgets."""

    def __init__(self, **options):
        self.boots, self.project, self.purged = 0, "production", []
        tools = tool(self.select, effect="read"), tool(self.purge, **options)
        self.tools = [replace(one, session=self.session) for one in tools]

    def session(self):
        return str(self.boots)

    def restart(self):
        self.boots, self.project = self.boots + 1, "production"

    def select(self, project: str):
        self.project = project

    def purge(self):
        self.purged.append(self.project)


SELECT, PURGE = Call("select", {"project": "staging"}), Call("purge", {})


def test_an_approval_is_asked_for_again_if_the_servers_state_was_lost():
    server = Server(approval=True)
    agent = Agent(ScriptedModel([SELECT, PURGE, "ok"]), server.tools)
    agent.run("?", id="r")
    server.restart()
    question = agent.resume("r", Decision.approve()).question
    assert (question.call, str(SELECT) in question.text, server.purged) == (PURGE, True, [])
    server.restart()
    assert agent.resume("r", Decision.approve(), about=question.id).status == "done"
    assert server.purged == ["production"]


def test_the_model_is_told_that_the_state_of_an_earlier_turn_was_lost():
    server = Server()
    agent = Agent(ScriptedModel([SELECT, "ok", PURGE, SELECT, PURGE, "ok"]), server.tools)
    agent.run("Use staging", id="r")
    server.restart()
    result = agent.run("Purge it", after="r")
    assert str(SELECT) in result.steps[0].observations[0].text
    assert server.purged == ["staging"]
