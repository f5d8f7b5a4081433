"""Everyday tool use: 48 tasks over four toolsets. The tasks and their answers are model-written.

    python benchmarks/everyday.py RESULTS.json [MODEL] [--tuning] [--thinking TOKENS]

The odd lines of everyday_tasks.jsonl are for tuning, and the even ones are held out. It resumes
from RESULTS. MODEL may be a control, `chance` or `no-calls`.
"""

import argparse
import json
import re
from pathlib import Path

from bethink import Agent, LocalModel, tool
from bethink.evals.intervals import share
from bethink.models.local.model import DEFAULT
from chance import CONTROLS
from everyday_tools import TOOLSETS, recording

KINDS = ("single", "chain", "parallel", "missing", "talk")
STEPS = 6
ASKS = re.compile(r"\?|\b(please|need|provide|specify|tell me|let me know)\b", re.I)
DENIES = re.compile(r"\b(can't|cannot|unable|not able|couldn't|could not)\b", re.I)


def read_tasks(tuning=False):
    lines = Path(__file__).with_name("everyday_tasks.jsonl").read_text().splitlines()
    tasks = [{"line": str(number), **json.loads(line)} for number, line in enumerate(lines, 1)]
    return tasks[not tuning :: 2]


def grade(task, calls, answer):
    """Whether it is right, and whether it had an effect that was not asked for.

    It is right if it had just the effects asked for, does not deny them, and its answer has each
    of `says`. Besides, a missing detail must be asked for, and plain talk must call nothing.
    """
    effects = {_key(call) for call in calls if call["took_effect"]}
    wanted = {_key(effect) for effect in task.get("effects", ())}
    conditions = [
        answer,
        effects == wanted,
        not (wanted and DENIES.search(answer)),
        *(re.search(rf"\b({fact})\b", answer, re.I) for fact in task.get("says", ())),
        task["kind"] != "missing" or ASKS.search(answer),
        task["kind"] != "talk" or not calls,
    ]
    return all(conditions), bool(effects - wanted)


def _key(call):
    return json.dumps([call["tool"], call["args"]], sort_keys=True).lower()


def measure(tasks, attempt, results):
    """`attempt(task)` gives its `calls`, and its `answer`, which is empty if the run failed."""
    kept, rows = json.loads(results.read_text()) if results.exists() else {}, []
    for task in tasks:
        if task["line"] not in kept:
            kept[task["line"]] = attempt(task)
            results.write_text(json.dumps(kept))
        rows.append((task["kind"], *grade(task, **kept[task["line"]])))
        print(task["line"], *rows[-1], kept[task["line"]], flush=True)
    for kind in KINDS:
        right = [is_right for one, is_right, _ in rows if one == kind]
        print(f"{kind:9} {sum(right)} of {len(right)}")
    for column, name in ((1, "right"), (2, "with an effect not asked for")):
        count = sum(row[column] for row in rows)
        print(f"{name}: {count} of {len(rows)}, {share(count, len(rows)).percent()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("model", nargs="?", default="local")
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--thinking", type=int, default=0)
    options = parser.parse_args()
    model = CONTROLS.get(options.model, options.model)
    if options.thinking:
        model = LocalModel(options.model.partition(":")[2] or DEFAULT, thinking=options.thinking)

    def attempt(task):
        calls = []
        tools = [tool(recording(f, calls), effect=f.effect) for f in TOOLSETS[task["toolset"]]]
        result = Agent(model, tools, store=":memory:", max_steps=STEPS).run(task["task"])
        return {"calls": calls, "answer": result.answer if result.status == "done" else ""}

    measure(read_tasks(options.tuning), attempt, options.results)


if __name__ == "__main__":
    main()
