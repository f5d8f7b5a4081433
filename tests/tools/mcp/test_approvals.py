"""An approved call acts on the state that the approver saw, or the approver is asked again."""

import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from bethink import MCP, Agent, Call, Decision
from bethink.testing import ScriptedModel
from tools.mcp.rig import KEY, ROUGH, noted, pids

USE, PURGE = Call("use", {"project": "staging"}), Call("purge", {"table": "users"})


def waiting_to_purge(server):
    agent = Agent(ScriptedModel([USE, PURGE, "Done."]), [server])
    agent.run("Purge staging", id="run")
    return agent, agent.resume("run", Decision.approve()).question


def crash(server):
    psutil.Process(pids()[-1]).kill()


@pytest.mark.parametrize("lose", [crash, MCP.close], ids=["crash", "closed"])
def test_the_approver_is_asked_again_once_the_state_is_lost(lose):
    server = MCP(ROUGH, approval=True)
    agent, question = waiting_to_purge(server)
    lose(server)
    again = agent.resume("run", Decision.approve(), about=question.id).question
    assert 'use(project="staging")' in again.text and "lost" in again.text
    assert noted("purged") == []
    lose(server)  # they now know that the server starts afresh
    assert agent.resume("run", Decision.approve(), about=again.id).status == "done"
    assert noted("purged") == ["production"]


def test_the_approver_is_asked_again_in_another_process():
    _, question = waiting_to_purge(MCP(ROUGH, approval=True))
    program = f"""if True:
        from bethink import MCP, Agent, Decision, testing
        agent = Agent(testing.ScriptedModel(["Done."]), [MCP({ROUGH!r}, approval=True)])
        print(agent.resume("run", Decision.approve(), about={question.id!r}).question.text)"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert 'use(project="staging")' in done.stdout, done.stderr
    assert noted("purged") == []


def test_the_approver_is_asked_again_when_an_http_session_has_expired(web):
    Path("older").touch()
    script = [Call("add", {"a": 1}), Call("pay", {}), "Done."]
    agent = Agent(ScriptedModel(script), [MCP(web.url, headers=KEY, trust=True, approval=True)])
    agent.run("Pay", id="run")
    Path("status").write_text("404")
    assert "add(a=1)" in agent.resume("run", Decision.approve()).question.text
    assert noted("paid") == []


def test_with_no_approval_the_model_is_told_that_the_state_is_lost():
    server = MCP(ROUGH)
    first = Agent(ScriptedModel([USE, "Done."]), [server]).run("Use staging")
    server.close()
    second = Agent(ScriptedModel([PURGE, "Done."]), [server]).run("Purge", after=first.id)
    assert 'use(project="staging")' in second.steps[0].observations[0].text
    assert noted("purged") == []


def test_a_fork_and_another_store_do_not_share_a_session():
    server = MCP(ROUGH)

    def agent(*script, **options):
        return Agent(ScriptedModel([*script, "Done."]), [server], **options)

    agent(USE).run("Use staging", id="run")
    agent(PURGE, store="other.db").run("Purge", id="run")
    agent(Call("use", {"project": "fork"}), Call("use", {"project": "fork"})).fork("run", 1)
    agent(PURGE).run("Purge", after="run")
    assert noted("purged") == ["production", "staging"]


def test_a_call_that_sets_up_lost_state_again_is_not_answered_from_the_record():
    server = MCP(ROUGH)
    first = Agent(ScriptedModel([USE, "Done."]), [server]).run("Use staging")
    server.close()
    agent = Agent(ScriptedModel([PURGE, USE, PURGE, "Done."]), [server])
    second = agent.run("Purge", after=first.id)
    assert (second.question.call, noted("purged")) == (USE, [])
    assert agent.resume(second.id, Decision.approve()).status == "done"
    assert noted("purged") == ["staging"]
