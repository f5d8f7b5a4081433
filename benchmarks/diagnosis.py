"""Diagnosis by rules, and the check of thoughts, on the papers' recorded trajectories.

    python benchmarks/diagnosis.py DATA

diagnosis_labels.jsonl is model-labelled, by a model that had not seen the rules: each line gives
a failed trajectory's line in its log. The rules were tuned on the odd lines of it alone.
"""

import json
import random
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import recorded
from bethink import Call, Observation, Result
from bethink.core.model import Usage
from bethink.evals import diagnose
from bethink.evals.intervals import share
from bethink.evals.thoughts import inconsistent_steps
from bethink.runtime.result import Turn

LOGS = {"hotpotqa": "reflexion_hotpotqa_react.jsonl.gz", "fever": "react_fever.jsonl"}


def as_result(record):
    turns, answer = [], None
    for number, step in enumerate(record["steps"], 1):
        name, _, argument = step.get("action", "").partition("[")
        argument, seen = argument.removesuffix("]"), step.get("observation", "")
        problem = seen if seen.startswith("Invalid") else ""
        made = (Call(name.lower(), {"argument": argument}, problem=problem),)
        observed = (Observation(seen, error=bool(problem)),)
        if name.lower() == "finish":
            answer, made, observed = argument, (), ()
        turns.append(Turn(number, "", step.get("thought", ""), made, observed, (), Usage(), 0))
    task, status = record.get("question") or record["claim"], "done" if answer else "budget"
    return Result("", task, status, answer, Usage(), steps=turns)


def rate(marks):
    return f"{share(sum(marks), len(marks)).percent()} of {len(marks)}"


def agreement(name, labels, logs):
    """An answer that is right in substance has no fault to find, and is left out."""
    pairs = []
    for label in (label for label in labels if label["kind"] != "no_fault"):
        record = logs[label["set"]][label["line"] - 1]
        pairs.append((label, diagnose(as_result(record), record["gt_answer"])))
    [(commonest, _)] = Counter(label["kind"] for label, _ in pairs).most_common(1)
    print(f"{name}:\n  the same kind", rate([a["kind"] == b.kind for a, b in pairs]))
    print(f"  always {commonest}", rate([a["kind"] == commonest for a, _ in pairs]))
    print("  the same step", rate([a["step"] == b.step for a, b in pairs]))
    print("  within one step", rate([abs(a["step"] - b.step) <= 1 for a, b in pairs]))
    for (theirs, ours), count in sorted(Counter((a["kind"], b.kind) for a, b in pairs).items()):
        print(f"    {count:3} labelled {theirs}, diagnosed {ours}")


def thoughts(records):
    """Each step that calls a tool, as it was, and with the thought of another question's."""
    results, rng = [as_result(record) for record in records], random.Random(0)
    pool = [(r.task, step.thought) for r in results for step in r.steps if step.calls]

    def swapped(result, step):
        others = (thought for task, thought in rng.sample(pool, 20) if task != result.task)
        return replace(step, thought=next(others))

    mixed = [replace(r, steps=[swapped(r, step) for step in r.steps]) for r in results]
    for name, group in {"as recorded": results, "swapped": mixed}.items():
        flags = [
            step.number in inconsistent_steps(r) for r in group for step in r.steps if step.calls
        ]
        print(f"thoughts flagged, {name}:", rate(flags))


def main(data):
    logs = {name: recorded.records(data / "replay" / file) for name, file in LOGS.items()}
    lines = Path(__file__).with_name("diagnosis_labels.jsonl").read_text().splitlines()
    labels = [json.loads(line) for line in lines]
    agreement("tuned on", labels[::2], logs)
    agreement("held out", labels[1::2], logs)
    thoughts(list({repr(r["steps"]): r for log in logs.values() for r in log}.values()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
