"""Teach the 135M model to play ALFWorld, and test it on all 134 unseen games.

    python recipes/teach_alfworld.py DATA FOLDER

The teacher is scripted, and plays the 340 games of the other two splits. It knows where each kind
of thing tends to be in those games, but not where anything is in the one that it is playing.
"""

import re
from collections import Counter, defaultdict
from functools import partial

from bethink import Agent
from bethink.evals.benchmarks import alfworld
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
        teacher = Teacher(partial(play, whereabouts(games)))
        agent = Agent(teacher, max_steps=alfworld.STEPS, store=store)
        demonstrate(agent, alfworld.suite(games, is_small=True))
        bethink("export", examples, "teacher", "--store", store)
    bethink("train", examples, "--out", folder / "model", "--minutes", 85, "--held-out", 0.03)
    test = "--data", data / "alfworld/valid_unseen.jsonl.gz", "--store", store
    bethink("eval", "alfworld", *test, "--model", f"local:{folder / 'model'}", "--id", "taught")


def whereabouts(games):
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


def play(chance, prompt):
    """Places of one kind are searched as the room lists them, so the student need keep no count."""
    task, _, room = prompt.messages[1].text.lower().partition("\n")
    goal, valid = TASK.match(task), [call[5:-2] for call in prompt.form.calls]
    thing, place, verb = goal["thing"], goal["place"], goal["verb"] or goal["state"]
    verb = {"hot": "heat"}.get(verb, verb)
    taken = [m.text[13:-2] for m in prompt.messages if m.role == "assistant"]
    seen = list(zip(taken, (m.text for m in prompt.messages if m.role == "tool"), strict=True))
    places = re.findall(r"\ba (\w+ \d+)", room)
    held = [action.split(" from ")[0][5:] for action in taken if action.startswith("take")]
    delivered = [action.split(" in/on ") for action in taken if action.startswith("put")]

    def go(choices):
        return [f"go to {one}" for one in choices]

    def search(wanted):
        """Back to where one was seen and left, or else to the likeliest place not yet tried."""
        here, known = "", []
        for action, text in seen:
            here = action[6:] if action.startswith("go to") else here
            known += [here for one in re.findall(rf"\b{wanted} \d+", text) if one not in held]
        fresh = [one for one in places if f"go to {one}" not in taken]
        return go(known + sorted(fresh, key=lambda one: -chance(wanted, one.split()[0])) + places)

    def doing(start):
        return [action for action in valid if action.startswith(start)]

    if len(held) == len(delivered):
        new = [one for one in doing(f"take {thing} ") if one.split(" from ")[0][5:] not in held]
        choices = new + (doing("open") if taken else []) + search(thing)
    elif place == "desklamp":
        choices = doing("use desklamp") + search(place)
    elif verb and not any(action.startswith(verb) for action in taken):
        choices = doing(verb) + go([f"{DEVICES[verb]} 1"])
    else:
        target = delivered[0][1] if delivered else f"{place} 1"
        choices = [f"put {held[-1]} in/on {target}", f"open {target}", f"go to {target}"]
    return f'Action: act("{next(one for one in choices + valid if one in valid)}")'


if __name__ == "__main__":
    main()
