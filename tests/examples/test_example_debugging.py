import runpy
from pathlib import Path

import pytest

import bethink
from loopback import call

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "debugging.py")


@pytest.fixture(autouse=True)
def _model(server, monkeypatch):
    monkeypatch.setenv("BETHINK_MODEL", "openai:test")


def test_a_false_claim_is_sent_back_and_a_real_fix_is_accepted(server, capsys):
    reproduce = call("run_python", {"code": "import stats; print(stats.median([4, 1, 3, 2]))"})
    fix = {"path": "stats.py", "old": "middle + 1", "new": "middle - 1"}
    server.script = [
        reproduce,
        "It is fixed.",
        call("read_file", {"path": "stats.py"}),
        call("edit_file", fix),
        reproduce,
        "The wrong neighbour was used.",
    ]
    runpy.run_path(EXAMPLE, run_name="__main__")
    seen = [request["messages"][-1]["content"] for request in server.requests]
    assert (seen[1], seen[5]) == ("3.5", "2.5")
    assert "gave 3.5, not 2.5" in seen[2]
    assert "ordered[middle - 1]" in capsys.readouterr().out


def test_leaving_early_does_not_pass_for_a_fix(server):
    server.script = [call("write_file", {"path": "stats.py", "text": "exit(0)"}), "It is fixed."]
    with pytest.raises(bethink.FailedError, match="check"):
        runpy.run_path(EXAMPLE, run_name="__main__")
