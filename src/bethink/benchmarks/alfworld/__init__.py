"""ALFWorld (Shridhar et al., 2021): household tasks, as text games."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from bethink import Agent, Environment, SetupError
from bethink.benchmarks.alfworld import environment
from bethink.benchmarks.alfworld.examples import WALKTHROUGHS, examples
from bethink.benchmarks.files import unique
from bethink.benchmarks.job import Job, Setup
from bethink.evals import Case, Suite, read_records

STEPS = 50  # in a trial, as the papers have it
_COMMANDS = (
    "Do one thing: go to, open or close a place; take X from Y; put X in/on Y; clean, heat or "
    "cool X with Y; use X."
)


@dataclass(frozen=True, kw_only=True)
class Game(Case):
    """Its `group` is the type of its task."""

    game: Any = field(repr=False)


def games(path: Path) -> list[Game]:
    """From records that each have a `game`, or from a folder of the official files."""
    found = []
    for file, game in _files(path):
        name = "/".join(Path(file).parts[-3:-1])
        kind = name.partition("-")[0]
        task = re.search(r'Your task is to: ([^"]+)', str(game.get("grammar")))
        if kind in WALKTHROUGHS and task and game.get("solvable", True):
            id = f"{name.partition('/')[0][:60]}/{name.rpartition('_T')[2]}"
            found.append(Game(task[1].capitalize(), id=id, group=kind, game=game))
    return unique(found, path, "gamefile")


def _files(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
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


def suite(cases: list[Game]) -> Suite:
    environment.loader()  # fails early without the extra

    def agent_for(agent: Agent, case: Game) -> Agent:
        make = partial(environment.AlfworldEnv, case.game)
        house = Environment(make, description=_COMMANDS)
        return agent.replace(tools=[house], examples=tuple(examples(case.group)))

    won = {"won": lambda result, case: (result.reward or 0) >= 1}
    return Suite("alfworld", cases, won, agent_for=agent_for)


def setup(job: Job) -> Setup:
    chosen = suite(job.select(games(job.data)))
    return job.agent(trial_steps=STEPS), chosen
