"""Real workers, on real servers."""

import asyncio
import json
import subprocess
import threading
import time
from itertools import pairwise
from pathlib import Path

import pytest

from bethink import Agent, Call, Decision, SetupError, Store
from bethink.cluster import Cluster, ClusterError
from bethink.evals import Case, evaluate
from bethink.testing import ScriptedModel
from cli.test_cli import as_json, bethink
from cluster import fleet
from cluster.fleet import freeze, paid, thaw
from loopback import call
from servers import free_port, program, until


def held_at(bill, cluster, task):
    """Submits the task, and returns once that bill is being paid."""
    Path(f"hold-{bill}").touch()
    id = cluster.submit(task)
    until(Path(f"began-{bill}").exists)
    return id


def temporal_says(*arguments):
    command = [program("temporal"), "workflow", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_the_same_id_twice_is_one_run_and_its_history_stays_out_of_temporal(cluster, workers):
    for _ in range(2):
        cluster.submit("pay:a pay:b", id="twice")
    with pytest.raises(SetupError, match="for another task"):
        cluster.submit("pay:c", id="twice")
    with pytest.raises(TimeoutError):
        cluster.result("twice", timeout=0.1)
    workers.start()
    assert cluster.result("twice").answer == cluster.run("pay:a pay:b", id="twice").answer
    assert (paid(), len(Store().runs())) == ({"a": 1, "b": 1}, 1)
    assert cluster.run("pay:c", world={"user": [7]}).world == {"user": [7]}
    history = temporal_says("show", "--workflow-id=twice", "--detailed")
    assert "pay:a" in history
    assert "Paid" not in history and "hunter2" not in history


def test_a_waiting_run_holds_no_worker_and_a_decision_settles_one_question(cluster, workers):
    workers.start("--concurrency=1")
    first = cluster.run("pay_big:a pay_big:b pay_big:c", id="asks")
    assert (first.status, cluster.run("pay:other").status) == ("waiting", "done")
    with pytest.raises(SetupError, match="must be approve or deny"):
        cluster.resume("asks", Decision.happened())
    with pytest.raises(SetupError, match="does not fit pay_big"):
        cluster.resume("asks", Decision.edit({"tip": 1}))
    temporal_says("signal", "--workflow-id=asks", "--name=decide", '--input={"kind": "yes"}')
    assert cluster.result("asks").question == first.question
    assert "takes no such decision" in Path("worker-0.log").read_text()

    freeze(workers[0])
    for _ in range(2):  # two people press the button
        cluster.resume("asks", Decision.approve())
    thaw(workers[0])
    assert cluster.result("asks").question.call.args == {"bill": "b"}
    temporal_says("signal", "--workflow-id=asks", "--name=decide", '--input={"kind": "deny"}')
    assert (third := cluster.result("asks").question).call.args == {"bill": "c"}
    assert "not the run's first question" in bethink("resume", "asks", "--approve").stderr
    assert as_json("resume", "asks", "--approve", "--about", third.id)["status"] == "done"
    assert paid() == {"other": 1, "a": 1, "c": 1}


def test_a_run_is_cancelled_while_queued_waiting_or_between_two_calls(cluster, workers):
    cluster.cancel(queued := cluster.submit("pay:never"))
    workers.start()
    waiting, other = (cluster.run("pay_big:never").id for _ in range(2))
    assert bethink("cancel", waiting).returncode == 0
    temporal_says("cancel", f"--workflow-id={other}")
    cluster.cancel(busy := held_at("slow", cluster, "pay:slow pay:never"))
    time.sleep(5)  # it is told at a heartbeat
    Path("hold-slow").unlink()
    for result in map(cluster.result, (queued, waiting, other, busy)):
        assert (result.status, result.reason, result.question) == (
            "failed",
            "it was cancelled",
            None,
        )
    assert paid() == {"slow": 1}
    with pytest.raises(SetupError, match="is not queued"):
        cluster.cancel(busy)


def test_a_killed_workers_runs_go_on_and_a_call_that_was_cut_off_is_in_doubt(
    cluster, workers, server
):
    thinking = threading.Event()

    def reply(request):
        if request["messages"][-1]["content"] == "Paid x." and not thinking.is_set():
            thinking.set()
            time.sleep(5)
        return fleet.reply(request)

    server.script, doomed = reply, workers.start()
    cut, between = held_at("slow", cluster, "pay:a pay:slow pay:b"), cluster.submit("pay:x pay:y")
    assert thinking.wait(30)
    doomed.kill()
    workers.start()
    assert (cluster.result(between).status, cluster.result(cut).status) == ("done", "in_doubt")
    Path("hold-slow").unlink()
    cluster.resume(cut, Decision.not_happened())
    assert cluster.result(cut).status == "done"
    assert paid() == dict.fromkeys(["a", "slow", "b", "x", "y"], 1)


def test_a_worker_that_wakes_cannot_append_and_its_call_is_not_made_again(cluster, workers):
    sleeper = workers.start()
    id = held_at("slow", cluster, "pay_checked:slow pay:b")
    freeze(sleeper)
    Path("hold-slow").unlink()
    workers.start()
    doubted = cluster.result(id)  # reconcile finds nothing, but the sleeper may yet pay
    assert (doubted.status, paid()) == ("in_doubt", {})
    thaw(sleeper)
    until(lambda: "taken over" in Path("worker-0.log").read_text())
    time.sleep(1)  # for a try that reached it while it slept
    assert (Store().result(id).trace, paid()) == (doubted.trace, {"slow": 1})
    cluster.resume(id, Decision.happened())
    assert (cluster.result(id).status, paid()) == ("done", {"slow": 1, "b": 1})


def test_sigterm_lets_a_call_finish_and_hands_the_run_on(cluster, workers):
    leaving = workers.start()
    id = held_at("slow", cluster, "pay:slow pay:b")
    leaving.terminate()
    time.sleep(1)
    Path("hold-slow").unlink()
    assert leaving.wait(30) == 0
    assert (Store().result(id).status, paid()) == ("unfinished", {"slow": 1})
    workers.start()
    assert (cluster.result(id).status, paid()) == ("done", {"slow": 1, "b": 1})


def test_a_run_that_is_handed_on_goes_ahead_of_those_that_have_not_begun(cluster, workers):
    first = workers.start("--concurrency=1")
    id = held_at("slow", cluster, "pay:slow pay:next")
    queued = [cluster.submit(f"pay:{number}") for number in range(50)]
    first.terminate()
    time.sleep(1)
    Path("hold-slow").unlink()
    first.wait()
    workers.start("--concurrency=1")
    assert {cluster.result(one).status for one in (id, *queued)} == {"done"}
    assert list(paid()).index("next") < 35  # each of the queue's partitions has its own order


def test_a_call_that_outlasts_the_drain_is_in_doubt(cluster, workers):
    leaving = workers.start("--drain-seconds=0.2")
    id = held_at("slow", cluster, "pay:slow")
    leaving.terminate()
    assert leaving.wait(30) == 0
    workers.start()
    assert cluster.result(id).status == "in_doubt"


def test_an_outcome_waits_for_postgres_to_come_back(cluster, workers, postgres):
    workers.start()
    id = held_at("slow", cluster, "pay:slow pay:b")
    postgres.stop()
    Path("hold-slow").unlink()
    until(paid)
    postgres.start()
    assert (cluster.result(id).status, paid()) == ("done", {"slow": 1, "b": 1})


def test_a_worker_in_python_keeps_its_limits_for_specialists_too(cluster):
    times, running, most = [], set(), 0

    async def look(name: str):
        nonlocal most
        running.add(name)
        await asyncio.sleep(0.4)
        most = max(most, len(running))
        running.remove(name)

    def model(tool, argument):
        def script(sent):
            times.append(time.monotonic())
            return "ok" if sent[-1].role == "tool" else Call(tool, {argument: sent[-1].text})

        return ScriptedModel(script)

    helper = Agent(model("look", "name"), [look]).as_tool("helper", "Looks.")

    async def main():
        agent = Agent(model("helper", "task"), [helper])
        worker = asyncio.create_task(cluster.awork(agent, concurrency=2, calls_per_minute=1200))
        results = await asyncio.gather(*map(cluster.arun, "abcde"))
        worker.cancel()
        await asyncio.wait([worker])
        return results

    assert [result.answer for result in asyncio.run(main())] == ["ok"] * 5
    assert (len(times), most) == (20, 2)
    assert min(b - a for a, b in pairwise(times[::4])) > 0.1  # four turns are 0.2 s


def test_a_file_is_submitted_and_an_eval_is_spread(cluster, workers):
    workers.start()
    Path("tasks.txt").write_text("pay:a\n\npay:b\npay:a\n")
    for _ in range(2):
        runs = as_json("submit", "--file", "tasks.txt", "--wait")["runs"]
        assert [run["status"] for run in runs] == ["done"] * 2
    assert as_json("submit", "pay:c", "--id", "c") == {"id": "c"}
    Path("tasks.csv").write_text("id,task\nc,pay:other\ng,pay:g\n")
    assert "1 of 2 were refused" in bethink("submit", "--file", "tasks.csv").stderr
    assert cluster.result("g").status == "done"
    Path("cases.csv").write_text("id,task,expected\n1,pay:d,Paid d\n2,pay:e,Refunded\n")
    flags = "--agent", f"{fleet.HERE}:agent", "--queue", cluster.queue
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", fleet.IMPORT_PATH)
        patch.delenv("OPENAI_BASE_URL")  # only the workers need the model
        assert as_json("eval", "cases.csv", *flags)["pass_rate"] == 0.5
    assert paid() == dict.fromkeys("abcdeg", 1)
    with pytest.raises(Exception, match="the workers have another agent: openai:test"):
        evaluate(Agent("openai:other"), [Case("pay:f")], cluster=cluster)
    assert "f" not in paid()


def test_a_run_from_a_laptop_goes_on_in_the_cluster(cluster, workers):
    waiting = Agent("openai:test", fleet.TOOLS, store="laptop.db").run("pay:a pay_big:b")
    Store("laptop.db").copy_to(cluster.store.location)
    workers.start()
    cluster.resume(waiting.id, Decision.approve())
    assert (cluster.result(waiting.id).status, paid()) == ("done", {"a": 1, "b": 1})


def test_an_open_workflow_is_not_mistaken_for_a_copys_or_a_deleted_runs(cluster, workers, postgres):
    workers.start()
    id = cluster.run("pay_big:a").id
    Store().copy_to(other := postgres.new_store())
    with pytest.raises(SetupError, match="open for another store"):
        Cluster(other).resume(id, Decision.approve())
    with pytest.raises(SetupError, match=f"already on the queue {cluster.queue}"):
        Cluster(queue="typo").submit("pay_big:a", id=id)
    Store().delete(id)
    assert (cluster.run("pay:b", id=id).status, paid()) == ("done", {"b": 1})


def test_a_worker_with_another_store_does_nothing(cluster, workers, postgres):
    workers.start("--store", postgres.new_store())
    with pytest.raises(ClusterError, match="submitted with another store") as refusal:
        cluster.run("pay:a")
    assert not paid() and "hunter2" not in str(refusal.value)


def test_what_is_wrong_is_named(cluster):
    with pytest.raises(SetupError, match="needs a postgresql:// store"):
        Cluster("runs.db")
    with pytest.raises(ClusterError, match=r"cannot connect to Temporal at 127\.0\.0\.1"):
        Cluster(address=f"127.0.0.1:{free_port()}").submit("pay:a")
    with pytest.raises(ClusterError, match="nowhere"):
        Cluster(namespace="nowhere").submit("pay:a")
    with pytest.raises(SetupError, match="100,000 characters"):
        cluster.submit("x" * 100_001)
    with pytest.raises(SetupError, match="no run 'unknown'"):
        cluster.result("unknown")
    Path("t.jsonl").write_text("\n".join(json.dumps({"id": 1, "task": t}) for t in "ab"))
    assert "two tasks with the id '1'" in bethink("submit", "--file", "t.jsonl").stderr


def test_the_manuals_example_runs(cluster, workers, server, capsys):
    page = (fleet.HERE.parents[2] / "docs/cluster.md").read_text()
    example = page.partition('```python title="needs servers"\n')[2].partition("```")[0]
    server.script = [call("pay_big", {"bill": "lamp"}), "Refunded."]
    workers.start()
    exec(example, {})
    assert (capsys.readouterr().out, paid()) == ("Refunded.\n", {"lamp": 1})
