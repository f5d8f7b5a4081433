"""Records what `test_strategy_runs.py` and `test_prompts.py` compare with.

    PYTHONPATH=tests python -m compat.record prompts   # after changing a prompt on purpose
    PYTHONPATH=tests python -m compat.record store     # once for each new format

Files of a format that has been released are never written again.
"""

import json
import lzma
import sqlite3
import sys
import tempfile
from collections import Counter
from contextlib import closing
from hashlib import sha256
from pathlib import Path

from bethink import Agent, Call, Decision, Store, evals
from bethink.models.local.grammar import grammar, plain_grammar
from bethink.models.notation import transcript
from compat.scenarios import INSTRUCTIONS, MODES, RECEIPT, SCENARIOS, TASK, Model, build, shop

HERE = Path(__file__).parent
PROMPTS = HERE / "prompts.json"

# The public events of format 1. Later versions may add other kinds to a run.
EVENTS = "Called Committed Ended Guarded Learned Node Observed Opened Planned Question Recalled"
EVENTS = f"{EVENTS} Replied Started Thought Tried".split()

STORED = [(scenario, "native") for scenario in SCENARIOS] + [
    (scenario, mode)
    for scenario in ("react", "cot-sc", "plan", "lats", "second-trial")
    for mode in MODES
    if mode != "native"
]
WAITING = [(scenario, mode) for scenario, mode in STORED if scenario != "episode"]


def run_id(scenario, mode, status):
    return f"{scenario}.{mode}.{status}"


def event_counts(result):
    kinds = (type(event).__name__ for event in result.trace)
    return dict(Counter(kind for kind in kinds if kind in EVENTS))


def describe(result):
    steps = [
        [step.thought, [str(call) for call in step.calls], [o.text for o in step.observations]]
        for step in result.steps
    ]
    return {
        "task": result.task,
        "status": result.status,
        "answer": result.answer,
        "question": result.question and [result.question.kind, result.question.id],
        "steps": steps,
        "tokens": result.usage.total_tokens,
        "world": result.world,
        "events": event_counts(result),
        "entries": len(result.trace),
    }


def contents(location):
    """All that a store holds, as its public API gives it."""
    store = Store(location)
    return {
        "runs": {
            run.id: describe(store.result(run.id)) | {"parent": run.parent} for run in store.runs()
        },
        "eval": [[row.run, row.answer, row.passed] for row in evals.load("lamps", location).items],
        "memory": [
            [one.id, one.kind, one.task, one.text, one.run, one.helped, one.harmed, len(one.moves)]
            for one in store.memory("shop").entries()
        ],
    }


def approve(scenario, mode, location):
    """Approves a stored waiting run, and gives what came of that."""
    paid = []
    agent, model = build(scenario, mode, waits=True, paid=paid, store=location)
    waiting = Store(location).result(run_id(scenario, mode, "waiting"))
    result = agent.resume(waiting.id, Decision.approve(), about=waiting.question.id)
    return {
        "status": result.status,
        "answer": result.answer,
        "paid": paid,
        "model_calls": len(model.requests),
        "events": event_counts(result),
    }


def fill(store):
    for scenario, mode in STORED:
        build(scenario, mode, store=store)[0].run(TASK, id=run_id(scenario, mode, "done"))
    for scenario, mode in WAITING:
        agent, _ = build(scenario, mode, waits=True, store=store)
        assert agent.run(TASK, id=run_id(scenario, mode, "waiting")).status == "waiting"

    agent, _ = build("react", store=store)
    agent.run(TASK, id="turn-1", world={"customer": "ada"})
    agent.run("Thank you. How much was it?", id="turn-2", after="turn-1")
    postage = Model(script=[Call("refund", {"amount": 5})])
    gated = Agent(postage, shop([], approval=True), instructions=INSTRUCTIONS, store=store)
    gated.run("Refund the postage too", id="turn-3", after="turn-2")
    agent.fork("turn-1", 2, observation=f"{RECEIPT} A copy was mailed.", id="fork")
    Agent(Model(), shop([], timeout=5), store=store).run(TASK, id="in-doubt")

    learner = Agent(Model(), shop([]), memory="shop", store=store)
    learner.run("Refund my lamp", id="ada", world={"customer": "ada"})
    learner.run("Refund a broken lamp", id="anyone")
    Store(store).memory("shop").add("Find the order before you refund a lamp.")
    cases = [evals.Case(TASK, "Refunded 40 €.", id="a"), evals.Case("Refund it", "No", id="b")]
    evals.evaluate(agent, cases, id="lamps")


def record_store():
    folder = Path(tempfile.mkdtemp())
    store, packed = folder / "runs.db", folder / "packed.db"
    fill(store)
    with closing(sqlite3.connect(store)) as db:
        [(format,)] = db.execute("PRAGMA user_version")
        db.execute("VACUUM INTO ?", [str(packed)])
    expected = contents(store)
    expected["approved"] = {run_id(*one, "waiting"): approve(*one, store) for one in WAITING}
    for suffix, content in ("db", packed.read_bytes()), ("json", json.dumps(expected).encode()):
        with lzma.open(HERE / f"strategies-{format}.{suffix}.xz", "xb") as file:
            file.write(content)


def requests_of(scenario, mode, store=None):
    """What a fresh run sends: each request as a list of texts. Searches send in any order."""
    agent, model = build(scenario, mode, store=store)
    assert agent.run(TASK).status == "done"
    return sorted(_rendered(prompt, mode) for prompt in model.requests)


def _rendered(prompt, mode):
    parts = [
        f"{m.role}: {m.text}" + "".join(f" <{c.name} {c.arguments}>" for c in m.calls)
        for m in prompt.messages
    ]
    parts += [f"tool: {t.name} {t.description} {json.dumps(t.parameters)}" for t in prompt.tools]
    if MODES[mode].get("grammar") and prompt.constraint:
        parts += [f"grammar: {grammar(prompt.constraint)}"]
        parts += [f"transcript: {_short(transcript(prompt.messages))}"]
    if MODES[mode].get("grammar") and prompt.text_format:
        parts += [
            f"grammar: {plain_grammar(prompt.text_format)}",
            f"labels: {prompt.text_format.labels}",
        ]
    return [*parts, f"samples: {prompt.samples}, varied: {prompt.varied}"]


def _short(text):
    return sha256(text.encode()).hexdigest()[:6]


def record_prompts():
    """Each text is stored once, and a request lists its texts by their keys."""
    store, texts, requests = Path(tempfile.mkdtemp(), "runs.db"), {}, {}
    for scenario in SCENARIOS:
        for mode in MODES:
            sent = requests_of(scenario, mode, store)
            texts |= {_short(part): part for request in sent for part in request}
            requests[f"{scenario}.{mode}"] = [" ".join(map(_short, one)) for one in sent]
    snapshot = json.dumps({"texts": texts, "requests": requests}, indent=0, ensure_ascii=False)
    PROMPTS.write_text(snapshot + "\n", encoding="utf-8")


if __name__ == "__main__":
    {"store": record_store, "prompts": record_prompts}[sys.argv[1]]()
