"""The real games. `make test-alfworld` installs them, and runs this."""

import json

from bethink import Agent, Call
from bethink.benchmarks import alfworld
from bethink.evals import read_records
from bethink.testing import ScriptedModel


def test_every_walkthrough_wins(shared):
    path = shared / "alfworld" / "valid_unseen.jsonl.gz"
    games = alfworld.games(path)
    by_file = dict(zip((record["gamefile"] for record in read_records(path)), games, strict=True))
    suite, won = alfworld.suite(games), 0
    for play in read_records(shared / "alfworld" / "valid_unseen_walkthroughs.jsonl"):
        game, calls = (
            by_file[play["gamefile"]],
            [Call("act", {"action": s["action"]}) for s in play["steps"]],
        )
        result = suite.agent_for(Agent(ScriptedModel(calls), max_steps=100), game).run(game.task)
        assert play["steps"][-1]["observation"].endswith(result.answer)
        won += (result.status, result.reward) == ("done", 1)
    assert won == 122


def test_a_folder_of_the_official_files(shared, tmp_path):
    record = read_records(shared / "alfworld" / "valid_seen.jsonl.gz")[0]
    (file := tmp_path / record["gamefile"]).parent.mkdir(parents=True)
    file.write_text(json.dumps(record["game"]))
    assert [game.group for game in alfworld.games(tmp_path)] == [record["task_type"]]
