from itertools import count, cycle

import pytest

from bethink import Agent, Call, ToolError, tool
from bethink.testing import ScriptedModel
from shop import guards_in


def run(calls, *tools):
    return Agent(ScriptedModel([*calls, "ok"]), tools, max_steps=50).run("?")


def reading(name, results):
    return tool(lambda q="": next(results), name=name, effect="read")


@pytest.mark.parametrize(
    ("name", "result"),
    [
        ("job_status", "warming up"),
        ("get_job", "running"),
        ("get_job", {"done": False}),
        ("export", "not there yet"),
        ("export", "0%"),
    ],
)
def test_polling_with_a_read_tool_is_no_loop(name, result):
    outcome = run([Call(name, {})] * 9, reading(name, cycle([result])))
    assert (outcome.status, guards_in(outcome)) == ("done", [])


def test_reading_between_waits_is_no_loop():
    tools = reading("look", cycle(["7"])), reading("wait", cycle([None]))
    assert guards_in(run([Call("look", {}), Call("wait", {})] * 6, *tools)) == []


@pytest.mark.parametrize("result", ["finished", "Error: no such job", "Job not found"])
def test_polling_a_job_that_will_not_change_is_a_loop(result):
    assert run([Call("job_status", {})] * 9, reading("job_status", cycle([result]))).cause == "loop"


@pytest.mark.parametrize("acknowledgement", ["ok", None, {"archived": True}])
def test_a_repeatable_action_goes_on_until_it_has_no_more_to_do(acknowledgement):
    tickets = list(range(10))

    @tool(once=False)
    def archive_oldest():
        """Archive a ticket."""
        if not tickets:
            return "Nothing to archive."
        tickets.pop()
        return acknowledgement

    result = run([Call("archive_oldest", {})] * 20, archive_oldest)
    assert (tickets, result.cause, len(result.steps)) == ([], "loop", 14)


def test_spacing_and_case_do_not_hide_a_loop():
    queries = ["a lamp", "a  lamp ", "A Lamp", "a\tlamp\n", "a lamp  "]
    search = tool(lambda q: f"No results for {q}.", name="search", effect="read")
    result = run([Call("search", {"q": q}) for q in queries], search)
    assert (result.cause, len(result.steps)) == ("loop", 4)


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("403 forbidden (request id req_{})", "loop"),
        ("upstream failed at 2026-03-05T10:00:0{}Z", "loop"),
        ("denied [9f{}c2a77b1]", "loop"),
        ("{} tests fail", ""),
    ],
)
def test_errors_are_compared_without_their_request_ids(error, cause):
    numbers = count()

    @tool(effect="read")
    def api():
        """Ask."""
        raise ToolError(error.format(next(numbers)))

    assert run([Call("api", {})] * 8, api).cause == cause


@pytest.mark.parametrize("period", [5, 8, 12])
def test_a_long_cycle_is_nudged_and_then_stopped(period):
    calls = [Call("search", {"q": str(n % period)}) for n in range(45)]
    result = run(calls, reading("search", cycle(["A page."])))
    assert (result.cause, len(result.steps)) == ("loop", 3 * period + 1)
    assert next(step.number for step in result.steps if step.guards) == 2 * period
