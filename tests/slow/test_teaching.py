"""The commands that teach, from end to end, with the 135M model."""

from pathlib import Path

from cli.test_cli import as_json, bethink

QUICKLY = "--layers", "2", "--epochs", "8", "--rate", "3e-3"


def test_three_commands_teach_a_model_and_measure_it_before_and_after(server):
    Path("cases.csv").write_text("task,expected\nred?,ducks\nblue?,geese\n")
    server.script = lambda request: "geese" if "blue" in str(request["messages"][-1]) else "ducks"
    flags = "cases.csv --strategy io --max-steps 1"
    as_json("eval", *flags.split(), "--model", "openai:test", "--id", "teacher")
    assert as_json("export", "data.jsonl", "teacher")["examples"] == 2
    done = as_json("train", "data.jsonl", "--out", "model", "--eval", flags, *QUICKLY)
    rates = [done["eval"][side]["pass_rate"]["value"] for side in ("before", "after")]
    assert rates == [0, 1]
    assert bethink("ask", "blue?", "--strategy", "io", "--model", done["model"]).stdout == "geese\n"


def test_bootstrap_keeps_what_passed_and_stops_when_nothing_is_new(server):
    Path("cases.csv").write_text("task,expected\nred?,ducks\nblue?,geese\n")
    server.script = ["ducks"]
    practice = "cases.csv --strategy io --max-steps 1 --model openai:test"
    done = as_json("bootstrap", practice, "--out", "school", *QUICKLY)
    assert [one["examples"] for one in done["rounds"]] == [1]
    models = [one["model"] for one in as_json("report")["evals"]]
    assert models == [done["model"], "openai:test"]
