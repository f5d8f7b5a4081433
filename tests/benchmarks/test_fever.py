import json
from pathlib import Path

from cli.test_cli import as_json
from loopback import call

PAGE = {
    "id": "Tarn_-LRB-river-RRB-",
    "text": "The Tarn -LRB- `` Tarnis '' -RRB- is France 's river .",
}
EVAL = ("eval", "fever", "--data", "claims.jsonl", "--model", "openai:test", "--concurrency", "1")


def test_an_oracle_says_only_that_the_answer_is_wrong_and_is_reported(server):
    Path("pages.jsonl").write_text(json.dumps(PAGE))
    Path("claims.jsonl").write_text('{"id": 7, "claim": "The Tarn is a hill.", "label": "REFUTES"}')
    server.script = [call("search", {"query": "Tarn"}), "SUPPORTS", "Read it again.", "REFUTES"]
    report = as_json(*EVAL, "--corpus", "pages.jsonl", "--strategy", "reflexion", "--oracle")
    assert (report["accuracy"], report["accuracy_first_trial"], report["oracle"]) == (1, 0, True)
    assert (
        server.requests[1]["messages"][-1]["content"] == 'The Tarn ("Tarnis") is France\'s river.'
    )
    assert "REFUTES" not in server.last_sent
    assert "give --corpus" in as_json(*EVAL, code=2)["error"]
    assert (
        "needs --strategy" in as_json(*EVAL, "--corpus", "pages.jsonl", "--oracle", code=2)["error"]
    )
