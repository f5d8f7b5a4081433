"""The commands that start, resume, fork or replay a run."""

import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from bethink import Agent, DecisionError, SetupError
from bethink.cli import cluster, decisions, flags, run_views
from bethink.cli.agents import build_agent
from bethink.cli.flags import AgentOptions, AsJson, RunId, StorePath, expand_options
from bethink.cli.stored_options import reopen, trust_own_servers
from bethink.cli.terminal import echo, print_json, stdout_to_stderr
from bethink.core.messages import new_id
from bethink.journal import is_postgres, location_of
from bethink.runtime.result import Result, metadata_of
from bethink.store import QUEUE, Store

After = Annotated[
    str | None, Option(metavar="ID", help="Continue that run's conversation, with its flags.")
]
Step = Annotated[int, Option("--step", metavar="N", help="The last step to keep.")]


@expand_options(AgentOptions)
def ask(
    options: AgentOptions,
    task: Annotated[
        str, Argument(help="What to find out or do; - to read it from standard input.")
    ],
    id: flags.NewId = None,
    after: After = None,
    file: Annotated[
        list[Path] | None, Option(metavar="PATH", help="Attach an image, a PDF or a text file.")
    ] = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Give an agent a task, and watch it work."""
    task = sys.stdin.read() if task == "-" else task
    files = [path.absolute() for path in file or ()]  # --after may change the folder
    session = _Session.open(options, store, after)
    run_id = new_id() if id is None else id
    run_views.finish(
        session.run(run_id, lambda: session.agent.run(task, id=run_id, after=after, files=files)),
        as_json,
    )


@expand_options(AgentOptions)
def chat(
    options: AgentOptions, after: After = None, store: StorePath = None, as_json: AsJson = False
) -> None:
    """Hold a conversation. Ctrl-D ends it."""
    session, results = _Session.open(options, store, after), []
    for task in _input_lines():
        session.printer.steps, run_id = 0, new_id()
        result = session.run(run_id, partial(session.agent.run, task, id=run_id, after=after))
        results.append(result)
        if result.answer is not None:
            echo(result.answer, "bold green", stderr=as_json)
        after = result.id
    if as_json:
        runs = [run_views.as_json(result) for result in results]
        print_json({**(runs[-1] if runs else {}), "runs": runs})
    raise typer.Exit(any(result.status != "done" for result in results[-1:]))


@expand_options(AgentOptions)
def resume(
    options: AgentOptions,
    id: RunId,
    approve: Annotated[bool, Option("--approve", help="Allow what the run waits for.")] = False,
    edit: Annotated[
        str | None, Option(metavar="JSON", help="Allow the call, with these arguments changed.")
    ] = None,
    deny: Annotated[bool, Option("--deny", help="Refuse what the run waits for.")] = False,
    answer: Annotated[
        str | None, Option(metavar="TEXT", help="Reply to the question that the model asked.")
    ] = None,
    happened: Annotated[bool, Option("--happened", help="The call in doubt took effect.")] = False,
    not_happened: Annotated[
        bool, Option("--not-happened", help="It took no effect: make it now.")
    ] = False,
    note: Annotated[str, Option(metavar="TEXT", help="For the model, with the decision.")] = "",
    about: Annotated[
        str | None, Option(metavar="ID", help="The question's id. Needed after the first question.")
    ] = None,
    address: flags.Address = None,
    namespace: flags.Namespace = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Resume a stopped run, repeating no call."""
    decision = decisions.from_flags(
        note, edit, answer, approve=approve, deny=deny, happened=happened, not_happened=not_happened
    )
    location = location_of(store)
    try:
        if is_postgres(location) and (queue := metadata_of(Store(store).result(id)).get(QUEUE)):
            if options != AgentOptions():
                raise SetupError(f"run {id!r} is the cluster's: only its workers set its options")
            where = cluster.ClusterOptions(queue, address, namespace, store)
            return cluster.resume(where, id, decision, about, as_json)
        session = _Session.open(options, store, id)
        assert session.previous
        session.printer.steps = len(session.previous.steps)
        session.printer.trees.restore(session.previous.tree)
        action = partial(session.agent.resume, id, decision, about=about)
        return run_views.finish(session.run(id, action), as_json)
    except DecisionError:
        run_views.show_question(Store(location).result(id), store)
        raise


@expand_options(AgentOptions)
def fork(
    options: AgentOptions,
    source: RunId,
    step: Step,
    observation: Annotated[
        str | None, Option(metavar="TEXT", help="In place of that step's observation.")
    ] = None,
    thought: Annotated[
        str | None, Option(metavar="TEXT", help="Take that step afresh, from this thought.")
    ] = None,
    id: Annotated[str | None, Option(help="An id for the new run.")] = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Start a new run from a step of an old one, with another observation, thought or model."""
    session, run_id = _Session.open(options, store, source), id or new_id()
    session.printer.steps = step - bool(thought)
    action = partial(session.agent.fork, source, step, observation=observation, thought=thought)
    run_views.finish(session.run(run_id, partial(action, id=run_id)), as_json)


@expand_options(AgentOptions)
def replay(
    options: AgentOptions, id: RunId, store: StorePath = None, as_json: AsJson = False
) -> None:
    """Run today's code against a recorded run, with no model or tool, and show where it differs."""
    session = _Session.open(options, store, id)
    result = session.agent.replay(id)
    echo(f"All {len(result.steps)} steps replay as they were recorded.", "green")
    run_views.print_summary(result, store)
    run_views.finish(result, as_json)


@dataclass(frozen=True)
class _Session:
    """An agent and the printer of its events."""

    agent: Agent
    printer: run_views.EventPrinter
    store: str | None
    location: str
    previous: Result | None

    @classmethod
    def open(cls, options: AgentOptions, store: str | None, previous: str | None) -> "_Session":
        """With `previous`, the agent has that run's flags, overridden by `options`."""
        printer, result, location = run_views.EventPrinter(), None, location_of(store)
        trust_own_servers()
        if previous:
            result, options, location = reopen(previous, options, store)
        with stdout_to_stderr():
            return cls(build_agent(options, location, printer), printer, store, location, result)

    def run(self, run_id: str, action: Callable[[], Result]) -> Result:
        """At a terminal, asks the run's questions until it ends."""
        try:
            with stdout_to_stderr(), closing(self.printer.trees):
                result = action()
                while result.question and (decided := self._ask_and_resume(result)):
                    result = decided
        except KeyboardInterrupt:
            echo(f"\nStopped. To resume: {run_views.resume_command(run_id, self.store)}", "yellow")
            raise typer.Exit(130) from None
        run_views.print_summary(result, self.store)
        return result

    def _ask_and_resume(self, result: Result) -> Result | None:
        assert result.question
        try:
            if not (decision := decisions.from_keyboard(result.question)):
                return None
            self.printer.trees.restore(result.tree)
            return self.agent.resume(result.id, decision, about=result.question.id)
        except SetupError as error:  # a typo, or someone else has decided: ask what is open now
            echo(str(error), "red")
            return Store(self.location).result(result.id)


def _input_lines() -> Iterator[str]:
    try:
        while True:
            if line := decisions.read_line("> "):
                yield line
    except EOFError:
        echo("")
