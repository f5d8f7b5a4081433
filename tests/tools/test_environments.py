from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy
import pytest

from bethink import Agent, Call, Environment, Lats, Reflexion, SetupError, events
from bethink.core.model import ModelInfo
from bethink.testing import ScriptedModel
from shop import guards_in, sent


class Corridor:
    """The door is two steps to the right, and there is a pit on the left."""

    def __init__(self):
        self.resets = self.closed = 0

    def reset(self, seed=None):
        self.at, self.resets = 0, self.resets + 1
        return "You are in a corridor.", {"valid_actions": ["left", "right"]}

    def step(self, action):
        self.at += 1 if action in ("right", 1) else -1
        reward = {2: 1, -1: 0.25}.get(self.at, 0)
        return f"At {self.at}.", reward, bool(reward), False, {"valid_actions": ["left", "right"]}

    def close(self):
        self.closed += 1


LEFT, RIGHT = (Call("act", {"action": way}) for way in ("left", "right"))


def player(script, env=Corridor, **options):
    return Agent(ScriptedModel(script), [Environment(env)], **options)


def test_a_win_ends_the_run_with_no_more_asked_of_the_model():
    made, model = Corridor(), ScriptedModel([RIGHT, RIGHT])
    agent = Agent(model, [Environment(lambda: made)])
    result = agent.run("Get out")
    assert (result.status, result.answer, result.reward) == ("done", "At 2.", 1)
    assert "You are in a corridor." in sent(model, 0)
    assert (made.resets, made.closed) == (1, 1)
    assert agent.replay(result.id).reward == 1
    assert made.resets == 1


def test_a_loss_is_not_done():
    result = player([LEFT]).run("Get out")
    assert (result.status, result.reward) == ("stuck", 0.25)
    assert "reward of 0.25" in result.reason


def test_saying_that_it_has_won_is_not_believed():
    assert player(["I am out.", RIGHT, RIGHT]).run("Get out").status == "done"
    result = player(["I am out.", "I really am."]).run("Get out")
    assert (result.status, guards_in(result)[:2]) == ("stuck", ["reward", "reward"])


def test_an_action_that_is_not_listed_never_reaches_the_environment():
    script = [Call("act", {"action": "fly"}), Call("act", {"action": " Right"}), RIGHT]
    result = player(script).run("Get out")
    assert "left; right" in result.steps[0].observations[0].text
    assert result.status == "done"


def test_named_actions_stand_for_numbers():
    class Numbered(Corridor):
        def reset(self, seed=None):
            return super().reset()[0], {}

        def step(self, action):
            return *super().step("right" if action == 1 else 0)[:4], {}

    game = Environment(Numbered, actions=["left", "right"])
    assert Agent(ScriptedModel([RIGHT, RIGHT]), [game]).run("Get out").status == "done"


def test_arrays_numbered_actions_and_rewards_that_add_up():
    class Dark:
        def reset(self, seed=None):
            self.at = 0
            return numpy.zeros(2), {"valid_actions": numpy.arange(2)}

        def step(self, action):
            self.at += action
            return "Dark.", 0.1 * action, self.at == 10, False, {"valid_actions": numpy.arange(2)}

    model = ScriptedModel(lambda _: RIGHT)
    assert Agent(model, [Environment(Dark, actions=["left", "right"])]).run("Go").status == "done"
    assert "[0.0,0.0]" in sent(model, 0)
    assert player([Call("act", {"action": "1"})], Dark, max_steps=1).run("Go").reward == 0.1


def test_the_reward_judges_trials_and_each_begins_afresh():
    result = player([LEFT, "Go right.", RIGHT, RIGHT], strategy="reflexion").run("Get out")
    trials = [(e.passed, e.score) for e in result.trace if isinstance(e, events.Tried)]
    assert (result.status, result.reward, trials) == ("done", 1, [(False, 0.25), (True, 1)])


def test_the_best_trial_is_the_one_reported():
    strategy = Reflexion(trials=2, steps=1, lessons=False)
    assert player([LEFT, RIGHT], strategy=strategy).run("Get out").reward == 0.25


def test_each_branch_of_a_search_plays_its_own_episode():
    turn = count()
    strategy = Lats(branches=2, judge=lambda state: 0.5, lessons=False)
    result = player(lambda _: (LEFT, RIGHT)[next(turn) % 2], strategy=strategy).run("Get out")
    seen = [one.text for step in result.steps for one in step.observations]
    assert (result.status, sorted(seen)) == ("done", ["At -1.", "At 0.", "At 1.", "At 2."])


def test_a_plan_plays_one_item_after_another():
    script = ["1. Step right\n2. Step right again", RIGHT, "Stepped.", RIGHT]
    assert player(script, strategy="plan").run("Get out").reward == 1


def test_a_resume_brings_a_new_environment_to_where_the_old_one_was():
    assert player([RIGHT, "?"], max_steps=1).run("Get out", id="r").status == "budget"
    assert player([RIGHT]).resume("r").reward == 1


def test_an_environment_that_plays_differently_says_so():
    class Fickle(Corridor):
        def reset(self, seed=None):
            return f"Room {next(rooms)}", super().reset()[1]

    rooms = count()
    player([RIGHT], Fickle, max_steps=1).run("Get out", id="r")
    result = player([RIGHT, "No.", "No."], Fickle).resume("r")
    assert "played differently" in result.steps[1].observations[0].text
    assert result.status == "stuck"


def test_runs_at_once_can_share_one_environment():
    agent = player(lambda _: RIGHT, Corridor())
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(agent.run, ["Get out"] * 6))
    assert {(result.status, len(result.steps)) for result in results} == {("done", 2)}


def test_a_follow_up_is_a_new_episode():
    agent = player(lambda _: RIGHT)
    assert len(agent.run("Again", after=agent.run("Get out").id).steps) == 2


def test_what_is_not_an_environment_is_refused():
    class Old(Corridor):
        def reset(self, seed=None):
            return "A corridor."

    with pytest.raises(SetupError, match="reset and step"):
        Environment("CartPole-v1")
    with pytest.raises(SetupError, match="cannot make"):
        player([], lambda: 1 / 0).run("Get out")
    assert "(observation, info)" in player([], Old).run("Get out").reason


def test_a_small_model_can_write_only_a_valid_action():
    class Small(ScriptedModel):
        async def prepare(self):
            return ModelInfo(native=False, grammar=True)

        async def complete(self, prompt):
            forms.append(prompt.constraint)
            return await super().complete(prompt)

    forms = []
    assert Agent(Small([RIGHT, RIGHT]), [Environment(Corridor)]).run("Get out").status == "done"
    assert {(form.calls, form.answer) for form in forms} == {
        (('act("left")', 'act("right")'), False)
    }
    assert "act" not in [tool.name for form in forms for tool in form.tools]
