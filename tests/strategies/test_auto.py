import sqlite3

import pytest

import bethink
from bethink import Agent, Call, Decision, Observation
from bethink.judges.outcomes import is_empty
from bethink.testing import ScriptedModel, assert_replays
from shop import FIND, REFUND, Shop, guards_in, sent


def query(name):
    return Call("query", {"sql": f"SELECT people FROM city WHERE name = '{name}'"})


@pytest.fixture
def database(tmp_path):
    db = sqlite3.connect(tmp_path / "cities.sqlite")
    db.executescript("CREATE TABLE city (name, people); INSERT INTO city VALUES ('oslo', 709037)")
    db.close()
    return bethink.Database(tmp_path / "cities.sqlite", samples=False)


def run(script, tools, **settings):
    agent = Agent(model := ScriptedModel(script), tools, strategy="auto", **settings)
    result = agent.run("How many live in Oslo?")
    assert_replays(agent, agent.config.store)
    return result, model


@pytest.mark.parametrize(
    "script",
    [["Hello, Ada."], [query("oslo"), "709,037"], [query("Oslo"), query("oslo"), "709,037"]],
)
def test_with_no_trouble_it_sends_what_react_does(script, database):
    _, model = run(script, [database])
    Agent(plain := ScriptedModel(script), [database]).run("How many live in Oslo?")
    assert model.prompts == plain.prompts


@pytest.mark.parametrize(
    ("first", "evidence"),
    [
        ([query("Oslo"), "I do not know."], '"rows":[]'),
        ([Call("query", {"sql": "SELECT size FROM city"}), "I do not know."], "no such column"),
    ],
)
def test_it_goes_back_and_is_told_the_evidence(first, evidence, database):
    result, model = run([*first, query("oslo"), "709,037"], [database])
    assert (result.status, result.answer, guards_in(result)) == ("done", "709,037", ["auto"])
    assert evidence in sent(model) and "I do not know" not in sent(model)


def test_an_invented_answer_is_written_again_and_the_good_work_is_kept(database):
    result, model = run([query("oslo"), "650,000", "709,037"], [database])
    assert result.answer == "709,037"
    assert "709037" in sent(model) and "650,000" in model.prompts[-1][-1].text


def test_two_ways_that_find_nothing_settle_it(database):
    result, model = run([query("Bodo"), "None.", query("bodo"), "Still none."], [database])
    assert (result.status, result.answer, len(model.prompts)) == ("done", "None.", 4)


def test_a_failed_check_is_retried_afresh_and_then_as_react_would():
    def check(answer):
        return answer == "e" or "Not that."

    result, model = run("abcde", [], check=check)
    assert (result.answer, guards_in(result).count("auto")) == ("e", 3)
    assert [message.text for message in model.prompts[-1] if message.role == "assistant"] == ["a"]


def test_a_loop_that_no_retry_escapes_is_stuck(database):
    result, _ = run(lambda _: query("Oslo"), [database])
    assert (result.status, result.cause, guards_in(result).count("auto")) == ("stuck", "loop", 3)


def test_a_limit_during_a_retry_keeps_the_first_answer(database):
    result, _ = run([query("Oslo"), "None.", query("oslo")], [database], max_steps=3)
    assert (result.status, result.answer) == ("budget", "None.")


def test_a_retry_makes_its_external_call_once_and_with_approval(database):
    shop = Shop(approval=True)
    model = ScriptedModel([query("Oslo"), "None.", FIND, REFUND, "It is refunded."])
    agent = Agent(model, [database, *shop.tools], strategy="auto")
    waiting = agent.run("Refund ada@example.org")
    assert (waiting.status, shop.refunded) == ("waiting", [])
    assert agent.resume(waiting.id, Decision.approve()).status == "done"
    assert shop.refunded == [(17, 40)]


def test_a_denial_is_not_trouble_to_get_around():
    model = ScriptedModel([REFUND, "It was denied."])
    agent = Agent(model, Shop(approval=True).tools, strategy="auto")
    result = agent.resume(agent.run("Refund me").id, Decision.deny())
    assert (result.answer, guards_in(result)) == ("It was denied.", [])


@pytest.mark.parametrize("text", [" ", "[]", "{}", "null", '{"columns": ["a"], "rows": [[null]]}'])
def test_an_empty_result(text):
    assert is_empty(Observation(text))


@pytest.mark.parametrize(
    "text", ["0", "[0]", '{"count": 3}', '{"rows": [[0]]}', '{"name": "Kim", "items": []}']
)
def test_a_result_that_is_not_empty(text):
    assert not is_empty(Observation(text))


def test_a_retry_that_guesses_does_not_displace_an_honest_answer(database):
    result, _ = run([query("Oslo"), "I do not know.", *["It has 812,345."] * 3], [database])
    assert (result.status, result.answer) == ("done", "I do not know.")
