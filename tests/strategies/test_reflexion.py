import pytest

from bethink import (
    Agent,
    Call,
    Lats,
    Reflexion,
    SetupError,
    Value,
    Verdict,
    command_check,
)
from bethink.events import Learned, Tried
from bethink.testing import ScriptedModel
from searching import Slow, in_turn, is_reflecting, observed
from shop import FIND, REFUND, Shop, sent
from strategies.test_lats import put


def trials(result):
    return [(event.answer, event.score) for event in result.trace if isinstance(event, Tried)]


def lessons(result):
    return [event.text for event in result.trace if isinstance(event, Learned)]


def test_a_failed_trial_gives_a_lesson_to_a_fresh_one():
    model = ScriptedModel([FIND, "A vase", "Read the order.", "A lamp"])
    agent = Agent(
        model, Shop().tools, strategy="reflexion", check=lambda a: "lamp" in a or "No vase."
    )
    result = agent.run("What was ordered?")
    assert (result.status, trials(result)) == ("done", [("A vase", 0), ("A lamp", 1)])
    assert all(text in sent(model, 2) for text in ("find_order", "A vase", "No vase."))
    assert "Read the order." in sent(model)
    assert not observed(model.prompts[-1])
    assert agent.replay(result.id) == result


def test_actor_evaluator_and_reflector_may_each_be_another_model():
    evaluator = Value("Is it kind?", labels=range(1, 6), model=ScriptedModel(["Curt. 1", "5"]))
    reflector = ScriptedModel(["Say please."])
    strategy = Reflexion("io", evaluator=evaluator, reflector=reflector)
    assert (
        Agent(ScriptedModel(["Go", "Please go"]), strategy=strategy).run("Ask").answer
        == "Please go"
    )
    assert "Curt." in sent(reflector)


def test_with_no_evaluator_the_model_judges_its_answer():
    model = ScriptedModel(["5", "2 + 2 is not 5: wrong", "Add again.", "4", "right"])
    assert Agent(model, strategy="reflexion").run("2 + 2?").answer == "4"


def test_a_command_may_be_the_evaluator():
    check = command_check("grep -q lamp || { echo Name the thing; exit 1; }")
    model = ScriptedModel(["It", "Name it.", "The lamp"])
    assert Agent(model, strategy="reflexion", check=check).run("What?").answer == "The lamp"
    assert "Name the thing" in sent(model)


def scoring(*scores, **options):
    """The answers are the scores."""
    answers = iter(scores)
    model = ScriptedModel(lambda m: "Do better." if is_reflecting(m) else str(next(answers)))
    strategy = Reflexion(evaluator=lambda state: float(state.answer), **options)
    return Agent(model, strategy=strategy), model


def test_trials_are_bounded_and_the_best_is_returned():
    result = scoring(0.2, 0.7, 0.4, 1)[0].run("Score", id="r")
    assert (result.status, result.answer, result.best_effort) == ("stuck", "0.7", True)
    assert scoring(1, trials=4)[0].resume("r").answer == "1"


def test_trials_stop_when_they_stop_improving():
    result = scoring(0.2, 0.5, 0.5, 0.1, 1, trials=9, patience=2)[0].run("Score")
    assert (len(trials(result)), result.answer) == (4, "0.5")
    assert scoring(0.2, 0.8, enough=0.8)[0].run("Score").status == "done"


def test_plain_retrying_is_told_nothing():
    agent, model = scoring(0, 0, 1, lessons=False)
    assert (agent.run("Score").answer, len({sent(model, n) for n in range(3)})) == ("1", 1)


@pytest.mark.parametrize(
    ("mark", "outcome"),
    [
        (True, "done"),
        (False, "stuck"),
        ("No.", "stuck"),
        (Verdict("retry"), "stuck"),
        (None, "failed"),
    ],
)
def test_what_an_evaluator_may_return(mark, outcome):
    strategy = Reflexion(evaluator=lambda _: mark, trials=1)
    assert Agent(ScriptedModel(["A"]), strategy=strategy).run("?").status == outcome


def test_the_check_must_pass_as_well_as_the_evaluator():
    strategy = Reflexion(evaluator=lambda _: True, lessons=False)
    assert (
        Agent(ScriptedModel("AB"), strategy=strategy, check=lambda a: a == "B").run("?").answer
        == "B"
    )


@pytest.mark.parametrize(
    ("steps", "why"), [(30, "kept taking the same step"), (2, "no answer after 2")]
)
def test_a_loop_or_too_many_steps_fails_a_trial(steps, why):
    def script(messages):
        return "Stop." if is_reflecting(messages) else "Done" if "Stop." in str(messages) else FIND

    model, strategy = ScriptedModel(script), Reflexion(evaluator=lambda _: True, steps=steps)
    assert Agent(model, Shop().tools, strategy=strategy).run("?").answer == "Done"
    assert why in sent(model)


@pytest.mark.parametrize("inner", ["react", "lats"])
def test_a_later_trial_does_not_refund_again_unasked(inner):
    def script(messages):
        seen = observed(messages)
        return "Be brief." if is_reflecting(messages) else seen[-1] if seen else REFUND

    shop, model = Shop(), ScriptedModel(script)
    strategy = Reflexion(Lats(judge=lambda _: 1) if inner == "lats" else inner)
    agent = Agent(model, shop.tools, strategy=strategy, check=lambda answer: "not made" in answer)
    assert (agent.run("Refund it").status, shop.refunded) == ("done", [(17, 40)])
    assert "must not be repeated:\nrefund(" in sent(model)


def test_each_trial_begins_with_the_same_world():
    def script(messages):
        return observed(messages)[-1] if observed(messages) else Call("put", {"thing": "fig"})

    strategy = Reflexion(evaluator=lambda _: False, lessons=False)
    result = Agent(ScriptedModel(script), [put], strategy=strategy).run("Shop")
    assert trials(result) == [("['fig'] ['cart']", 0)] * 3


def test_a_budget_gives_the_best_trial_so_far():
    model, strategy = (
        ScriptedModel(["0.6", "0.3"]),
        Reflexion(evaluator=lambda s: float(s.answer), lessons=False),
    )
    result = Agent(model, strategy=strategy, max_steps=2).run("Score")
    assert (result.status, result.answer) == ("budget", "0.6")


def test_a_failed_branch_gives_a_lesson_to_those_after_it():
    def script(messages):
        if is_reflecting(messages):
            return ["Give the price."]
        if not observed(messages):
            return [FIND, Call("find_order", {"email": "bo@example.org"})]
        return ["40 euros" if "Give the price." in messages[-1].text else "A lamp"]

    def judge(state):
        return {None: 0.4, "A lamp": 0.2, "40 euros": 1}[state.answer]

    agent = Agent(Slow(in_turn(script)), Shop().tools, strategy=Lats(judge=judge, branches=2))
    result = agent.run("How much?")
    assert (result.answer, lessons(result)) == ("40 euros", ["Give the price."])
    assert agent.replay(result.id) == result


@pytest.mark.parametrize("options", [{"trials": 0}, {"evaluator": "tests"}, {"enough": "1"}])
def test_wrong_settings_are_refused(options):
    with pytest.raises(SetupError, match=next(iter(options))):
        Reflexion(**options)
