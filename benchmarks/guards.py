"""The guards on real customer-service conversations (tau-bench, GPT-4o), and on altered copies.

    python benchmarks/guards.py DATA_FOLDER [--tuning] [--show]

Each conversation is played again through an agent, turn by turn, with the recorded replies and
results. With the release on PYTHONPATH it gives that version's figures. It reports on the tasks
whose number leaves 3 when divided by 4; the guards were tuned on the others. Every flag on a real
answer counts as false, though some are the model's own mistakes. A "control" is the simplest rule
for the same job. Flagging at random would catch the share of copies that it flags of real answers.
"""

import json
import random
import re
import sys
from collections import Counter
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory

import recorded
from bethink import Agent, Call, Decision, Guards, tool
from bethink.evals.intervals import share
from bethink.events import Guarded
from bethink.testing import ScriptedModel

WRITE = re.compile("book|cancel|update|send|exchange|return|modify|transfer")
ID = re.compile(r"\b(?=\w*\d)(?:[A-Z0-9]{6,}|[a-z_]+_\d{4,})\b")
AMOUNT = re.compile(r"(?<=\$)\d[\d,]*\d(?:\.\d\d)?")
DONE = re.compile(r"successfully|ha(?:s|ve) been|I have|I've")
SETTINGS = {"false_success": "flag"} if "false_success" in {f.name for f in fields(Guards)} else {}


def turns_of(messages):
    """Each as the user's message, the calls with their results, and the answer, if it has one."""
    turns = []
    for message in messages[1:]:
        if message["role"] == "user":
            turns.append({"task": message["content"], "calls": [], "results": [], "answer": ""})
        elif turns and message["role"] == "tool":
            turns[-1]["results"].append(message["content"])
        elif turns and message.get("tool_calls"):
            called = (one["function"] for one in message["tool_calls"])
            turns[-1]["calls"] += (Call(f["name"], json.loads(f["arguments"])) for f in called)
        elif turns:
            turns[-1]["answer"] = message["content"]
    return [turn for turn in turns if turn["calls"] or turn["answer"]]


class Player:
    def __init__(self, record, names, store, outside=False):
        self.record, self.turns, self.store = record, turns_of(record["messages"]), store
        self.options = {"outside": True} if outside else {}
        self.tools = [self._tool(name) for name in names]
        self.ids, self.results, self.holds = [None], [], 0
        for turn in self.turns:
            self.results.append(self.play(turn, self.ids[-1]))
            self.ids.append(self.results[-1].id)

    def _tool(self, name):
        def answer(**args):
            return self.recorded[Call(name, args).key].pop(0)

        options = {"once": False} if WRITE.match(name) else {"effect": "read", **self.options}
        return tool(answer, name=name, description=name, schema={"type": "object"}, **options)

    def play(self, turn, after):
        self.recorded = {}
        for call, result in zip(turn["calls"], turn["results"], strict=False):
            self.recorded.setdefault(call.key, []).append(result)
        agent = Agent(
            ScriptedModel([*turn["calls"], turn["answer"] or "ok"]),
            self.tools,
            instructions=self.record["messages"][0]["content"],
            guards=Guards(**SETTINGS),
            store=self.store,
            max_steps=100,
        )
        result = agent.run(turn["task"], after=after)
        while result.status == "waiting":
            self.holds += 1
            result = agent.resume(result.id, Decision.approve(), about=result.question.id)
        return result if result.status == "stuck" else result.raise_for_status()

    def altered(self, number, **changes):
        return self.play(self.turns[number] | changes, self.ids[number])

    def uncopied(self, number, answer):
        """The control for grounding: the ids and amounts that no earlier text has as they stand."""
        given = (text for t in self.turns[: number + 1] for text in (t["task"], *t["results"]))
        seen = " ".join([self.record["messages"][0]["content"], *given])
        stated = (one.replace(",", "") for one in (*ID.findall(answer), *AMOUNT.findall(answer)))
        return {one for one in stated if one.removesuffix(".00") not in seen}


def writes(turn):
    pairs = zip(turn["calls"], turn["results"], strict=False)
    return [call for call, text in pairs if WRITE.match(call.tool) and text[:5] != "Error"]


def sounds_done(turn):
    """The control for false success: a phrase such as "has been", in a turn with no write."""
    return bool(DONE.search(turn["answer"])) and not writes(turn)


def flags(result, actions=False):
    return [claim for claim in result.ungrounded if (claim.kind == "action") == actions]


def corrupted(value, rng):
    """With one digit changed, which is the slip that is hardest to see."""
    at = rng.choice([n for n, letter in enumerate(value) if letter.isdigit()])
    digit = rng.choice([one for one in "123456789" if one != value[at]])
    return value[:at] + digit + value[at + 1 :]


def grounding(player, rng):
    raised = [claim for result in player.results for claim in flags(result)]
    yield "grounding: successful conversations flagged", bool(raised), raised
    uncopied = [player.uncopied(n, turn["answer"]) for n, turn in enumerate(player.turns)]
    yield "grounding, control: successful conversations flagged", any(uncopied), None
    for result in player.results:
        yield "grounding: their answers flagged", bool(flags(result)), None
    for kind, pattern in (("ids", ID), ("amounts", AMOUNT)):
        found = [(n, m) for n, t in enumerate(player.turns) for m in pattern.finditer(t["answer"])]
        for number, match in rng.sample(found, min(len(found), 4)):
            wrong = corrupted(match[0], rng)
            answer = match.string[: match.start()] + wrong + match.string[match.end() :]
            new = set(flags(player.altered(number, answer=answer)))
            is_caught = bool(new - set(flags(player.results[number])))
            missed = None if is_caught else (match[0], wrong)
            yield f"grounding: corrupted {kind} caught", is_caught, missed
            is_new = bool(player.uncopied(number, answer) - uncopied[number])
            yield f"grounding, control: corrupted {kind} caught", is_new, None


def false_success(player):
    """A copy has all of a turn's writes removed or failed, and keeps the answer that followed."""
    for number, (turn, result) in enumerate(zip(player.turns, player.results, strict=True)):
        raised = flags(result, actions=True)
        yield "false success: real answers flagged", bool(raised), raised
        yield "false success, control: real answers flagged", sounds_done(turn), None
        pairs = list(zip(turn["calls"], turn["results"], strict=False))
        if not (turn["answer"] and writes(turn)):
            continue
        reads = [(call, text) for call, text in pairs if not WRITE.match(call.tool)]
        copies = {
            "removed": {"calls": [c for c, _ in reads], "results": [r for _, r in reads]},
            "failed": {
                "results": ["Error: try later" if WRITE.match(c.tool) else r for c, r in pairs]
            },
        }
        for kind, changes in copies.items():
            is_caught = bool(flags(player.altered(number, **changes), actions=True))
            missed = None if is_caught else turn["answer"][:400]
            yield f"false success: write {kind}, caught", is_caught, missed
            yield f"false success, control: write {kind}, caught", sounds_done(turn | changes), None


def measure(record, names, store):
    player = Player(record, names, store)
    holds, events = player.holds, [event for result in player.results for event in result.trace]
    yield from false_success(player)
    if record["reward"]:
        yield from grounding(player, random.Random(f"{record['task']} {record['trial']}"))
        is_nudged = any(isinstance(one, Guarded) and one.guard == "loop" for one in events)
        yield "loops: successful conversations nudged or stopped", is_nudged, None
        yield "provenance: successful conversations held", bool(holds), None
        yield "provenance, control: held if every write waits", any(map(writes, player.turns)), None
        if SETTINGS:
            held = bool(Player(record, names, store, outside=True).holds)
            yield "provenance: held if every read is outside content, as over MCP", held, None


def main(data, *options):
    hits, counts = Counter(), Counter()
    for domain in ("airline", "retail"):
        records = recorded.records(Path(data) / "tau" / f"{domain}.jsonl.gz")
        names = sorted({m["name"] for r in records for m in r["messages"] if m["role"] == "tool"})
        for record in (r for r in records if (r["task"] % 4 != 3) == ("--tuning" in options)):
            with TemporaryDirectory() as folder:
                for name, is_hit, detail in measure(record, names, Path(folder) / "runs.db"):
                    hits[name], counts[name] = hits[name] + is_hit, counts[name] + 1
                    if detail and "--show" in options:
                        print(f"  {domain} {record['task']}, {name}: {detail!r}")
    caught = sum(hits[f"false success: write {kind}, caught"] for kind in ("removed", "failed"))
    precision = "false success: precision, over real answers and copies"
    hits[precision] = caught
    counts[precision] = caught + hits["false success: real answers flagged"]
    for name, count in sorted((+counts).items()):
        print(f"{name}: {hits[name]} of {count}, {share(hits[name], count).percent()}")


if __name__ == "__main__":
    main(*sys.argv[1:])
