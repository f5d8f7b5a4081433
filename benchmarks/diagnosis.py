"""Diagnosis by rules, and the check of thoughts, on recorded runs.

    python benchmarks/diagnosis.py DATA

Conversations: tau-bench's (Yao et al. 2024). The AgentRx authors labelled the root causes of the 20
retail failures. The rules were written against the airline conversations, which have no labels.

Questions: diagnosis_labels.jsonl is model-labelled, by a model that had not seen the rules. Each
line gives a failed trajectory's line in its log. The rules were tuned on its odd lines alone.
"""

import json
import random
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import recorded
from bethink import Call, Observation, Result
from bethink.core.model import Usage
from bethink.evals import diagnose, import_messages
from bethink.evals.intervals import share
from bethink.evals.thoughts import inconsistent_steps
from bethink.runtime.result import Turn

LOGS = {"hotpotqa": "reflexion_hotpotqa_react.jsonl.gz", "fever": "react_fever.jsonl"}
# These leave tau-bench's database as it is, and so play no part in its reward.
READ_ONLY = ["get_*", "find_*", "search_*", "list_*", "calculate", "think", "transfer_*"]
# The nearest of AgentRx's categories to each kind, as a word of its name.
CATEGORIES = {
    "unexpected_call": "adherence",
    "wrong_arguments": "misinterpretation",
    "ignored_observation": "misinterpretation",
    "missing_call": "misalignment",
    "invented_value": "invention",
    "failure_to_recover": "invocation",
    "unreadable_reply": "invocation",
    "user_input": "underspecified",
    "tool_fault": "system",
    "interrupted": "system",
}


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
    print("  unknown", rate([b.kind == "unknown" for _, b in pairs]))
    named = [(a, b) for a, b in pairs if b.kind != "unknown"]
    print("  the same kind, where one is named", rate([a["kind"] == b.kind for a, b in named]))
    print(f"  always {commonest}", rate([a["kind"] == commonest for a, _ in pairs]))
    print("  the same step", rate([a["step"] == b.step for a, b in pairs]))
    print(
        "  within one step", rate([b.step > 0 and abs(a["step"] - b.step) <= 1 for a, b in pairs])
    )
    lengths = [len(logs[a["set"]][a["line"] - 1]["steps"]) for a, _ in pairs]
    print(
        "  always the last step",
        rate([a["step"] == n for (a, _), n in zip(pairs, lengths, strict=True)]),
    )
    [(step, _)] = Counter(label["step"] for label, _ in pairs).most_common(1)
    print(f"  always step {step}", rate([a["step"] == step for a, _ in pairs]))
    for (theirs, ours), count in sorted(Counter((a["kind"], b.kind) for a, b in pairs).items()):
        print(f"    {count:3} labelled {theirs}, diagnosed {ours}")


def is_write(name):
    return not any(fnmatchcase(name, pattern) for pattern in READ_ONLY)


def diagnosed(record, store, *, with_calls):
    """The kind, and the place as a turn and a step, each counted from 1."""
    turns = import_messages(record["messages"], read_only=READ_ONLY, store=store)
    calls = [call for call in record["expected_calls"] if is_write(call["name"])]
    found = diagnose(turns, calls=calls if with_calls else None)
    if found.kind == "unknown":
        return found.kind, None
    ids = [turn.id for turn in turns]
    return found.kind, (ids.index(found.run or ids[-1]) + 1, found.step)


def place_of(messages, number):
    """A user's message is step 0 of its turn, and a result belongs to the step of its call."""
    turn = step = 0
    for message in messages[:number]:
        if message["role"] == "user":
            turn, step = turn + 1, 0
        step += message["role"] == "assistant"
    return turn, step


def guesses(records):
    """Places that need no diagnosis. The constant one is the best for these very labels."""

    def writes(record):
        return [
            place_of(record["messages"], number)
            for number, message in enumerate(record["messages"], 1)
            if any(is_write(call["function"]["name"]) for call in message.get("tool_calls") or ())
        ] or [None]

    places = (place_of(r["messages"], r["root_cause"]["message"]) for r in records)
    [(constant, _)] = Counter(places).most_common(1)
    return {
        f"always turn {constant[0]}, step {constant[1]}": [constant] * len(records),
        "always the first write": [writes(record)[0] for record in records],
        "always the last write": [writes(record)[-1] for record in records],
    }


def root_causes(records, store):
    places = [place_of(r["messages"], r["root_cause"]["message"]) for r in records]
    categories = [record["root_cause"]["category"] for record in records]

    def print_places(name, named):
        pairs = list(zip(places, named, strict=True))
        print(f"  {name}: the same step", rate([a == b for a, b in pairs]))
        print(f"  {name}: the same turn", rate([bool(b) and a[0] == b[0] for a, b in pairs]))

    print("labelled root causes:")
    for name, with_calls in {"given the expected calls": True, "given nothing": False}.items():
        kinds, named = zip(
            *(diagnosed(r, store, with_calls=with_calls) for r in records), strict=True
        )
        pairs = list(zip(categories, kinds, strict=True))
        print_places(name, named)
        print(
            f"  {name}: the same kind",
            rate([CATEGORIES.get(b, "?") in a.lower() for a, b in pairs]),
        )
        print(f"  {name}: unknown", rate([kind == "unknown" for kind in kinds]))
        for (theirs, ours), count in sorted(Counter(pairs).items()):
            print(f"    {count:3} labelled {theirs}, diagnosed {ours}")
    for name, named in guesses(records).items():
        print_places(name, named)
    [(commonest, _)] = Counter(categories).most_common(1)
    print(f"  always {commonest}", rate([one == commonest for one in categories]))


def causes_named(name, records, store):
    """The control is a conversation that succeeded, in which no cause should be found."""
    for with_calls in (True, False):
        for outcome, reward in {"failed": 0, "succeeded": 1}.items():
            chosen = (record for record in records if record["reward"] == reward)
            named = [diagnosed(r, store, with_calls=with_calls)[0] != "unknown" for r in chosen]
            given = "the expected calls" if with_calls else "nothing"
            print(f"{name}, {outcome}, given {given}: a cause is named in", rate(named))


def thoughts(records):
    """Each step that calls a tool, as it was, and with the thought of another question's."""
    results, rng = [as_result(record) for record in records], random.Random(0)
    pool = [(r.task, step.thought) for r in results for step in r.steps if step.calls]

    def swapped(result, step):
        others = (thought for task, thought in rng.choices(pool, k=20) if task != result.task)
        return replace(step, thought=next(others))

    mixed = [replace(r, steps=[swapped(r, step) for step in r.steps]) for r in results]
    for name, group in {"as recorded": results, "swapped": mixed}.items():
        flags = [
            step.number in inconsistent_steps(r) for r in group for step in r.steps if step.calls
        ]
        print(f"thoughts flagged, {name}:", rate(flags))


def main(data):
    tau = {name: recorded.records(data / f"tau/{name}.jsonl.gz") for name in ("airline", "retail")}
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "runs.db")
        root_causes([record for record in tau["retail"] if record.get("root_cause")], store)
        for name, records in tau.items():
            causes_named(name, records, store)
    logs = {name: recorded.records(data / "replay" / file) for name, file in LOGS.items()}
    lines = Path(__file__).with_name("diagnosis_labels.jsonl").read_text().splitlines()
    labels = [json.loads(line) for line in lines]
    agreement("tuned on", labels[::2], logs)
    agreement("held out", labels[1::2], logs)
    thoughts(list({repr(r["steps"]): r for log in logs.values() for r in log}.values()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
