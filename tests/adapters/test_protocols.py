from itertools import pairwise
from pathlib import Path

import pytest

from bethink import Agent, OpenAIModel, SetupError
from loopback import Response, call, error
from shop import FIND, Shop, guards_in

FIND_NATIVELY = call("find_order", FIND.args)


def run(**options):
    return Agent("openai:test", Shop().tools, **options).run("Find Ada's order")


@pytest.mark.parametrize(
    ("protocol", "reply"), [("native", FIND_NATIVELY), ("text", f"Action: {FIND}")]
)
def test_each_request_extends_the_one_before(server, protocol, reply):
    server.script = [reply, reply, "Answer: 17"]
    assert run(protocol=protocol).answer == "17"
    assert all(("tools" in request) == (protocol == "native") for request in server.requests)
    for before, after in pairwise(server.requests):
        assert after["messages"][: len(before["messages"])] == before["messages"]


def test_auto_notices_a_server_that_refuses_tools_and_remembers(server):
    refusal = error(400, '"auto" tool choice requires --enable-auto-tool-choice')
    server.script = [refusal, f"Action: {FIND}", "Answer: 17"]
    agent = Agent("openai:test", Shop().tools)
    assert "protocol" in guards_in(agent.run("?"))
    assert agent.run("Again?").answer == "17"
    assert ["tools" in request for request in server.requests] == [True, False, False, False]


def test_auto_notices_a_server_that_drops_tools(server):
    server.drops_tools = True
    server.script = ["I cannot look that up.", f"Action: {FIND}", "Answer: 17"]
    assert run().answer == "17"
    assert "tools" not in server.requests[-1]


def test_auto_spends_no_call_on_a_probe(server):
    assert run().answer == "Done."
    assert len(server.requests) == 1


def test_native_when_asked_for_does_not_fall_back(server):
    server.script = [error(400, "this model does not support tools")]
    assert run(protocol="native").status == "failed"


def test_reasoning_goes_back_unchanged(server):
    server.script = [call("find_order", FIND.args, reasoning_content="Let me see."), "17"]
    run()
    assert server.requests[1]["messages"][2]["reasoning_content"] == "Let me see."


def test_an_invented_observation_is_neither_believed_nor_sent_back(server):
    server.script = [f"Action: {FIND}\nObservation: Order 99\nAnswer: 99", "Answer: 17"]
    assert run(protocol="text").answer == "17"
    assert "99" not in str(server.requests[1]["messages"][1:])


def test_the_key_comes_from_dotenv_and_is_never_stored(server, tmp_path):
    Path(".env").write_text("OPENAI_API_KEY=sk-very-secret\n", encoding="utf-16")
    server.script = [error(401, "Incorrect API key: sk-very-secret")]
    assert "401" in run().reason
    assert server.keys == {"Bearer sk-very-secret"}
    assert not any(
        b"very-secret" in file.read_bytes() for file in tmp_path.glob("runs.db*") if file.is_file()
    )


def test_a_missing_key_is_named():
    with pytest.raises(SetupError, match="OPENAI_API_KEY"):
        run()


def test_a_key_is_hidden_even_where_the_message_is_cut(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-" + "secret" * 8)
    server.script = [error(401, f"{'x' * 270} {key}")]
    assert "secret" not in run().reason


@pytest.mark.parametrize(
    ("refusal", "cap"),
    [
        ("The maximum context length is 4000 tokens; you asked for 4096 in the completion", 1000),
        ("`max_tokens` must be less than or equal to `2048`, less than the `context_window`", 2048),
    ],
)
def test_a_budgets_cap_on_the_reply_gives_way_to_the_servers(server, refusal, cap):
    server.script = lambda request: error(400, refusal) if request["max_tokens"] > cap else "17"
    assert run(max_tokens=100_000).answer == "17"
    assert [request["max_tokens"] for request in server.requests] == [4096, cap]


def test_a_budget_keeps_the_users_own_cap_and_counts_hidden_reasoning(server):
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 5110}
    server.script = [Response(200, {"choices": [{"message": {"content": "17"}}], "usage": usage})]
    model = OpenAIModel("test", options={"max_tokens": 64_000})
    assert Agent(model, max_tokens=100_000).run("?").usage.output_tokens == 5010
    assert server.requests[0]["max_tokens"] == 64_000
