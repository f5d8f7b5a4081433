"""Two worked examples for each type of task, in a house that is made up."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from bethink import Call, Example, Move

_ROOM = "You see a bench 1, a cabinet 1, a countertop 1, a desk 1, a shelf 1, and more."
_TREATMENTS = {
    "clean": ("clean", "sinkbasin", "On the sinkbasin 1, you see a fork 1."),
    "heat": ("hot", "microwave", "The microwave 1 is closed."),
    "cool": ("cool", "fridge", "The fridge 1 is closed."),
}

Walkthrough = tuple[tuple[str, str], list[str], list[Move]]
"""Two wordings of a task, the steps of its plan, and the moves that follow the first find."""


def examples(kind: str) -> list[Example]:
    """The thoughts are sparse: one, which is the plan."""
    found = _go("desk 1", "a comb 2, and a pen 1"), _take("comb 2", "desk 1")
    searched = (
        _go("countertop 1", "a cup 1, and a knife 1"),
        _move("go to cabinet 1", "The cabinet 1 is closed."),
        _move("open cabinet 1", "You open the cabinet 1. In it, you see a pear 2."),
        _take("pear 2", "cabinet 1"),
    )
    built = []
    for wording, (thing, place, search) in enumerate(
        [("comb", "shelf", found), ("pear", "bench", searched)]
    ):
        tasks, steps, rest = WALKTHROUGHS[kind](thing, place)
        first = replace(search[0], thought="; ".join([f"take {thing}", *steps]))
        built.append(
            Example(f"{tasks[wording]}\nObservation: {_ROOM}", (first, *search[1:], *rest), "done")
        )
    return built


def _move(command: str, observation: str) -> Move:
    return Move("", Call("act", {"action": command}), observation)


def _go(place: str, things: str) -> Move:
    return _move(f"go to {place}", f"On the {place}, you see {things}.")


def _take(thing: str, place: str) -> Move:
    return _move(f"take {thing} from {place}", f"You pick up the {thing} from the {place}.")


def _deliver(thing: str, place: str) -> list[Move]:
    result = f"You put the {thing} in/on the {place} 1."
    return [_go(f"{place} 1", "a box 1"), _move(f"put {thing} in/on {place} 1", result)]


def _place(thing: str, place: str) -> Walkthrough:
    tasks = f"Put a {thing} in {place}.", f"Put some {thing} on {place}."
    return tasks, [f"put {thing} in {place}"], _deliver(f"{thing} 2", place)


def _two(thing: str, place: str) -> Walkthrough:
    tasks = f"Put two {thing} in {place}.", f"Find two {thing} and put them in {place}."
    _, put, first = _place(thing, place)
    second = [_go("sofa 1", f"a {thing} 1"), _take(f"{thing} 1", "sofa 1")]
    return tasks, [*put, f"take {thing}", *put], first + second + _deliver(f"{thing} 1", place)


def _light(thing: str, place: str) -> Walkthrough:
    tasks = f"Look at {thing} under the desklamp.", f"Examine the {thing} with the desklamp."
    lit = _move("use desklamp 1", "You turn on the desklamp 1.")
    return tasks, ["use desklamp"], [_go(f"{place} 1", "a box 1, and a desklamp 1"), lit]


def _treat(verb: str, thing: str, place: str) -> Walkthrough:
    state, device, there = _TREATMENTS[verb]
    tasks = (
        f"Put a {state} {thing} in {place}.",
        f"{verb.title()} some {thing} and put it in {place}.",
    )
    _, put, delivery = _place(thing, place)
    result = f"You {verb} the {thing} 2 using the {device} 1."
    moves = [_move(f"go to {device} 1", there), _move(f"{verb} {thing} 2 with {device} 1", result)]
    return tasks, [f"{verb} {thing} with {device}", *put], moves + delivery


WALKTHROUGHS: dict[str, Callable[[str, str], Walkthrough]] = {
    "pick_and_place_simple": _place,
    "pick_two_obj_and_place": _two,
    "look_at_obj_in_light": _light,
    **{f"pick_{verb}_then_place_in_recep": partial(_treat, verb) for verb in _TREATMENTS},
}
