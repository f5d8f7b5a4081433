"""The faults that agent loops meet, each against a strict server and with default settings."""

import inspect
import threading
from itertools import count, cycle

import pytest

from bethink import Agent, Guards, StuckError, tool
from loopback import Response, call, calls, error
from shop import FIND, REFUND, Shop, guards_in


@pytest.fixture
def shop():
    return Shop()


def run(tools, task="Refund the lamp", **options):
    return Agent("openai:test", tools, **options).run(task)


@pytest.mark.parametrize(("emails", "most"), [("a", 5), ("ab", 8), ("abc", 11)])
def test_an_endless_cycle(server, shop, emails, most):
    turns = cycle(emails)
    server.script = lambda _: call("find_order", {"email": next(turns)})
    result = run(shop.tools)
    assert len(server.requests) <= most
    assert guards_in(result)[:2] == ["loop", "loop"]
    assert result.best_effort
    with pytest.raises(StuckError):
        result.raise_for_status()


@pytest.mark.parametrize(
    "arguments",
    ['{"order": 17, "amount": 40,}', "{'order': 17, 'amount': 40}", '{order: "17", amount: 40}'],
)
def test_loose_arguments_are_repaired(server, shop, arguments):
    server.script = [call("refund", arguments), "Done."]
    assert run(shop.tools).status == "done"
    assert shop.refunded == [(17, 40)]


@pytest.mark.parametrize(
    "reply",
    [
        call("refund", '{"order": 17, "amount": 4'),
        call("refund", '{"order": 17, "amount": 4', finish="length"),
        call("refund", '{"order": 17, "amount": 4}', finish="length"),
        {"content": "Action: refund(order=17, amount=4", "finish": "length"},
        {"content": "The refund has been", "finish": "length"},
    ],
)
def test_what_is_cut_off_never_runs(server, shop, reply):
    server.script = [reply, call("refund", REFUND.args), "Done."]
    assert run(shop.tools).answer == "Done."
    assert "cut off" in server.requests[1]["messages"][-1]["content"]
    assert shop.refunded == [(17, 40)]


def test_a_miscased_tool_is_repaired_and_an_unknown_one_is_told(server, shop):
    server.script = [calls(("FindOrder", FIND.args), ("pay back!", REFUND.args)), "Done."]
    assert run(shop.tools).status == "done"
    assert (len(shop.found), shop.refunded) == (1, [])
    assert "The tools are: find_order, refund" in server.last_sent


@pytest.mark.parametrize(
    ("function", "told"), [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: None, "empty")]
)
def test_a_tool_that_raises_or_returns_nothing(server, function, told):
    server.script = [call("probe", {}), "Done."]
    assert run([tool(function, name="probe")]).status == "done"
    assert told in server.last_sent


@pytest.mark.parametrize(("effect", "status"), [("read", "done"), ("external", "in_doubt")])
def test_a_tool_that_hangs(server, effect, status):
    assert inspect.signature(Agent).parameters["tool_timeout"].default == 60
    released = threading.Event()
    server.script = [call("hang", {}), "Done."]
    result = run([tool(lambda: released.wait(), name="hang", effect=effect)], tool_timeout=0.05)
    released.set()
    assert (result.status, guards_in(result)) == (status, ["timeout"])


def test_a_tool_that_returns_five_megabytes(server):
    filler = "".join(
        f"Line {n}: the night shift at the depot went as usual.\n" for n in range(47_000)
    )
    log = f"{filler}The code of the vault in the depot is 7291.\n{filler}"
    server.script = [call("logs", {}), "7291"]
    result = run([tool(lambda: log, name="logs")], "What is the depot's vault code?")
    assert len(log) > 5_000_000 > 20_000 >= len(server.last_sent)
    assert "vault in the depot is 7291" in server.last_sent
    assert f"only part of {len(log):,} characters" in server.last_sent
    assert result.steps[0].observations[0].text == log
    assert (guards_in(result), result.ungrounded) == (["bound"], ())


@pytest.mark.parametrize(
    "fault", [error(429, "Slow down", Retry_After=0), error(503, "Busy", retry_after_ms=1)]
)
def test_three_refusals_in_a_row(server, shop, fault):
    server.script = [fault, fault, fault, "Done."]
    result = run(shop.tools)
    assert (result.answer, guards_in(result)) == ("Done.", ["retry"] * 3)
    assert len(server.requests) == 4


def test_a_200_with_no_completion_is_tried_again(server, shop):
    server.script = [Response(200, "<html>Gateway</html>"), "Done."]
    assert run(shop.tools).answer == "Done."


@pytest.mark.parametrize(
    ("fault", "requests"),
    [
        (error(500, "Down", Retry_After=0), 5),
        (error(429, "Come back tomorrow", Retry_After=86400), 1),
        (error(429, "insufficient_quota"), 1),
        (error(404, "No such model"), 1),
        ({"content": None, "finish": "content_filter"}, 1),
    ],
)
def test_retries_are_bounded_and_the_run_resumes(server, shop, fault, requests):
    server.script = [call("refund", REFUND.args), fault]
    failed = run(shop.tools)
    assert (failed.status, len(server.requests)) == ("failed", 1 + requests)
    server.script = ["Done."]
    assert Agent("openai:test", shop.tools).resume(failed.id).answer == "Done."
    assert len(shop.refunded) == 1


def test_three_hundred_steps_in_a_window_that_is_learnt_from_an_overflow(server, shop):
    server.window, numbers = 4096, count(1)
    page = tool(
        lambda n: f"Page {n}. " + "Some more of the ledger. " * 20, name="page", effect="read"
    )

    def script(request):
        number = next(numbers)
        if number == 1:
            return call("refund", REFUND.args)
        assert "Refunded 40 euros" in str(request), "the receipt was lost"
        assert number == 2 or f"Page {number - 1}." in request["messages"][-1]["content"]
        return call("page", {"n": number}) if number < 300 else "Done."

    server.script = script
    agent = Agent("openai:test", [shop.tools, page], max_steps=300)
    result = agent.run("Refund the lamp, then read the ledger")
    assert (result.status, len(result.steps), len(server.requests)) == ("done", 300, 301)
    assert 5 < guards_in(result).count("compact") < 40
    assert agent.replay(result.id) == result


@pytest.mark.parametrize("guards", [Guards(), Guards(compact_at=None)])
def test_a_task_that_cannot_fit_fails_clearly(server, guards):
    server.window = 500
    result = run([], "word " * 2000, guards=guards)
    assert result.status == "failed"
    assert "maximum context length" in result.reason


@pytest.mark.parametrize("nothing", ["", " \n", {"content": None}])
def test_an_empty_reply_is_no_answer(server, shop, nothing):
    server.script = [nothing, "Done."]
    assert run(shop.tools).answer == "Done."
    server.script = [nothing]
    result = run(shop.tools)
    assert (result.status, result.answer) == ("stuck", None)


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "refund", "arguments": {"order": 17, "amount": 40}}</tool_call>',
        '{"name": "refund", "parameters": {"order": 17, "amount": 40}}',
        "Action: refund(order=17, amount=40)",
    ],
)
def test_a_call_written_as_text_is_run(server, shop, text):
    server.script = [text, "Done."]
    assert run(shop.tools).answer == "Done."
    assert shop.refunded == [(17, 40)]
