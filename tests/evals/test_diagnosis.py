import pytest

import bethink
from bethink import Agent, Call, ToolError, evals
from bethink.evals import Case
from bethink.testing import ScriptedModel
from cli.test_cli import as_json
from evals.test_importing import MESSAGES, calls, returns, says


@bethink.tool(effect="read")
def orders(user: str):
    if user == "down":
        raise ConnectionError("refused")
    if user != "kim":
        raise ToolError("Unknown user.")
    return "Lamp: W1111. Desk: W2222. Rug: W3333, which is locked."


@bethink.tool
def cancel(order: str):
    if order not in ("W1111", "W2222"):
        raise ToolError("It cannot be cancelled.")
    return "Cancelled."


def look(user="kim"):
    return Call("orders", {"user": user})


def stop(order):
    return Call("cancel", {"order": order})


def conversation(script, *tasks):
    agent, turns = Agent(ScriptedModel(script), [orders, cancel]), []
    for task in tasks or ["Cancel my lamp"]:
        turns.append(agent.run(task, after=turns[-1].id if turns else None))
    return turns


@pytest.mark.parametrize(
    ("script", "wanted", "kind", "step"),
    [
        ([look(), stop("W2222")], "W1111", "wrong_arguments", 2),
        ([look(), stop("W3333")], "W1111", "wrong_arguments", 2),
        ([stop("W2222"), look()], "W1111", "invented_value", 1),
        ([look(), stop("W1111"), stop("W2222")], "W1111", "unexpected_call", 3),
        ([look("eve"), look()], "W1111", "missing_call", 3),
        ([look(), stop("W3333")], "W3333", "failure_to_recover", 2),
        ([look("down")], "W1111", "tool_fault", 1),
        ([look(), stop("W2222"), look("down")], "W1111", "wrong_arguments", 2),
        ([look(), stop("W1111"), stop("W3333")], "W1111", "unknown", 0),
        ([look("eve"), look(), stop("W1111")], "W1111", "unknown", 0),
    ],
)
def test_the_expected_calls_show_the_first_bad_step(script, wanted, kind, step):
    found = evals.diagnose(conversation([*script, "Over."]), calls=[stop(wanted)])
    assert (found.kind, found.step) == (kind, step)


def test_without_evidence_the_cause_is_unknown():
    assert evals.diagnose(conversation([look(), stop("W2222"), "Over."])).kind == "unknown"
    assert evals.diagnose(conversation([look(), "Four."]), "3").kind == "unknown"
    assert evals.diagnose(conversation([stop("W2222"), "Over."])).kind == "invented_value"


@pytest.mark.parametrize("query", ["lamp", "Zanzibar"])
def test_a_search_of_documents_is_a_lookup_and_not_a_write(tmp_path, query):
    (tmp_path / "lamp.md").write_text("The lamp is made of brass.")
    model = ScriptedModel([Call("search", {"query": query}), "I could not find it."])
    result = Agent(model, [bethink.Documents(tmp_path)]).run("Who made the lamp?")
    wanted = "search_error" if query == "lamp" else "failure_to_recover"
    assert evals.diagnose(result, expected="Crane").kind == wanted


def test_an_unknown_cause_still_tells_what_grounding_flagged():
    found = evals.diagnose(conversation([look(), "You have 30 days."]), 10)
    assert found.kind == "unknown"
    assert found.why.endswith("; the number '30' is in no observation")


def test_a_value_from_an_earlier_turn_is_not_invented():
    turns = conversation([look(), "Which?", stop("W2222"), "Over."], "List them", "The desk")
    assert [evals.diagnose(one).kind for one in (turns, turns[-1])] == ["unknown"] * 2


@pytest.mark.parametrize(
    ("reply", "kind", "step"), [("Which?", "user_input", 0), ("W2222?", "wrong_arguments", 1)]
)
def test_the_user_is_blamed_only_for_a_value_that_was_their_own(reply, kind, step):
    script = [look(), reply, stop("W2222"), "Over.", "Bye."]
    turns = conversation(script, "Cancel one", "W2222", "Thanks")
    found = evals.diagnose(turns, calls=[stop("W1111")])
    assert (found.kind, found.run, found.step) == (kind, turns[1].id, step)


def test_an_eval_names_the_turn_and_does_not_blame_a_call_that_its_case_allows():
    script = [look(), stop("W2222"), "Over.", "Bye."]
    agent = Agent(ScriptedModel(script * 2), [orders, cancel])
    wrong = Case("Cancel", id="a", turns=["Thanks"], calls=[stop("W1111")])
    allowed = Case("Cancel", id="b", turns=["Thanks"], calls="orders")
    rows = evals.evaluate(agent, [wrong, allowed], id="e", graders={"no": lambda *_: "rude"}).items
    assert (rows[0].diagnosis.kind, rows[0].diagnosis.where) == ("wrong_arguments", "step 2 of e/a")
    assert rows[1].diagnosis == evals.Diagnosis("unknown", 0, "rude")


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        ("Error: 503 Service Unavailable", "tool_fault"),
        ("Error: not allowed", "failure_to_recover"),
    ],
)
def test_an_outage_in_an_import_is_not_the_agents_fault(error, kind):
    messages = [says("user", "Go"), calls("a", "f", "{}"), returns("a", error)]
    assert evals.diagnose(evals.import_messages(messages), calls="f").kind == kind
    assert evals.diagnose(evals.import_messages(messages[:1]), calls="f").kind == "interrupted"


def test_the_command_diagnoses_a_whole_import():
    evals.import_messages(MESSAGES, id="x", read_only="get_*")
    [found] = as_json("diagnose", "x", "--calls", "refund(order=18)")["runs"]
    assert (found["kind"], found["run"], found["step"]) == ("wrong_arguments", "x/turn-2", 2)
