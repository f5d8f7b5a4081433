"""A few made-up records in the layout of each public data set that the benchmark scripts read."""

import gzip
import json
import sqlite3
from contextlib import closing

PEOPLE = [f"{first} {last}" for first in ("Ada", "Omar", "Lena") for last in ("Voss", "Hale")]
PAGES = [
    {
        "title": name,
        "sentences": [f"{name} is a painter who was born in Ely in {1900 + n}, by a river."],
    }
    for n, name in enumerate(PEOPLE)
]
ADD = {"task_id": "HumanEval/0", "entry_point": "add", "prompt": 'def add(a, b):\n    """Sum."""\n'}
SOLUTION = "    return a + b\n"
GEOGRAPHY = {
    "state": "state_name, capital",
    "city": "city_name",
    "river": "river_name",
    "lake": "lake_name",
    "mountain": "mountain_name",
    "highlow": "highest_point, lowest_point, highest_elevation, lowest_elevation",
}


def question(number):
    page = PAGES[number % len(PAGES)]
    return {
        "_id": f"q{number}",
        "question": f"Where was {page['title']} born? ({number})",
        "answer": "Ely",
        "level": "hard",
        "supporting_facts": [[page["title"], 0]],
        "context": [[page["title"], page["sentences"]]],
    }


def trajectory(number):
    page, is_right = PAGES[number % len(PAGES)], number % 2
    name, [text] = page.values()
    search = {"thought": f"I need {name}.", "action": f"Search[{name}]", "observation": text}
    return {
        **dict.fromkeys(("question", "claim", "instruction"), f"Who was born in Ely? ({number})"),
        "steps": [search, {"thought": "Found.", "action": f"Finish[{name}]", "observation": ""}],
        "status": "correct" if is_right else "incorrect",
        "answer": name,
        "gt_answer": name if is_right else "Nobody",
        "em": is_right,
        "reward": is_right,
        "run": "base",
        "trial": 1,
    }


def conversation(task):
    def exchange(name, result, **args):
        function = {"name": name, "arguments": json.dumps(args)}
        call = {"id": name, "type": "function", "function": function}
        yield {"role": "assistant", "content": None, "tool_calls": [call]}
        yield {"role": "tool", "tool_call_id": name, "name": name, "content": result}

    user = f"ada_{1000 + task}"
    messages = [
        {"role": "system", "content": "Help the customer."},
        {"role": "user", "content": "I am ada@example.org. Cancel my order."},
        *exchange("find_user", user, email="ada@example.org"),
        *exchange("get_user", '{"order": "W12345", "paid": 40.5}', user_id=user),
        *exchange("cancel_order", "Cancelled.", order_id="W12345"),
        {"role": "assistant", "content": "Order W12345 has been cancelled, for $40.50."},
    ]
    failure = {"reward": 0, "root_cause": {"message": 7, "category": "Invention"}}
    record = {"task": task, "trial": 0, "reward": 1, "messages": messages, "expected_calls": []}
    return record | (failure if task == 4 else {})


def bfcl(category):
    parameters = {"type": "dict", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    for number in range(2):
        yield {
            "id": f"{category}_{number}",
            "question": [[{"role": "user", "content": "Square 3."}]],
            "function": [{"name": "square", "description": "Square.", "parameters": parameters}],
            "ground_truth": [] if category == "irrelevance" else [{"square": {"n": [3]}}],
        }


def game(number):
    name = f"pick_and_place_simple-Mug-None-Desk-{number}/trial_T{number}/game.tw-pddl"
    problem = "(receptacleType shelf_1 ShelfType) (inReceptacle mug_1 shelf_1)"
    grammar = '"Your task is to: put a mug in desk."'
    return {"gamefile": name, "game": {"grammar": grammar, "pddl_problem": problem}}


class House:
    """Stands in for ALFWorld's engine, which takes minutes to install."""

    WALKTHROUGH = ("go to shelf 1", "take mug 1 from shelf 1", "put mug 1 in/on desk 1")

    def __init__(self, game):
        self.done = 0

    def reset(self, seed=None):
        return "You see a shelf 1.", {"valid_actions": [self.WALKTHROUGH[0]]}

    def step(self, action):
        self.done += action == self.WALKTHROUGH[self.done]
        valid = [*self.WALKTHROUGH[self.done :][:1]]
        return f"You {action}.", float(not valid), not valid, False, {"valid_actions": valid}


def files():
    claims = [{"id": n, "claim": "Ely has a river.", "label": "SUPPORTS"} for n in range(5002)]
    capital = {"answer": ["ely"], "sql": "SELECT STATEalias0.CAPITAL FROM STATE AS STATEalias0 ;"}
    capitals = [capital | {"question": f"capital {n}", "shape": n % 2} for n in range(12)]
    tables = [{"id": "t", "question": "who?", "answer": ["ely"], "csv": "name\nely\n"}]
    test = "def check(candidate):\n    assert candidate(1, 2) == 3\n"
    solved = [ADD | {"solution": SOLUTION, "is_solved": True}]
    log = [trajectory(number) for number in range(24)]
    return {
        "hotpotqa/corpus.jsonl.gz": PAGES,
        "hotpotqa/dev_distractor.jsonl.gz": map(question, range(4)),
        "hotpotqa/train_distractor.jsonl.gz": map(question, range(4, 6)),
        "fever/paper_test.jsonl.gz": claims,
        "fever/wiki_evidence_pages.jsonl": [{"id": "Ely", "text": "Ely has a river ."}],
        "code/humaneval_py.jsonl": [ADD | {"canonical_solution": SOLUTION, "test": test}],
        "metatool/tools.jsonl": (
            {"name": f"tool{n}", "description": f"Does {n}."} for n in range(60)
        ),
        "metatool/queries.jsonl": [{"query": "Do 7.", "tool": "tool7"}] * 2,
        "replay/reflexion_hotpotqa_react.jsonl.gz": log * 50,
        "replay/react_fever.jsonl": log * 25,
        "replay/react_webshop.jsonl": log,
        "replay/reflexion_humaneval_py_reflexion.jsonl": solved,
        "replay/reflexion_humaneval_py_simple.jsonl": solved,
        "tau/airline.jsonl.gz": map(conversation, (2, 3, 4)),
        "tau/retail.jsonl.gz": map(conversation, (2, 3, 4)),
        "tau/records.json.gz": [{"airline": {}, "retail": {}}],
        "geoquery/train.jsonl": capitals,
        "geoquery/test.jsonl": [capital | {"question": "a capital", "shape": 0}],
        "wikitables/test.jsonl.gz": tables,
        "alfworld/valid_train.jsonl.gz": [game(1)],
        "alfworld/valid_seen.jsonl.gz": [game(2)],
        "alfworld/valid_unseen.jsonl.gz": [game(3)],
    } | {
        f"bfcl/{category}.jsonl": bfcl(category)
        for category in ("simple_python", "multiple", "parallel", "irrelevance")
    }


def write(folder):
    for name, records in files().items():
        (path := folder / name).parent.mkdir(exist_ok=True)
        data = "".join(f"{json.dumps(record)}\n" for record in records).encode()
        path.write_bytes(gzip.compress(data, 1) if name.endswith(".gz") else data)
    (folder / "tot").mkdir()
    (folder / "tot/game24.csv").write_text("Rank,Puzzles\n1,1 1 4 6\n901,1 1 3 8\n")
    with closing(sqlite3.connect(folder / "geoquery/geography.sqlite")) as database:
        for table, columns in GEOGRAPHY.items():
            database.execute(f"CREATE TABLE {table} ({columns})")
        database.execute("INSERT INTO state VALUES ('fens', 'ely')")
        database.commit()
