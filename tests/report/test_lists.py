"""The lists of runs and of evals."""

import asyncio
import re
import shutil
from pathlib import Path

import pytest

from bethink import Agent, Call, Store, evals
from bethink.core.events import Ended, Entry, Observed, Started
from bethink.core.model import ModelInfo
from bethink.core.tool import Observation
from bethink.evals import Case
from bethink.journal.overview import Overview, overview_of
from bethink.testing import ScriptedModel
from cli.test_cli import bethink as run_command
from dict_journal import DictJournal


def append(journal, id, *events):
    async def write_all():
        async with journal.drive(id) as write:
            for event in events:
                await write(Entry(event, 1.0))

    asyncio.run(write_all())


def started(task="?", **fields):
    return Started(task, "m", "react", ModelInfo(), 9, **fields)


def called(tool, *, raised):
    return Observed(Call(tool, {}), Observation("", error=raised), raised=raised)


def listed(html):
    return re.findall(r'class="stop" href="/\w+\?id=([^"]*)', html)


def test_causes_are_counted_over_every_run(get):
    journal = Store().journal
    for n in range(210):
        append(journal, f"loop{n}", started(), Ended("stuck", cause="loop"))
    append(journal, "sorry", started(), called("stock", raised=True), Ended("done"))
    append(journal, "fine", started(), Ended("done"))
    assert re.findall(r">([\w ]+) \((\d+)\)</option>", get("")) == [
        ("loop", "210"),
        ("tool fault in stock", "1"),
    ]
    assert listed(get("?cause=loop&page=5")) == [f"loop{n}" for n in range(9, -1, -1)]
    assert listed(get("?cause=tool+fault+in+stock")) == ["sorry"]


def test_one_filter_has_all_that_did_not_succeed(get):
    for status in ("done", "stuck", "budget", "waiting", "in_doubt", "failed"):
        append(Store().journal, status, started(), Ended(status, cause="loop" * (status != "done")))
    append(Store().journal, "dead", started())
    cases = [Case("2+2?", "4", id="right"), Case("2+3?", "5", id="wrong")]
    evals.evaluate(Agent(ScriptedModel(lambda _: "4")), cases, id="e")
    expected = {"stuck", "budget", "waiting", "in_doubt", "failed", "dead", "e%2Fwrong"}
    assert {*listed(get("?outcome=unsuccessful"))} == expected
    assert "22% of 9" in get("?outcome=unsuccessful")
    assert listed(get("?outcome=unfinished")) == ["dead"]


@pytest.mark.parametrize("own", [False, True])
def test_search_reads_whole_tasks_and_answers_in_any_case(own):
    journal, padding = DictJournal() if own else Store().journal, "word " * 400
    append(journal, "task", started(f"{padding}ÄRGER 50%"), Ended("done", "Yes"))
    append(journal, "answer", started(), Ended("done", f'{padding}"Straße"'))
    append(journal, "inner", started("ärger", parent="task"))
    found = {"ärger YES": {"task"}, '"STRASSE"': {"answer"}, "%": {"task"}, "react": set()}
    assert {text: asyncio.run(overview_of(journal).search(text)) for text in found} == found


def test_a_tool_counts_as_broken_until_it_works_even_after_a_resume():
    journal = Store().journal
    append(journal, "r", started(), called("a", raised=True), called("b", raised=True))
    append(journal, "r", called("c", raised=False), called("a", raised=False), Ended("done"))
    [outcome] = asyncio.run(overview_of(journal).outcomes())
    assert outcome.failed_tools == "b"
    assert [outcome] == asyncio.run(Overview(journal).outcomes())


def test_a_released_store_is_listed_alike_before_and_after_its_upgrade():
    shutil.copy(Path(__file__).parents[1] / "compat/stores/format-1.db", "old.db")
    journal = Store("old.db").journal
    expected = asyncio.run(Overview(journal).outcomes())
    assert {"done", "budget"} <= {run.status for run in expected}
    assert asyncio.run(overview_of(journal).outcomes()) == expected
    found = asyncio.run(overview_of(journal).search("order"))
    append(journal, "new", started())
    assert asyncio.run(overview_of(journal).outcomes())[1:] == expected
    assert asyncio.run(overview_of(journal).search("order")) == found != set()


def test_every_eval_is_listed_and_only_those_of_the_same_cases_are_plotted(get):
    agent = Agent(ScriptedModel(lambda _: "4"))
    for name, task in (("secret", "2+2?"), ("unrelated", "3+1?"), ("shown", "2+2?")):
        evals.evaluate(agent, [Case(task, "4", id="sum")], id=name)
    assert ("secret" in get("eval?id=shown"), "unrelated" in get("eval?id=shown")) == (True, False)
    run_command("report", "shown", "--html", "eval.html")
    assert not re.search("secret|unrelated", Path("eval.html").read_text())

    record = asyncio.run(Store().journal.read("eval\tshown"))
    for n in range(50):
        append(Store().journal, f"eval\tcopy{n}", *(entry.event for entry in record))
    assert listed(get("evals?page=2")) == ["shown", "unrelated", "secret"]


def test_an_eval_that_has_grown_is_read_again(get):
    agent = Agent(ScriptedModel(lambda _: "4"))
    for count in (1, 51):
        evals.evaluate(agent, [Case(f"Sum {n}", "4", id=f"{n}") for n in range(count)], id="e")
        assert f"{count}, the failures first" in get("eval?id=e")
    assert listed(get("eval?id=e&page=2")) == ["e%2F50"]
