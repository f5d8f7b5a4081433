import asyncio
from itertools import count

import pytest

from bethink import Agent, BudgetError, Call, Price, SetupError, tool
from bethink.core.messages import Message
from bethink.core.model import Completion, ModelInfo, Usage
from bethink.testing import ScriptedModel
from shop import FIND, REFUND, Shop, sent


def wanderer(**options):
    numbers = count()
    return ScriptedModel(lambda _: Call("find_order", {"email": str(next(numbers))}), **options)


class Glutton:
    """Writes every token that it is allowed, and slowly enough for calls to overlap."""

    name = "glutton"

    async def prepare(self):
        return ModelInfo(native=True, price=Price(1, 4))

    async def complete(self, prompt):
        await asyncio.sleep(0.01)
        return Completion((Message("assistant", "Answer: 4"),), Usage(20, prompt.max_tokens))


def test_at_the_step_limit_the_work_is_kept_and_a_resume_goes_on():
    shop, model = Shop(), ScriptedModel([FIND, REFUND, "Probably refunded."])
    result = Agent(model, shop.tools, max_steps=2).run("Refund the lamp")
    assert (result.status, result.answer, result.best_effort) == (
        "budget",
        "Probably refunded.",
        True,
    )
    assert "step 3, after refund" in result.unresolved
    with pytest.raises(BudgetError, match="step limit of 2"):
        result.raise_for_status()
    assert Agent(model, shop.tools, max_steps=2).resume(result.id) == result
    assert Agent(model, shop.tools).replay(result.id) == result

    model = ScriptedModel(["Refunded."])
    resumed = Agent(model, shop.tools, max_steps=3).resume(result.id)
    assert (resumed.status, len(resumed.steps), len(shop.refunded)) == ("done", 3, 1)
    assert "No more tools" not in sent(model)


def test_a_token_limit_holds_across_resumes():
    first = Agent(wanderer(), Shop().tools, max_tokens=3000).run("?")
    assert (first.status, first.best_effort) == ("budget", True)
    assert 0 < first.usage.total_tokens <= 3000
    second = Agent(wanderer(), Shop().tools, max_tokens=5000).resume(first.id)
    assert first.usage.total_tokens < second.usage.total_tokens <= 5000


@pytest.mark.parametrize("limit", [{"max_tokens": 10_000}, {"max_cost": 0.04}])
def test_concurrent_calls_never_overshoot(limit):
    result = Agent(Glutton(), strategy="cot-sc", samples=8, **limit).run("2 + 2?")
    assert (result.status, result.usage.model_calls) == ("budget", 3)
    assert result.usage.total_tokens <= limit.get("max_tokens", 1e9)
    assert result.usage.cost <= limit.get("max_cost", 1e9)


def test_a_money_cap_needs_a_price():
    model = wanderer()
    with pytest.raises(SetupError, match="price of scripted is not known"):
        Agent(model, max_cost=1).run("?")
    assert model.prompts == []


def test_the_time_limit_cuts_a_read_short():
    @tool(effect="read")
    async def hang():
        await asyncio.sleep(3600)

    result = Agent(ScriptedModel([Call("hang", {})]), [hang], max_seconds=0.1).run("?")
    assert (result.status, result.reason) == ("budget", "the time limit of 0.1 s was reached")


@pytest.mark.parametrize("is_async", [True, False])
def test_nested_agents_share_the_budget(is_async):
    inner = Agent(wanderer(), Shop().tools)

    async def later(task: str):
        return (await inner.arun(task)).status

    helper = tool(later if is_async else lambda task: inner.run(task).status, name="helper")
    both = [Call("helper", {"task": task}) for task in "ab"]
    result = Agent(ScriptedModel([both, "Gave up."]), [helper], max_steps=6).run("?")
    assert [seen.text for seen in result.steps[0].observations] == ["budget"] * 2
    assert result.status == "budget"
    assert 6 < result.usage.model_calls <= 6 + 3  # each of the three may wrap up
