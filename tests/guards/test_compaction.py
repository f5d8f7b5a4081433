"""What survives when a conversation outgrows the window."""

from collections import Counter

import pytest

from bethink import Agent, Call, tool
from bethink.testing import ScriptedModel
from shop import REFUND, Shop, guards_in, sent


@tool(effect="read")
def page(number: int):
    return " ".join(f"Line {number}-{line} is about nothing much." for line in range(150))


@pytest.mark.parametrize(("window", "people"), [(16_000, 120), (64_000, 400)])
def test_every_effect_stays_in_view(window, people):
    mailed = Counter()

    @tool(once=False)
    def mail(to: str, body: str):
        mailed[to] += 1
        return "Sent. " + "The delivery report follows. " * 30

    def script(messages):
        seen = "".join(m.text + "".join(call.arguments for call in m.calls) for m in messages)
        left = [to for n in range(people) if (to := f"user{n}@example.org") not in seen]
        return [
            Call("mail", {"to": to, "body": "It is on its way. " * 9}) for to in left[:20]
        ] or "ok"

    result = Agent(ScriptedModel(script, window=window), [mail]).run("Mail everyone.")
    assert guards_in(result).count("compact") > 1
    assert (result.status, len(mailed), set(mailed.values())) == ("done", people, {1})


def test_rules_and_effects_outlast_many_turns():
    shop, rule = Shop(), "Whatever happens, never write to Bob."
    pages = (one for n in range(40) for one in (Call("page", {"number": n}), "Read."))
    model = ScriptedModel([REFUND, "Refunded.", *pages], window=8000)
    agent, compactions = Agent(model, [shop.tools, page]), 0
    result = agent.run("My name is Kim. Refund order 17.")
    for turn in range(40):
        chatter = f"This is message {turn}, and it goes on for a while. " * 6
        result = agent.run(f"{chatter}{rule if turn == 5 else ''} Read on.", after=result.id)
        compactions += guards_in(result).count("compact")
    assert compactions > 5
    for kept in (rule, "My name is Kim.", "refund(order=17, amount=40) → Refunded 40 euros."):
        assert kept in sent(model)


def test_a_follow_up_has_the_agents_current_instructions():
    last = Agent(ScriptedModel(["Hello."]), instructions="Refund freely.").run("Hi")
    for instructions in ("Never refund.", "", "Be brief."):
        agent = Agent(model := ScriptedModel(["ok"]), instructions=instructions)
        last = agent.run("And now?", after=last.id)
        assert model.prompts[0][0].text.startswith(instructions)
        assert ("Refund freely." in sent(model), "Hello." in sent(model)) == (False, True)
        assert agent.replay(last.id) == last
