import asyncio
import csv
import json
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest

import bethink
from bethink import Agent, ModelError, Price, Reflexion, SetupError, Store, evals
from bethink.evals import Case
from bethink.testing import ScriptedModel
from cli.test_cli import as_json
from cli.test_cli import bethink as run_command
from loopback import call
from shop import FIND, Shop

CASES = [Case(f"Say {n}", str(n), id=str(n)) for n in range(6)]


def parrot(wrong=(), **options):
    def reply(messages):
        number = messages[-1].text.split()[-1]
        return "No." if number in wrong else number

    return ScriptedModel(reply, **options)


def test_scores_come_with_intervals_and_are_kept():
    report = evals.evaluate(Agent(parrot("45")), CASES, id="e")
    assert report.pass_rate.percent() == "66.7% (30.0 to 90.3)"
    assert report.failures == {"reasoning_error": 2}
    assert evals.load("e") == report
    assert [run.id for run in Store().runs()] == [f"e/{n}" for n in range(5, -1, -1)]
    evals.evaluate(Agent(parrot()), CASES[:1], id="e/v2")
    Store().delete("e")
    assert [run.id for run in Store().runs()] == ["e/v2/0"]
    with pytest.raises(SetupError, match="no eval 'e'"):
        evals.load("e")


def test_the_same_id_grades_again_and_runs_only_what_is_new():
    model = parrot()
    evals.evaluate(Agent(model), CASES[:4], id="e")
    report = evals.evaluate(
        Agent(model), CASES, id="e", graders={"odd": lambda r, c: int(r.answer) % 2}
    )
    assert (len(model.prompts), len(report.items), report.pass_rate.value) == (6, 6, 0.5)
    with pytest.raises(SetupError, match="another task as case '0'"):
        evals.evaluate(Agent(model), [Case("Reworded", id="0")], id="e")
    with pytest.raises(SetupError, match="with react"):
        evals.evaluate(Agent(model, strategy="cot"), CASES, id="e")


def test_runs_overlap_up_to_the_limit_and_keep_their_order():
    under_way, most = set(), []

    @bethink.tool(effect="read")
    async def wait(context: bethink.Context):
        under_way.add(context.task)
        while len(under_way) < 3 and not most:
            await asyncio.sleep(0.005)
        most.append(len(under_way))
        await asyncio.sleep(0.01)
        under_way.remove(context.task)

    model = ScriptedModel(
        lambda sent: "Done." if sent[-1].role == "tool" else bethink.Call("wait", {})
    )
    report = evals.evaluate(Agent(model, [wait], tool_timeout=5), CASES, concurrency=3)
    assert (max(most), [row.case for row in report.items]) == (3, list("012345"))


def test_a_bad_case_or_grader_fails_alone():
    async def picky(result, case):
        assert case.id != "1", "not that one"
        return {"2": lambda: 1 / 0, "3": lambda: 7}.get(case.id, lambda: True)()

    cases = [*CASES[:4], {"tusk": "?"}, "x" * 2_000_001, CASES[5]]
    report = evals.evaluate(Agent(parrot()), cases, graders=[picky])
    assert [row.passed for row in report.items] == [True, False, False, False, False, False, True]
    assert report.items[1].grades["picky"].note.startswith("not that one")
    causes = ("ZeroDivisionError", "not 7", "case 5 has no text", "longer than")
    assert all(cause in row.error for cause, row in zip(causes, report.items[2:6], strict=True))


def test_a_check_that_cannot_fail_is_warned_of(caplog):
    evals.evaluate(Agent(parrot()), [{"task": "Say 1", "right answer": "2"}])
    evals.evaluate(Agent(parrot()), [{"task": "Say 1", "forbidden": "refnud"}])
    assert all(part in caplog.text for part in ("other fields: right answer", "'refnud'"))


def test_an_outage_stops_it_and_scores_nothing():
    with pytest.raises(ModelError, match="can be resumed"):
        evals.evaluate(Agent(ScriptedModel(lambda _: ModelError("down"))), CASES, id="e")
    assert evals.evaluate(Agent(parrot()), CASES, id="e").pass_rate.value == 1
    cases = [Case(f"Say {n}", rubric="Is it kind?") for n in range(4)]
    with pytest.raises(ModelError, match="rubric"):
        evals.evaluate(Agent(parrot()), cases, marker=ScriptedModel([]))


@pytest.mark.parametrize("concurrency", [1, 4])
def test_the_budget_is_never_passed_and_what_it_cut_short_is_not_a_failure(concurrency):
    agent, cases = Agent(parrot(price=Price(1000, 1000))), [Case(f"Say {n}", n) for n in range(40)]
    report = evals.evaluate(agent, cases, id="e", total_cost=0.5, concurrency=concurrency)
    assert (report.is_complete, report.pass_rate.value) == (False, 1)
    assert 0 < report.usage.cost <= 0.5
    assert evals.evaluate(agent, cases, id="e").is_complete


def test_reliability_over_repeats():
    turn = count()
    model = ScriptedModel(lambda sent: "0" if "0" in sent[-1].text or next(turn) % 2 else "1")
    report = evals.evaluate(Agent(model), CASES[:2], repeat=4)
    assert [row.passed for row in report.items] == [True] * 4 + [True, False] * 2
    assert (report.pass_rate.value, report.pass_at(4).value, report.pass_all(4).value) == (
        0.75,
        1,
        0.5,
    )
    assert report.pass_at(2).value == pytest.approx((1 + 5 / 6) / 2)
    assert report.pass_all(2).value == pytest.approx((1 + 1 / 6) / 2)


def test_success_by_trial():
    strategy = Reflexion("io", evaluator=lambda state: state.answer != "No.", lessons=False)
    model = ScriptedModel(["0", "No.", "1", "No.", "No.", "No."])
    report = evals.evaluate(Agent(model, strategy=strategy, examples=()), CASES[:3])
    assert [round(rate.value * 3) for rate in report.by_trial] == [1, 2, 2]


def test_a_comparison_is_paired():
    before = evals.evaluate(Agent(parrot("0")), CASES)
    after = evals.evaluate(Agent(parrot("12")), [*CASES[:5], Case("Say 9", "9", id="5")])
    both = evals.compare(before, after)
    assert ([new.case for _, new in both.fixed], [new.case for _, new in both.broken]) == (
        ["0"],
        ["1", "2"],
    )
    assert (both.change.value, both.unpaired, len(both.after.items)) == (-0.2, 1, 5)


MINE = """
import bethink
from bethink.evals import Case

@bethink.tool(effect="read")
def stock(item: str):
    print("noise")
    raise TimeoutError("the warehouse is down")

agent = bethink.Agent("openai:test", [stock])
cases = [Case("How many lamps?", 3)]

def short(result, case):
    return len(result.answer) < 5 or "too long"
"""


def test_from_failing_runs_to_a_regression_test(server):
    Path("mine.py").write_text(MINE)
    server.script = [call("stock", {"item": "lamp"}), "I cannot tell."]
    run = as_json("ask", "How many lamps?", "--tools", "mine.py", "--model", "openai:test")["id"]
    assert as_json("diagnose")["causes"] == {"tool fault in stock": 1}
    Path("cases.jsonl").write_text(run_command("case", run, "--expected", "3").stdout)

    command = ("eval", "cases.jsonl", "--agent", "mine.py", "--threshold", "1")
    server.script = [call("stock", {"item": "lamp"}), "=1+1\x1b[2J"]
    failing = run_command(*command, "--id", "old", "--csv", "old.csv", "--html", "old.html")
    assert (failing.returncode, "\x1b" in failing.stdout + failing.stderr) == (1, False)
    assert "tool fault at step 1" in failing.stdout
    [line] = csv.DictReader(Path("old.csv").read_text("utf-8-sig").splitlines())
    assert (line["outcome"], line["answer"][:5]) == ("failed", "'=1+1")
    assert "the warehouse is down" in Path("old.html").read_text()

    server.script = ["3"]
    assert as_json(*command, "--id", "new", "--grader", "mine.py:short")["short"] == 1
    assert len(as_json("compare", "old", "new")["fixed"]) == 1
    assert [one["id"] for one in as_json("report")["evals"]] == ["new", "old"]
    assert as_json("report", "old")["items"][0]["diagnosis"]["tool"] == "stock"
    assert as_json("eval", "mine.py:cases", "--agent", "mine:agent")["pass_rate"] == 1


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--agent", "mine.py:cases"], "not a bethink.Agent"),
        (["--agent", "mine.py", "--strategy", "cot"], "--strategy cannot change --agent"),
        (["--agent", "mine.py", "--grader", "kindness"], "invalid grader"),
        (["--agent", "mine.py", "--html", "no/such/folder.html"], "cannot write"),
    ],
)
def test_what_is_wrong_is_found_before_any_run(server, flags, named):
    Path("mine.py").write_text(MINE)
    Path("cases.jsonl").write_text(json.dumps({"task": "Go"}))
    assert named in as_json("eval", "cases.jsonl", *flags, code=2)["error"]
    assert server.requests == []


def test_diagnose_takes_an_eval_and_agrees_with_it(caplog):
    agent = Agent(ScriptedModel([FIND, "a bulb", "2"]), Shop().tools)
    cases = [Case("What is order 18?", "a kettle", id="a"), Case("1+1?", "2", id="b")]
    assert evals.evaluate(agent, cases, id="e").failures == {"search_error": 1}
    for ids in (["e"], ["e/a", "e/b"]):
        [run] = as_json("diagnose", *ids)["runs"]
        assert (run["id"], run["kind"]) == ("e/a", "search_error")
    assert "name the file" in run_command("export", "e").stderr
    evals.evaluate(agent, cases, id="e")
    assert "finished runs are kept" in caplog.text


def test_a_suite_of_ones_own_is_read_graded_and_given_an_agent_for_each_case():
    Path("sums.jsonl").write_text('{"q": "1+1?", "a": "2"}\n{"q": "2+2?", "a": "4"}')
    cases = [Case(one["q"], one["a"]) for one in evals.read_records("sums.jsonl")]
    scores = {"same": lambda answer, expected: answer == expected, "half": lambda *_: 0.5}
    suite = evals.Suite.scored("sums", cases, scores)
    suite = replace(suite, agent_for=lambda agent, case: Agent(ScriptedModel(["2"])))
    done = evals.evaluate(Agent(ScriptedModel([])), suite)
    assert [(row.answer, row.passed) for row in done.items] == [("2", True), ("2", False)]
    assert (done.about.source, done.scores["half"].value) == ("sums", 0.5)
