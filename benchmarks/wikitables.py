"""WikiTableQuestions' cases, agent and grader. Each question has a table of its own, named `data`.

DATA is a folder with train.jsonl.gz and test.jsonl.gz. A record has `id`, `question`, `csv`, and
`answer`, which is a list of values.
"""

from pathlib import Path

from bethink import Agent, Database
from bethink.core.settings import cache_folder
from bethink.evals import Case, Suite, read_records
from bethink.evals.answers import equals
from geoquery import INSTRUCTIONS, MAX_STEPS


def cases(data, split, count=None):
    records = read_records(Path(data, f"{split}.jsonl.gz"))[:count]
    return [Case(r["question"], ", ".join(r["answer"]), id=r["id"], data=r) for r in records]


def agent(data, model=None, **settings):
    return Agent(model, **{"instructions": INSTRUCTIONS, "max_steps": MAX_STEPS} | settings)


def suite(data, split, count=None):
    return Suite("wikitables", cases(data, split, count), {"values": values}, {}, with_table)


def with_table(agent, case):
    path = cache_folder() / "wikitables" / case.id / "data.csv"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(case.data["csv"], encoding="utf-8", newline="")
    return agent.replace(tools=[Database(path)])


def values(result, case):
    answer, wanted = result.answer or "", case.data["answer"]
    given = answer.split(",")
    return equals(answer, case.expected) or (
        len(given) == len(wanted) and all(any(equals(g, w) for g in given) for w in wanted)
    )
