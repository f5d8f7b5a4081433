"""The papers' recorded trajectories, as the states that a guard would have seen."""

import gzip
import json
import re
from dataclasses import dataclass, replace

from bethink import Call, Observation, State
from bethink.core.state import Receipt


@dataclass(frozen=True)
class Trajectory:
    task: str
    steps: list[tuple[str, str]]
    """Each an action and its observation."""
    answer: str | None
    succeeded: bool

    def states(self):
        state = State(self.task)
        for number, (action, observation) in enumerate(self.steps, 1):
            name, _, argument = action.partition("[")
            call = Call(name, {"argument": argument.removesuffix("]")})
            receipt = Receipt(call, Observation(observation), "read", number)
            state = replace(state, steps=number, receipts=(*state.receipts, receipt))
            yield state


def _trajectory(task, record, succeeded):
    steps = [(step.get("action", ""), step.get("observation", "")) for step in record["steps"]]
    finish = re.fullmatch(r"finish\[(.*)\]", steps[-1][0], re.I | re.S) if steps else None
    return Trajectory(task, steps[:-1] if finish else steps, finish and finish[1], succeeded)


def records(path):
    with gzip.open(path, "rt") if path.suffix == ".gz" else path.open() as lines:
        return [json.loads(line) for line in lines]


def hotpotqa(data):
    logged = records(data / "replay" / "reflexion_hotpotqa_react.jsonl.gz")
    every = (_trajectory(r["question"], r, r["status"] == "correct") for r in logged)
    # The log repeats a solved question's trajectory in every later trial.
    return list({repr(one): one for one in every}.values())


def fever(data):
    return [
        _trajectory(r["claim"], r, r["em"] == 1)
        for r in records(data / "replay" / "react_fever.jsonl")
    ]


def webshop(data):
    logged = records(data / "replay" / "react_webshop.jsonl")
    return [_trajectory(r["instruction"], r, r["reward"] == 1) for r in logged]
