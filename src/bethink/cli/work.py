"""The commands that drive a run."""

import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import typer
from typer import Argument, Option

from bethink.agent import Agent
from bethink.cli import deciding, fleet, views
from bethink.cli.assembly import agent_for
from bethink.cli.flags import Address, AsJson, Namespace, NewId, Recipe, RunId, StorePath, spread
from bethink.cli.stored_options import reopen, trust_own_servers
from bethink.cli.terminal import emit, output_diverted, say
from bethink.core.errors import DecisionError, SetupError
from bethink.core.messages import new_id
from bethink.journal import is_postgres, location_of
from bethink.runtime.result import Result, metadata_of
from bethink.store import QUEUE, Store

After = Annotated[
    str | None, Option(metavar="ID", help="Continue that run's conversation, with its flags.")
]
Step = Annotated[int, Option("--step", metavar="N", help="The last step to keep.")]


@spread(Recipe)
def ask(
    recipe: Recipe,
    task: Annotated[
        str, Argument(help="What to find out or do; - to read it from standard input.")
    ],
    id: NewId = None,
    after: After = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Give an agent a task, and watch it work."""
    task = sys.stdin.read() if task == "-" else task
    desk = _Desk.open(recipe, store, after)
    run_id = new_id() if id is None else id
    views.finish(desk.attend(run_id, lambda: desk.agent.run(task, id=run_id, after=after)), as_json)


@spread(Recipe)
def chat(
    recipe: Recipe, after: After = None, store: StorePath = None, as_json: AsJson = False
) -> None:
    """Hold a conversation. Ctrl-D ends it."""
    desk, results = _Desk.open(recipe, store, after), []
    for task in _typed_lines():
        desk.narrator.steps, run_id = 0, new_id()
        result = desk.attend(run_id, partial(desk.agent.run, task, id=run_id, after=after))
        results.append(result)
        if result.answer is not None:
            say(result.answer, "bold green", stderr=as_json)
        if result.question:
            break
        after = result.id
    if as_json:
        runs = [views.as_json(result) for result in results]
        emit({**(runs[-1] if runs else {}), "runs": runs})
    raise typer.Exit(any(result.status != "done" for result in results[-1:]))


@spread(Recipe)
def resume(
    recipe: Recipe,
    id: RunId,
    approve: Annotated[bool, Option("--approve", help="Allow what the run waits for.")] = False,
    edit: Annotated[
        str | None, Option(metavar="JSON", help="Allow the call, with these arguments changed.")
    ] = None,
    deny: Annotated[bool, Option("--deny", help="Refuse what the run waits for.")] = False,
    happened: Annotated[bool, Option("--happened", help="The call in doubt took effect.")] = False,
    not_happened: Annotated[
        bool, Option("--not-happened", help="It took no effect: make it now.")
    ] = False,
    note: Annotated[str, Option(metavar="TEXT", help="For the model, with the decision.")] = "",
    about: Annotated[
        str | None, Option(metavar="ID", help="The question's id. Needed after the first question.")
    ] = None,
    address: Address = None,
    namespace: Namespace = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Go on with a run that stopped, paying for nothing twice."""
    decision = deciding.from_flags(
        note, edit, approve=approve, deny=deny, happened=happened, not_happened=not_happened
    )
    location = location_of(store)
    try:
        if is_postgres(location) and (queue := metadata_of(Store(store).result(id)).get(QUEUE)):
            if recipe != Recipe():
                raise SetupError(f"run {id!r} is the cluster's: only its workers set its options")
            reach = fleet.Reach(queue, address, namespace, store)
            return fleet.resume(reach, id, decision, about, as_json)
        desk = _Desk.open(recipe, store, id)
        assert desk.like
        desk.narrator.steps = len(desk.like.steps)
        desk.narrator.trees.take_up(desk.like.tree)
        go = partial(desk.agent.resume, id, decision, about=about)
        return views.finish(desk.attend(id, go), as_json)
    except DecisionError:
        views.show_question(Store(location).result(id), store)
        raise


@spread(Recipe)
def fork(
    recipe: Recipe,
    source: RunId,
    step: Step,
    observation: Annotated[
        str | None, Option(metavar="TEXT", help="In place of that step's observation.")
    ] = None,
    thought: Annotated[
        str | None, Option(metavar="TEXT", help="Take that step afresh, from this thought.")
    ] = None,
    id: Annotated[str | None, Option(help="A name for the new run.")] = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Start a new run from a step of an old one, with another observation, thought or model."""
    desk, run_id = _Desk.open(recipe, store, source), id or new_id()
    desk.narrator.steps = step - bool(thought)
    go = partial(desk.agent.fork, source, step, observation=observation, thought=thought, id=run_id)
    views.finish(desk.attend(run_id, go), as_json)


@spread(Recipe)
def replay(recipe: Recipe, id: RunId, store: StorePath = None, as_json: AsJson = False) -> None:
    """Run today's code against a recorded run, with no model or tool, and show where it differs."""
    desk = _Desk.open(recipe, store, id)
    result = desk.agent.replay(id)
    say(f"All {len(result.steps)} steps replay as they were recorded.", "green")
    views.conclude(result, store)
    views.finish(result, as_json)


@dataclass(frozen=True)
class _Desk:
    """An agent, and the person who watches it."""

    agent: Agent
    narrator: views.Narrator
    store: str | None
    location: str
    like: Result | None

    @classmethod
    def open(cls, recipe: Recipe, store: str | None, like: str | None) -> "_Desk":
        """With `like`, the agent is the one that made that run, but for the flags now given."""
        narrator, result, location = views.Narrator(), None, location_of(store)
        trust_own_servers()
        if like:
            result, recipe, location = reopen(like, recipe, store)
        with output_diverted():
            return cls(agent_for(recipe, location, narrator), narrator, store, location, result)

    def attend(self, run_id: str, go: Callable[[], Result]) -> Result:
        """At a terminal, the run's questions are asked there and then."""
        try:
            with output_diverted(), closing(self.narrator.trees):
                result = go()
                while result.question and (decided := self._decided(result)):
                    result = decided
        except KeyboardInterrupt:
            say(f"\nStopped. To go on: {views.resume_command(run_id, self.store)}", "yellow")
            raise typer.Exit(130) from None
        views.conclude(result, self.store)
        return result

    def _decided(self, result: Result) -> Result | None:
        assert result.question
        try:
            if not (decision := deciding.from_keyboard(result.question)):
                return None
            self.narrator.trees.take_up(result.tree)
            return self.agent.resume(result.id, decision, about=result.question.id)
        except SetupError as error:  # a typo, or someone else has decided: ask what is open now
            say(str(error), "red")
            return Store(self.location).result(result.id)


def _typed_lines() -> Iterator[str]:
    try:
        while True:
            if line := deciding.read_line("> "):
                yield line
    except EOFError:
        say("")
