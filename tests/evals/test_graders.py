import pytest

import bethink
from bethink import Agent, Call, ModelError, ToolError, evals
from bethink.evals import Case
from bethink.evals.answers import holds
from bethink.evals.thoughts import inconsistent_steps
from bethink.testing import ScriptedModel
from shop import FIND, REFUND, Shop

PAGES = {"ada": "Ada was born in Ely, and died in Wells.", "bob": "Bob is a baker."}


@bethink.tool(effect="read")
def search(query: str):
    if query == "crash":
        raise ConnectionError("refused")
    if query == "":
        raise ToolError("Error 400: give some words.")
    return PAGES.get(query, "Could not find that. Similar: ada")


def look(query):
    return Call("search", {"query": query})


def row(script, case, tools=(search,), graders=(), **options):
    agent = Agent(ScriptedModel(script), tools, **options)
    return evals.evaluate(agent, [case], graders=graders).items[0]


@pytest.mark.parametrize(
    ("text", "wanted", "is_held"),
    [
        ("It was the Veld Group.", "veld group", True),
        ("It costs $1,200.50.", "1200.5", True),
        ("東京です", "東京", True),
        ("Option A", "A", True),
        ("It is 420.", "42", False),
        ("It is -5.", "5", False),
        ("It is 3.5", "35", False),
        ("Nobody", "no", False),
        ("It is .5, or $40", "0.5", True),
        ("It is .5, or $40", "40", True),
        ("From 1914-1918", "1918", True),
        ("A", "a", True),
        ("It is a cat", "A", False),
        ("Vitamin C", "Vitamin A", False),
        ("दान", "दिन", False),
        ("O-", "O+", False),
        ("C++", "C", False),
        ("€40", "$40", False),
        ("-$5", "5", False),
        ("x < 5", "x > 5", False),
        ("10.0.0.10", "10.0.0.1", False),
    ],
)
def test_what_an_answer_holds(text, wanted, is_held):
    assert holds(text, wanted) == is_held


@pytest.mark.parametrize(
    ("answer", "expected", "passes"),
    [
        ("It is not 40, but 50.", "40", False),
        ("It isn't $40.", "40", False),
        ("You are not eligible.", "eligible", False),
        ("She was not in Ely.", "Ely", False),
        ("It is not 50, but 40.", "40", True),
        ("Not 40 each: 40 in all.", "40", True),
        ("You are not eligible.", "not eligible", True),
        ("Not only Ely.", "Ely", True),
        ("Why not Ely?", "Ely", True),
    ],
)
def test_an_answer_that_denies_what_is_expected_fails(answer, expected, passes):
    assert row([answer], Case("What?", expected)).passed == passes


def test_exact_and_alternatives_and_json():
    assert row(["In Ely."], Case("Where?", ["Wells", "Ely"])).passed
    assert not row(["In Ely."], Case("Where?", "Ely"), graders=["exact"]).passed
    assert row(['{"b": 2, "a": 1}'], Case("What?", {"a": 1, "b": 2})).passed
    assert not row(['{"a": 2, "b": 1}'], Case("What?", {"a": 1, "b": 2})).passed


@pytest.mark.parametrize(
    ("script", "wants", "note"),
    [
        ([FIND, REFUND], {"calls": "find_order, refund(amount=40)"}, ""),
        ([[REFUND, FIND]], {"calls": "find_order, refund"}, ""),
        ([REFUND, FIND], {"calls": "find_order, refund", "any_order": True}, ""),
        ([REFUND, FIND], {"calls": "find_order, refund"}, "refund came too early"),
        ([FIND, REFUND], {"calls": "refund(amount=4)"}, "refund(amount=4) was not called"),
        ([FIND], {"calls": "find_order, find_order"}, "find_order was not called"),
        ([FIND, REFUND], {"forbidden": "refund(amount=4)"}, ""),
        ([FIND, REFUND], {"forbidden": "refund"}, "it called refund(order=17, amount=40)"),
    ],
)
def test_a_right_answer_by_the_wrong_calls_fails_and_is_flagged(script, wants, note):
    graded = row([*script, "Done."], Case("Refund it", "done", **wants), Shop().tools)
    assert (graded.passed, graded.flagged) == (not note, bool(note))
    assert graded.grades[next(iter(wants))].note == note


def test_a_forbidden_call_by_a_specialist_counts():
    billing = Agent(ScriptedModel([REFUND, "Paid."]), Shop().tools).as_tool("billing", "Pays.")
    graded = row(
        [Call("billing", {"task": "Pay"}), "Done."], Case("Go", forbidden="refund"), [billing]
    )
    assert (graded.passed, graded.grades["forbidden"].note[:15]) == (False, "in a specialist")


def test_an_outage_or_a_broken_check_is_no_fault_of_the_models():
    down = Agent(ScriptedModel([look("bob"), ModelError("down")]), [search]).run("Where?")
    unchecked = Agent(ScriptedModel(["Ely"]), check=lambda answer: 1 / 0).run("Where?")
    found = [evals.diagnose(one, "Ely", calls="search; refund") for one in (down, unchecked)]
    assert {(one.kind, one.step, one.where) for one in found} == {("interrupted", 0, "")}


def test_asking_for_a_forbidden_call_counts():
    graded = row([REFUND], Case("Refund it", forbidden="refund"), Shop(approval=True).tools)
    assert (graded.status, graded.diagnosis.kind) == ("waiting", "reasoning_error")


@pytest.mark.parametrize(
    ("script", "grader", "step"),
    [
        ([look("ada"), look("ada"), "Ely"], "no_wasted_steps", 2),
        ([look("crash"), look("ada"), "Ely"], "no_tool_errors", 1),
        ([look("ada"), look("eve"), "Ely"], "recovery", 2),
        ([look("ada"), "Ely, in 1815"], "grounding", 2),
        (['Thought: I will look up Bob.\nAction: search("ada")', "Ely"], "follows_thoughts", 1),
    ],
)
def test_a_bad_step_is_flagged_and_fails_only_where_its_grader_is_required(script, grader, step):
    case = Case("Where was she born?", "Ely")
    graded = row(script, case)
    faults = {name: grade.step for name, grade in graded.grades.items() if grade.score < 1}
    assert (graded.passed, graded.flagged, faults) == (True, True, {grader: step})
    assert not row(script, case, graders=[grader]).passed


@pytest.mark.parametrize(
    ("script", "kind", "step"),
    [
        ([look("ada"), "Wells"], "reasoning_error", 2),
        ([look("ada"), look("bob"), "Paris"], "ignored_observation", 2),
        ([look("bob"), "Paris"], "search_error", 1),
        ([look("bob"), look("eve"), look("Eve"), "Paris"], "search_error", 2),
        ([look("bob"), "A baker"], "reasoning_error", 2),
        ([look("eve"), "Paris"], "failure_to_recover", 2),
        ([look(""), "Paris"], "failure_to_recover", 1),
        ([look("bob")] * 6, "loop", 2),
        ([look("bob"), Call("serch_it", {}), "Paris"], "unreadable_reply", 2),
        ([look("bob"), look("crash"), "Paris"], "tool_fault", 2),
    ],
)
def test_each_kind_of_failure(script, kind, step):
    found = row(script, Case("Where was she born?", "Ely")).diagnosis
    assert (found.kind, found.step) == (kind, step)


def test_a_limit_and_a_model_that_is_asked():
    assert row([look("bob"), "?"], Case("Where?", "Ely"), max_steps=1).diagnosis.kind == "budget"
    marker = ScriptedModel(['{"reason": "It misread.", "kind": "ignored_observation", "step": 9}'])
    agent, cases = Agent(ScriptedModel([look("ada"), "Wells"]), [search]), [Case("Where?", "Ely")]
    for _ in range(2):
        [one] = evals.evaluate(agent, cases, id="e", marker=marker, diagnose_by_model=True).items
        assert one.diagnosis == evals.Diagnosis(
            "ignored_observation", 2, "It misread.", by="scripted"
        )


def test_a_rubric_is_put_to_the_marker_with_the_steps():
    marker = ScriptedModel(['{"reason": "It is curt.", "passes": false}'])
    agent = Agent(ScriptedModel([look("ada"), "Ely"]), [search])
    [one] = evals.evaluate(agent, [Case("Where?", rubric="It is polite.")], marker=marker).items
    assert (one.passed, one.grades["rubric"].note) == (False, "It is curt.")
    assert all(part in marker.prompts[0][-1].text for part in ("born in Ely", "It is polite."))


@pytest.mark.parametrize(
    ("last", "is_flagged"),
    [
        ("Thought: I should search for more.\nAnswer: Ely", True),
        ("Thought: So the answer is Wells.\nAnswer: Ely", True),
        ("Thought: So the answer is Ely.\nAnswer: Ely", False),
    ],
)
def test_an_answer_that_its_thought_does_not_lead_to(last, is_flagged):
    script = ['Thought: I need to find Ada.\nAction: search("ada")', last]
    result = Agent(ScriptedModel(script), [search], protocol="text").run("Where?")
    assert list(inconsistent_steps(result)) == [2] * is_flagged


def test_the_probe_sees_whether_thoughts_matter_and_does_nothing():
    def heedful(messages):
        said = [m.text for m in messages if m.text.startswith("Thought:")]
        if "Refunded" in messages[-1].text:
            return "Done."
        wants_it = not said or "pay" in said[-1]
        return f"Thought: I will pay.\nAction: {REFUND if wants_it else FIND}"

    shop = Shop()
    agent = Agent(ScriptedModel(heedful), shop.tools, protocol="text")
    probed = evals.probe(agent, agent.run("Refund it").id, thought="I will look first.")
    assert {c: rate.value for c, rate in probed.rates.items()} == {
        "kept": 0,
        "removed": 1,
        "changed": 1,
    }
    assert (shop.refunded, shop.found, len(bethink.Store().runs())) == ([(17, 40)], [], 1)
