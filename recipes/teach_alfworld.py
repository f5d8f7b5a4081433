"""Teach the 360M model to play ALFWorld, and test it on all 134 unseen games.

    python recipes/teach_alfworld.py DATA FOLDER

The teacher is scripted, and plays the 200 training games. It knows where each
kind of thing tends to be in those, but not where anything is in the game that it is playing.
The student gets no help but the list of valid actions.
"""

import re
from collections import Counter, defaultdict
from functools import partial

from bethink import Agent
from bethink.benchmarks import alfworld
from common import Teacher, bethink, demonstrate, folders

BASE = "HuggingFaceTB/SmolLM2-360M-Instruct"
DEVICES = {"clean": "sinkbasin", "heat": "microwave", "cool": "fridge"}
TASK = re.compile(
    r"(?:(?P<verb>clean|heat|cool) some|put a (?P<state>clean|hot|cool)|\w+ \w+) (?P<thing>\w+)"
    r".* (?P<place>\w+)\."
)


def main():
    data, folder = folders()
    store, examples = folder / "runs.db", folder / "examples.jsonl"
    if not examples.exists():
        games = alfworld.games(data / "alfworld/valid_train.jsonl.gz")
        teacher = Teacher(partial(play, location_prior(games)))
        agent = Agent(teacher, max_steps=alfworld.STEPS, store=store)
        demonstrate(agent, alfworld.suite(games))
        bethink("export", examples, "teacher", "--store", store)
    settings = "--base", BASE, "--lora", "--epochs", 1, "--held-out", 0.02
    bethink("train", examples, "--out", folder / "model", *settings)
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
    task = prompt.messages[1].text.lower().partition("\n")[0]
    said = "\n".join(message.text for message in prompt.messages if message.role == "assistant")
    valid = [call[5:-2] for call in prompt.constraint.calls]
    action = choose(prior, TASK.match(task), re.findall(r'act\("(.*)"\)', said), valid)
    return f'Action: act("{action}")'


def choose(prior, goal, taken, valid):
    """Find the thing, treat it or light it if the task says so, and deliver it."""
    thing, place, verb = goal["thing"], goal["place"], goal["verb"] or goal["state"]
    verb = {"hot": "heat"}.get(verb, verb)

    def first(*starts):
        return next((one for start in starts for one in valid if one.startswith(start)), None)

    def search(wanted, since):
        new = [one for one in valid if one.startswith("go to") and one not in since]
        likeliest = max(new, key=lambda one: prior(wanted, one.split()[2]), default="look")
        return first("open") or likeliest

    def done(start):
        return [one for one in taken if one.startswith(start)]

    if len(done("take")) == len(done("put")):
        delivered = [one.split()[1:3] for one in done("put")]
        takes = (one for one in valid if one.startswith(f"take {thing} "))
        found = next((one for one in takes if one.split()[1:3] not in delivered), None)
        found_at = [f"go to {one.partition(' from ')[2]}" for one in done("take")]
        since_put = taken[taken.index(done("put")[0]) :] if delivered else taken
        searched = [one for one in taken if one not in found_at or one in since_put]
        return found or search(thing, searched)
    if place == "desklamp":
        return first("use desklamp") or search(place, taken[taken.index(done("take")[0]) :])
    if verb and not done(verb):
        return first(f"{verb} ", f"go to {DEVICES[verb]} ") or "look"
    puts = (one for one in valid if one.startswith("put") and f" {place} " in one)
    return next(puts, None) or first(f"open {place} ", f"go to {place} ") or "look"


if __name__ == "__main__":
    main()
