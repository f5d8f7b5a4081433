"""A server's state lasts for its conversation, and no call silently misses it."""

import asyncio
import gc
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from bethink import MCP, Agent, Call, Decision
from bethink.core.errors import DecisionError
from bethink.testing import ScriptedModel
from tools.mcp.rig import KEY, ROUGH, noted, opened, pids, until

pytestmark = pytest.mark.anyio

USE, PURGE = Call("use", {"project": "staging"}), Call("purge", {"table": "users"})


def running():
    return [psutil.pid_exists(pid) for pid in pids()]


async def kill_server():
    psutil.Process(pids()[-1]).kill()
    await until(lambda: not running()[-1])


def test_an_approved_call_acts_on_the_state_that_was_seen():
    agent = Agent(ScriptedModel([USE, PURGE, "Done."]), [MCP(ROUGH, approval=True)])
    first = agent.run("Purge staging")
    second = agent.resume(first.id, Decision.approve())
    with pytest.raises(DecisionError):  # a double click must not cost the session
        agent.resume(first.id, Decision.approve(), about=first.question.id)
    result = agent.resume(first.id, Decision.approve(), about=second.question.id)
    assert (result.status, noted("purged"), len(pids())) == ("done", ["staging"], 1)


def test_state_lasts_across_turns_and_loops_but_not_across_conversations():
    server = MCP(ROUGH)

    def turn(call, after=None):
        agent = Agent(ScriptedModel([call, "Done."]), [server])
        return asyncio.run(agent.arun("Work", after=after)).id

    first = turn(USE)
    turn(PURGE)
    turn(PURGE, after=turn("Hello.", after=first))
    assert (noted("purged"), len(pids())) == (["production", "staging"], 2)


async def test_two_runs_at_once_never_share_a_session():
    server = MCP(ROUGH)
    async with opened(server) as other, opened(server) as tools:
        await tools.call("use", project="staging")
        assert other["use"].session() != tools["use"].session() == tools["purge"].session()
    async with opened(server) as tools:
        await tools.call("purge")
    assert noted("purged") == ["staging"]


async def test_the_session_id_changes_when_the_server_dies_and_not_again_when_it_restarts():
    async with opened(MCP(ROUGH)) as tools:
        before = tools["use"].session()
        await tools.call("use", project="staging")
        await kill_server()
        await until(lambda: tools["use"].session() != before)
        after = tools["use"].session()
        assert not (await tools.call("echo")).error
        assert tools["use"].session() == after


async def test_a_call_that_finds_the_state_lost_is_not_made():
    async with opened(MCP(ROUGH, trust=True)) as tools:
        await tools.call("use", project="staging")
        assert "is lost" in (await tools.call("crash_reading", times=2)).text
        refused = await tools.call("purge")
        assert refused.error and "not made. The server was restarted" in refused.text
        await tools.call("use", project="staging")
        await tools.call("purge")
    assert noted("purged") == ["staging"]


async def test_an_http_session_that_expired_is_noticed_before_a_call(web):
    async with opened(MCP(web.url, headers=KEY)) as tools:
        assert tools["pay"].session is None  # the newer protocol has no sessions
    Path("older").touch()
    server, ids = MCP(web.url, headers=KEY), []
    for _ in range(3):
        async with opened(server) as tools:
            ids.append(tools["pay"].session())
        if len(ids) == 2:
            Path("status").write_text("404")
    assert ids[0] == ids[1] != ids[2]


async def test_idle_servers_are_closed():
    async with opened(MCP(ROUGH, idle_timeout=0)):
        pass
    assert running() == [False]

    brief, closed, dropped = MCP(ROUGH, idle_timeout=0.05), MCP(ROUGH), MCP(ROUGH)
    for server in (brief, closed, dropped):
        async with opened(server):
            pass
    await until(lambda: running() == [False, False, True, True])
    closed.close()
    assert running() == [False, False, False, True]
    del server, dropped
    gc.collect()
    await until(lambda: not any(running()))


async def test_past_the_limit_unused_sessions_are_closed_first_and_then_the_oldest():
    server = MCP(ROUGH, max_idle=2)
    for conversation in "abcd":
        async with opened(server, conversation) as tools:
            if conversation != "b":
                await tools.call("echo")
        if conversation == "c":
            await until(lambda: running() == [True, False, True])
    await until(lambda: running() == [False, False, True, True])


async def test_an_agent_for_each_request_leaks_nothing():
    async def request():
        await Agent(ScriptedModel([USE, "Done."]), [MCP(ROUGH)]).arun("Work")

    async def descriptors_after(requests):
        for _ in range(requests):
            await request()
        await until(lambda: gc.collect() is None or not any(running()))
        return psutil.Process().num_fds()

    before = await descriptors_after(1)
    await descriptors_after(5)
    await until(lambda: psutil.Process().num_fds() <= before)


def test_a_fork_leaves_the_parents_server_alone_and_an_exit_leaves_none():
    program = f"""if True:
        import os, sys
        from bethink import MCP, Agent, Call
        from bethink.testing import ScriptedModel
        server = MCP({ROUGH!r})
        def turn(name, store, after=None, **args):
            agent = Agent(ScriptedModel([Call(name, args), "Done."]), [server], store=store)
            return agent.run("Work", id=name, after=after)
        turn("use", "parent.db", project="staging")
        if not os.fork():
            turn("use", "child.db", project="child")
            sys.exit()
        os.wait()
        turn("purge", "parent.db", after="use")"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=100)
    assert (noted("purged"), running()) == (["staging"], [False, False])
