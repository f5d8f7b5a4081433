"""The scorers, on answers whose scores are known: canonical solutions, and the papers' own runs.

python benchmarks/scorers.py DATA
"""

import sys
from collections import defaultdict
from pathlib import Path

from bethink import Sandbox
from bethink.benchmarks import code, fever, hotpotqa
from bethink.evals import read_records


def humaneval(data):
    path, sandbox = data / "code/humaneval_py.jsonl", Sandbox(timeout=20)
    problems = {problem.id: problem for problem in code.problems(path, "python")}
    canonical = [
        r | {"solution": r["canonical_solution"], "is_solved": True} for r in read_records(path)
    ]
    runs = {"canonical": canonical} | {
        name: read_records(data / f"replay/reflexion_humaneval_py_{name}.jsonl")
        for name in ("reflexion", "simple")
    }
    for name, records in runs.items():
        passed = {
            r["task_id"]: code.passes(r["solution"], problems[r["task_id"]], sandbox)
            for r in records
        }
        odd = {
            r["task_id"]: r["is_solved"] for r in records if passed[r["task_id"]] != r["is_solved"]
        }
        print(f"HumanEval, {name}: {sum(passed.values())} of {len(passed)}; unlike the log: {odd}")


def fever_answers(data):
    records = read_records(data / "replay/react_fever.jsonl")
    right = sum(fever.accuracy(r["answer"] or "", r["gt_answer"]) for r in records)
    print(f"FEVER: {right:.0f} of {len(records)}")


def hotpotqa_answers(data):
    """A question that was answered rightly is not tried again, so it counts in later trials."""
    first_right = defaultdict(dict)
    for r in read_records(data / "replay/reflexion_hotpotqa_react.jsonl.gz"):
        action = r["steps"][-1].get("action") or "" if r["steps"] else ""
        answer = action.removeprefix("Finish[").removesuffix("]") * action.startswith("Finish[")
        if hotpotqa.exact_match(answer, r["gt_answer"]):
            first_right[r["run"]].setdefault(r["question"], r["trial"])
    for run, trials in first_right.items():
        print(f"HotpotQA, {run}:", [sum(t <= n for t in trials.values()) for n in range(1, 6)])


if __name__ == "__main__":
    for check in (fever_answers, hotpotqa_answers, humaneval):
        check(Path(sys.argv[1]))
