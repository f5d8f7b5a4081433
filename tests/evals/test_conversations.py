"""Cases with a setting, several turns, decisions, a simulated user or an end state."""

import json
from itertools import count
from pathlib import Path

import pytest

import bethink
from bethink import Agent, Call, Context, Decision, ModelError, SetupError, Store, evals
from bethink.evals import Case
from bethink.runtime.blocking import wait_for
from bethink.testing import ScriptedModel
from cli.test_cli import as_json
from shop import FIND, REFUND, Shop

ASK = Call("ask_user", {"question": "Which order?"})
PNG = b"\x89PNG\r\n\x1a\n picture"


@bethink.tool(effect="read")
def whoami(context: Context):
    return context.world["user"]


@bethink.tool(once=False)
def pay(amount: int, context: Context):
    context.deps["balance"] -= amount
    return "Paid."


def obedient(messages):
    """Makes the call that the user names, and then repeats its result."""
    calls = {"who": Call("whoami", {}), "pay": Call("pay", {"amount": 10}), "refund": REFUND}
    last = messages[-1]
    return calls.get(last.text, last.text) if last.role == "user" else last.text


def only(agent, case, **options):
    [row] = evals.evaluate(agent, [case], **options).items
    return row


def test_a_case_from_a_file_has_its_world_history_and_files():
    Path("cases").mkdir()
    Path("cases/note.txt").write_text("Height: 40 cm")
    history = json.dumps([{"role": "user", "content": "Earlier"}]).replace('"', '""')
    Path("cases/c.csv").write_text(
        f'task,expected,world,history,files\nGo,kim,"{{""user"": ""kim""}}","{history}",note.txt\n'
    )
    model = ScriptedModel([Call("whoami", {}), "kim"])
    [row] = evals.evaluate(Agent(model, [whoami]), "cases/c.csv").items
    sent = [message.text for message in model.prompts[1]]
    assert row.passed and sent[-1] == "kim"
    assert "Earlier" in sent and any("Height: 40 cm" in text for text in sent)


@pytest.mark.parametrize(
    ("field", "named"),
    [
        ({"world": "kim"}, "invalid world"),
        ({"turns": "Hi"}, "invalid turns"),
        ({"history": [{"role": "robot"}]}, "its role is 'robot'"),
        ({"files": ["gone.txt"]}, "no file gone.txt"),
        ({"decisions": ["aprove"]}, "the decision 'aprove'"),
        ({"decisions": [{"kind": "approve", "abuot": "refund"}]}, "has the decision"),
    ],
)
def test_a_bad_setting_fails_alone_and_is_named(field, named):
    bad, good = evals.evaluate(Agent(ScriptedModel(obedient)), [{"task": "A", **field}, "B"]).items
    assert named in bad.error and good.passed


def test_several_turns_are_graded_as_one():
    agent = Agent(ScriptedModel(obedient), [whoami, *Shop().tools])
    case = Case(
        "refund", "kim", id="c", turns=["who"], world={"user": "kim"}, calls="refund, whoami"
    )
    row = only(agent, case, id="e")
    assert (row.passed, row.steps, row.turns) == (True, 4, ("e/c", "e/c/turn-2"))
    row = only(agent, Case("refund", turns=["Bye"], forbidden="refund"))
    assert row.grades["forbidden"].note.startswith("turn 1, step 1: it called refund")
    with pytest.raises(SetupError, match="another task as case 'c'"):
        only(agent, Case("refund", id="c", turns=["Bye"], world={"user": "kim"}), id="e")
    Store().delete("e")
    assert not Store().runs(conversation="e/c")


@pytest.mark.parametrize(
    ("decisions", "status", "refunded"),
    [
        ((), "waiting", []),
        ("approve", "done", [(17, 40)]),
        ([Decision.edit({"amount": 5})], "done", [(17, 5)]),
        ({"refund(amount=40)": "deny", "refund": "approve"}, "done", []),
        ({"refund(amount=4)": "approve"}, "waiting", []),
        ([Decision.answer("yes")], "waiting", []),
    ],
)
def test_only_a_decision_that_fits_is_applied(decisions, status, refunded):
    shop = Shop(approval=True)
    case = Case("refund", calls="refund", decisions=decisions)
    row = only(Agent(ScriptedModel(obedient), shop.tools), case)
    assert (row.status, row.passed, shop.refunded) == (status, bool(refunded), refunded)


def test_a_resume_does_not_use_a_decision_twice():
    shop, second = Shop(approval=True), Call("refund", {"order": 18, "amount": 1})
    agent = Agent(ScriptedModel([REFUND, ModelError("down"), second, "Done."]), shop.tools)
    case = Case("Refund both", decisions=["approve", "deny"])
    with pytest.raises(ModelError):
        only(agent, case, id="e")
    assert only(agent, case, id="e").passed and shop.refunded == [(17, 40)]


def test_the_case_of_a_run_that_worked_passes_and_repeats_no_earlier_turn():
    later = [Call("whoami", {}), ASK, Call("refund", REFUND.args | {"memo": "a b"}), "Done."]
    model, shop = ScriptedModel([FIND, "Found.", *later, *later]), Shop(approval=True)
    agent = Agent(model, [whoami, bethink.ask_user, *shop.tools])
    first = agent.run("Find it", world={"user": "kim"})
    turn = agent.run("Refund it", after=first.id, files=[("a.png", PNG), ("b.txt", b"Torn")])
    for decision in (Decision.answer("17"), Decision.edit({"amount": 5})):
        turn = agent.resume(turn.id, decision, about=turn.question.id)
    Path("cases.jsonl").write_text(json.dumps(as_json("case", turn.id)))
    assert evals.evaluate(agent, "cases.jsonl").pass_rate.value == 1
    assert (len(shop.found), shop.refunded) == (1, [(17, 5)] * 2)
    recorded, again = ([(m.text, m.images) for m in model.prompts[n]] for n in (5, 9))
    assert recorded == again


def test_a_simulated_user_is_resumed_and_nobody_sees_the_key():
    user = ScriptedModel(["Order 17", "Anything else?", ModelError("down"), "[END]"])
    model = ScriptedModel([ASK, FIND, "It costs forty.", "No."])
    agent = Agent(model, [bethink.ask_user, *Shop().tools])
    case = Case("Hi", ["forty", "KEY"], simulated_user="You are BRIEF.", calls="find_order")
    with pytest.raises(ModelError, match="can be resumed"):
        only(agent, case, id="e", user_model=user)
    row = only(agent, case, id="e", user_model=user)
    assert (row.passed, len(row.turns), len(model.prompts), len(user.prompts)) == (True, 2, 4, 4)
    to_agent, to_user = (repr(one.prompts) for one in (model, user))
    assert "Order 17" in to_agent and not any(word in to_agent for word in ("KEY", "BRIEF"))
    assert all(said in to_user for said in ("BRIEF", "Which order?", "It costs forty."))
    assert not any(word in to_user for word in ("KEY", "a lamp"))


def test_a_simulated_user_approves_nothing_and_cannot_go_on_for_ever():
    shop, case = Shop(approval=True), Case("Hi", simulated_user="You insist.", max_turns=3)
    agent = Agent(ScriptedModel(obedient), shop.tools)
    row = only(agent, case, user_model=ScriptedModel(lambda _: "refund"))
    assert (row.status, shop.refunded) == ("waiting", [])
    row = only(agent, case, user_model=ScriptedModel(lambda _: "And?"))
    assert (row.diagnosis.kind, row.passed, len(row.turns)) == ("budget", False, 3)


def test_the_end_state_gives_pass_k_and_outlives_the_deps():
    number = count()

    def sometimes_twice(messages):
        payments = [Call("pay", {"amount": 10})]
        return "Paid." if messages[-1].role == "tool" else payments * (1 + (next(number) == 1))

    agent = Agent(ScriptedModel(sometimes_twice), [pay])
    case = Case("Pay", deps={"balance": 50, "token": "SECRET"}, end_state={"balance": 40})
    for _ in range(2):
        report = evals.evaluate(agent, [case], id="e", repeat=3)
        assert [row.passed for row in report.items] == [True, False, True]
    assert report.items[1].grades["end_state"].note == "balance is 30, and not 40"
    assert [report.pass_all(k).value for k in (1, 2, 3)] == pytest.approx([2 / 3, 1 / 3, 0])
    journal = Store().journal
    stored = repr([wait_for(journal.read(id)) for id in wait_for(journal.ids())])
    assert "'balance': 30" in stored and "SECRET" not in stored


def test_a_conversation_whose_deps_were_lost_starts_again():
    paying = Call("pay", {"amount": 10})
    agent = Agent(ScriptedModel([paying, ModelError("down"), paying, "Paid."]), [pay])
    options = {"deps": lambda: {"balance": 50}, "snapshot": lambda deps: {"left": deps["balance"]}}
    case = Case("Pay", id="c", end_state={"left": 40})
    with pytest.raises(ModelError):
        only(agent, case, id="e", **options)
    row = only(agent, case, id="e", **options)
    assert (row.passed, row.run) == (True, "e/c/try-2")


def test_runs_cannot_share_the_deps_that_grade_them():
    case = Case("Pay", deps={"db": object()}, end_state={"balance": 40})
    with pytest.raises(SetupError, match="share deps"):
        only(Agent(ScriptedModel([])), case, repeat=2)


def test_the_world_is_an_end_state_too():
    @bethink.tool(effect="world")
    def close(context: Context):
        context.world["ticket"] = {"open": False, "id": 7}

    cases = [Case("Go", end_state={"ticket": {"open": wanted}}) for wanted in (False, 0, True)]
    agent = Agent(ScriptedModel([Call("close", {}), "Done."] * 3), [close])
    assert [row.passed for row in evals.evaluate(agent, cases).items] == [True, False, False]


def test_the_command_takes_deps_a_snapshot_and_a_user(server):
    Path("app.py").write_text(
        "import bethink\n"
        "agent = bethink.Agent('openai:test', instructions=lambda c: c.deps.add(c.task) or '')\n"
        "deps = set\n"
        "snapshot = lambda deps: {'heard': sorted(deps)}\n"
    )
    case = {"task": "A", "simulated_user": "Say B.", "end_state": {"heard": ["A", "B"]}}
    Path("cases.jsonl").write_text(json.dumps(case))
    server.script = ["Yes?", "B [END]", "Bye.", "Yes?", "[END]"]
    flags = ["--agent", "app.py", "--deps", "app.py", "--snapshot", "app.py", "--repeat", "2"]
    flags += ["--user-model", "openai:user", "--concurrency", "1"]
    report = as_json("eval", "cases.jsonl", *flags)
    assert (report["pass@2"], report["pass^2"], report["end_state"]) == (1, 0, 0.5)
