"""Teach the 135M model to play ALFWorld, and test it on all 134 unseen games.

    python recipes/teach_alfworld.py DATA FOLDER

The teacher is scripted, and plays every third game of the other two splits. It knows where each
kind of thing tends to be in those splits, but not where anything is in the game that it is playing.
"""

import re
from collections import Counter, defaultdict
from functools import partial

from bethink import Agent
from bethink.benchmarks import alfworld
from common import Teacher, bethink, demonstrate, folders

DEVICES = {"clean": "sinkbasin", "heat": "microwave", "cool": "fridge"}
TASK = re.compile(
    r"(?:(?P<verb>clean|heat|cool) some|put a (?P<state>clean|hot|cool)|\w+ \w+) (?P<thing>\w+)"
    r".* (?P<place>\w+)\."
)


def main():
    data, folder = folders()
    store, examples = folder / "runs.db", folder / "examples.jsonl"
    if not examples.exists():
        splits = (data / f"alfworld/valid_{name}.jsonl.gz" for name in ("train", "seen"))
        games = [game for split in splits for game in alfworld.games(split)]
        teacher = Teacher(partial(play, location_prior(games)))
        agent = Agent(teacher, max_steps=alfworld.STEPS, store=store)
        demonstrate(agent, alfworld.suite(games[::3], is_small=True))
        bethink("export", examples, "teacher", "--store", store)
    bethink("train", examples, "--out", folder / "model", "--epochs", 1, "--held-out", 0.02)
    test = "--data", data / "alfworld/valid_unseen.jsonl.gz", "--store", store
    bethink("eval", "alfworld", *test, "--model", f"local:{folder / 'model'}", "--id", "taught")


def location_prior(games):
    """By the kind of thing and of place: how often it is there, for each such place searched."""
    found, searched = defaultdict(Counter), defaultdict(Counter)
    for problem in (game.game["pddl_problem"].lower() for game in games):
        places = Counter(re.findall(r"\(receptacletype \S+ (\w+)type\)", problem))
        kinds = dict(re.findall(r"\(receptacletype (\S+) (\w+)type\)", problem))
        held = re.findall(r"\(inreceptacle ([a-z]+)\S* (\S+)\)", problem)
        for thing, place in {(thing, kinds.get(place)) for thing, place in held}:
            found[thing][place] += 1
        for thing in {thing for thing, _ in held}:
            searched[thing].update(places)
    return lambda thing, place: found[thing][place] / (searched[thing][place] + 1)


def play(prior, prompt):
    """It begins with a plan, to which it is then held, as the student will be."""
    task, _, room = prompt.messages[1].text.lower().partition("\n")
    goal, valid = TASK.match(task), [call[5:-2] for call in prompt.constraint.calls]
    said = " ".join(message.text for message in prompt.messages if message.role == "assistant")
    wanted = "desklamp" if goal["place"] == "desklamp" and '"take' in said else goal["thing"]
    pages = (message.text for message in prompt.messages if message.role == "tool")
    seen = " ".join(page for page in pages if "desklamp" in page and wanted == "desklamp")

    def priority(action):
        place = action.removeprefix("go to ")
        at_hand = f"the {place}," in seen, action.startswith("open"), place != action
        return *at_hand, prior(wanted, place.split()[0]), -room.find(f" {place}")

    action = f'Action: act("{max(valid, key=priority)}")'
    return action if said else f"Thought: {'; '.join(plan(task, goal))}\n{action}"


def plan(task, goal):
    thing, place, verb = goal["thing"], goal["place"], goal["verb"] or goal["state"]
    take, put, verb = f"take {thing}", f"put {thing} in {place}", {"hot": "heat"}.get(verb, verb)
    if place == "desklamp":
        return [take, "use desklamp"]
    if verb:
        return [take, f"{verb} {thing} with {DEVICES[verb]}", put]
    return [take, put] * (2 if " two " in task else 1)


if __name__ == "__main__":
    main()
