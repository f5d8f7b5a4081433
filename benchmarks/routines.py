"""What routines save, estimated by replaying tau-bench's recorded conversations (Yao et al. 2024).

    python benchmarks/routines.py DATA

The tasks are split in two by parity. A memory learns from the successful conversations of one half,
and is frozen while all those of the other are replayed; then the halves change places. The stand-in
for the model gives the recorded replies, less the reads whose results it has already been shown.
A real model might act differently once it has seen more, which a replay cannot show.

Controls: `all` has every routine that was seen once, whether or not it was of use. `chance` has as
many as were learned, drawn at random from those.
"""

import gzip
import json
import random
import statistics
import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import bethink
from bethink import Agent, Call, Guards, Store
from bethink.testing import ScriptedModel

READS = ("get_", "find_", "search_", "list_")
TABLES = {"user_id": "users", "order_id": "orders", "product_id": "products"}
TABLES |= {"reservation_id": "reservations"}


def calls_of(message):
    functions = (call["function"] for call in message.get("tool_calls") or ())
    return [Call(one["name"], json.loads(one["arguments"])) for one in functions]


class Replay:
    """Plays the model and the tools of one conversation at a time."""

    def __init__(self, conversations, records):
        self.records, parameters = records, defaultdict(dict)
        for message in (m for one in conversations for m in one["messages"]):
            for call in calls_of(message):
                parameters[call.tool] |= dict.fromkeys(call.args, True)
        self.tools = [self.tool(name, names) for name, names in parameters.items()]

    def tool(self, name, parameters):
        made = bethink.tool(
            lambda **args: self.result(Call(name, args)),
            name=name,
            description=name,
            **({"effect": "read"} if name.startswith(READS) else {"once": False}),
        )
        return replace(made, parameters={"type": "object", "properties": parameters})

    def result(self, call):
        if recorded := self.results.get(call.key):
            text = recorded.pop(0) if len(recorded) > 1 else recorded[0]
        else:
            [(name, value), *_] = call.args.items()
            found = self.records.get(TABLES.get(name), {}).get(value)
            text = json.dumps(found) if found else "Error: not found"
        return bethink.Observation(text, error=text.startswith("Error"))

    def reply(self, messages):
        shown = {
            Call(call.name, json.loads(call.arguments)).key
            for message in messages
            for call in message.calls
            if Call("", {}, call.id).by_routine
        } - self.taken
        while self.replies and (calls := calls_of(self.replies[0])):
            self.replies.pop(0)
            self.taken |= {call.key for call in calls}  # a second read may want a fresh result
            if unseen := [call for call in calls if call.key not in shown]:
                return unseen
        return (self.replies.pop(0)["content"] if self.replies else "") or "(end)"

    def play(self, conversation, **settings):
        """The model calls made, and the characters of the messages sent."""
        system, *messages = conversation["messages"]
        self.results, self.taken, turns = defaultdict(list), set(), []
        for at, message in enumerate(messages):
            for call, result in zip(calls_of(message), messages[at + 1 :], strict=False):
                self.results[call.key].append(result["content"] or "")
            if message["role"] == "user":
                turns.append((message["content"], []))
            elif message["role"] == "assistant":
                turns[-1][1].append(message)
        model, last = ScriptedModel(self.reply), None
        guards = Guards(loops=False, grounding="off")
        agent = Agent(model, self.tools, instructions=system["content"], guards=guards, **settings)
        for task, self.replies in (turn for turn in turns if turn[1]):
            world = {"conversation": id(conversation)}  # so that only routines carry over
            last = agent.run(task, after=last and last.id, world=world).raise_for_status()
        texts = (
            text
            for prompt in model.prompts
            for message in prompt
            for text in (message.text, *(call.arguments for call in message.calls))
        )
        return len(model.prompts), sum(map(len, texts))


def memory_of(store, name, rules, folder):
    lines = (json.dumps({"text": rule, "kind": "routine", "helped": 3}) for rule in rules)
    (file := Path(folder, "rules.jsonl")).write_text("\n".join(lines))
    if rules:
        store.memory(name).load(file)
    return name if rules else None


def saving(tasks, method, column):
    """With a 95% bootstrap interval over tasks."""

    def of(sample):
        rows = [row for task in sample for row in task]
        before, after = (sum(row[m][column] for row in rows) for m in ("none", method))
        return 1 - after / before

    chance = random.Random(0)
    resampled = [of(chance.choices(tasks, k=len(tasks))) for _ in range(2000)]
    low, *_, high = statistics.quantiles(resampled, n=40)
    return f"{of(tasks):.1%} ({low:.1%} to {high:.1%})"


def measure(conversations, records, folder):
    replay, by_task = Replay(conversations, records), defaultdict(list)
    for half in (0, 1):
        store = Store(path := Path(tempfile.mkdtemp(dir=folder), "runs.db"))
        for one in conversations:
            if one["task"] % 2 == half and one["reward"]:
                replay.play(one, store=path, memory="all seen")
        seen = [one for one in store.memory("all seen").entries() if one.kind == "routine"]
        learned, every = [one.text for one in seen if one.in_use], [one.text for one in seen]
        print(f"  of {len(every)} seen, in use:", *learned, sep="\n    ")
        methods = {"none": [], "routines": learned, "all": every}
        memories = {name: memory_of(store, name, rules, folder) for name, rules in methods.items()}
        for number, one in enumerate(c for c in conversations if c["task"] % 2 != half):
            drawn = random.Random(number).sample(every, len(learned))
            memories["chance"] = memory_of(store, f"chance {number}", drawn, folder)
            by_task[one["task"]].append(
                {
                    method: replay.play(one, store=path, memory=name, freeze_memory=bool(name))
                    for method, name in memories.items()
                }
            )
    tasks = list(by_task.values())
    for method in ("routines", "all", "chance"):
        print(
            f"  {method}: {saving(tasks, method, 0)} of calls, {saving(tasks, method, 1)} of text"
        )


def main(data):
    records = json.loads(gzip.decompress(Path(data, "tau/records.json.gz").read_bytes()))
    for domain in ("retail", "airline"):
        lines = gzip.decompress(Path(data, f"tau/{domain}.jsonl.gz").read_bytes()).splitlines()
        print(f"{domain}, {len(lines)} conversations")
        with tempfile.TemporaryDirectory() as folder:
            measure(list(map(json.loads, lines)), records[domain], folder)


if __name__ == "__main__":
    main(sys.argv[1])
