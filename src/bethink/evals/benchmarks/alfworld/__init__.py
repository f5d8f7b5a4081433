"""ALFWorld (Shridhar et al., 2021): household tasks, as text games."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from bethink.agent import Agent
from bethink.core.errors import SetupError
from bethink.core.messages import Json
from bethink.evals.benchmarks.alfworld import house
from bethink.evals.benchmarks.alfworld.examples import PLAYS, examples
from bethink.evals.cases import Case
from bethink.evals.grading import Suite
from bethink.evals.records import read_records, unique
from bethink.evals.tailoring import tailored, with_kit
from bethink.tools.environment import Environment

STEPS = 50  # in a trial, as the papers have it
_COMMANDS = (
    "Do one thing: go to, open or close a place; take X from Y; put X in/on Y; clean, heat or "
    "cool X with Y; use X."
)


@dataclass(frozen=True, kw_only=True)
class Game(Case):
    """Its `group` is the type of its task."""

    game: Json = field(repr=False)


def games(path: Path) -> list[Game]:
    """From records that each have a `game`, or from a folder of the official files."""
    found = []
    for file, game in _files(path):
        name = "/".join(Path(file).parts[-3:-1])
        kind = name.partition("-")[0]
        task = re.search(r'Your task is to: ([^"]+)', str(game.get("grammar")))
        if kind in PLAYS and task and game.get("solvable", True):
            id = f"{name.partition('/')[0][:60]}/{name.rpartition('_T')[2]}"
            found.append(Game(task[1].capitalize(), id=id, group=kind, game=game))
    return unique(found, path, "gamefile")


def _files(path: Path) -> Iterator[tuple[str, dict[str, Json]]]:
    if path.is_dir():
        files = sorted(path.absolute().rglob("game.tw-pddl"))
        yield from ((str(file), read_records(file)[0]) for file in files)
        return
    for number, record in enumerate(read_records(path), 1):
        match record:
            case {"gamefile": str(file), "game": dict(game)}:
                yield file, game
            case _:
                raise SetupError(f"{path}: record {number} needs a gamefile and a game")


def suite(cases: list[Game], *, is_small: bool) -> Suite:
    house.loader()

    def agent_for(agent: Agent, case: Game) -> Agent:
        make = partial(house.House, case.game, terse=is_small)
        agent = tailored(agent, toolsets=(Environment(make, description=_COMMANDS),))
        return with_kit(agent, examples=tuple(examples(case.group)))

    won = {"won": lambda result, case: (result.reward or 0) >= 1}
    return Suite("alfworld", cases, won, agent_for=agent_for)
