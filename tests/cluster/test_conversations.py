"""Conversations on real workers, directly and behind the server."""

import base64
import threading
from pathlib import Path

import pytest
from starlette.testclient import TestClient

from bethink import Decision, SetupError, Store
from bethink.runtime.blocking import wait_for
from bethink.serve import App
from cluster import desk
from cluster.deploy import rolling_deploy, start
from cluster.fleet import paid
from cluster.test_workers import held_at, temporal_says
from servers import until


def queued_inputs(cluster):
    query = "SELECT key FROM queued_inputs"
    return cluster.store.database.blocking(lambda db: db.execute(query).fetchall())


def test_files_history_deps_and_questions_reach_a_worker(cluster, workers):
    Path("note.txt").write_text("The lamp is blue.")
    earlier = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello, Kim."}]
    given = {"id": "first", "history": earlier, "instructions": "Be brief.", "metadata": {"a": 1}}
    with pytest.raises(SetupError, match="cannot attach gone"):
        cluster.submit("!echo it", files=["gone.txt"], **given)
    cluster.submit("!echo it", files=["note.txt"], **given)
    Path("note.txt").unlink()
    assert len(queued_inputs(cluster)) == 1
    start(workers)
    answer = cluster.result("first").answer
    assert all(part in answer for part in ("Release 1.", "Be brief.", "Kim", "lamp is blue"))
    assert queued_inputs(cluster) == []
    assert [run.id for run in Store().runs(metadata={"a": 1})] == ["first"]
    assert "lamp is blue" not in temporal_says("show", "--workflow-id=first", "--detailed")

    assert cluster.run("!till now", id="second", after="first").answer == "till 1"
    question = cluster.run("!ask lamp", id="third", after="second").question
    cluster.resume("third", Decision.answer("The blue one"), about=question.id)
    assert cluster.result("third").answer == "The blue one"


def test_a_program_that_waits_goes_on_after_a_deploy(cluster, workers):
    old = start(workers)
    cluster.run("!code x", id="program")
    cluster.resume("program", Decision.approve())
    question = cluster.result("program").question
    old.terminate()
    old.wait()
    start(workers, release=2)
    cluster.resume("program", Decision.approve(), about=question.id)
    assert (cluster.result("program").status, paid()) == ("done", {"xa": 1, "xb": 1})


def test_a_message_ends_a_turn_that_waits_but_not_one_under_way(cluster, workers):
    start(workers)
    cluster.run("!big never", id="waits")
    assert "NOT made" in cluster.run("!echo it", after="waits").answer
    until(lambda: not wait_for(wait_for(cluster._service())._open("waits")))
    assert (cluster.result("waits").cause, paid()) == ("superseded", {})
    busy = held_at("slow", cluster, "!pay slow")
    with pytest.raises(SetupError, match="is under way"):
        cluster.submit("!echo it", after=busy)
    Path("hold-slow").unlink()
    assert cluster.result(busy).status == "done"


def test_the_server_hands_its_runs_to_the_workers(cluster, workers):
    start(workers, release=2)
    app = App(desk.agent, token="t", cluster=cluster)
    with TestClient(app, headers={"Authorization": "Bearer t"}) as client:
        file = {"name": "a.txt", "data": base64.b64encode(b"A blue lamp").decode()}
        first = client.post("/api/runs", json={"task": "!echo it", "files": [file]}).json()
        assert "Release 2." in first["answer"] and "A blue lamp" in first["answer"]
        run = client.post("/api/runs", json={"task": "!big a", "after": first["id"]}).json()
        decision = {"kind": "approve", "about": run["question"]["id"]}
        path = f"/api/runs/{run['id']}"
        assert client.post(f"{path}/decision", json=decision).json()["answer"] == "Paid a."
        assert client.post(f"{path}/decision", json=decision).status_code == 409
        assert '"Observed"' in client.get(f"{path}/events").text

        messages = [{"role": "system", "content": "Hi."}, {"role": "user", "content": "!big b"}]
        for stream in (False, True):  # the second is a retry
            asked = client.post(
                "/v1/chat/completions", json={"messages": messages, "stream": stream}
            )
            assert "pay_big" in asked.text
        reply = client.post("/v1/chat/completions", json={"messages": messages}).json()
        messages += [reply["choices"][0]["message"], {"role": "user", "content": "approve"}]
        assert "Paid b." in client.post("/v1/chat/completions", json={"messages": messages}).text

        Path("hold-slow").touch()
        slow = client.post("/api/runs", json={"task": "!pay slow", "wait": False}).json()
        until(Path("began-slow").exists)
        client.portal.call(app.drain, 0)
    Path("hold-slow").unlink()
    assert (cluster.result(slow["id"]).status, paid()) == ("done", {"a": 1, "b": 1, "slow": 1})


def test_stop_on_the_server_cancels_the_workers_run(cluster, workers):
    start(workers)
    Path("hold-slow").touch()
    app = App(desk.agent, token="t", cluster=cluster)
    with TestClient(app, headers={"Authorization": "Bearer t"}) as client:
        slow = client.post("/api/runs", json={"task": "!pay slow", "wait": False}).json()
        until(Path("began-slow").exists)
        threading.Timer(6, Path("hold-slow").unlink).start()  # it is told at a heartbeat
        stopped = client.post(f"/api/runs/{slow['id']}/stop").json()
    assert (stopped["cause"], paid()) == ("cancelled", {"slow": 1})


def test_a_rolling_deploy_loses_no_turn_and_repeats_no_effect(cluster, workers, postgres):
    found = rolling_deploy(40, cluster, workers, postgres)
    assert (found["turns done"], found["paid twice"], found["not paid"]) == (80, 0, 0)
    assert min(found["turns ended by each release"].values()) > 0
