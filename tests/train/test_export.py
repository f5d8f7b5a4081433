"""From runs to training data."""

import json
import re
from itertools import count
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bethink import (
    Agent,
    Call,
    Decision,
    Lats,
    Reflexion,
    SetupError,
    ToolError,
    TreeOfThoughts,
    Value,
    tool,
)
from bethink.benchmarks import game24
from bethink.evals import Case, evaluate
from bethink.testing import ScriptedModel
from bethink.train import chat, export
from bethink.train.conversations import Conversation, Exchange, ToolCache
from bethink.train.secrets import Redactor

CAPITALS = {"France": "Paris", "Peru": "Lima"}


@tool(effect="read")
def capital(country: str) -> str:
    """Find a capital."""
    if country not in CAPITALS:
        raise ToolError("No such country.")
    return CAPITALS[country]


@tool
def pay(amount: int) -> str:
    """Pay."""
    return "Paid."


def ask(country):
    return Call("capital", {"country": country})


def run(script, task="The capital of Peru?", id=None, after=None, **options):
    return Agent(ScriptedModel(script), [capital, pay], **options).run(task, id=id, after=after)


def exported(*ids, **options):
    export("out.jsonl", ids, **options)
    return [json.loads(line) for line in Path("out.jsonl").read_text("utf-8").split("\n")[:-1]]


def outline(messages):
    """A line for each message, with a minus before a reply that is not to be learnt."""

    def line(message):
        calls = [call["function"]["arguments"] for call in message.get("tool_calls", ())]
        return "-" * (message.get("weight") == 0) + " ".join([message["content"], *calls]).strip()

    return [line(message) for message in messages]


@pytest.mark.parametrize("protocol", ["native", "text"])
def test_either_protocol_gives_the_chat_that_hosted_fine_tuning_takes(protocol):
    run([ask("Peru"), "Lima"], protocol=protocol, instructions="Be brief.")
    function = {"name": "capital", "arguments": '{"country": "Peru"}'}
    call = {"id": "call00001", "type": "function", "function": function}
    [example] = exported()
    assert example["messages"] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "The capital of Peru?"},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call00001", "content": "Lima"},
        {"role": "assistant", "content": "Lima"},
    ]
    assert example["tools"][0] == {"type": "function", "function": capital.definition}
    [example] = exported(dialect="trl")
    assert example["messages"][2]["tool_calls"][0]["function"]["arguments"] == {"country": "Peru"}


def test_a_chain_of_thought_is_kept_and_tools_that_were_not_offered_are_not():
    run(["Thought: It is on the coast.\nAnswer: Lima"], strategy="cot")
    [example] = exported()
    assert outline(example["messages"])[1:] == ["Thought: It is on the coast.\nAnswer: Lima"]
    assert "tools" not in example


def test_runs_are_chosen_by_their_eval_status_score_and_graders():
    replies = {"a": "Lima", "b": "Lima city", "c": "Cusco"}
    agent = Agent(ScriptedModel(lambda sent: replies[sent[-1].text]))
    cases = [Case(task, "Lima") for task in replies]
    graders = {"short": lambda result, case: 1 / len(result.answer.split())}
    evaluate(agent, cases, graders=graders, id="e")
    run([ask("Peru")], "d", id="cut")

    def tasks(*ids, **options):
        return [one["messages"][0]["content"] for one in exported(*ids, **options)]

    assert tasks() == tasks("e") == ["a"]
    assert tasks("e", min_scores={"answer": 1, "short": 0.5}) == ["a", "b"]
    assert tasks(min_scores={"answer": 1}, graders="exact") == ["a"]
    assert tasks("cut", status="failed") == ["d"]
    assert export("out.jsonl").left_out == {"failed in their eval": 2, "ended as failed": 1}


def test_a_recovery_stays_and_only_what_was_wasted_is_trimmed():
    paying, broken = Call("pay", {"amount": 5}), Call("capitol", {})
    run([ask("Puru"), broken, ask("Peru"), ask("Peru"), paying, paying, "Lima"])
    recovery = ['-{"country": "Puru"}', "No such country.", '{"country": "Peru"}', "Lima"]
    payment = ['{"amount": 5}', "Paid."]
    [whole], [trimmed] = exported(), exported(trim=True)
    lines = [line.removeprefix("Error: ") for line in outline(trimmed["messages"])]
    assert lines[1:7] == recovery + payment
    assert lines.count("Paid.") == 1  # the repeat was not made
    assert sum('Peru"' in line for line in outline(whole["messages"])) == 2


def test_an_answer_that_was_sent_back_and_an_earlier_question_are_only_context():
    run(["Paris"], "France?", id="first")
    run(["Cusco", "Lima"], "Peru?", "next", "first", check=lambda a: a == "Lima" or "Wrong.")
    [example] = exported("next")
    lines = outline(example["messages"])
    assert lines[:4] == ["France?", "-Paris", "Peru?", "-Cusco"]
    assert (example["messages"][4]["name"], lines[5]) == ("bethink", "Lima")


def test_the_trial_that_passed_is_taught_without_its_lessons_and_is_preferred():
    script = [ask("France"), "Paris", "Next time, I will read.", ask("Peru"), "Lima"]
    run(script, strategy=Reflexion(evaluator=lambda state: state.answer == "Lima"))
    [example] = exported()
    assert outline(example["messages"])[1:] == ['{"country": "Peru"}', "Lima", "Lima"]
    [pair] = exported(kind="pairs")
    assert outline(pair["input"]["messages"]) == ["The capital of Peru?"]
    sides = outline(pair["preferred_output"] + pair["non_preferred_output"])
    assert sides == ['{"country": "Peru"}', '{"country": "France"}']


def test_a_run_that_passed_is_preferred_to_one_of_the_same_task_that_failed():
    model = ScriptedModel([ask("Peru"), "Cusco", ask("Peru"), "Lima"])
    evaluate(Agent(model, [capital]), [Case("Peru?", "Lima")], repeat=2)
    [pair] = exported(kind="pairs", dialect="trl")
    assert [message["role"] for message in pair["prompt"]] == ["user", "assistant", "tool"]
    assert outline(pair["chosen"] + pair["rejected"]) == ["Lima", "Cusco"]


def test_a_search_gives_its_chosen_way_its_siblings_and_its_judges_labels():
    countries = iter(["France", "Peru"])

    def script(sent):
        if "Will this work" in sent[0].text:
            return "sure" if "Lima" in sent[-1].text else "impossible"
        return sent[-1].text if sent[-1].role == "tool" else ask(next(countries))

    run(script, strategy=Lats(branches=2))
    assert outline(exported()[0]["messages"])[1:] == ['{"country": "Peru"}', "Lima", "Lima"]
    [pair] = exported(kind="pairs")
    assert outline(pair["non_preferred_output"]) == ['{"country": "France"}']
    labelled = [outline(one["messages"]) for one in exported(kind="judge")]
    assert [label for *_, label in labelled] == ["sure", "sure"]  # France was never explored
    with pytest.raises(SetupError, match="nothing to export"):
        exported(kind="pairs", graders={"never": lambda result, case: False})
    [(_, case, label)] = (
        outline(one["messages"])
        for one in exported(kind="judge", graders={"never": lambda result, case: False})
    )
    assert (label, "Lima" in case) == ("impossible", True)


def test_the_thoughts_that_a_tree_chose_are_preferred_to_their_siblings():
    numbers = count(1)
    tree = TreeOfThoughts(steps=["Guess."], branches=2, judge=lambda s: float("2" in s.thought))
    run(lambda sent: f"Guess {next(numbers)}", strategy=tree)
    [pair] = exported(kind="pairs", dialect="trl")
    assert outline(pair["chosen"] + pair["rejected"]) == ["Guess 2", "Guess 1"]


def test_a_judge_is_labelled_by_what_the_search_found_and_not_by_what_it_said():
    def can(numbers):
        if len(numbers) == 1:
            return numbers == [24]
        for i, a in enumerate(numbers):
            for j, b in enumerate(numbers):
                rest = [n for k, n in enumerate(numbers) if k not in (i, j)]
                results = [a + b, a - b, a * b, a // b if b and not a % b else -1]
                if i != j and any(can([*rest, r]) for r in results if r >= 0):
                    return True
        return False

    judge = Value("24?", labels={"yes": 1, "no": 0}, examples={"31 7": "31-7=24: yes"})
    tree = game24.tree(judge)
    tree = TreeOfThoughts(**vars(tree) | {"beam": 999, "expansions": None})
    run(lambda sent: "no", "Make 24 from 1 2 4 6.", strategy=tree)
    labelled = [outline(one["messages"]) for one in exported(kind="judge")]
    assert {len(case.split()) for _, case, label in labelled if label == "yes"} == {2, 3}
    assert len(labelled) > 60
    for question, case, label in labelled:
        assert (question, label) == ("24?", "yes" if can([*map(int, case.split())]) else "no")


def test_duplicates_are_dropped_whatever_their_thoughts():
    for thought in ("Hm.", "Ah."):
        run([f'Thought: {thought}\nAction: capital("Peru")', "Answer: Lima"], protocol="text")
    done = export("out.jsonl")
    assert (done.examples, done.runs, done.duplicates) == (1, 2, 1)


def test_secrets_are_hidden_wherever_they_stand(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "correct-horse")
    Path(".env").write_text("DB_PASSWORD=battery-staple")

    @tool
    def sign_in(user: str, password: str) -> str:
        """Sign in."""
        return "Use battery-staple at postgresql://ada:tr0ub4dor@db/x, card 4111-1111."

    script = [Call("sign_in", {"user": "ada", "password": "hunter2"}), "I used sk-" + "a1" * 12]
    Agent(ScriptedModel(script), [sign_in]).run("The key is correct-horse.")
    assert export("out.jsonl", redact=r"\d{4}-\d{4}").redactions == 6
    text = Path("out.jsonl").read_text()
    assert not re.search("horse|staple|tr0ub|4111|hunter2|a1a1", text)
    assert "postgresql://ada:[redacted]@db/x" in text


@pytest.mark.parametrize(
    "text",
    [
        "max_tokens=500, next_page_token=abc123def",
        "def login(user: str, password: str) -> bool:",
        'password = input("pw"); token = tokens[10]',
        "the secret: always preheat, at http://host:8080/@ada",
        "task-based-learning and npm_package_version_number",
    ],
)
def test_what_only_resembles_a_secret_stays(text):
    assert Redactor().text(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4\n\nXYZ\n-----END RSA PRIVATE KEY-----",
        "-----BEGIN PGP PRIVATE KEY BLOCK-----\nXYZ",
        '{"token": "XYZXYZ"} ?token=XYZ123&a=b PASSWORD   = "it\'s XYZ"',
        "{'Authorization': 'Basic XYZ'} Bearer XYZ1234567890",
        "postgresql://u:p@XYZ/XYZ@host",
    ],
)
def test_the_usual_ways_to_write_a_secret_are_found(text):
    assert "XYZ" not in Redactor().text(text)


def test_a_secret_in_a_tools_definition_or_passed_to_it_is_hidden_everywhere():
    def sign_in(apiToken: int, server: str = "https://ada:hunter22@db") -> str:
        return f"Signed in with {apiToken}."

    Agent(ScriptedModel([Call("sign_in", {"apiToken": 12345678}), "In."]), [sign_in]).run(
        "12345678"
    )
    assert not re.search("hunter|1234", str(exported()))


def test_a_call_that_a_person_edited_is_not_taught_or_preferred():
    script = [Call("pay", {"amount": 4000}), "Paid.", Call("pay", {"amount": 40})]
    agent = Agent(ScriptedModel(script), [tool(pay.function, approval=True)])
    agent.resume(agent.run("Pay.").id, Decision.edit({"amount": 40}))
    agent.run("Pay.")
    assert outline(exported()[0]["messages"])[1] == '-{"amount": 4000}'
    with pytest.raises(SetupError, match="nothing to export"):
        exported(kind="pairs")


def test_another_tools_file_is_read_by_its_ids_and_labels():
    calls = [{"id": id, "function": {"name": "f", "arguments": {"x": id}}} for id in "ab"]
    results = [{"role": "tool", "tool_call_id": id, "content": id.upper()} for id in "ba"]
    messages = [{"role": "assistant", "tool_calls": calls}, *results]
    messages.append({"role": "assistant", "content": "Answer: 4"})
    tools = [{"name": "f", "description": None, "parameters": None}]
    read = chat.read({"system": "Hi.", "messages": messages, "tools": tools}, ToolCache())
    system, both, answer = read.parts
    assert ([call.args["x"] for call in both.calls], both.observations) == (["b", "a"], ("B", "A"))
    assert (system.text, answer.answer) == ("Hi.", "4")


texts = st.text(st.characters(codec="utf-8"), min_size=1).map(str.strip).filter(bool)


@given(texts, texts, texts, st.booleans(), st.sampled_from(["openai", "trl"]))
def test_what_is_written_reads_back_the_same(thought, seen, answer, taught, dialect):
    parts = Exchange(thought, (ask(seen),), None, (seen,), taught), Exchange(answer=answer)
    written = json.dumps(chat.example(Conversation(parts, (capital,)), dialect))
    read = chat.read(json.loads(written), ToolCache())
    assert (read.parts, read.tools[0].definition) == (parts, capital.definition)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"ids": "nope"}, "no run or eval 'nope'"),
        ({"kind": "sft"}, "invalid kind"),
        ({"status": "ok"}, "invalid status"),
        ({"min_scores": {"f1": 80}}, "from 0 to 1"),
        ({"min_scores": {"f1": 1}}, "had no score named f1: 1"),
        ({"redact": "("}, "no regular expression"),
        ({"kind": "judge"}, "searches that a Value judged"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_the_file(arguments, cause):
    run(["Lima"])
    Path("out.jsonl").write_text("kept")
    with pytest.raises(SetupError, match=cause):
        export("out.jsonl", **arguments)
    assert Path("out.jsonl").read_text() == "kept"


@pytest.mark.sqlite
def test_it_does_not_write_over_the_store():
    run(["Lima"])
    with pytest.raises(SetupError, match="is a database"):
        export("runs.db")
