"""Writes the stores that every later version must open. Run it when a new format is released.

    PYTHONPATH=tests:tests/support python tests/compat/stores/write.py

Beside the SQLite file go the same store as PostgreSQL dumps it, and its entries in full, with the
defaults that a store leaves out. Files that have been released are never written again.
"""

import json
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from bethink import (
    Agent,
    Call,
    CodeMode,
    Decision,
    Environment,
    Lats,
    Observation,
    Plan,
    Reflexion,
    Source,
    Store,
    Value,
    ask_user,
    evals,
    tool,
)
from bethink.core.errors import ContextOverflowError
from bethink.core.memory import Remembered
from bethink.journal import codec, open_journal
from bethink.runtime.blocking import wait_for
from bethink.testing import ScriptedModel

HERE = Path(__file__).parent
FIND, REFUND = Call("find", {"email": "ada@example.org"}), Call("refund", {"amount": 40})


def tools(paid, **options):
    def find(email: str):
        """Find an order."""
        return Observation("Order 17: a lamp, 40 €.", (Source("Orders", "orders/17"),))

    def refund(amount: int):
        """Pay money back."""
        paid.append(amount)
        if options.get("timeout"):
            raise TimeoutError
        return "Refunded."

    return [tool(find, effect="read"), tool(refund, **options)]


class Door:
    def reset(self, seed=None):
        return "A door.", {"valid_actions": ["open"]}

    def step(self, action):
        return "It opens.", 1, True, False, {}


def fill(store):
    def agent(*replies, offered=None, **options):
        return Agent(ScriptedModel(replies), offered or tools([]), store=store, **options)

    task, gated = "Refund the lamp", tools([], approval=True)
    agent(FIND, REFUND, "Refunded 40 €.", check=lambda answer: True).run(task, id="done")
    agent("A lamp.").run("What was it?", id="follow-up", after="done")
    agent("Nothing.").fork("done", 2, thought="Better not.", id="fork")
    agent(FIND, REFUND, offered=gated).run(task, id="waiting")
    agent(REFUND, offered=tools([], timeout=5)).run(task, id="in-doubt")
    agent(FIND, "A lamp.", max_steps=1).run(task, id="budget")
    agent(ContextOverflowError("too long", 4000), "Thought: Easy.\nAnswer: 2").run("1+1", id="long")
    clerk = agent(REFUND, "Paid.", offered=gated).as_tool("clerk", "Pays.")
    lead = agent(Call("clerk", {"task": task}), "Paid.", offered=[clerk])
    lead.resume(lead.run(task, id="team").id, Decision.approve("Fine."))
    search = Lats(branches=1, judge=Value(model=ScriptedModel(lambda messages: "sure")))
    agent(REFUND, "Refunded.", strategy=search).run(task, id="search")
    agent("1. Find the order.", "17", "17", strategy=Plan()).run("Which order?", id="plan")
    agent(Call("act", {"action": "open"}), offered=[Environment(Door)]).run("Leave", id="game")
    trials = Reflexion(evaluator=lambda state: state.answer == "a lamp" or "Look it up.")
    learner = agent(
        "a bulb", "Find the order first.", FIND, "a lamp", strategy=trials, memory="shop"
    )
    learner.run("What did Ada order?", id="trials")
    cases = [evals.Case("Six sevens?", "42", id="a"), evals.Case("Nine eights?", "72", id="b")]
    evals.evaluate(agent("42", "Many."), cases, id="sums")

    desk = agent("A lamp.", instructions=lambda context: "Be brief.", metadata={"shop": "north"})
    earlier = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hello!"}]
    desk.run("What is this?", id="attached", files=[("label.txt", b"Lamp 17")], history=earlier)
    agent(Call("ask_user", {"question": "Which order?"}), offered=[ask_user]).run(task, id="asks")
    program = Call("run_code", {"code": "find('ada@example.org')\nprint(refund(40))"})
    agent(program, offered=[CodeMode(gated)]).run(task, id="program")
    agent(FIND, "A lamp.", max_steps=1).run(task, id="deployed")
    agent("1. Say what it was.", "A lamp.", "A lamp.", strategy=Plan()).resume("deployed")
    learnt = [
        Remembered("Give prices in euros.", kind="note"),
        Remembered("after find: find(email=result.email)", kind="routine"),
    ]
    # A copy numbers entries in the order of their memories' names, so this one sorts last.
    wait_for(open_journal(store).memories.add("support", learnt))


def contents(store):
    """All that it holds, as JSON."""
    journal, records = open_journal(store), Store(store)
    ids = [run.id for run in records.runs()] + [id for id, _ in wait_for(journal.evals())]
    found = [
        {"run": id, "kind": codec.encode(entry.event)[0], **asdict(entry)}
        for id in ids
        for entry in wait_for(journal.read(id))
    ]
    for name in records.memories():
        found += ({"memory": name, **asdict(one)} for one in records.memory(name).entries())
    return json.loads(json.dumps(found))


def dump(store):
    from servers import Postgres, program

    with Postgres() as server:
        Store(store).copy_to(url := server.new_store())
        command = [
            program("initdb").with_name("pg_dump"),
            "--inserts",
            "--no-owner",
            "--no-privileges",
            url,
        ]
        lines = subprocess.check_output(command, text=True).splitlines(keepends=True)
        server.hang_up()
    return "".join(line for line in lines if line.strip() and not line.startswith(("--", "\\")))


def main():
    kept, store = HERE / f"format-{codec.FORMAT}.db", Path(tempfile.mkdtemp(), "runs.db")
    fill(store)
    with closing(sqlite3.connect(store)) as db:
        db.execute("VACUUM INTO ?", [str(kept)])  # which refuses a file that is there
    lines = (json.dumps(one, ensure_ascii=False) + "\n" for one in contents(store))
    kept.with_suffix(".jsonl").write_text("".join(lines), encoding="utf-8")
    kept.with_suffix(".sql").write_text(dump(store), encoding="utf-8")


if __name__ == "__main__":
    main()
