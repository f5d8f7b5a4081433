"""The operations example, with a scripted model and all else real."""

import re
from pathlib import Path

from bethink import Decision
from bethink.testing import ScriptedModel
from browsing import Site, example, go, refunding, signing_in

operations = example("operations")


def test_a_false_claim_of_success_is_caught_and_put_right(monkeypatch, capsys):
    def replies(url):
        yield from signing_in(url)
        yield go(f"{url}/customers/9")
        yield "Refunded."
        *filling, refund = refunding(url)
        yield from filling
        yield "I have refunded 40 euros."
        yield refund
        yield "The refund is on her account."

    script = []

    def model(messages):
        if not script:
            script.extend(replies(re.search(r"http://[\d.:]+", messages[0].text)[0]))
        return script.pop(0)

    monkeypatch.setattr("builtins.input", lambda prompt: "y")
    assert operations.main(ScriptedModel(model)) == 0
    printed = capsys.readouterr().out
    assert '"Amount" = "40"' in printed
    assert 'browser_click(ref=3, label="Refund"' in printed
    assert "critic: Your last call failed." in printed
    assert "The CRM's refunds are: none." in printed
    assert printed.endswith("done: The refund is on her account.\n")


def test_the_critic_stops_the_run_at_a_failed_sign_in():
    with Site() as site:
        model = ScriptedModel([*signing_in(site.url), "I could not sign in."])
        agent = operations.operator(site, "out of date", Path("profile.json"), model)
        result = agent.resume(agent.run(operations.TASK).id, Decision.approve())
    assert (result.status, site.posts) == ("stuck", ["/login"])
    assert "may lock the account" in result.reason
