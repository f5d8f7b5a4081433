import json

import pytest
from typer.testing import CliRunner

import bethink
from bethink import Agent, Call, SetupError, Store, cli, evals
from bethink.testing import ScriptedModel


def says(role, text):
    return {"role": role, "content": text}


def calls(id, name, arguments, text=None):
    call = {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
    return {"role": "assistant", "content": text, "tool_calls": [call]}


def returns(id, text):
    return {"role": "tool", "content": text, "tool_call_id": id}


MESSAGES = [
    says("system", "You work in a shop."),
    says("assistant", "Welcome."),
    says("user", "Hello"),
    says("user", "Where is order 17?"),
    calls("a", "get_order", '{"order": 17}', "Let me look."),
    returns("a", "delivered"),
    says("assistant", "It was delivered."),
    says("user", "Refund it"),
    calls("b", "refund", '{"order": 71}'),
    returns("b", "Error: no such order"),
    calls("c", "refund", '{"order": 17}'),
    returns("c", "Refunded"),
    says("assistant", "Done."),
    says("user", "Bye"),
]


def test_a_conversation_is_stored_as_turns_and_exported_unchanged():
    turns = evals.import_messages(MESSAGES, id="shop", metadata={"team": "a"})
    assert [(t.id, t.task, t.answer) for t in turns] == [
        ("shop", "Where is order 17?", "It was delivered."),
        ("shop/turn-2", "Refund it", "Done."),
        ("shop/turn-3", "Bye", None),
    ]
    assert [seen.error for step in turns[1].steps for seen in step.observations] == [True, False]
    assert [Store().result(turn.id) for turn in turns] == turns
    assert len(Store().runs(conversation="shop", metadata={"team": "a"})) == 3
    assert Store().messages(turns[-1].id) == MESSAGES


def test_a_second_import_adds_nothing_and_never_overwrites():
    first = evals.import_messages(MESSAGES)
    assert evals.import_messages(MESSAGES) == first and len(Store().runs()) == 3
    with pytest.raises(SetupError, match="exists"):
        evals.import_messages(MESSAGES[2:], id=first[0].id)


def test_an_agent_continues_it_without_repeating_its_calls():
    made = []
    refund = bethink.tool(lambda order: made.append(order), name="refund", description="Pay.")
    model = ScriptedModel([Call("refund", {"order": 17}), "It was refunded before."])
    last = evals.import_messages(MESSAGES)[-1]
    assert Agent(model, [refund]).run("Refund 17", after=last.id).status == "done"
    assert made == []
    sent = [message.text for message in model.prompts[0]]
    assert "You work in a shop." in sent[0] and "Refunded" in sent


def test_broken_calls_are_kept():
    messages = [
        says("user", "Go"),
        calls("a", "f", "{oops"),
        returns("a", "?"),
        calls("b", "f", ""),
    ]
    [turn] = evals.import_messages(messages)
    assert "{oops" in turn.steps[0].calls[0].problem
    assert (turn.status, turn.cause) == ("failed", "interrupted")


@pytest.mark.parametrize(
    ("text", "is_error"),
    [
        ("ValueError: no", True),
        ('{"error": "gone"}', True),
        ("Error executing tool f", True),
        ('{"error": null, "rows": 2}', False),
        ("Error rates fell in May", False),
    ],
)
def test_a_failed_call_is_recognised(text, is_error):
    [turn] = evals.import_messages([says("user", "Go"), calls("a", "f", "{}"), returns("a", text)])
    assert turn.steps[0].observations[0].error is is_error


@pytest.mark.parametrize(
    ("text", "count"),
    [
        (json.dumps(MESSAGES, indent=2), 1),
        ("\n".join(map(json.dumps, MESSAGES)), 1),
        (json.dumps({"messages": MESSAGES, "model": "m"}), 1),
        (json.dumps([MESSAGES, MESSAGES[1:]]), 2),
        (f"{json.dumps(MESSAGES)}\r\n{json.dumps(MESSAGES[1:])}", 2),
    ],
    ids=["array", "lines", "record", "arrays", "lines of arrays"],
)
def test_the_command_reads_each_layout(tmp_path, text, count):
    (file := tmp_path / "runs.json").write_text(text, encoding="utf-8-sig")
    assert CliRunner().invoke(cli.app, ["import", str(file)]).exit_code == 0
    assert len(Store().runs()) == 3 * count


def test_the_command_reports_a_bad_record_and_imports_the_rest(tmp_path, capfd):
    records = [{"messages": [says("robot", "Hi")]}, {"messages": MESSAGES, "reward": 0}]
    (file := tmp_path / "runs.jsonl").write_text("\n".join(map(json.dumps, records)))
    ran = CliRunner().invoke(cli.app, ["import", str(file), "--id", "x", "--json"])
    report = json.loads(capfd.readouterr().out)
    assert ran.exit_code == 1 and "conversation 1" in report["errors"][0]
    assert [run.conversation for run in Store().runs(metadata={"reward": 0})] == ["x-2"] * 3
